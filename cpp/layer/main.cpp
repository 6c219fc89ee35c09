// Sits between a program and its OpenCL driver, to record its launches or to replace them.
//
// It works as a loader's layer (OPENCL_LAYERS) and as a preloaded library (LD_PRELOAD). Where both
// are set and the loader has layers, the preloaded functions only pass calls on to the loader.
#include "kernel_hooks.hpp"
#include "queue_hooks.hpp"

namespace layer {
namespace {

[[gnu::constructor]] void start() {
  pthread_atfork(nullptr, nullptr, [] {
    for (auto& each : outcomes) each = 0;
  });
}

[[gnu::destructor]] void report() {
  unsigned long long launches = 0;
  for (const auto& each : outcomes) launches += each;
  if (!launches) return;
  if (state().clblast.lines) state().clblast.report();
  dprintf(STDERR_FILENO, "tune: replaced %llu of %llu launches\n", outcomes[replaced].exchange(0),
          launches);
  const Winners* read = state().winners;
  for (int each = replaced + 1; each < outcome_count; ++each) {
    const bool is_unread = each == no_winner && read && !read->trouble.empty();
    if (const auto count = outcomes[each].exchange(0))
      dprintf(STDERR_FILENO, "tune: %llu passed through, as %s\n", count,
              is_unread ? read->trouble.c_str() : cause_of(Outcome(each)).c_str());
  }
}

template <std::size_t index, class Result, class... Parameters>
std::tuple_element_t<index, std::tuple<Parameters...>> parameter(Result (*)(Parameters...));

}  // namespace
}  // namespace layer

// Each function that is intercepted, the number of its parameters, and its hook.
#define HOOKS(X)                                                    \
  X(clCreateProgramWithSource, 5, create_from_source)               \
  X(clCreateProgramWithBinary, 7, create_from_binary)               \
  X(clGetProgramInfo, 5, program_info)                              \
  X(clBuildProgram, 6, build_program)                               \
  X(clCompileProgram, 9, compile_program)                           \
  X(clLinkProgram, 9, link_program)                                 \
  X(clRetainProgram, 1, retain_program)                             \
  X(clReleaseProgram, 1, release_program)                           \
  X(clCreateKernel, 3, create_kernel)                               \
  X(clCreateKernelsInProgram, 4, create_kernels)                    \
  X(clCloneKernel, 2, clone_kernel)                                 \
  X(clRetainKernel, 1, retain_kernel)                               \
  X(clReleaseKernel, 1, release_kernel)                             \
  X(clSetKernelArg, 4, set_argument)                                \
  X(clSetKernelArgSVMPointer, 3, set_pointer)                       \
  X(clSetKernelExecInfo, 4, set_execution_info)                     \
  X(clGetExtensionFunctionAddress, 1, extension_function)           \
  X(clGetExtensionFunctionAddressForPlatform, 2, platform_function) \
  X(clEnqueueNDRangeKernel, 9, enqueue)                             \
  X(clEnqueueTask, 5, enqueue_task)                                 \
  X(clCreateCommandQueue, 4, create_queue)                          \
  X(clCreateCommandQueueWithProperties, 4, create_queue_with)       \
  X(clGetCommandQueueInfo, 5, queue_info)                           \
  X(clCreateUserEvent, 2, create_user_event)                        \
  X(clSetUserEventStatus, 2, end_user_event)                        \
  X(clSetEventCallback, 4, set_callback)                            \
  MAKERS(X)

// Those that make a memory object or a sampler.
#define MAKER(X, function, count) X(function, count, noting_##function)
#define MAKERS(X)                           \
  MAKER(X, clCreateBuffer, 5)               \
  MAKER(X, clCreateBufferWithProperties, 6) \
  MAKER(X, clCreateSubBuffer, 5)            \
  MAKER(X, clCreateImage, 6)                \
  MAKER(X, clCreateImageWithProperties, 7)  \
  MAKER(X, clCreateImage2D, 8)              \
  MAKER(X, clCreateImage3D, 10)             \
  MAKER(X, clCreateFromGLBuffer, 4)         \
  MAKER(X, clCreateFromGLTexture, 6)        \
  MAKER(X, clCreateSampler, 5)              \
  MAKER(X, clCreateSamplerWithProperties, 3)

// LIST_3(F, f) is F(f, 0), F(f, 1), F(f, 2).
#define LIST_1(F, f) F(f, 0)
#define LIST_2(F, f) LIST_1(F, f), F(f, 1)
#define LIST_3(F, f) LIST_2(F, f), F(f, 2)
#define LIST_4(F, f) LIST_3(F, f), F(f, 3)
#define LIST_5(F, f) LIST_4(F, f), F(f, 4)
#define LIST_6(F, f) LIST_5(F, f), F(f, 5)
#define LIST_7(F, f) LIST_6(F, f), F(f, 6)
#define LIST_8(F, f) LIST_7(F, f), F(f, 7)
#define LIST_9(F, f) LIST_8(F, f), F(f, 8)
#define LIST_10(F, f) LIST_9(F, f), F(f, 9)
#define DECLARED(function, index) decltype(layer::parameter<index>(&::function)) a##index
#define PASSED(function, index) a##index
#define CALL(callee, count) callee(LIST_##count(PASSED, ))

#define NOTING(function, count, hook) \
  auto hook(LIST_##count(DECLARED, function)) { return noted(CALL(TUNED_CL(function), count)); }
namespace layer {
MAKERS(NOTING)
}

#define EXPORT extern "C" __attribute__((visibility("default")))
#define PRELOADED(function, count, hook)                                                         \
  EXPORT auto function(LIST_##count(DECLARED, function)) -> decltype(CALL(layer::hook, count)) { \
    return layer::next_layer ? CALL(FROM_LOADER(function), count) : CALL(layer::hook, count);    \
  }
HOOKS(PRELOADED)

EXPORT cl_int clGetLayerInfo(cl_layer_info what, size_t room, void* value, size_t* size) {
  const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (what != CL_LAYER_API_VERSION || (value && room < sizeof version)) return CL_INVALID_VALUE;
  if (value) std::memcpy(value, &version, sizeof version);
  if (size) *size = sizeof version;
  return CL_SUCCESS;
}

// A second loader in the process gets the same hooks, since any loader can dispatch any object. The
// table of an older loader is shorter, and that loader never calls the functions beyond its end.
EXPORT cl_int clInitLayer(cl_uint count, const cl_icd_dispatch* next, cl_uint* own_count,
                          const cl_icd_dispatch** own) {
  static cl_icd_dispatch hooks, below;
  if (count * sizeof(void*) <= offsetof(cl_icd_dispatch, clGetExtensionFunctionAddressForPlatform))
    return CL_INVALID_VALUE;
  count = std::min<cl_uint>(count, sizeof hooks / sizeof(void*));
#define HOOKED(function, count, hook) hooks.function = layer::hook;
  HOOKS(HOOKED)
  // What a loader lacks comes from the next one that has it.
  for (cl_uint at = 0; at < count; ++at)
    if (void*& entry = reinterpret_cast<void**>(&below)[at]; !entry)
      entry = reinterpret_cast<void* const*>(next)[at];
  layer::pin_library(next);
  layer::pin_library(reinterpret_cast<void*>(next->clBuildProgram));
  layer::next_layer = &below;
  *own = &hooks, *own_count = count;
  return CL_SUCCESS;
}

// Newer loaders drop a layer that lacks these two.
EXPORT cl_int clInitLayerWithProperties(cl_uint count, const cl_icd_dispatch* next,
                                        cl_uint* own_count, const cl_icd_dispatch** own,
                                        const cl_ulong*) {
  return clInitLayer(count, next, own_count, own);
}

EXPORT cl_int clDeinitLayer() { return CL_SUCCESS; }
