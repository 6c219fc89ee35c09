// What the layer knows of a program's launch.
#ifndef LAYER_LAUNCH_HPP
#define LAYER_LAUNCH_HPP

#include "log.hpp"

#include <array>
#include <vector>

namespace layer {

using Sizes = std::array<std::size_t, 3>;

// As the program gave it to clSetKernelArg.
struct Argument {
  std::size_t size = 0;  // 0 until it is set
  std::string bytes;     // none for local memory or a null pointer

  template <class T>
  T as() const {
    T read{};
    if (bytes.size() == sizeof read) std::memcpy(&read, bytes.data(), sizeof read);
    return read;
  }
};

struct Arguments {
  std::vector<Argument> all;
  bool are_hidden = false;  // some came by another function, such as that for shared virtual memory
};

inline double item_count(const Sizes& size) { return 1.0 * size[0] * size[1] * size[2]; }

// The largest factor between two launches' sizes, along an axis or in all.
inline double distance(const Sizes& one, const Sizes& other) {
  double most = 1, whole = 1;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    if (one[axis] == other[axis]) continue;
    const double ratio = static_cast<double>(one[axis]) / static_cast<double>(other[axis]);
    most = std::max({most, ratio, 1 / ratio}), whole *= ratio;
  }
  return std::max({most, whole, 1 / whole});
}

struct Launch {
  cl_command_queue queue;
  cl_kernel kernel;
  cl_uint axes;
  const std::size_t *offset, *size, *group;
  cl_uint waits;
  const cl_event* wait_for;
  cl_event* event;

  cl_int pass_on() const {
    return TUNED_CL(clEnqueueNDRangeKernel)(queue, kernel, axes, offset, size, group, waits,
                                            wait_for, event);
  }

  // As `pass_on`, but the layer gets the event too.
  cl_int pass_on(Owned<cl_event>& kept) const {
    cl_event made = nullptr;
    Launch own = *this;
    own.event = &made;
    if (const cl_int code = own.pass_on(); code != CL_SUCCESS) return code;
    kept.reset(made);
    if (event) TUNED_CL(clRetainEvent)(*event = made);
    return CL_SUCCESS;
  }

  Sizes padded(const std::size_t* given, std::size_t usual) const {
    Sizes all{usual, usual, usual};
    for (cl_uint axis = 0; given && axis < axes; ++axis) all[axis] = given[axis];
    return all;
  }
  Sizes items() const { return padded(size, 1); }

  cl_device_id device() const {
    return ASK(cl_device_id, clGetCommandQueueInfo, queue, CL_QUEUE_DEVICE);
  }

  // Why no winner could stand in for it, whatever the kernel.
  const char* obstacle(const Arguments& args) const {
    if (args.are_hidden) return "it takes shared virtual memory, or an extension set an argument";
    if (axes < 1 || axes > 3 || !size) return "its sizes are invalid";
    for (cl_uint axis = 0; axis < axes; ++axis) {
      if (!size[axis] || (size[axis] | (offset ? offset[axis] : 0)) >> 30)
        return "it has no items, or 2^30 along one axis";
      if (group && (!group[axis] || size[axis] % group[axis]))
        return "its last work-group is not whole";
    }
    return nullptr;
  }
};

inline std::array<cl_uint, 3> sampler_modes(cl_sampler handle) {
  return {ASK(cl_uint, clGetSamplerInfo, handle, CL_SAMPLER_NORMALIZED_COORDS),
          ASK(cl_uint, clGetSamplerInfo, handle, CL_SAMPLER_ADDRESSING_MODE),
          ASK(cl_uint, clGetSamplerInfo, handle, CL_SAMPLER_FILTER_MODE)};
}

// Takes the launches of one kernel function of one program.
struct Entry {
  virtual ~Entry() = default;
  virtual cl_int enqueue(const Launch& launch, const Arguments& args) = 0;
  virtual bool needs_arguments() const { return true; }
};

}  // namespace layer

#endif
