// Follows a program's objects through the calls that make, change and release them.
#ifndef LAYER_HOOKS_HPP
#define LAYER_HOOKS_HPP

#include "applier.hpp"
#include "clblast.hpp"
#include "recorder.hpp"

#include <shared_mutex>
#include <unordered_map>

namespace layer {

// What the layer keeps for the program's objects of one kind, for as long as the program holds
// them.
template <class Handle, class Kept>
class Objects {
 public:
  std::shared_ptr<Kept> find(Handle handle) {
    const std::shared_lock lock(mutex_);
    const auto found = all_.find(handle);
    return found == all_.end() ? nullptr : found->second.kept;
  }
  // Whatever these drop is released after the lock, since that calls the driver.
  void add(Handle handle, std::shared_ptr<Kept> kept) {
    Counted fresh{std::move(kept), 1};
    const std::lock_guard lock(mutex_);
    if (handle) std::swap(all_[handle], fresh);
  }
  void replace(Handle handle, std::shared_ptr<Kept> kept) {
    const std::lock_guard lock(mutex_);
    if (const auto found = all_.find(handle); found != all_.end()) found->second.kept.swap(kept);
  }
  void count(Handle handle, int change) {
    std::shared_ptr<Kept> dropped;
    const std::lock_guard lock(mutex_);
    const auto found = all_.find(handle);
    if (found == all_.end() || (found->second.references += change)) return;
    dropped = std::move(found->second.kept);
    all_.erase(found);
  }

 private:
  struct Counted {
    std::shared_ptr<Kept> kept;
    int references;
  };
  std::shared_mutex mutex_;
  std::unordered_map<Handle, Counted> all_;
};

struct Built {
  Program program;
  std::optional<Program> origin{};  // for one that was made from a binary
  Replacements replacements{};
  std::string kept_source{};  // of a binary from pyopencl's cache, until its options are known
  fs::path origin_file{};
};

struct Watched {
  std::shared_ptr<Entry> entry;
  Arguments args;  // OpenCL lets only one thread at a time set a kernel's
};

struct State {
  const bool is_recording = std::getenv("TUNER_RECORD_BYTES");
  Objects<cl_program, const Built> programs;
  Objects<cl_kernel, Watched> kernels;
  Handles handles;
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<Recorder>> recorders;
  std::atomic<Winners*> winners{nullptr};
  std::atomic<bool> has_unseen_setter{false};
  Clblast clblast;
};

// It is never destroyed, since drivers and programs make calls while the process ends.
inline State& state() {
  static State& one = *new State;
  return one;
}

inline Winners& winners() {
  static Winners& all = *(state().winners = new Winners);
  return all;
}

// Programs

inline std::shared_ptr<const Built> built_of(cl_program handle) {
  auto found = state().programs.find(handle);
  if (found) return found;
  return std::make_shared<Built>(Built{Program::unknown("it was not built from OpenCL C")});
}

inline cl_program create_from_source(cl_context context, cl_uint count, const char** texts,
                                     const std::size_t* lengths, cl_int* code) {
  const cl_program made = TUNED_CL(clCreateProgramWithSource)(context, count, texts, lengths, code);
  state().programs.add(made, std::make_shared<Built>(Built{Program::unknown("it was not built")}));
  return made;
}

inline cl_program create_from_binary(cl_context context, cl_uint count, const cl_device_id* devices,
                                     const std::size_t* lengths, const unsigned char** binaries,
                                     cl_int* status, cl_int* code) {
  const cl_program made =
      TUNED_CL(clCreateProgramWithBinary)(context, count, devices, lengths, binaries, status, code);
  if (!made) return made;
  Program origin;
  for (cl_uint at = 0; at < count; ++at) {
    const Program its = origin_of({reinterpret_cast<const char*>(binaries[at]), lengths[at]});
    origin = at && its.hash != origin.hash ? unknown_binary() : its;
  }
  Built built{origin, origin};
  if (origin.is_old_binary && count == 1) {
    const std::string_view binary(reinterpret_cast<const char*>(binaries[0]), lengths[0]);
    built.kept_source = source_kept_by_pyopencl(binary), built.origin_file = origin_file(binary);
  }
  state().programs.add(made, std::make_shared<Built>(std::move(built)));
  return made;
}

inline cl_int program_info(cl_program handle, cl_program_info what, std::size_t room, void* value,
                           std::size_t* size) {
  const auto query = TUNED_CL(clGetProgramInfo);
  const cl_int code = query(handle, what, room, value, size);
  if (what != CL_PROGRAM_BINARIES || !value || code != CL_SUCCESS) return code;
  std::vector<std::size_t> sizes(ASK(cl_uint, clGetProgramInfo, handle, CL_PROGRAM_NUM_DEVICES));
  query(handle, CL_PROGRAM_BINARY_SIZES, sizes.size() * sizeof sizes[0], sizes.data(), nullptr);
  for (std::size_t at = 0; at < std::min(sizes.size(), room / sizeof value); ++at)
    if (const char* binary = static_cast<char**>(value)[at]; binary && sizes[at])
      remember_origin(origin_file({binary, sizes[at]}), built_of(handle)->program);
  return code;
}

inline std::vector<cl_device_id> devices_of(cl_program handle, cl_uint count,
                                            const cl_device_id* given) {
  if (given) return {given, given + count};
  std::vector<cl_device_id> all(ASK(cl_uint, clGetProgramInfo, handle, CL_PROGRAM_NUM_DEVICES));
  TUNED_CL(clGetProgramInfo)(handle, CL_PROGRAM_DEVICES, all.size() * sizeof all[0], all.data(),
                             nullptr);
  return all;
}

// This is where winners are loaded: beside the program's own build, and never in a launch.
inline std::shared_ptr<Built> with_winners(Built built, cl_program handle, cl_uint count,
                                           const cl_device_id* devices) {
  if (!state().is_recording && !built.program.hash.empty())
    built.replacements = {winners().of(built.program),
                          ASK(cl_context, clGetProgramInfo, handle, CL_PROGRAM_CONTEXT),
                          devices_of(handle, count, devices)};
  return std::make_shared<Built>(std::move(built));
}

// What compiling the program with these options gives.
inline Built compiled(cl_program handle, cl_uint count, const char* options,
                      std::map<std::string, std::string> headers = {}) {
  const auto before = state().programs.find(handle);
  if (!before) return *built_of(handle);
  if (!before->kept_source.empty()) {
    const Program origin = Compilation(before->kept_source, options ?: "", {}).program();
    return remember_origin(before->origin_file, origin), Built{origin, origin};
  }
  if (const auto& origin = before->origin) {
    // Some drivers apply such options to a binary too.
    const bool is_changed = options && std::strstr(options, "-cl-") && !origin->hash.empty() &&
                            origin->description.find(layer::quoted(options)) == npos;
    return {is_changed ? Program::unknown("its binary was built with other options") : *origin,
            origin};
  }
  const Program now = Compilation(source_of(handle), options ?: "", std::move(headers)).program();
  const bool is_partial =
      count && count < ASK(cl_uint, clGetProgramInfo, handle, CL_PROGRAM_NUM_DEVICES);
  if (is_partial && !before->program.hash.empty() && before->program.hash != now.hash)
    return {Program::unknown("it was built with other options for each device")};
  return {now};
}

// A refused build leaves the earlier one, or none.
inline cl_int unless_refused(cl_program handle, cl_int code) {
  if (code != CL_SUCCESS) {
    const Built refused{Program::unknown("the driver refused a build"), built_of(handle)->origin};
    state().programs.replace(handle, std::make_shared<Built>(refused));
  }
  return code;
}

using Notify = void(CL_CALLBACK*)(cl_program, void*);

// The layer's part comes first, as `notify` may create kernels before the driver's call returns.
inline cl_int build_program(cl_program handle, cl_uint count, const cl_device_id* devices,
                            const char* options, Notify notify, void* data) {
  if (state().programs.find(handle))
    state().programs.replace(
        handle, with_winners(compiled(handle, count, options), handle, count, devices));
  return unless_refused(handle,
                        TUNED_CL(clBuildProgram)(handle, count, devices, options, notify, data));
}

inline cl_int compile_program(cl_program handle, cl_uint count, const cl_device_id* devices,
                              const char* options, cl_uint header_count, const cl_program* headers,
                              const char** names, Notify notify, void* data) {
  std::map<std::string, std::string> given;
  for (cl_uint at = 0; headers && names && at < header_count; ++at)
    if (names[at] && state().programs.find(headers[at]))
      given.try_emplace(names[at], source_of(headers[at]));
  state().programs.replace(handle,
                           std::make_shared<Built>(compiled(handle, count, options, given)));
  return unless_refused(
      handle, TUNED_CL(clCompileProgram)(handle, count, devices, options, header_count, headers,
                                         names, notify, data));
}

inline cl_program link_program(cl_context context, cl_uint count, const cl_device_id* devices,
                               const char* options, cl_uint part_count, const cl_program* handles,
                               Notify notify, void* data, cl_int* code) {
  const cl_program made = TUNED_CL(clLinkProgram)(context, count, devices, options, part_count,
                                                  handles, notify, data, code);
  // `notify` may have retained or released it already, and then its references cannot be counted.
  if (!made || notify) return made;
  std::vector<Program> parts;
  for (cl_uint at = 0; at < part_count; ++at) parts.push_back(built_of(handles[at])->program);
  const Program whole = linked(parts, options ?: "");
  state().programs.add(made, with_winners({whole, whole}, made, count, devices));
  return made;
}

inline cl_int retain_program(cl_program handle) {
  return state().programs.count(handle, 1), TUNED_CL(clRetainProgram)(handle);
}

inline cl_int release_program(cl_program handle) {
  return state().programs.count(handle, -1), TUNED_CL(clReleaseProgram)(handle);
}

// Kernels

inline void adopt(cl_program handle, cl_kernel kernel) {
  const std::string function = query_text([&](auto... rest) {
    return TUNED_CL(clGetKernelInfo)(kernel, CL_KERNEL_FUNCTION_NAME, rest...);
  });
  const auto built = built_of(handle);
  std::shared_ptr<Entry> entry;
  if (!state().is_recording) {
    entry = std::make_shared<Applier>(built->program, built->replacements, function, kernel);
  } else if (Recorder::wants(function)) {
    const std::lock_guard lock(state().mutex);
    auto& recorder = state().recorders[function + ' ' + fingerprint(built->program.description)];
    if (!recorder) recorder = std::make_shared<Recorder>(built->program, function, state().handles);
    entry = recorder;
  }
  state().kernels.add(kernel, entry ? std::make_shared<Watched>(Watched{entry, {}}) : nullptr);
}

inline cl_kernel create_kernel(cl_program program, const char* name, cl_int* code) {
  const cl_kernel kernel = TUNED_CL(clCreateKernel)(program, name, code);
  if (kernel) adopt(program, kernel);
  return kernel;
}

inline cl_int create_kernels(cl_program program, cl_uint room, cl_kernel* kernels, cl_uint* made) {
  cl_uint count = 0;
  const cl_int code = TUNED_CL(clCreateKernelsInProgram)(program, room, kernels, &count);
  if (code != CL_SUCCESS) return code;
  for (cl_uint at = 0; kernels && at < count; ++at) adopt(program, kernels[at]);
  if (made) *made = count;
  return code;
}

inline cl_kernel clone_kernel(cl_kernel original, cl_int* code) {
  const cl_kernel kernel = TUNED_CL(clCloneKernel)(original, code);
  const auto known = state().kernels.find(original);
  state().kernels.add(kernel, known ? std::make_shared<Watched>(*known) : nullptr);
  return kernel;
}

inline cl_int retain_kernel(cl_kernel handle) {
  return state().kernels.count(handle, 1), TUNED_CL(clRetainKernel)(handle);
}

inline cl_int release_kernel(cl_kernel handle) {
  return state().kernels.count(handle, -1), TUNED_CL(clReleaseKernel)(handle);
}

// Arguments

inline cl_int set_argument(cl_kernel kernel, cl_uint index, std::size_t size, const void* value) {
  const cl_int code = TUNED_CL(clSetKernelArg)(kernel, index, size, value);
  const auto known = state().kernels.find(kernel);
  if (!known || !known->entry->needs_arguments()) return code;
  std::vector<Argument>& all = known->args.all;
  if (code != CL_SUCCESS) {  // drivers differ in what is left of the earlier value
    if (index < all.size()) all[index] = {};
    return code;
  }
  if (all.size() <= index) all.resize(index + 1);
  all[index].size = size;
  all[index].bytes.assign(value ? static_cast<const char*>(value) : "", value ? size : 0);
  return code;
}

inline void hide_arguments(cl_kernel kernel) {
  if (const auto known = state().kernels.find(kernel)) known->args.are_hidden = true;
}

inline cl_int set_pointer(cl_kernel kernel, cl_uint index, const void* pointer) {
  return hide_arguments(kernel), TUNED_CL(clSetKernelArgSVMPointer)(kernel, index, pointer);
}

inline cl_int set_execution_info(cl_kernel kernel, cl_uint what, std::size_t size,
                                 const void* value) {
  return hide_arguments(kernel), TUNED_CL(clSetKernelExecInfo)(kernel, what, size, value);
}

// Each clSetKernel... function of an extension takes the kernel, and then a few whole numbers or
// pointers. The program gets a stand-in, which marks the kernel and passes those on.
using Setter = cl_int (*)(cl_kernel, std::uintptr_t, std::uintptr_t, std::uintptr_t,
                          std::uintptr_t);
inline constexpr std::size_t most_setters = 16;
inline std::atomic<Setter> setters[most_setters];

template <std::size_t... slot>
Setter stand_in(std::size_t at, std::index_sequence<slot...>) {
  constexpr Setter all[] = {
      [](cl_kernel kernel, std::uintptr_t a, std::uintptr_t b, std::uintptr_t c, std::uintptr_t d) {
        return hide_arguments(kernel), setters[slot].load()(kernel, a, b, c, d);
      }...};
  return all[at];
}

inline void* watched_function(const char* name, void* found) {
  if (!found || std::strncmp(name, "clSetKernel", 11)) return found;
  const auto setter = reinterpret_cast<Setter>(found);
  for (std::size_t at = 0; at < most_setters; ++at)
    if (Setter known = nullptr;
        setters[at].compare_exchange_strong(known, setter) || known == setter)
      return reinterpret_cast<void*>(stand_in(at, std::make_index_sequence<most_setters>()));
  state().has_unseen_setter = true;
  return found;
}

inline void* extension_function(const char* name) {
  return watched_function(name, TUNED_CL(clGetExtensionFunctionAddress)(name));
}

inline void* platform_function(cl_platform_id platform, const char* name) {
  return watched_function(name, TUNED_CL(clGetExtensionFunctionAddressForPlatform)(platform, name));
}

// Launches

template <class... Rest>
cl_int enqueue(cl_command_queue queue, cl_kernel kernel, Rest... rest) {
  const Launch launch{queue, kernel, rest...};
  const auto known = state().kernels.find(kernel);
  if (!known || !queue) return launch.pass_on();
  static const Arguments& hidden = *new Arguments{{}, true};
  return known->entry->enqueue(launch, state().has_unseen_setter ? hidden : known->args);
}

inline cl_int enqueue_task(cl_command_queue queue, cl_kernel kernel, cl_uint waits,
                           const cl_event* wait_for, cl_event* event) {
  const std::size_t one = 1;
  return enqueue(queue, kernel, 1u, nullptr, &one, &one, waits, wait_for, event);
}

// What only recording and comparing need

template <class Handle>
Handle noted(Handle handle) {
  if (handle && state().is_recording) state().handles.add(handle);
  return handle;
}

inline cl_command_queue create_queue(cl_context context, cl_device_id device,
                                     cl_command_queue_properties modes, cl_int* code) {
  if (!log_folder().empty()) modes |= CL_QUEUE_PROFILING_ENABLE;
  return TUNED_CL(clCreateCommandQueue)(context, device, modes, code);
}

inline cl_command_queue create_queue_with(cl_context context, cl_device_id device,
                                          const cl_queue_properties* given, cl_int* code) {
  std::vector<cl_queue_properties> timed{CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE};
  for (const cl_queue_properties* each = given; each && *each; each += 2)
    if (*each == CL_QUEUE_PROPERTIES)
      timed[1] |= each[1];
    else
      timed.insert(timed.end(), each, each + 2);
  timed.push_back(0);
  return TUNED_CL(clCreateCommandQueueWithProperties)(
      context, device, log_folder().empty() ? given : timed.data(), code);
}

inline cl_event create_user_event(cl_context context, cl_int* code) {
  const cl_event event = TUNED_CL(clCreateUserEvent)(context, code);
  open_user_events += event != nullptr;
  return event;
}

inline cl_int end_user_event(cl_event event, cl_int status) {
  const cl_int code = TUNED_CL(clSetUserEventStatus)(event, status);
  open_user_events -= code == CL_SUCCESS;
  return code;
}

using Callback = void(CL_CALLBACK*)(cl_event, cl_int, void*);

inline cl_int set_callback(cl_event event, cl_int status, Callback callback, void* data) {
  const auto set = TUNED_CL(clSetEventCallback);
  if (log_folder().empty() || !callback) return set(event, status, callback, data);
  using Call = std::pair<Callback, void*>;
  const auto marked = [](cl_event ended, cl_int reached, void* given) {
    const std::unique_ptr<Call> call(static_cast<Call*>(given));
    ++callback_depth, call->first(ended, reached, call->second), --callback_depth;
  };
  auto* call = new Call(callback, data);
  const cl_int code = set(event, status, marked, call);
  if (code != CL_SUCCESS) delete call;
  return code;
}

// CLBlast

inline cl_int queue_info(cl_command_queue queue, cl_command_queue_info what, std::size_t room,
                         void* value, std::size_t* size) {
  const cl_int code = TUNED_CL(clGetCommandQueueInfo)(queue, what, room, value, size);
  if (what == CL_QUEUE_DEVICE && value && code == CL_SUCCESS && state().clblast.lines)
    state().clblast.meet(*static_cast<cl_device_id*>(value));
  return code;
}

}  // namespace layer

#endif
