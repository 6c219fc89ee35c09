// The calls for memory, queues and events that recording, comparing and CLBlast need to see.
#ifndef LAYER_QUEUE_HOOKS_HPP
#define LAYER_QUEUE_HOOKS_HPP

#include "state.hpp"

namespace layer {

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

inline cl_int queue_info(cl_command_queue queue, cl_command_queue_info what, std::size_t room,
                         void* value, std::size_t* size) {
  const cl_int code = TUNED_CL(clGetCommandQueueInfo)(queue, what, room, value, size);
  if (what == CL_QUEUE_DEVICE && value && code == CL_SUCCESS && state().clblast.lines)
    state().clblast.meet(*static_cast<cl_device_id*>(value));
  return code;
}

}  // namespace layer

#endif
