// Follows kernels through the calls that make, fill, launch and release them.
#ifndef LAYER_KERNEL_HOOKS_HPP
#define LAYER_KERNEL_HOOKS_HPP

#include "program_hooks.hpp"

namespace layer {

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

}  // namespace layer

#endif
