// Times a few candidates on the end user's machine, and remembers the best.
// It needs no Python, SQLite or network. The candidates run in the caller's process.
#ifndef TUNED_PICK_HPP
#define TUNED_PICK_HPP

#include <chrono>
#include <functional>

#include "executor.hpp"
#include "remembered.hpp"

namespace tuned {

struct PickOptions {
  double seconds = 5;     // no candidate is started after this long
  double tolerance = -1;  // for an output's relative error; by default, that of the precision
  std::string folder{};   // UTF-8; by default `picks` in the cache
  std::string version{};  // of your own launch code and sources: a new one picks anew
};

// One run of a configuration.
struct Sample {
  std::vector<std::vector<double>> outputs{};
  double time_ms = 0;
  std::vector<bool> are_exact{};  // for each output, whether it holds integers, which must be equal
};

// A buffer that a plan writes. `dtype` is NumPy's name for its elements.
struct Output {
  cl_mem buffer;
  std::string_view dtype = "float32";
};

struct Picked : Choice {
  std::size_t timed = 0;  // how many configurations ran; none if the answer was remembered
};

namespace detail {

using Clock = std::chrono::steady_clock;
inline constexpr int most_pick_runs = 20;
inline constexpr double least_pick_gain = 1.02;  // below it, the order of the candidates decides

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Twice the tuner's limit, since the reference here is rounded too.
inline double usual_tolerance(std::string_view precision) {
  const Value limits[] = {{"fp16", 2e-3},  {"bf16", 8e-3},        {"tf32", 1e-3},
                          {"fp64", 1e-12}, {"complex128", 1e-12}, {"int32", 0}};
  const Value* own = Values(limits, std::size(limits)).find(precision);
  return 2 * (own ? own->number : 2e-5);
}

// The largest difference is judged too, as a few wrong elements hardly move a large sum.
inline bool agrees(const std::vector<double>& got, const std::vector<double>& wanted,
                   double limit) {
  if (got.size() != wanted.size()) return false;
  double error = 0, size = 0, worst = 0, largest = 0;
  for (std::size_t at = 0; at < got.size(); ++at) {
    if (!std::isfinite(got[at]) || !std::isfinite(wanted[at])) {
      if (got[at] != wanted[at] && !(std::isnan(got[at]) && std::isnan(wanted[at]))) return false;
      continue;
    }
    const double difference = std::fabs(got[at] - wanted[at]);
    error += difference * difference, size += wanted[at] * wanted[at];
    worst = (std::max)(worst, difference), largest = (std::max)(largest, std::fabs(wanted[at]));
  }
  return error <= limit * limit * size && worst <= 8 * limit * largest;
}

template <class Run>
Result<Picked> pick_among(const Candidates& problem, std::vector<Choice> choices, Run& run,
                          const PickOptions& options) {
  const auto started = Clock::now();
  const Choice& reference = problem.reference;
  const auto is_default = [&](const Choice& each) {
    return same_params(each.record->params, reference.record->params);
  };
  choices.erase(std::remove_if(choices.begin(), choices.end(), is_default), choices.end());
  choices.insert(choices.begin(), reference);
  const fs::path folder =
      options.folder.empty() ? cache_folder("picks") : utf8_path(options.folder);
  if (folder.empty()) return input_error("no folder can hold the pick; set PickOptions::folder");
  Remembered memory(folder, problem, choices, options.version);
  for (const Choice& each : choices)
    if (fingerprint(each) == memory.picked) return Picked{each, 0};

  const Result<Sample> wanted = run(reference);
  if (!wanted) return wanted.error();
  if (wanted->outputs.empty()) return input_error("picking needs an output to check; give one");
  const double limit =
      options.tolerance < 0 ? usual_tolerance(problem.precision) : options.tolerance;
  const auto fault_of = [&](const Result<Sample>& sample) -> std::string {
    if (!sample) return sample.error().kind == Error::Kind::build ? "build_error" : "launch_error";
    if (sample->outputs.size() != wanted->outputs.size()) return "wrong";
    for (std::size_t at = 0; at < wanted->outputs.size(); ++at) {
      const bool is_exact = at < wanted->are_exact.size() && wanted->are_exact[at];
      if (!agrees(sample->outputs[at], wanted->outputs[at], is_exact ? 0 : limit)) return "wrong";
    }
    return "";
  };
  Picked best{reference, 0};
  double best_ms = std::numeric_limits<double>::infinity();
  for (const Choice& choice : choices) {
    const bool is_reference = &choice == &choices[0];
    if (!is_reference && (memory.has_failed(choice) || seconds_since(started) > options.seconds))
      continue;
    if (!is_reference) {  // this stays if it takes the program down, or hangs until it is killed
      memory.note(choice, "crash");
      if (!memory.save())
        return input_error("cannot write " + folder.string() + "; set PickOptions::folder");
    }
    const auto begun = Clock::now();
    const double share = options.seconds / static_cast<double>(8 * choices.size());
    double time_ms = std::numeric_limits<double>::infinity();
    std::string fault;
    // A first run may compile, so there is always a second.
    for (int runs = is_reference; fault.empty() && runs < most_pick_runs; ++runs) {
      if (runs > 1 && seconds_since(begun) > share) break;
      const Result<Sample> sample = run(choice);
      if ((fault = fault_of(sample)).empty()) time_ms = (std::min)(time_ms, sample->time_ms);
    }
    if (is_reference && !fault.empty())
      return input_error(
          "the default configuration does not repeat its output; reset the outputs "
          "before each run, or raise PickOptions::tolerance");
    memory.note(choice, fault.empty() ? "ok" : fault, time_ms);
    ++best.timed;
    if (fault.empty() && time_ms * least_pick_gain < best_ms)
      best = {choice, best.timed}, best_ms = time_ms;
  }
  memory.picked = fingerprint(best);
  memory.save();
  return best;
}

// Runs plans on the caller's buffers, and puts back what those held.
class PlanRunner {
 public:
  PlanRunner(cl_command_queue queue, Values shape, Span<Binding> bindings, Span<Output> outputs)
      : queue_(queue), shape_(shape), bindings_(bindings), outputs_(outputs) {
    const auto ask = TUNED_CL(clGetCommandQueueInfo);
    ask(queue, CL_QUEUE_CONTEXT, sizeof context_, &context_, nullptr);
    ask(queue, CL_QUEUE_DEVICE, sizeof device_, &device_, nullptr);
  }

  Result<Sample> operator()(const Choice& choice) {
    if (Status ready = prepare(*choice.plan); !ready) return ready.error();
    if (Status restored = restore(); !restored) return restored.error();
    const auto started = Clock::now();
    if (const auto events = executor_->enqueue_prepared(queue_); !events) return events.error();
    if (const cl_int code = TUNED_CL(clFinish)(queue_)) return launch_error("a run failed", code);
    Sample sample{{}, 1e3 * seconds_since(started)};
    for (const Output& output : outputs_) {
      const Result<std::string> bytes = read(output.buffer);
      if (!bytes) return bytes.error();
      sample.outputs.push_back(decode(*bytes, output.dtype));
      sample.are_exact.push_back(output.dtype.find("int") != npos);
      if (sample.outputs.back().empty())
        return input_error("cannot read an output as " + std::string(output.dtype) +
                           "; give a type such as float32");
    }
    return sample;
  }

  Status restore() {
    for (const auto& [buffer, bytes] : saved_)
      if (const cl_int code = TUNED_CL(clEnqueueWriteBuffer)(
              queue_, buffer, CL_TRUE, 0, bytes.size(), bytes.data(), 0, nullptr, nullptr))
        return launch_error("cannot restore a buffer", code);
    TUNED_CL(clFinish)(queue_);
    return Done{};
  }

 private:
  cl_command_queue queue_;
  Values shape_;
  Span<Binding> bindings_;
  Span<Output> outputs_;
  cl_context context_ = nullptr;
  cl_device_id device_ = nullptr;
  const Plan* plan_ = nullptr;
  std::optional<Executor> executor_;
  std::map<cl_mem, std::string> saved_;  // inputs too, as a wrong candidate may write anywhere

  Status prepare(const Plan& plan) {
    for (const Binding& each : bindings_) {
      if (!each.is_memory || !each.memory || saved_.count(each.memory)) continue;
      Result<std::string> bytes = read(each.memory);
      if (!bytes) return bytes.error();
      saved_[each.memory] = std::move(*bytes);
    }
    if (plan_ == &plan) return Done{};
    Result<Executor> built = Executor::build(context_, device_, plan);
    if (!built) return built.error();
    if (Status sized = plan.sizing ? built->resize(shape_) : Done{}; !sized) return sized;
    if (Status bound = built->bind(bindings_); !bound) return bound;
    executor_ = std::move(*built), plan_ = &plan;
    return Done{};
  }

  Result<std::string> read(cl_mem buffer) const {
    std::size_t size = 0;
    TUNED_CL(clFinish)(queue_);
    TUNED_CL(clGetMemObjectInfo)(buffer, CL_MEM_SIZE, sizeof size, &size, nullptr);
    std::string bytes(size, '\0');
    if (const cl_int code = TUNED_CL(clEnqueueReadBuffer)(queue_, buffer, CL_TRUE, 0, size,
                                                          bytes.data(), 0, nullptr, nullptr))
      return launch_error("picking cannot read this memory; use its form with a callback", code);
    return bytes;
  }
};

inline bool is_tuned_here(const Candidates& candidates) {
  return !candidates.empty() && candidates[0].match == Match::exact;
}

}  // namespace detail

// For a program with its own launch code. `run` takes a Choice and returns a Result<Sample>. It is
// called several times in a row for each, so it should keep the last program that it built.
template <class Run>
Result<Picked> pick(const Candidates& candidates, Run run, const PickOptions& options = {}) {
  if (detail::is_tuned_here(candidates)) return Picked{candidates[0], 0};
  if (!candidates.reference)
    return detail::input_error("the default configuration of " + candidates.kernel +
                               " is unknown; export the kernel with its definition at hand");
  return detail::pick_among(candidates, candidates.ranked, run, options);
}

// For the candidates that have plans. The bound buffers hold typical data, and are left unchanged.
inline Result<Picked> pick(Candidates candidates, cl_command_queue queue, Span<Binding> bindings,
                           Span<Output> outputs, const PickOptions& options = {}) {
  std::vector<Choice>& ranked = candidates.ranked;
  const auto has_no_plan = [](const Choice& each) { return !each.plan; };
  ranked.erase(std::remove_if(ranked.begin(), ranked.end(), has_no_plan), ranked.end());
  if (!detail::is_tuned_here(candidates) && !candidates.reference.plan)
    return detail::input_error(
        "the default configuration has no plan for this shape; tune the "
        "shape or a range of it, and export a definition file with --plans");
  detail::PlanRunner runner(queue, candidates.shape, bindings, outputs);
  Result<Picked> picked = pick(candidates, std::ref(runner), options);
  if (Status restored = runner.restore(); picked && !restored) return restored.error();
  return picked;
}

}  // namespace tuned

#endif
