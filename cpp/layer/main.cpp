// Sits between a program and its OpenCL driver, to record its launches or to replace them.
//
// It works as a loader's layer (OPENCL_LAYERS) and as a preloaded library (LD_PRELOAD). Where both
// are set and the loader has layers, the preloaded functions only pass calls on to the loader.
#include "below.hpp"

#include <pthread.h>

#include <shared_mutex>

#include "applier.hpp"
#include "clblast.hpp"
#include "recorder.hpp"

namespace layer {
namespace {

struct Watched {
  std::shared_ptr<Entry> entry;
  std::vector<Argument> args;  // OpenCL lets only one thread at a time set a kernel's
};

struct Built {
  std::shared_ptr<const Program> program;
  std::map<std::string, std::shared_ptr<Entry>> entries;  // null for those that are not watched
};

struct State {
  const char* const folder = std::getenv("TUNER_RECORD");
  const std::string recording = folder ? folder : "";
  std::mutex building;
  std::unordered_map<cl_program, Built> programs;
  std::shared_mutex watching;
  std::unordered_map<cl_kernel, std::shared_ptr<Watched>> kernels;
  Clblast clblast;
};

// It is never destroyed, since drivers and programs make calls while the process ends.
State& state() {
  static State& one = *new State;
  return one;
}

std::atomic<unsigned long long> launches;

std::shared_ptr<Watched> watched(cl_kernel kernel) {
  const std::shared_lock lock(state().watching);
  const auto found = state().kernels.find(kernel);
  return found == state().kernels.end() ? nullptr : found->second;
}

// Drivers use a handle again, so each new kernel passes through here.
void watch(cl_kernel kernel, std::shared_ptr<Watched> given) {
  const std::lock_guard lock(state().watching);
  if (given)
    state().kernels[kernel] = std::move(given);
  else
    state().kernels.erase(kernel);
}

std::shared_ptr<Entry> entry_of(cl_program handle, const std::string& function) {
  const std::lock_guard lock(state().building);
  Built& built = state().programs[handle];
  const auto [found, is_new] = built.entries.try_emplace(function);
  if (!is_new) return found->second;
  if (!built.program) built.program = std::make_shared<Program>(nullptr, "");
  if (!state().folder) {
    const auto applier = std::make_shared<Applier>(built.program, function);
    if (applier->has_records(handle)) found->second = applier;
  } else if (Recorder::wants(function)) {
    found->second = std::make_shared<Recorder>(built.program, function, state().recording);
  }
  return found->second;
}

void adopt(cl_program program, cl_kernel kernel) {
  const auto entry =
      entry_of(program, query_text([&](auto... rest) {
                 return TUNED_CL(clGetKernelInfo)(kernel, CL_KERNEL_FUNCTION_NAME, rest...);
               }));
  watch(kernel, entry ? std::make_shared<Watched>(Watched{entry, {}}) : nullptr);
}

void remember(cl_program handle, std::shared_ptr<const Program> program) {
  const std::lock_guard lock(state().building);
  state().programs[handle] = {std::move(program), {}};
}

using Notify = void(CL_CALLBACK*)(cl_program, void*);

cl_int build_program(cl_program program, cl_uint count, const cl_device_id* devices,
                     const char* options, Notify notify, void* data) {
  remember(program, std::make_shared<Program>(program, options));
  return TUNED_CL(clBuildProgram)(program, count, devices, options, notify, data);
}

cl_program link_program(cl_context context, cl_uint count, const cl_device_id* devices,
                        const char* options, cl_uint parts, const cl_program* programs,
                        Notify notify, void* data, cl_int* code) {
  const cl_program linked = TUNED_CL(clLinkProgram)(context, count, devices, options, parts,
                                                    programs, notify, data, code);
  remember(linked, nullptr);
  return linked;
}

cl_kernel create_kernel(cl_program program, const char* name, cl_int* code) {
  const cl_kernel kernel = TUNED_CL(clCreateKernel)(program, name, code);
  if (kernel) adopt(program, kernel);
  return kernel;
}

cl_int create_kernels(cl_program program, cl_uint room, cl_kernel* kernels, cl_uint* made) {
  cl_uint count = 0;
  const cl_int code = TUNED_CL(clCreateKernelsInProgram)(program, room, kernels, &count);
  if (code != CL_SUCCESS) return code;
  for (cl_uint at = 0; kernels && at < count; ++at) adopt(program, kernels[at]);
  if (made) *made = count;
  return code;
}

cl_kernel clone_kernel(cl_kernel original, cl_int* code) {
  const cl_kernel kernel = TUNED_CL(clCloneKernel)(original, code);
  const auto known = watched(original);
  if (kernel) watch(kernel, known ? std::make_shared<Watched>(*known) : nullptr);
  return kernel;
}

void note_argument(cl_kernel kernel, cl_uint index, bool is_set, std::size_t size,
                   const void* value) {
  const auto known = watched(kernel);
  if (!known) return;
  if (known->args.size() <= index) known->args.resize(index + 1);
  Argument& arg = known->args[index];
  arg.is_set = is_set, arg.size = size;
  arg.bytes.assign(value ? static_cast<const char*>(value) : "", value ? size : 0);
}

cl_int set_argument(cl_kernel kernel, cl_uint index, std::size_t size, const void* value) {
  const cl_int code = TUNED_CL(clSetKernelArg)(kernel, index, size, value);
  if (code == CL_SUCCESS) note_argument(kernel, index, true, size, value);
  return code;
}

cl_int set_pointer(cl_kernel kernel, cl_uint index, const void* pointer) {
  const cl_int code = TUNED_CL(clSetKernelArgSVMPointer)(kernel, index, pointer);
  if (code == CL_SUCCESS) note_argument(kernel, index, false, 0, nullptr);
  return code;
}

template <class... Rest>
cl_int enqueue(cl_command_queue queue, cl_kernel kernel, Rest... rest) {
  const Launch launch{queue, kernel, rest...};
  launches.fetch_add(1, std::memory_order_relaxed);
  const auto known = watched(kernel);
  return known ? known->entry->enqueue(launch, known->args) : launch.pass_on(launch.event);
}

cl_int enqueue_task(cl_command_queue queue, cl_kernel kernel, cl_uint waits,
                    const cl_event* wait_for, cl_event* event) {
  const std::size_t one = 1;
  return enqueue(queue, kernel, 1u, nullptr, &one, &one, waits, wait_for, event);
}

// A recording needs each launch's time.
cl_command_queue create_queue(cl_context context, cl_device_id device,
                              cl_command_queue_properties modes, cl_int* code) {
  if (state().folder) modes |= CL_QUEUE_PROFILING_ENABLE;
  return TUNED_CL(clCreateCommandQueue)(context, device, modes, code);
}

cl_command_queue create_queue_with(cl_context context, cl_device_id device,
                                   const cl_queue_properties* given, cl_int* code) {
  std::vector<cl_queue_properties> timed{CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE};
  for (const cl_queue_properties* each = given; each && *each; each += 2)
    if (*each == CL_QUEUE_PROPERTIES)
      timed[1] |= each[1];
    else
      timed.insert(timed.end(), each, each + 2);
  timed.push_back(0);
  return TUNED_CL(clCreateCommandQueueWithProperties)(context, device,
                                                      state().folder ? timed.data() : given, code);
}

cl_int queue_info(cl_command_queue queue, cl_command_queue_info what, std::size_t room, void* value,
                  std::size_t* size) {
  const cl_int code = TUNED_CL(clGetCommandQueueInfo)(queue, what, room, value, size);
  if (what == CL_QUEUE_DEVICE && value && code == CL_SUCCESS && state().clblast.lines)
    state().clblast.meet(*static_cast<cl_device_id*>(value));
  return code;
}

cl_event create_user_event(cl_context context, cl_int* code) {
  const cl_event event = TUNED_CL(clCreateUserEvent)(context, code);
  open_user_events += event != nullptr;
  return event;
}

cl_int end_user_event(cl_event event, cl_int status) {
  const cl_int code = TUNED_CL(clSetUserEventStatus)(event, status);
  open_user_events -= code == CL_SUCCESS;
  return code;
}

[[gnu::constructor]] void start() {
  pthread_atfork(nullptr, nullptr, [] { launches = replaced = 0; });
}

[[gnu::destructor]] void report() {
  if (launches && state().clblast.lines) state().clblast.report();
  if (launches && !state().folder)
    dprintf(STDERR_FILENO, "tune: replaced %llu of %llu launches\n", replaced.load(),
            launches.exchange(0));
}

}  // namespace
}  // namespace layer

// Each function that is intercepted, its hook, and its parameters with and without their types.
#define HOOKS(X)                                                                                   \
  X(clBuildProgram, build_program,                                                                 \
    (cl_program a, cl_uint b, const cl_device_id* c, const char* d, layer::Notify e, void* f),     \
    (a, b, c, d, e, f))                                                                            \
  X(clLinkProgram, link_program,                                                                   \
    (cl_context a, cl_uint b, const cl_device_id* c, const char* d, cl_uint e,                     \
     const cl_program* f, layer::Notify g, void* h, cl_int* i),                                    \
    (a, b, c, d, e, f, g, h, i))                                                                   \
  X(clCreateKernel, create_kernel, (cl_program a, const char* b, cl_int* c), (a, b, c))            \
  X(clCreateKernelsInProgram, create_kernels,                                                      \
    (cl_program a, cl_uint b, cl_kernel * c, cl_uint * d), (a, b, c, d))                           \
  X(clCloneKernel, clone_kernel, (cl_kernel a, cl_int * b), (a, b))                                \
  X(clSetKernelArg, set_argument, (cl_kernel a, cl_uint b, size_t c, const void* d), (a, b, c, d)) \
  X(clSetKernelArgSVMPointer, set_pointer, (cl_kernel a, cl_uint b, const void* c), (a, b, c))     \
  X(clEnqueueNDRangeKernel, enqueue,                                                               \
    (cl_command_queue a, cl_kernel b, cl_uint c, const size_t* d, const size_t* e,                 \
     const size_t* f, cl_uint g, const cl_event* h, cl_event* i),                                  \
    (a, b, c, d, e, f, g, h, i))                                                                   \
  X(clEnqueueTask, enqueue_task,                                                                   \
    (cl_command_queue a, cl_kernel b, cl_uint c, const cl_event* d, cl_event* e), (a, b, c, d, e)) \
  X(clCreateCommandQueue, create_queue,                                                            \
    (cl_context a, cl_device_id b, cl_command_queue_properties c, cl_int * d), (a, b, c, d))       \
  X(clCreateCommandQueueWithProperties, create_queue_with,                                         \
    (cl_context a, cl_device_id b, const cl_queue_properties* c, cl_int* d), (a, b, c, d))         \
  X(clGetCommandQueueInfo, queue_info,                                                             \
    (cl_command_queue a, cl_command_queue_info b, size_t c, void* d, size_t* e), (a, b, c, d, e))  \
  X(clCreateUserEvent, create_user_event, (cl_context a, cl_int * b), (a, b))                      \
  X(clSetUserEventStatus, end_user_event, (cl_event a, cl_int b), (a, b))

#define EXPORT extern "C" __attribute__((visibility("default")))
#define PRELOADED(function, hook, parameters, names)                            \
  EXPORT auto function parameters->decltype(layer::hook names) {                \
    return layer::next_layer ? FROM_LOADER(function) names : layer::hook names; \
  }
HOOKS(PRELOADED)

EXPORT cl_int clGetLayerInfo(cl_layer_info what, size_t room, void* value, size_t* size) {
  const cl_layer_api_version version = CL_LAYER_API_VERSION_100;
  if (what != CL_LAYER_API_VERSION || (value && room < sizeof version)) return CL_INVALID_VALUE;
  if (value) std::memcpy(value, &version, sizeof version);
  if (size) *size = sizeof version;
  return CL_SUCCESS;
}

// A second loader in the process gets the same hooks, since any loader can dispatch any object.
EXPORT cl_int clInitLayer(cl_uint count, const cl_icd_dispatch* next, cl_uint* own_count,
                          const cl_icd_dispatch** own) {
  static cl_icd_dispatch hooks;
  if (count < sizeof hooks / sizeof(void*)) return CL_INVALID_VALUE;
#define HOOKED(function, hook, parameters, names) hooks.function = layer::hook;
  HOOKS(HOOKED)
  if (!layer::next_layer) layer::next_layer = next;
  *own = &hooks, *own_count = sizeof hooks / sizeof(void*);
  return CL_SUCCESS;
}

// Newer loaders drop a layer that lacks these two.
EXPORT cl_int clInitLayerWithProperties(cl_uint count, const cl_icd_dispatch* next,
                                        cl_uint* own_count, const cl_icd_dispatch** own,
                                        const cl_ulong*) {
  return clInitLayer(count, next, own_count, own);
}

EXPORT cl_int clDeinitLayer() { return CL_SUCCESS; }
