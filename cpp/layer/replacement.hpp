// A winner as it is built in the context of one of the program's own builds.
#ifndef LAYER_REPLACEMENT_HPP
#define LAYER_REPLACEMENT_HPP

#include "winners.hpp"

#include <csignal>
#include <mutex>

namespace layer {

class Replacement : public std::enable_shared_from_this<Replacement> {
 public:
  enum class State { unloaded, loading, ready, failed };
  const Winner& winner;
  const cl_device_id device;
  bool pays = false;  // whether it is loaded with the program

  Replacement(const Winner& its, cl_context context, cl_device_id on)
      : winner(its), device(on), context_(context) {}

  State state() const { return state_; }

  void load() {
    if (sha256(winner.source).rfind(winner.source_hash, 0) == 0)
      if (auto built =
              tuned::detail::cached_program(context_, device, winner.source, winner.options))
        program_ = std::move(*built);
    std::unique_ptr<Instance> first = program_ ? new_instance() : nullptr;
    if (first) idle_.push_back(std::move(first));
    state_ = idle_.empty() ? State::failed : State::ready;
  }

  // For a run that has turned out long enough. Launches pass through until it is ready.
  void load_in_background() {
    State before = State::unloaded;
    if (!state_.compare_exchange_strong(before, State::loading)) return;
    ++winner.loads;
    TUNED_CL(clRetainContext)(context_);
    Unfinished<60>::begin();
    const auto work = [](void* given) -> void* {
      {
        const std::unique_ptr<std::shared_ptr<Replacement>> self(
            static_cast<std::shared_ptr<Replacement>*>(given));
        const Owned<cl_context> context((*self)->context_);
        (*self)->load();
      }
      return Unfinished<60>::end(), nullptr;
    };
    // The program's signals are for its own threads.
    sigset_t all, own;
    sigfillset(&all), pthread_sigmask(SIG_SETMASK, &all, &own);
    auto* self = new std::shared_ptr<Replacement>(shared_from_this());
    if (pthread_t thread; pthread_create(&thread, nullptr, work, self) == 0)
      pthread_detach(thread);
    else
      delete self, TUNED_CL(clReleaseContext)(context_), Unfinished<60>::end();
    pthread_sigmask(SIG_SETMASK, &own, nullptr);
  }

  // In the place of `launch`. If it fails, nothing has been enqueued.
  bool enqueue(Launch launch, const std::vector<Argument>& args) {
    std::unique_ptr<Instance> instance = take();
    if (!instance) return false;
    bool is_good = set_arguments(*instance, launch, args);
    Sizes size{};
    for (std::size_t axis = 0; axis < winner.own_size.size(); ++axis) {
      const long long items = Winner::evaluate(winner.own_size[axis], launch).value_or(0);
      is_good &= items > 0, size[axis] = static_cast<std::size_t>(items);
    }
    if (!winner.own_size.empty()) {
      launch.axes = static_cast<cl_uint>(winner.own_size.size()), launch.size = size.data();
      launch.group = winner.own_group ? winner.own_group->data() : nullptr;
    }
    launch.kernel = instance->kernel.get(), launch.offset = nullptr;  // its source adds the offset
    is_good = is_good && launch.pass_on() == CL_SUCCESS;
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(instance));
    return is_good;
  }

 private:
  // A kernel object holds its arguments, so each thread that launches at one time needs its own.
  struct Instance {
    Owned<cl_kernel> kernel;
    std::vector<std::string> values;  // as last set; empty for a handle, which may be used again
  };

  const cl_context context_;
  std::atomic<State> state_{State::unloaded};
  Owned<cl_program> program_;
  std::mutex mutex_;  // never held during a call of the driver, which may run a callback
  std::vector<std::unique_ptr<Instance>> idle_;

  std::unique_ptr<Instance> new_instance() const {
    Owned<cl_kernel> kernel(
        TUNED_CL(clCreateKernel)(program_.get(), winner.entry.c_str(), nullptr));
    if (!kernel) return nullptr;
    return std::make_unique<Instance>(
        Instance{std::move(kernel), std::vector<std::string>(winner.sources.size())});
  }

  std::unique_ptr<Instance> take() {
    if (const std::lock_guard lock(mutex_); !idle_.empty()) {
      std::unique_ptr<Instance> last = std::move(idle_.back());
      return idle_.pop_back(), std::move(last);
    }
    return new_instance();
  }

  bool set_arguments(Instance& instance, const Launch& launch, const std::vector<Argument>& args) {
    Argument computed;
    for (cl_uint at = 0; at < winner.sources.size(); ++at) {
      const Winner::Source& source = winner.sources[at];
      const Argument* arg = source.index ? &args[*source.index] : &source.given;
      if (!source.formula.empty()) {
        const auto number =
            static_cast<cl_uint>(Winner::evaluate(source.formula, launch).value_or(0));
        computed = {sizeof number, {reinterpret_cast<const char*>(&number), sizeof number}};
        arg = &computed;
      }
      const bool is_value = !arg->bytes.empty() && arg->size != sizeof(cl_mem);
      if (is_value && instance.values[at] == arg->bytes) continue;
      if (TUNED_CL(clSetKernelArg)(instance.kernel.get(), at, arg->size,
                                   arg->bytes.empty() ? nullptr : arg->bytes.data()))
        return false;
      if (is_value) instance.values[at] = arg->bytes;
    }
    return true;
  }
};

}  // namespace layer

#endif
