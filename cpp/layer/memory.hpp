// A launch's buffers and images: which of them overlap, and how to copy them without a hang.
#ifndef LAYER_MEMORY_HPP
#define LAYER_MEMORY_HPP

#include "launch.hpp"

#include <optional>

namespace layer {

// The bytes that an object uses: those of the object that it was made from, or of the host.
struct Extent {
  cl_mem root = nullptr;
  std::size_t begin = 0, end = ~std::size_t{0};

  explicit Extent(cl_mem memory) : root(memory) {
    const auto parent = [](cl_mem of) {
      return ASK(cl_mem, clGetMemObjectInfo, of, CL_MEM_ASSOCIATED_MEMOBJECT);
    };
    cl_mem outer = parent(memory);
    const bool is_part = outer;
    for (; outer; outer = parent(root = outer))
      begin += ASK(std::size_t, clGetMemObjectInfo, root, CL_MEM_OFFSET);
    const auto host = ASK(std::size_t, clGetMemObjectInfo, root, CL_MEM_HOST_PTR);
    if (host) root = nullptr, begin += host;
    // An image's rows may be padded, so it counts to the end of its buffer.
    const auto type = [&] { return ASK(cl_uint, clGetMemObjectInfo, memory, CL_MEM_TYPE); };
    if (host || (is_part && type() == CL_MEM_OBJECT_BUFFER))
      end = begin + ASK(std::size_t, clGetMemObjectInfo, memory, CL_MEM_SIZE);
  }

  bool overlaps(const Extent& other) const {
    return root == other.root && begin < other.end && other.begin < end;
  }
};

struct Layout {
  cl_mem_object_type type;
  cl_image_format format{};
  Sizes region{};         // of an image, with its layers as the last axis
  std::size_t bytes = 0;  // with no padding

  explicit Layout(cl_mem memory) : type(ASK(cl_uint, clGetMemObjectInfo, memory, CL_MEM_TYPE)) {
    if (!is_image()) {
      bytes = ASK(std::size_t, clGetMemObjectInfo, memory, CL_MEM_SIZE);
      return;
    }
    const auto side = [&](cl_image_info name) {
      return std::max<std::size_t>(1, ASK(std::size_t, clGetImageInfo, memory, name));
    };
    format = ASK(cl_image_format, clGetImageInfo, memory, CL_IMAGE_FORMAT);
    region = {side(CL_IMAGE_WIDTH),
              side(type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? CL_IMAGE_ARRAY_SIZE : CL_IMAGE_HEIGHT),
              side(type == CL_MEM_OBJECT_IMAGE2D_ARRAY ? CL_IMAGE_ARRAY_SIZE : CL_IMAGE_DEPTH)};
    bytes = region[0] * region[1] * region[2] * side(CL_IMAGE_ELEMENT_SIZE);
  }

  bool is_image() const { return type != CL_MEM_OBJECT_BUFFER; }
};

inline thread_local int callback_depth;
inline std::atomic<int> open_user_events;

// Drivers allow no waiting in a callback, and a queue may itself be waiting for this thread. So the
// layer never blocks on the program's queue, and gives up after a while.
class Pause {
 public:
  static constexpr const char* lost = "its queue did not run while the layer waited";

  // Null once all that comes before the launch has ended.
  const char* until_ready(const Launch& launch) {
    if (callback_depth) return "it was launched from a callback";
    if (failures_ >= most_failures) return lost;
    // The first waits for the launch's own events, and the second for the rest of the queue.
    for (const cl_uint waits : {launch.waits, 0u}) {
      cl_event made = nullptr;
      TUNED_CL(clEnqueueMarkerWithWaitList)(launch.queue, waits, waits ? launch.wait_for : nullptr,
                                            &made);
      const Owned<cl_event> marker(made);
      const bool may_be_held = open_user_events;
      if (!marker || !has_ended(launch.queue, made, may_be_held ? 0.25 : 20))
        return ++failures_, may_be_held ? "it waited for a user event" : lost;
    }
    return failures_ = 0, nullptr;
  }

  // For a launch that was ready. Some drivers lend the waiting thread to the kernel.
  static bool wait(cl_event event) { return TUNED_CL(clWaitForEvents)(1, &event) == CL_SUCCESS; }

 private:
  static constexpr int most_failures = 3;
  std::atomic<int> failures_{0};

  static bool has_ended(cl_command_queue queue, cl_event event, double seconds) {
    TUNED_CL(clFlush)(queue);
    cl_int status = CL_QUEUED;
    poll(seconds, [&] {
      status = ASK(cl_int, clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS);
      return status <= CL_COMPLETE;
    });
    return status == CL_COMPLETE;
  }
};

// A queue of the layer's own, in order and timed, on the device of a launch.
class Copier {
 public:
  explicit Copier(const Launch& launch)
      : context_(ASK(cl_context, clGetCommandQueueInfo, launch.queue, CL_QUEUE_CONTEXT)),
        queue_(TUNED_CL(clCreateCommandQueue)(context_, launch.device(), CL_QUEUE_PROFILING_ENABLE,
                                              nullptr)) {}
  ~Copier() { finish(); }

  cl_command_queue queue() const { return queue_.get(); }
  bool finish() const { return queue_ && TUNED_CL(clFinish)(queue()) == CL_SUCCESS; }

  // A buffer with the object's content; null if there is no room for one.
  Owned<cl_mem> snapshot(cl_mem memory) const {
    const Layout layout(memory);
    Owned<cl_mem> copy = buffer(layout.bytes);
    if (!copy || !queue_) return nullptr;
    const cl_int code =
        layout.is_image()
            ? TUNED_CL(clEnqueueCopyImageToBuffer)(queue(), memory, copy.get(), origin,
                                                   layout.region.data(), 0, 0, nullptr, nullptr)
            : TUNED_CL(clEnqueueCopyBuffer)(queue(), memory, copy.get(), 0, 0, layout.bytes, 0,
                                            nullptr, nullptr);
    return code == CL_SUCCESS && finish() ? std::move(copy) : nullptr;
  }

  bool restore(cl_mem memory, cl_mem snapshot) const {
    const Layout layout(memory);
    return CL_SUCCESS ==
           (layout.is_image()
                ? TUNED_CL(clEnqueueCopyBufferToImage)(queue(), snapshot, memory, 0, origin,
                                                       layout.region.data(), 0, nullptr, nullptr)
                : TUNED_CL(clEnqueueCopyBuffer)(queue(), snapshot, memory, 0, 0, layout.bytes, 0,
                                                nullptr, nullptr));
  }

  // By way of a copy, since a program may have forbidden the host to read its own object.
  std::optional<std::string> content(cl_mem memory) const {
    const Owned<cl_mem> copy = snapshot(memory);
    if (!copy) return {};
    std::string data(Layout(memory).bytes, '\0');
    if (TUNED_CL(clEnqueueReadBuffer)(queue(), copy.get(), CL_TRUE, 0, data.size(), data.data(), 0,
                                      nullptr, nullptr))
      return {};
    return data;
  }

  // A new object of the same kind and size. It stays valid for as long as the copier does.
  cl_mem twin(cl_mem memory) {
    const Layout layout(memory);
    const auto kept = [&](Owned<cl_mem> made) {
      return twins_.emplace_back(std::move(made)).get();
    };
    if (!layout.is_image()) return kept(buffer(layout.bytes));
    const auto [width, height, depth] = layout.region;
    cl_image_desc image{};
    image.image_type = layout.type;
    image.image_width = width, image.image_height = height, image.image_depth = depth;
    image.image_array_size = layout.type == CL_MEM_OBJECT_IMAGE1D_ARRAY ? height : depth;
    if (layout.type == CL_MEM_OBJECT_IMAGE1D_BUFFER) image.buffer = kept(buffer(layout.bytes));
    return kept(Owned<cl_mem>(TUNED_CL(clCreateImage)(context_, CL_MEM_READ_WRITE, &layout.format,
                                                      &image, nullptr, nullptr)));
  }

 private:
  static constexpr std::size_t origin[3] = {};
  const cl_context context_;
  const Owned<cl_command_queue> queue_;
  std::vector<Owned<cl_mem>> twins_;

  Owned<cl_mem> buffer(std::size_t bytes) const {
    return Owned<cl_mem>(
        TUNED_CL(clCreateBuffer)(context_, CL_MEM_READ_WRITE, bytes, nullptr, nullptr));
  }
};

}  // namespace layer

#endif
