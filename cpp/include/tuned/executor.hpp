// Runs a plan on the caller's queue. It needs OpenCL 1.2, and no SQLite.
#ifndef TUNED_EXECUTOR_HPP
#define TUNED_EXECUTOR_HPP

#include <complex>
#include <map>

#include "numbers.hpp"
#include "resources.hpp"

namespace tuned {

// One of a plan's named arguments: a buffer, or a number, which takes the plan's type.
struct Binding {
  Binding(std::string_view key, cl_mem buffer) : value(key, 0), is_memory(true), memory(buffer) {}
  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  Binding(std::string_view key, Number number) : value(key, number) {}
  template <class Real>
  Binding(std::string_view key, std::complex<Real> number)
      : value(key, number.real()), imaginary(number.imag()) {}

  Value value;
  double imaginary = 0;
  bool is_memory = false;
  cl_mem memory = nullptr;
};

// Keeps no pointer into its plan. One thread at a time may use it.
class Executor {
 public:
  using Events = std::vector<Owned<cl_event>>;

  // Compiles the plan's programs, and allocates its scratch buffers and images.
  static Result<Executor> build(cl_context context, cl_device_id device, const Plan& plan) {
    for (std::string_view need : plan.needs)
      if (!has_ability(device, need))
        return detail::launch_error("the device lacks " + std::string(need));
    std::map<std::pair<std::string, std::string>, Owned<cl_program>> built;
    std::vector<cl_program> programs;
    for (const Step& step : plan.steps) {
      const std::string source = detail::source_text(step), options(step.options);
      Owned<cl_program>& program = built[{source, options}];
      if (!program) {
        auto made = detail::build_program(context, device, source, options);
        if (!made) return made.error();
        program = std::move(*made);
      }
      programs.push_back(program.get());
    }
    return from_programs(context, device, plan, programs);
  }

  // For callers that keep binaries: `programs` has a built program for each step.
  static Result<Executor> from_programs(cl_context context, cl_device_id device, const Plan& plan,
                                        Span<cl_program> programs) {
    if (!plan.steps.size) return input_error("the plan has no steps; export it with --plans");
    if (programs.size != plan.steps.size) return input_error("give one program for each step");
    Executor executor;
    for (std::size_t at = 0; at < programs.size; ++at)
      if (Status added = executor.add(context, device, plan.steps[at], programs[at]); !added)
        return added.error();
    return Result<Executor>(std::move(executor));
  }

  // Arguments keep their last values, and each NAME_offset starts as 0. Names that the plan lacks
  // are ignored, as plans of one kernel may differ in what they use. Buffers must stay alive.
  Status bind(Span<Binding> bindings) {
    for (const Binding& binding : bindings)
      for (Slot& slot : slots_) {
        if (slot.name != binding.value.name) continue;
        if (Status done = set(slot, binding); !done) return done;
      }
    return Done{};
  }

  // Does not wait. There is one event for each step, and the last completes the plan.
  Result<Events> enqueue(cl_command_queue queue, Span<cl_event> wait_for = {}) {
    return run(queue, wait_for, false);
  }

  // As `enqueue`, but leaves out the steps marked `once` if they have run. After the weights
  // change, call `enqueue` one time.
  Result<Events> enqueue_prepared(cl_command_queue queue, Span<cl_event> wait_for = {}) {
    return run(queue, wait_for, has_run_);
  }

 private:
  struct Launch {
    Owned<cl_kernel> kernel;
    std::string entry;
    std::vector<std::size_t> size, group;
    bool once = false;
  };
  struct Slot {
    std::string name, dtype;  // no dtype for memory
    cl_kernel kernel;
    cl_uint index;
    bool is_set;
  };

  std::vector<Launch> launches_;
  std::vector<Slot> slots_;
  std::map<std::string, Owned<cl_mem>> owned_;
  Owned<cl_event> last_use_;
  bool has_run_ = false;

  Executor() = default;

  Result<Events> run(cl_command_queue queue, Span<cl_event> wait_for, bool again) {
    for (const Slot& slot : slots_)
      if (!slot.is_set) return input_error("the plan needs " + slot.name + "; bind it first");
    std::vector<cl_event> waits(wait_for.begin(), wait_for.end());
    // Runs share the scratch memory, and the queue may be another one or out of order.
    if (last_use_) waits.push_back(last_use_.get());
    Events events;
    has_run_ = again;
    for (const Launch& launch : launches_) {
      if (again && launch.once) continue;
      cl_event event = nullptr;
      const cl_int code = TUNED_CL(clEnqueueNDRangeKernel)(
          queue, launch.kernel.get(), static_cast<cl_uint>(launch.size.size()), nullptr,
          launch.size.data(), launch.group.empty() ? nullptr : launch.group.data(),
          static_cast<cl_uint>(waits.size()), waits.empty() ? nullptr : waits.data(), &event);
      if (code != CL_SUCCESS) return detail::launch_error("cannot launch " + launch.entry, code);
      events.emplace_back(event);
      waits.assign(1, event);
      if (!owned_.empty() && TUNED_CL(clRetainEvent)(event) == CL_SUCCESS) last_use_.reset(event);
    }
    has_run_ = true;
    return Result<Events>(std::move(events));
  }

  static Error input_error(std::string message) { return {Error::Kind::input, std::move(message)}; }

  static Status set_bytes(Slot& slot, std::size_t size, const void* data) {
    const cl_int code = TUNED_CL(clSetKernelArg)(slot.kernel, slot.index, size, data);
    if (code != CL_SUCCESS) return detail::launch_error("the kernel refuses " + slot.name, code);
    slot.is_set = true;
    return Done{};
  }

  static Status set(Slot& slot, const Binding& binding) {
    slot.is_set = false;
    if (slot.dtype.empty()) {
      if (!binding.is_memory || !binding.memory) return input_error(slot.name + " takes a cl_mem");
      return set_bytes(slot, sizeof(cl_mem), &binding.memory);
    }
    std::string bytes = detail::encode(binding.value, slot.dtype);
    const bool is_complex = detail::starts(slot.dtype, "complex");
    if (binding.is_memory || bytes.empty() || (binding.imaginary != 0 && !is_complex))
      return input_error(slot.name + " takes a number that fits " + slot.dtype);
    if (const std::size_t half = bytes.size() / 2; is_complex)
      bytes.replace(half, half, detail::encode({"", binding.imaginary}, slot.dtype), 0, half);
    return set_bytes(slot, bytes.size(), bytes.data());
  }

  Status add(cl_context context, cl_device_id device, const Step& step, cl_program program) {
    auto kernel = detail::create_kernel(program, step);
    if (!kernel) return kernel.error();
    for (cl_uint index = 0; index < step.args.size; ++index)
      if (Status added = add_argument(context, kernel->get(), index, step.args[index]); !added)
        return added;
    if (Status fits = detail::check_fits(kernel->get(), device, step); !fits) return fits;
    launches_.push_back({std::move(*kernel),
                         std::string(step.entry),
                         {step.global_size.begin(), step.global_size.end()},
                         {step.local_size.begin(), step.local_size.end()}});
#ifdef TUNED_STEP_HAS_ONCE
    launches_.back().once = step.once;
#endif
    return Done{};
  }

  Status add_argument(cl_context context, cl_kernel kernel, cl_uint index, const Argument& arg) {
    Slot fixed{"argument " + std::to_string(index), "", kernel, index, false};
    if (arg.kind == Kind::local)
      return set_bytes(fixed, static_cast<std::size_t>(arg.bytes), nullptr);
    if (arg.kind == Kind::constant) {
      std::string bytes;
      for (const Value& value : arg.values) {
        const std::string one = detail::encode(value, arg.dtype);
        if (one.empty()) return input_error(fixed.name + " is no " + std::string(arg.dtype));
        bytes += one;
      }
      return set_bytes(fixed, bytes.size(), bytes.data());
    }
    const std::string name(arg.name), dtype(arg.kind == Kind::scalar ? arg.dtype : "");
    Slot& slot = slots_.emplace_back(Slot{name, dtype, kernel, index, false});
    if (arg.kind == Kind::scalar) {
      const std::size_t mark = name.rfind('_');
      if (mark != detail::npos && name.substr(mark) == "_offset") return set(slot, {name, 0});
    } else if (arg.kind != Kind::buffer) {
      Owned<cl_mem>& memory = owned_[name];
      if (!memory) {
        auto made = detail::allocate(context, arg);
        if (!made) return made.error();
        memory = std::move(*made);
      }
      return set(slot, {name, memory.get()});
    }
    return Done{};
  }
};

}  // namespace tuned

#endif
