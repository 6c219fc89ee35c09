// Times each launch, and saves a few of them with their memory before and after.
//
// Each piece of data is a file beside the log, named by its fingerprint. The layer builds nothing
// here, so it knows no types: it tells memory objects and samplers by their handles.
#ifndef LAYER_RECORDER_HPP
#define LAYER_RECORDER_HPP

#include "memory.hpp"
#include "program.hpp"

#include <cmath>
#include <mutex>
#include <set>
#include <tuned/device.hpp>

namespace layer {

// The program's memory objects and samplers. A sampler's modes are kept, as its end is not seen.
class Handles {
 public:
  using Modes = std::array<cl_uint, 3>;

  void add(cl_mem memory) {
    change([&] { memory_.insert(memory), samplers_.erase(memory); });
    const auto forget = [](cl_mem gone, void* self) {
      auto& handles = *static_cast<Handles*>(self);
      handles.change([&] { handles.memory_.erase(gone); });
    };
    TUNED_CL(clSetMemObjectDestructorCallback)(memory, forget, this);
  }
  void add(cl_sampler sampler) {
    const Modes modes = sampler_modes(sampler);
    change([&] { samplers_[sampler] = modes; });
  }

  cl_mem memory(const Argument& arg) {
    const std::lock_guard lock(mutex_);
    return memory_.count(arg.as<cl_mem>()) ? arg.as<cl_mem>() : nullptr;
  }
  std::optional<Modes> sampler(const Argument& arg) {
    const std::lock_guard lock(mutex_);
    const auto found = samplers_.find(arg.as<void*>());
    return found == samplers_.end() ? std::optional<Modes>() : found->second;
  }

 private:
  std::mutex mutex_;
  std::set<cl_mem> memory_;
  std::map<void*, Modes> samplers_;

  template <class Change>
  void change(Change how) {
    const std::lock_guard lock(mutex_);
    how();
  }
};

class Recorder : public Entry {
 public:
  Recorder(const Program& program, const std::string& function, Handles& handles)
      : program_(program), function_(function), handles_(handles) {}

  // TUNER_RECORD_KERNELS lists the wanted functions between commas.
  static bool wants(const std::string& function) {
    const char* wanted = std::getenv("TUNER_RECORD_KERNELS");
    return !wanted || std::strstr(wanted, (',' + function + ',').c_str());
  }

  cl_int enqueue(const Launch& launch, const Arguments& args) override {
    JsonText line;
    line.text("name", program_.name_of(function_));
    const char* obstacle = launch.obstacle(args);
    Seen seen;
    Verdict verdict;
    if (program_.hash.empty())
      line.json("program", program_.description), obstacle = nullptr;
    else if (!obstacle)
      verdict = judge(seen = look_at(launch, args), line);
    std::vector<std::string> before, after;
    if (verdict.saves && !(obstacle = pause_.until_ready(launch)))
      obstacle = save_memory(launch, seen, before);

    Owned<cl_event> event;
    const auto enqueued = Clock::now();
    const cl_int code = launch.pass_on(event);
    if (verdict.saves && !obstacle)
      obstacle = event && Pause::wait(event.get()) ? nullptr : Pause::lost;
    const auto ended = Clock::now();
    const bool has_ended = verdict.saves && !obstacle;
    if (has_ended) obstacle = save_memory(launch, seen, after);
    if (verdict.saves && !obstacle) {
      verdict.like = seen.id = fingerprint(std::to_string(getpid()) + ' ' + std::to_string(++ids_));
      log(described(launch, args, seen, before, after));
    }
    if (verdict.saves) settle(seen, verdict, !obstacle);
    if (!event) return code;
    line.text("launch", verdict.like).text("obstacle", obstacle ?: verdict.obstacle);
    if (has_ended)
      log(line.number("ns", nanoseconds(event.get(), ended - enqueued)));
    else
      log_with_time(std::move(line), std::move(event), enqueued);
    return code;
  }

 private:
  static constexpr double similar = 2;
  static constexpr std::size_t free_sizes = 6, most_saved = 32, most_others = 4, often = 100;
  static inline std::atomic<unsigned long long> written_, ids_;

  struct Seen {
    std::string structure;  // all that must be equal in similar launches
    Sizes size{};
    std::vector<cl_mem> memory;       // for each argument
    std::vector<std::string> values;  // for each argument; empty for a handle
    std::string id;
  };
  struct Verdict {
    std::string like;  // the saved launch that stands for this one
    bool saves = false;
    std::set<std::size_t> unlike{};  // the arguments whose other values it is saved for
    const char* obstacle = "";
  };

  const Program program_;
  const std::string function_;
  Handles& handles_;
  Pause pause_;
  std::mutex mutex_;  // never held during a call of the driver
  std::vector<Seen> saved_;
  std::optional<Seen> first_;
  std::set<std::size_t> changed_, sampled_;
  std::map<int, std::size_t> unsaved_;  // by the logarithm of their sizes
  std::size_t others_ = 0;
  bool is_saving_ = false;

  Seen look_at(const Launch& launch, const Arguments& args) const {
    Seen seen;
    const auto add = [&](auto each) {
      seen.structure.append(reinterpret_cast<const char*>(&each), sizeof each);
    };
    seen.size = launch.items();
    add(launch.device()), add(launch.axes), add(launch.padded(launch.group, 0));
    add(launch.padded(launch.offset, 0) == Sizes{});
    for (const Argument& arg : args.all) {
      const cl_mem memory = seen.memory.emplace_back(handles_.memory(arg));
      const auto modes = memory ? std::nullopt : handles_.sampler(arg);
      add(memory ? std::find(seen.memory.begin(), seen.memory.end(), memory) - seen.memory.begin()
                 : -1);
      if (modes) add(*modes);
      seen.values.push_back(memory || modes     ? ""
                            : arg.bytes.empty() ? std::to_string(arg.size)
                                                : arg.bytes);
    }
    return seen;
  }

  // A launch is saved for a size that is new, or for the first other value of an argument.
  Verdict judge(const Seen& seen, JsonText& line) {
    const std::lock_guard lock(mutex_);
    note_changes(seen, line);
    const Seen* nearest = nullptr;
    bool is_largest = true;
    for (const Seen& each : saved_) {
      is_largest &= item_count(each.size) < item_count(seen.size);
      if (each.structure != seen.structure || distance(each.size, seen.size) > similar) continue;
      if (each.size == seen.size && each.values == seen.values) return {each.id};
      if (!nearest || distance(each.size, seen.size) < distance(nearest->size, seen.size))
        nearest = &each;
    }
    Verdict verdict{nearest ? nearest->id : ""};
    if (nearest) {
      for (std::size_t at = 0; at < seen.values.size(); ++at)
        if (seen.values[at] != nearest->values[at] && !sampled_.count(at))
          verdict.unlike.insert(at);
      verdict.saves = !verdict.unlike.empty() && others_ < most_others;
    } else {
      const bool is_frequent = ++unsaved_[std::ilogb(item_count(seen.size))] >= often;
      verdict.saves = saved_.size() < most_saved &&
                      (saved_.size() - others_ < free_sizes || is_largest || is_frequent);
      if (saved_.size() >= most_saved) verdict.obstacle = "it has over 32 kinds of launch";
    }
    // Two threads would save the same launch twice.
    verdict.saves = verdict.saves && !(nearest && is_saving_);
    is_saving_ |= verdict.saves;
    return verdict;
  }

  void settle(const Seen& seen, const Verdict& verdict, bool is_saved) {
    const std::lock_guard lock(mutex_);
    is_saving_ = false;
    if (!is_saved) return;
    saved_.push_back(seen);
    sampled_.insert(verdict.unlike.begin(), verdict.unlike.end());
    others_ += !verdict.unlike.empty();
  }

  // The size counts as the argument after the last.
  void note_changes(const Seen& seen, JsonText& line) {
    if (!first_) first_ = seen;
    const std::size_t before = changed_.size(), all = seen.values.size();
    for (std::size_t at = 0; at < std::min(all, first_->values.size()); ++at)
      if (seen.values[at] != first_->values[at]) changed_.insert(at);
    if (seen.size != first_->size) changed_.insert(all);
    const std::vector<std::size_t> listed(changed_.begin(), changed_.end());
    if (listed.size() > before) line.numbers("changed", listed.data(), listed.size());
  }

  // One name for each argument, which is empty unless it is a memory object.
  static const char* save_memory(const Launch& launch, const Seen& seen,
                                 std::vector<std::string>& names) {
    const unsigned long long limit = std::strtoull(std::getenv("TUNER_RECORD_BYTES"), nullptr, 10);
    const Copier copier(launch);
    for (const cl_mem memory : seen.memory) {
      std::string& name = names.emplace_back();
      if (!memory) continue;
      if (written_ + Layout(memory).bytes > limit) return "the recording is full; raise --max-mb";
      const std::optional<std::string> data = copier.content(memory);
      if (!data) return "its memory cannot be read";
      const std::string path = log_folder() + '/' + (name = fingerprint(*data));
      if (access(path.c_str(), F_OK) == 0) continue;
      if (!write_file(path, *data)) return "its data cannot be written";
      written_ += data->size();
    }
    return nullptr;
  }

  JsonText described(const Launch& launch, const Arguments& args, const Seen& seen,
                     const std::vector<std::string>& before,
                     const std::vector<std::string>& after) const {
    JsonText all;
    for (std::size_t at = 0; at < args.all.size(); ++at) {
      JsonText arg;
      arg.number("size", args.all[at].size).text("bytes", args.all[at].bytes);
      if (const auto modes = handles_.sampler(args.all[at])) arg.numbers("modes", modes->data(), 3);
      if (const cl_mem memory = seen.memory[at]) {
        JsonText overlaps;
        for (std::size_t other = 0; other < args.all.size(); ++other)
          if (const cl_mem its = seen.memory[other];
              its && its != memory && Extent(its).overlaps(Extent(memory)))
            overlaps.add(std::to_string(other));
        arg.text("before", before[at]).text("after", after[at]).json("overlaps", overlaps.list());
        if (const Layout layout(memory); layout.is_image()) {
          const cl_uint format[] = {layout.format.image_channel_order,
                                    layout.format.image_channel_data_type, layout.type};
          arg.numbers("format", format, 3).numbers("region", layout.region.data(), 3);
        }
      }
      all.add(arg.object());
    }
    JsonText line;
    line.text("name", program_.name_of(function_)).text("entry", function_).text("launch", seen.id);
    line.json("program", program_.description);
    line.text("device", tuned::identify(launch.device()).key());
    line.numbers("size", launch.size, launch.axes).numbers("group", launch.group, launch.axes);
    return line.numbers("offset", launch.offset, launch.axes).json("args", all.list());
  }
};

}  // namespace layer

#endif
