// Runs a plan on the caller's queue. It needs OpenCL 1.2, and no SQLite.
#ifndef TUNED_EXECUTOR_HPP
#define TUNED_EXECUTOR_HPP

#include <map>
#include <set>
#include <sstream>

#include "binding.hpp"
#include "numbers.hpp"
#include "resources.hpp"
#include "sizing.hpp"
#ifndef TUNED_NO_BINARY_CACHE
#include "cache.hpp"
#endif

namespace tuned {

// Keeps no pointer into its plan. One thread at a time may use it.
class Executor {
 public:
  using Events = std::vector<Owned<cl_event>>;

  // Loads the plan's programs from the cache or compiles them, and allocates its scratch buffers
  // and images.
  static Result<Executor> build(cl_context context, cl_device_id device, const Plan& plan) {
    for (std::string_view need : plan.needs)
      if (!has_ability(device, need))
        return detail::launch_error("the device lacks " + std::string(need));
    if (Status runs = detail::check_runnable(device, plan); !runs) return runs.error();
    std::map<std::pair<std::string, std::string>, Owned<cl_program>> built;
    std::vector<cl_program> programs;
    for (const Step& step : plan.steps) {
      const std::string source = detail::source_text(step), options(step.options);
      Owned<cl_program>& program = built[{source, options}];
      if (!program) {
#ifdef TUNED_NO_BINARY_CACHE
        auto made = detail::build_program(context, device, source, options);
#else
        auto made = detail::cached_program(context, device, source, options);
#endif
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
    if (Status runs = detail::check_runnable(device, plan); !runs) return runs.error();
    Executor executor;
    executor.shape_ = detail::CompiledShape(plan);
    for (std::size_t at = 0; at < programs.size; ++at)
      if (Status added = executor.add(context, device, plan, at, programs[at]); !added)
        return added.error();
    if (plan.sizing && !executor.keep_sizing(context, plan, *plan.sizing))
      return input_error("the plan has a formula for a number that it lacks; export it again");
    return Result<Executor>(std::move(executor));
  }

  // Makes a plan that was tuned for a range run another shape in its part of that range. Nothing is
  // compiled. A plan from an exported header needs this before its first run.
  Status resize(Values shape) {
    if (!context_) return input_error("the plan has fixed sizes; tune a range to vary them");
    is_sized_ = false;
    const Error outside = input_error("the plan does not take this shape; look the shape up");
    for (const Value& given : shape) {
      if (!shape_.has_field(given.name))
        return input_error("the shape has no field " + std::string(given.name) + "; correct it");
      if (shape_.contradicts(given)) return outside;
    }
    for (const std::string& condition : conditions_)
      if (!detail::evaluate(condition, shape).value_or(0)) return outside;
    for (auto& [name, packed] : packed_sizes_) {
      const std::optional<long long> size = detail::evaluate(name, shape);
      has_run_ &= size == packed, packed = size;
    }
    for (const Variable& variable : variables_) {
      const std::optional<long long> number = detail::evaluate(variable.expression, shape);
      if (!number) return outside;
      if (Status done = assign(variable, *number); !done) return done;
    }
    is_sized_ = true;
    return Done{};
  }

  // Arguments keep their last values, and each NAME_offset starts as 0. A name or a value that the
  // plan cannot honour is an error. Buffers must stay alive.
  Status bind(Span<Binding> bindings) {
    for (const Binding& binding : bindings)
      if (Status done = bind_one(binding); !done) return done;
    return Done{};
  }

  // Whether the plan has this argument.
  bool takes(std::string_view name) const {
    const auto is_named = [&](const Slot& slot) { return slot.name == name; };
    return aliases_.count(name) || std::any_of(slots_.begin(), slots_.end(), is_named);
  }

  // Does not wait. There is one event for each step, and the last completes the plan.
  Result<Events> enqueue(cl_command_queue queue, Span<cl_event> wait_for = {}) {
    return run(queue, wait_for, false);
  }

  // As `enqueue`, but leaves out the steps marked `once` if they have run with the arguments that
  // are bound now. After you write into the weights' buffer, call `enqueue` one time.
  Result<Events> enqueue_prepared(cl_command_queue queue, Span<cl_event> wait_for = {}) {
    return run(queue, wait_for, has_run_);
  }

  // As `enqueue_prepared`, but with no events, which slow a GPU's launches down. The queue must be
  // in order, and be finished before the executor runs on another.
  Status launch(cl_command_queue queue) {
    if (const Result<Events> done = run(queue, {}, has_run_, false); !done) return done.error();
    last_use_.reset(nullptr);
    return Done{};
  }

 private:
  struct Launch {
    Owned<cl_kernel> kernel;
    std::string entry;
    std::vector<std::size_t> size, group;
    bool once = false;
    std::map<int, std::string> constants{};  // the bytes of those that formulas change
  };
  struct Variable {
    std::size_t step;
    int argument;
    std::size_t index;
    std::string expression;
    std::string scratch, dtype;  // of the argument: its name, or else a constant's type
  };
  struct Slot {
    std::string name, dtype;  // no dtype for memory
    cl_kernel kernel;
    cl_uint index;
    bool is_set;
    bool once = false;         // its step is marked so
    bool is_optional = false;  // it starts as the number that the plan was tuned with
    detail::Limit limit{};
    std::string bytes{};     // its last value
    Owned<cl_mem> packed{};  // with `once`: kept, so that no new buffer can get the same handle
    cl_mem asked = nullptr;  // what was bound by one of this position's own names
    std::string title{};     // the one of those names that messages use
  };

  std::vector<Launch> launches_;
  std::vector<Slot> slots_;
  std::map<std::string, std::size_t, std::less<>> aliases_;  // positions in `slots_`
  std::map<std::string, Owned<cl_mem>> owned_;
  std::map<std::string, unsigned long long> scratch_bytes_;
  Owned<cl_event> last_use_;
  bool has_run_ = false, is_sized_ = true;
  cl_context context_ = nullptr;  // only with run-time sizes; the kernels keep it alive
  std::vector<std::string> conditions_;
  std::vector<Variable> variables_;
  detail::CompiledShape shape_;
  // The fields that the steps marked `once` depend on, and their values when those last ran.
  std::map<std::string, std::optional<long long>> packed_sizes_;

  static constexpr auto input_error = detail::input_error;

  Executor() = default;

  bool keep_sizing(cl_context context, const Plan& plan, const Sizing& sizing) {
    context_ = context, is_sized_ = sizing.is_applied;
    conditions_ = {sizing.conditions.begin(), sizing.conditions.end()};
    std::set<std::string> sizes, maybe_packed;
    for (const Formula& formula : sizing.formulas) {
      if (!detail::has_number(plan.steps, formula)) return false;
      const Step& step = plan.steps[formula.step];
      const auto at = static_cast<std::size_t>(formula.argument);
      const bool is_size = formula.argument < 0 || step.args[at].kind == Kind::scratch;
      // This argument holds all of the shape's sizes, even those that the step does not read.
      const bool holds_all = !is_size && at + 1 == step.args.size &&
                             step.options.find("-DRUN_TIME_SIZES=1") != detail::npos;
      std::istringstream words{std::string(formula.expression)};
      for (std::string word; words >> word;) {
        if (!plan.fields.find(word)) continue;
        if (is_size) sizes.insert(word);
        if (step.once && holds_all) maybe_packed.insert(word);
        if (step.once && !holds_all) packed_sizes_[word];
      }
      Variable& variable = variables_.emplace_back(Variable{
          formula.step, formula.argument, formula.index, std::string(formula.expression), "", ""});
      if (formula.argument < 0) continue;
      const Argument& arg = step.args[at];
      variable.scratch = arg.name, variable.dtype = arg.dtype;
      launches_[formula.step].constants[formula.argument] = encoded(arg);
    }
    // A field that sizes nothing is a stride, and it may be that of the weights.
    for (const std::string& field : maybe_packed)
      if (!sizes.count(field)) packed_sizes_[field];
    return true;
  }

  Status assign(const Variable& variable, long long number) {
    Launch& launch = launches_[variable.step];
    const Error unfit =
        input_error("a size of " + launch.entry + " is out of range for this shape");
    if (!variable.dtype.empty()) {
      const std::string one = detail::encode({"", number}, variable.dtype);
      if (one.empty()) return unfit;
      std::string& bytes = launch.constants[variable.argument];
      bytes.replace(variable.index * one.size(), one.size(), one);
      Slot slot{"a size", "", launch.kernel.get(), static_cast<cl_uint>(variable.argument), false};
      return set_bytes(slot, bytes.size(), bytes.data());
    }
    const auto size = static_cast<std::size_t>(number);
    if (number < 0 || static_cast<long long>(size) != number) return unfit;
    if (variable.argument >= 0) return grow(variable.scratch, size);
    launch.size[variable.index] = size;
    return Done{};
  }

  Status grow(const std::string& name, std::size_t bytes) {
    if (bytes <= scratch_bytes_[name]) return Done{};
    auto made = detail::allocate(context_, Argument{Kind::scratch, name, "", bytes, 0, 0, 0, {}});
    if (!made) return made.error();
    owned_[name] = std::move(*made), scratch_bytes_[name] = bytes;
    has_run_ = false;  // what the steps marked `once` left there is gone
    return bind({{name, owned_[name].get()}});
  }

  // Empty if a value does not fit the type.
  static std::string encoded(const Argument& constant) {
    std::string bytes;
    for (const Value& value : constant.values) {
      const std::string one = detail::encode(value, constant.dtype);
      if (one.empty()) return {};
      bytes += one;
    }
    return bytes;
  }

  Result<Events> run(cl_command_queue queue, Span<cl_event> wait_for, bool again,
                     bool has_events = true) {
    if (!is_sized_) return input_error("the plan has run-time sizes; call resize with the shape");
    for (const Slot& slot : slots_) {
      if (!slot.is_set) return input_error("the plan needs " + slot.name + "; bind it first");
      if (slot.asked && slot.bytes != detail::bytes_of(slot.asked))
        return input_error("the plan was tuned with one buffer for " + slot.title +
                           " and another argument; bind the same to both, or tune without SameAs");
    }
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
          static_cast<cl_uint>(waits.size()), waits.empty() ? nullptr : waits.data(),
          has_events ? &event : nullptr);
      if (code != CL_SUCCESS) return detail::launch_error("cannot launch " + launch.entry, code);
      waits.clear();
      if (!has_events) continue;
      events.emplace_back(event);
      waits.push_back(event);
      if (!owned_.empty() && TUNED_CL(clRetainEvent)(event) == CL_SUCCESS) last_use_.reset(event);
    }
    has_run_ = true;
    return Result<Events>(std::move(events));
  }

  Status bind_one(const Binding& binding) {
    std::string_view name = binding.value.name;
    if (const auto alias = aliases_.find(name); alias != aliases_.end()) {
      slots_[alias->second].asked = binding.memory;
      name = slots_[alias->second].name;
    }
    bool is_taken = false;
    for (Slot& slot : slots_) {
      if (slot.name != name || (slot.is_optional && binding.is_memory)) continue;
      if (Status done = set(slot, binding); !done) return done;
      is_taken = true;
    }
    return is_taken ? Done{} : shape_.check_absent(binding, names(binding.is_memory));
  }

  // Of the caller's buffers, or of the numbers.
  std::string names(bool of_memory) const {
    std::set<std::string> found;
    for (const Slot& slot : slots_)
      if (slot.dtype.empty() == of_memory && !owned_.count(slot.name))
        found.insert(slot.title.empty() ? slot.name : slot.title);
    std::string listed;
    for (const std::string& name : found) listed += (listed.empty() ? "" : ", ") + name;
    return listed;
  }

  static Status set_bytes(Slot& slot, std::size_t size, const void* data) {
    const cl_int code = TUNED_CL(clSetKernelArg)(slot.kernel, slot.index, size, data);
    if (code != CL_SUCCESS) return detail::launch_error("the kernel refuses " + slot.name, code);
    slot.is_set = true;
    return Done{};
  }

  Status set(Slot& slot, const Binding& binding) {
    slot.is_set = false;
    Result<std::string> bytes = bytes_for(slot, binding);
    if (!bytes) return bytes.error();
    if (Status done = set_bytes(slot, bytes->size(), bytes->data()); !done) return done;
    if (slot.once && *bytes != slot.bytes) {
      has_run_ = false;
      if (binding.is_memory && TUNED_CL(clRetainMemObject)(binding.memory) == CL_SUCCESS)
        slot.packed.reset(binding.memory);
    }
    slot.bytes = std::move(*bytes);
    return Done{};
  }

  static Result<std::string> bytes_for(const Slot& slot, const Binding& binding) {
    if (slot.dtype.empty()) {
      if (!binding.is_memory || !binding.memory) return input_error(slot.name + " takes a cl_mem");
      return detail::bytes_of(binding.memory);
    }
    std::string bytes = detail::encode(binding.value, slot.dtype);
    const bool is_complex = detail::starts(slot.dtype, "complex");
    if (binding.is_memory || bytes.empty() || (binding.imaginary != 0 && !is_complex))
      return input_error(slot.name + " takes a number that fits " + slot.dtype);
    if (!slot.limit.allows(binding)) return input_error(slot.limit.message);
    if (const std::size_t half = bytes.size() / 2; is_complex)
      bytes.replace(half, half, detail::encode({"", binding.imaginary}, slot.dtype), 0, half);
    return bytes;
  }

  Status add(cl_context context, cl_device_id device, const Plan& plan, std::size_t at,
             cl_program program) {
    const Step& step = plan.steps[at];
    auto kernel = detail::create_kernel(program, step);
    if (!kernel) return kernel.error();
    for (cl_uint index = 0; index < step.args.size; ++index)
      if (Status added = add_argument(context, kernel->get(), step, index); !added) return added;
    if (plan.meta.has_arguments) add_declared_names(kernel->get(), step, plan.meta);
    if (Status fits = detail::check_fits(kernel->get(), device, step); !fits) return fits;
    launches_.push_back({std::move(*kernel),
                         std::string(step.entry),
                         {step.global_size.begin(), step.global_size.end()},
                         {step.local_size.begin(), step.local_size.end()},
                         step.once});
    return Done{};
  }

  // A plan from a source calls its arguments arg0, arg1 and so on.
  void add_declared_names(cl_kernel kernel, const Step& step, const Meta& meta) {
    for (cl_uint index = 0; index < step.args.size; ++index) {
      const Argument& arg = step.args[index];
      const std::string numbered = "arg" + std::to_string(index);
      const std::string name(index < meta.arguments.size ? meta.arguments[index] : "");
      if (arg.kind == Kind::constant && arg.values.size == 1)
        slots_.push_back({numbered, std::string(arg.dtype), kernel, index, true, false, true,
                          shape_.limit_of_tuned(name, arg.values[0])});
      // A recorded plan already has the program's names, which may look like the numbered ones.
      for (std::size_t at = 0; at < slots_.size() && !meta.is_recorded; ++at) {
        if (slots_[at].index != index) continue;
        slots_[at].title = name.empty() ? numbered : name;
        aliases_.try_emplace(numbered, at);
        aliases_[slots_[at].title] = at;
      }
    }
  }

  Status add_argument(cl_context context, cl_kernel kernel, const Step& step, cl_uint index) {
    const Argument& arg = step.args[index];
    Slot fixed{"argument " + std::to_string(index), "", kernel, index, false};
    if (arg.kind == Kind::local)
      return set_bytes(fixed, static_cast<std::size_t>(arg.bytes), nullptr);
    if (arg.kind == Kind::constant) {
      const std::string bytes = encoded(arg);
      if (bytes.empty()) return input_error(fixed.name + " is no " + std::string(arg.dtype));
      return set_bytes(fixed, bytes.size(), bytes.data());
    }
    const std::string name(arg.name), dtype(arg.kind == Kind::scalar ? arg.dtype : "");
    Slot& slot = slots_.emplace_back(Slot{name, dtype, kernel, index, false, step.once});
    if (arg.kind == Kind::scalar) {
      slot.limit = shape_.limit_of(name);
      if (!detail::array_of_offset(name).empty()) return set(slot, {name, 0});
    } else if (arg.kind != Kind::buffer) {
      Owned<cl_mem>& memory = owned_[name];
      if (!memory) {
        auto made = detail::allocate(context, arg);
        if (!made) return made.error();
        memory = std::move(*made), scratch_bytes_[name] = arg.bytes;
      }
      return set(slot, {name, memory.get()});
    }
    return Done{};
  }
};

}  // namespace tuned

#endif
