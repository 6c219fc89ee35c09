// Launches the nearest winner in place of a program's own kernel. Whatever goes wrong here, the
// program's launch passes on as it was.
#ifndef LAYER_APPLIER_HPP
#define LAYER_APPLIER_HPP

#include "binaries.hpp"
#include "comparer.hpp"

#include <set>
#include <tuned/device.hpp>

namespace layer {

// What became of a launch.
enum Outcome {
  replaced,
  no_winner,
  unknown_program,
  stale,
  far,
  other_arguments,
  own_is_best,
  unpaid,
  unusual,
  failed,
  old_binary,
  outcome_count
};
inline std::atomic<unsigned long long> outcomes[outcome_count];

// It completes the words "passed through, as".
inline std::string cause_of(Outcome outcome) {
  if (outcome == old_binary) return binary_obstacle();
  constexpr const char* causes[outcome_count] = {
      "",
      "the kernel has no winner for this device, source and options",
      "the program's source is not known; tune record names the cause",
      "the winner is stale; tune the recorded folder again",
      "no tuned launch has a similar size; record this input too",
      "no winner was checked with such arguments; record this input too",
      "nothing beat the program's own launch",
      "the gain would not have repaid loading the winner",
      "the launch uses shared virtual memory, overlapping memory, an extension or unusual sizes",
      "the driver refused the winner"};
  return causes[outcome];
}

// The winners of one build of a program. They are released with it, and with its last kernel.
struct Replacements {
  std::map<std::string, std::vector<std::shared_ptr<Replacement>>> by_name;
  std::set<std::string> stale_names;
  std::shared_ptr<Matcher> matcher = std::make_shared<Matcher>();

  Replacements() = default;
  Replacements(const std::deque<Winner>& winners, cl_context context,
               const std::vector<cl_device_id>& devices) {
    for (const cl_device_id device : winners.empty() ? std::vector<cl_device_id>() : devices) {
      const tuned::Identity identity = tuned::identify(device);
      const std::string key = identity.key();
      for (const Winner& winner : winners)
        if (winner.device == key && Winners::is_stale(winner, identity.driver))
          stale_names.insert(winner.name);
        else if (winner.device == key)
          prepare(*by_name[winner.name].emplace_back(
              std::make_shared<Replacement>(winner, context, device)));
    }
  }

 private:
  static void prepare(Replacement& each) {
    if (each.winner.is_original) return;
    if ((each.pays = each.winner.repays_a_load())) ++each.winner.loads;
    if (each.pays || !log_folder().empty()) each.load();
  }
};

class Applier : public Entry {
 public:
  Applier(const Program& program, const Replacements& all, const std::string& function,
          cl_kernel kernel)
      : name_(program.name_of(function)),
        otherwise_(program.is_old_binary          ? old_binary
                   : program.hash.empty()         ? unknown_program
                   : all.stale_names.count(name_) ? stale
                                                  : no_winner) {
    if (const auto found = all.by_name.find(name_); found != all.by_name.end())
      replacements_ = found->second;
    if (!log_folder().empty()) {
      matcher_ = all.matcher;
      program_.reset(ASK(cl_program, clGetKernelInfo, kernel, CL_KERNEL_PROGRAM));
      TUNED_CL(clRetainProgram)(program_.get());
    }
    for (const auto& each : replacements_) {
      counts_.push_back(item_count(each->winner.size));
      if (counts_.size() > 1 && each->device == replacements_[0]->device) continue;
      Sizes required{};
      std::size_t most = 0;
      const auto query = TUNED_CL(clGetKernelWorkGroupInfo);
      query(kernel, each->device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE, sizeof required, &required,
            nullptr);
      query(kernel, each->device, CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most, nullptr);
      most_items_ = std::min(most_items_, required[0] ? 0 : most);
    }
  }

  bool needs_arguments() const override { return !replacements_.empty(); }

  cl_int enqueue(const Launch& launch, const Arguments& args) override {
    Replacement* chosen = nullptr;
    Outcome outcome = choose(launch, args, chosen);
    if (!log_folder().empty()) return compare(launch, args, outcome, chosen);
    if (outcome == replaced && !chosen->enqueue(launch, args.all)) outcome = failed;
    outcomes[outcome].fetch_add(1, std::memory_order_relaxed);
    return outcome == replaced ? CL_SUCCESS : launch.pass_on();
  }

 private:
  static constexpr double similar = 3;
  static constexpr std::size_t timed_launches = 3;
  static constexpr int timed_rounds = 9;
  const std::string name_;
  const Outcome otherwise_;
  std::vector<std::shared_ptr<Replacement>> replacements_;
  std::vector<double> counts_;  // of their items, side by side, since most launches rule most out
  std::size_t most_items_ = ~std::size_t{0};  // in a work-group of the program's own kernel
  Pause pause_;
  std::shared_ptr<Matcher> matcher_;
  Owned<cl_program> program_;  // for comparisons, as the program may release its own handle

  // A work-group that the driver might refuse must reach the driver, for the program to hear of it.
  bool is_accepted(const Launch& launch, const Winner& winner) const {
    if (launch.padded(launch.group, 0) == winner.recorded_group) return true;
    const auto [x, y, z] = launch.padded(launch.group, 1);
    return x * y <= most_items_ && z == 1;
  }

  // The nearest in size that serves the launch, and of those the least general.
  Outcome choose(const Launch& launch, const Arguments& args, Replacement*& chosen) const {
    if (replacements_.empty()) return otherwise_;
    if (launch.obstacle(args)) return unusual;
    const Sizes size = launch.items();
    const cl_device_id device = launch.device();
    const double count = item_count(size);
    Outcome outcome = otherwise_ == stale ? stale : far;
    std::pair<double, std::size_t> best{similar, ~std::size_t{0}};
    for (std::size_t at = 0; at < counts_.size(); ++at) {
      const double reach = best.first * (1 + 1e-9);
      if (counts_[at] > count * reach || count > counts_[at] * reach) continue;
      const Winner& winner = replacements_[at]->winner;
      if (replacements_[at]->device != device || winner.axes != launch.axes) continue;
      const std::pair rank{distance(size, winner.size), winner.generality};
      if (rank >= best) continue;
      if (outcome == far) outcome = other_arguments;
      if (is_accepted(launch, winner) && winner.serves(launch, args.all))
        best = rank, chosen = replacements_[at].get();
    }
    if (!chosen) return outcome;
    if (chosen->winner.is_original) return own_is_best;
    chosen->winner.launches.fetch_add(1, std::memory_order_relaxed);
    if (chosen->state() == Replacement::State::ready)
      return chosen->winner.has_overlap(args.all) ? unusual : replaced;
    if (chosen->state() == Replacement::State::failed) return failed;
    if (chosen->winner.repays_a_load()) chosen->load_in_background();
    return unpaid;
  }

  cl_int compare(const Launch& launch, const Arguments& args, Outcome outcome,
                 Replacement* chosen) {
    const std::string passed = cause_of(outcome);
    const char* cause = outcome == replaced ? pause_.until_ready(launch) : passed.c_str();
    std::optional<Comparison> comparison;
    if (!cause) comparison.emplace(launch, args.all, *chosen);
    Owned<cl_event> event;
    const auto enqueued = Clock::now();
    if (const cl_int code = launch.pass_on(event); code != CL_SUCCESS) return code;
    JsonText line;
    line.text("name", name_);
    if (comparison) {
      const int rounds = chosen->winner.launches <= timed_launches ? timed_rounds : 1;
      if (Pause::wait(event.get()) && comparison->add_to(line, program_.get(), *matcher_, rounds))
        return log(line), CL_SUCCESS;
      cause = "there was no room for copies, or the driver refused the winner";
    }
    log_with_time(line.text("obstacle", cause), std::move(event), enqueued);
    return CL_SUCCESS;
  }
};

}  // namespace layer

#endif
