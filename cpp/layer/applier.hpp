// Launches a stored winner in place of a program's own kernel. Whatever goes wrong here, the
// program's launch passes on as it was.
#ifndef LAYER_APPLIER_HPP
#define LAYER_APPLIER_HPP

#include "launch.hpp"

#include <mutex>
#include <tuned/database.hpp>
#include <unordered_map>

namespace layer {

inline std::atomic<unsigned long long> replaced;

class Applier : public Entry {
 public:
  using Entry::Entry;

  // Whether the database has a record of this kernel for a device of its program.
  bool has_records(cl_program handle) {
    std::vector<cl_device_id> devices(
        ASK(cl_uint, clGetProgramInfo, handle, CL_PROGRAM_NUM_DEVICES));
    TUNED_CL(clGetProgramInfo)(handle, CL_PROGRAM_DEVICES, devices.size() * sizeof devices[0],
                               devices.data(), nullptr);
    auto database = open();
    for (cl_device_id device : devices) {
      if (!database || program->source.empty()) break;
      const auto any = database->setting(name, tuned::identify(device));
      if (!any || !*any) continue;
      for (std::string_view each : any->record->plan.meta.recorded_parameters)
        if (each.size() > 2)
          parameters.push_back({static_cast<Kind>(each[0]), std::string(each.substr(2))});
      return true;
    }
    return false;
  }

  cl_int enqueue(const Launch& launch, const std::vector<Argument>& args) override {
    static thread_local std::string key;
    const std::array<void*, 2> place{
        ASK(cl_context, clGetCommandQueueInfo, launch.queue, CL_QUEUE_CONTEXT),
        ASK(cl_device_id, clGetCommandQueueInfo, launch.queue, CL_QUEUE_DEVICE)};
    key.assign(reinterpret_cast<const char*>(place.data()), sizeof place);
    if (!add_key(key, launch, parameters, args) && !launch.waits == !launch.wait_for) {
      const std::lock_guard lock(mutex_);
      auto found = winners_.find(key);
      if (found == winners_.end() && winners_.size() < most_launches)
        found = winners_.emplace(key, winner(launch, digest(key.substr(sizeof place)))).first;
      if (found != winners_.end() && found->second && run(*found->second, launch, args))
        return CL_SUCCESS;
    }
    return launch.pass_on(launch.event);
  }

 private:
  // A kernel whose arguments change with every launch must not search the database each time.
  static constexpr std::size_t most_launches = 1024;
  static constexpr int lock_wait_ms = 200;
  std::mutex mutex_;
  std::unordered_map<std::string, std::optional<tuned::Executor>> winners_;

  static tuned::Result<tuned::Database> open() {
    const char* path = std::getenv("TUNER_DB");
    if (!path || !sqlite()) return tuned::Error{};
    return tuned::Database::open(path, lock_wait_ms);
  }

  std::optional<tuned::Executor> winner(const Launch& launch, const std::string& id) const {
    const auto device = ASK(cl_device_id, clGetCommandQueueInfo, launch.queue, CL_QUEUE_DEVICE);
    auto database = open();
    if (!database) return {};
    const tuned::Identity identity = tuned::identify(device);
    const auto choice = database->lookup(name, identity,
                                         {{"x", launch.items(0)},
                                          {"y", launch.items(1)},
                                          {"z", launch.items(2)},
                                          {"launch", number(id)}});
    if (!choice || !choice->plan || choice->record->driver != identity.driver) return {};
    // Where the program's own launch won, the plan names no launch.
    if (choice->plan->meta.recorded_launch != id) return {};
    auto built = tuned::Executor::build(
        ASK(cl_context, clGetCommandQueueInfo, launch.queue, CL_QUEUE_CONTEXT), device,
        *choice->plan);
    if (!built) return {};
    return std::move(*built);
  }

  bool run(tuned::Executor& executor, const Launch& launch, const std::vector<Argument>& args) {
    for (std::size_t index = 0; index < parameters.size(); ++index) {
      const auto& [kind, own] = parameters[index];
      if (!executor.takes(own)) continue;  // a null pointer, or a second name for a buffer
      const Argument& arg = args[index];
      const double number = arg.size == sizeof(float) ? arg.as<float>() : arg.as<double>();
      if (kind == real && !executor.bind({{own, number}})) return false;
      if ((kind == buffer || kind == image) && !executor.bind({{own, arg.as<cl_mem>()}}))
        return false;
    }
    auto events = executor.enqueue(launch.queue, {launch.wait_for, launch.waits});
    if (!events) return false;
    if (launch.event) *launch.event = events->back().release();
    ++replaced;
    return true;
  }
};

}  // namespace layer

#endif
