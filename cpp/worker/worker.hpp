// Answers the tuner's requests: the counterpart of tuner/measure/worker/server.py.
#ifndef WORKER_WORKER_HPP
#define WORKER_WORKER_HPP

#include <chrono>
#include <list>
#include <tuple>
#include <utility>

#include "arrays.hpp"
#include "devices.hpp"
#include "plans.hpp"

namespace worker {

class Worker {
 public:
  // Throws Failure.
  Reply answer(const Request& request) {
    const std::string& op = request.header["op"].text;
    if (op == "version") return {version().header, request.blobs};  // the echo tests the link
    if (op == "devices") return devices();
    if (op == "hello") return hello(request.header);
    if (!queue_) throw Failure{"the worker was sent " + op + " before hello"};
    if (op == "build") return build(request.header);
    if (op == "load_comparers") return load_comparers(request);
    if (op == "load_problem") return load_problem(request);
    if (op == "load_plan") return load_plan(request);
    if (op == "drop") return drop(request.header);
    if (op == "check") return check(request.header);
    if (op == "time") return time(request.header);
    throw Failure{"the worker does not know the request " + op};
  }

 private:
  using Events = tuned::Executor::Events;
  using Clock = std::chrono::steady_clock;
  struct Problem {
    std::list<DeviceArray> arrays;
    Json scalars;

    std::vector<DeviceArray*> named(const Json& names) {
      std::vector<DeviceArray*> found;
      for (const Json& name : names.items)
        for (DeviceArray& array : arrays)
          if (array.name == name.text) found.push_back(&array);
      return found;
    }
  };

  std::optional<Queue> queue_;
  Owned<cl_program> comparers_;
  std::map<std::size_t, Problem> problems_;
  std::map<std::string, LoadedPlan> plans_;
  // Shared by name between plans, so that rivals are timed on the same memory.
  std::map<std::string, GuardedBuffer> scratch_;
  std::map<std::tuple<std::string, std::string, std::size_t, std::size_t, std::size_t>, Image>
      images_;

  static Reply version() { return {{{"version", json_number(protocol_version)}}}; }

  static Reply devices() {
    std::vector<std::string> found;
    for (cl_device_id device : usable_devices()) found.push_back(facts(device));
    return {{{"devices", json_array(found)}}};
  }

  Reply hello(const Json& header) {
    if (queue_) throw Failure{"the worker has a device already"};
    std::size_t twin = 0;
    for (cl_device_id device : usable_devices())
      if (tuned::identify(device).key() == header["device"].text &&
          twin++ == size_of(header["twin"])) {
        queue_.emplace(device);
        return version();
      }
    throw Failure{"the worker sees no device " + header["device"].text};
  }

  Reply build(const Json& header) {
    std::string options;
    for (const Json& option : header["options"].items)
      options += (options.empty() ? "" : " ") + option.text;
    return {{}, {build_binary(*queue_, header["source"].text, options)}};
  }

  Reply load_comparers(const Request& request) {
    comparers_ = load_or_build(*queue_, request.blobs.at(0), request.header["source"].text, "");
    return {};
  }

  Reply load_problem(const Request& request) {
    Problem problem{{}, request.header["scalars"]};
    std::size_t next = 0;
    for (const Json& entry : request.header["arrays"].items)
      problem.arrays.emplace_back(*queue_, entry, request.blobs, next);
    queue_->finish();
    problems_[size_of(request.header["problem"])] = std::move(problem);
    return {};
  }

  Reply load_plan(const Request& request) {
    plans_.insert_or_assign(request.header["id"].text, LoadedPlan(*queue_, request));
    return {};
  }

  Reply drop(const Json& header) {
    for (const Json& plan : header["plans"].items) plans_.erase(plan.text);
    for (const Json& problem : header["problems"].items) {
      problems_.erase(size_of(problem));
      scratch_.clear();
    }
    images_.clear();
    return {};
  }

  // Runs a plan once on restored inputs and poisoned outputs, and reports what it did.
  Reply check(const Json& header) {
    Problem& problem = problems_.at(size_of(header["problem"]));
    std::list<DeviceArray>& arrays = problem.arrays;
    LoadedPlan& plan = bound(header["problem"], header["plan"].text);
    std::vector<std::pair<std::string, GuardedBuffer*>> buffers;
    for (DeviceArray& array : arrays) {
      array.buffer.renew_guards();
      array.restore();
      buffers.emplace_back(array.name, &array.buffer);
    }
    for (const auto& [name, arg] : plan.owned) {
      if (arg.kind == tuned::Kind::image)
        image(arg).poison(*queue_);
      else
        buffers.emplace_back(name, &scratch(arg)).second->poison();
    }
    queue_->finish();
    Clock::time_point mark = Clock::now();
    double longest_ms = 0, longest_wall_ms = 0;
    for (const auto& event : unwrap(plan.executor->enqueue(queue_->get()))) {
      wait(event.get());
      longest_wall_ms = (std::max)(longest_wall_ms, ms_since(std::exchange(mark, Clock::now())));
      longest_ms = (std::max)(longest_ms, event_ms(event.get()));
    }
    for (DeviceArray& array : arrays) array.collect();
    std::vector<std::string> overrun;
    for (const auto& [name, buffer] : buffers)
      if (!buffer->guards_intact()) overrun.push_back(json_text(name));
    Members outputs;
    for (DeviceArray& array : arrays)
      if (array.is_compared()) outputs.emplace_back(array.name, array.compare(comparers_.get()));
    std::vector<std::string> changed;
    for (DeviceArray* array : problem.named(header["watch"]))
      if (array->has_changed(comparers_.get())) changed.push_back(json_text(array->name));
    Reply reply{{{"overrun", json_array(overrun)},
                 {"outputs", json_object(outputs)},
                 {"changed", json_array(changed)},
                 {"longest_ms", json_number(longest_ms)},
                 {"longest_wall_ms", json_number(longest_wall_ms)}}};
    const std::map<std::string, GuardedBuffer*> by_name(buffers.begin(), buffers.end());
    for (const Json& name : header["read"].items)
      reply.blobs.push_back(by_name.at(name.text)->read());
    return reply;
  }

  // For each (plan, runs): milliseconds a run, by its events and by the wall clock. The arrays
  // under "restore" get their first content back before every run, and then the plan under
  // "before" runs.
  Reply time(const Json& header) {
    Problem none;
    Problem& problem = is_null(header["problem"]) ? none : problems_.at(size_of(header["problem"]));
    const bool has_before = !is_null(header["before"]);
    LoadedPlan* before = has_before ? &bound(Json(), header["before"].text) : nullptr;
    std::vector<std::string> readings, overrun;
    for (const Json& entry : header["schedule"].items)
      readings.push_back(sample(bound(header["problem"], entry.items.at(0).text),
                                std::max<std::size_t>(1, size_of(entry.items.at(1))),
                                problem.named(header["restore"]), before));
    if (size_of(header["guards"])) {
      for (DeviceArray& array : problem.arrays)
        if (!array.buffer.guards_intact(true)) overrun.push_back(json_text(array.name));
      for (auto& [name, buffer] : scratch_)
        if (!buffer.guards_intact(true)) overrun.push_back(json_text(name));
    }
    return {{{"readings", json_array(readings)}, {"overrun", json_array(overrun)}}};
  }

  std::string sample(LoadedPlan& plan, std::size_t runs, const std::vector<DeviceArray*>& restored,
                     LoadedPlan* before) {
    // An untimed run warms the caches for a short plan, and fills the scratch buffers of `once`
    // steps, which the previous plan may have overwritten.
    if (runs > 1 || plan.has_once) {
      for (DeviceArray* array : restored) array->restore();
      unwrap(plan.executor->enqueue(queue_->get()));
    }
    std::vector<Events> launched;
    double wall_ms = 0;
    while (launched.size() < runs) {
      for (DeviceArray* array : restored) array->restore();
      if (before) unwrap(before->executor->enqueue(queue_->get()));
      queue_->finish();
      const Clock::time_point start = Clock::now();
      do launched.push_back(unwrap(plan.executor->enqueue_prepared(queue_->get())));
      while (restored.empty() && !before && launched.size() < runs);
      queue_->finish();
      wall_ms += ms_since(start);
    }
    wait(launched.back().back().get());  // throws if a kernel failed

    // The median ignores the few runs during which another program had the device.
    std::vector<double> times(runs);
    for (std::size_t run = 0; run < runs; ++run)
      for (const auto& event : launched[run]) times[run] += event_ms(event.get());
    std::sort(times.begin(), times.end());
    const double median = (times[(runs - 1) / 2] + times[runs / 2]) / 2;
    return json_array({json_number(median), json_number(wall_ms / static_cast<double>(runs))});
  }

  static void wait(cl_event event) { CL_CALL(clWaitForEvents, 1, &event); }

  static double ms_since(Clock::time_point start) {
    return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
  }

  // 0 where the driver has no clock.
  static double event_ms(cl_event event) {
    std::uint64_t start = 0, end = 0;
    const auto read = [&](cl_profiling_info name, std::uint64_t& value) {
      return !TUNED_CL(clGetEventProfilingInfo)(event, name, sizeof value, &value, nullptr);
    };
    const bool known =
        read(CL_PROFILING_COMMAND_START, start) && read(CL_PROFILING_COMMAND_END, end);
    return known && end > start ? static_cast<double>(end - start) * 1e-6 : 0;
  }

  LoadedPlan& bound(const Json& problem_id, const std::string& plan_id) {
    LoadedPlan& plan = plans_.at(plan_id);
    std::map<std::string_view, tuned::Binding> values;
    if (!is_null(problem_id)) {
      const Problem& problem = problems_.at(size_of(problem_id));
      for (const Json& scalar : problem.scalars.items)
        values.try_emplace(scalar.name, scalar.name, 0).first->second.value = scalar.value();
      for (const DeviceArray& array : problem.arrays)
        values.insert_or_assign(array.name, tuned::Binding(array.name, array.argument()));
    }
    for (const auto& [name, arg] : plan.owned) {
      const bool is_image = arg.kind == tuned::Kind::image;
      const cl_mem memory = is_image ? image(arg).memory.get() : scratch(arg).view();
      values.insert_or_assign(name, tuned::Binding(name, memory));
    }
    for (std::string_view name : plan.names) {
      const auto found = values.find(name);
      if (found == values.end())
        throw Failure{"the plan uses " + std::string(name) + ", which is no array or input"};
      unwrap(plan.executor->bind({&found->second, 1}));
    }
    return plan;
  }

  const Image& image(const tuned::Argument& arg) {
    const std::tuple key(std::string(arg.name), std::string(arg.dtype), arg.width, arg.height,
                         arg.channels);
    return images_.try_emplace(key, *queue_, arg).first->second;
  }

  GuardedBuffer& scratch(const tuned::Argument& arg) {
    const std::string name(arg.name);
    const auto bytes = static_cast<std::size_t>(arg.bytes);
    if (const auto old = scratch_.find(name); old != scratch_.end() && !old->second.resize(bytes))
      scratch_.erase(old);
    return scratch_.try_emplace(name, *queue_, bytes, 0, odd_byte).first->second;
  }
};

}  // namespace worker

#endif
