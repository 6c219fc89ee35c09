// Buffers with guard regions on both sides: the counterpart of tuner/measure/worker/arrays.py.
#ifndef WORKER_GUARDED_HPP
#define WORKER_GUARDED_HPP

#include <array>

#include "loader.hpp"

namespace worker {

inline constexpr unsigned char nan_byte = 0xff;  // repeated, a NaN in every floating-point type
inline constexpr unsigned char odd_byte = 0xa5;  // repeated, an unlikely number in every type

// One device's context and queue, with the transfers that the worker needs.
class Queue {
 public:
  const cl_device_id device;
  const bool on_cpu;
  const std::size_t guard_bytes;

  explicit Queue(cl_device_id chosen)
      : device(chosen),
        on_cpu(tuned::detail::device_value<std::uint64_t>(chosen, CL_DEVICE_TYPE) &
               CL_DEVICE_TYPE_CPU),
        // Oclgrind sees even reads out of bounds, but only those outside the whole allocation.
        guard_bytes(tuned::identify(chosen).implementation == "Oclgrind" ? 0 : 16384),
        context_(CL_CREATE(clCreateContext, nullptr, 1u, &device, nullptr, nullptr)) {}

  cl_context context() const { return context_.get(); }

  // Made on first use, as a worker that only builds needs none.
  cl_command_queue get() {
    if (!queue_)
      queue_ = CL_CREATE(clCreateCommandQueue, context(), device, CL_QUEUE_PROFILING_ENABLE);
    return queue_.get();
  }

  void finish() { CL_CALL(clFinish, get()); }

  Owned<cl_mem> buffer(std::size_t bytes) const {
    return CL_CREATE(clCreateBuffer, context(), CL_MEM_READ_WRITE, bytes ? bytes : 1, nullptr);
  }

  void fill(cl_mem memory, unsigned char byte, std::size_t start, std::size_t length) {
    // Drivers fill far faster with a wide pattern, which must divide both numbers.
    const std::size_t width = (start | length) % 4 == 0 ? 4 : (start | length) % 2 == 0 ? 2 : 1;
    const unsigned char pattern[] = {byte, byte, byte, byte};
    if (length)
      CL_CALL(clEnqueueFillBuffer, get(), memory, pattern, width, start, length, 0, nullptr,
              nullptr);
  }

  void write(cl_mem memory, std::size_t start, const std::string& data) {
    CL_CALL(clEnqueueWriteBuffer, get(), memory, CL_TRUE, start, data.size(), data.data(), 0,
            nullptr, nullptr);
  }

  std::string read(cl_mem memory, std::size_t start, std::size_t length) {
    std::string data(length, '\0');
    if (length)
      CL_CALL(clEnqueueReadBuffer, get(), memory, CL_TRUE, start, length, data.data(), 0, nullptr,
              nullptr);
    return data;
  }

 private:
  Owned<cl_context> context_;
  Owned<cl_command_queue> queue_;
};

struct Image {
  static constexpr std::size_t origin[3] = {}, largest_pixel = 16;
  Owned<cl_mem> storage, memory;  // only a 1-D image of a buffer has the first
  std::array<std::size_t, 3> region;

  Image(const Queue& queue, const tuned::Argument& layout)
      : memory(unwrap(tuned::detail::allocate(queue.context(), layout))),
        region{layout.width, layout.height, 1} {}

  // With OpenCL's own codes for the format and the type. With no type, a depth of 0 makes it 2-D.
  Image(Queue& queue, cl_image_format format, std::array<std::size_t, 3> sizes, cl_uint type)
      : region{sizes[0], sizes[1], sizes[2] + !sizes[2]} {
    cl_image_desc layout{};
    const cl_uint plain = sizes[2] ? CL_MEM_OBJECT_IMAGE3D : CL_MEM_OBJECT_IMAGE2D;
    layout.image_type = type ? type : plain;
    layout.image_array_size = sizes[2] ? sizes[2] : sizes[1];
    if (type == CL_MEM_OBJECT_IMAGE1D_BUFFER) storage = queue.buffer(sizes[0] * largest_pixel);
    layout.buffer = storage.get();
    layout.image_width = sizes[0], layout.image_height = sizes[1], layout.image_depth = sizes[2];
    memory = CL_CREATE(clCreateImage, queue.context(), cl_mem_flags{CL_MEM_READ_WRITE}, &format,
                       &layout, nullptr);
  }

  void poison(Queue& queue) const {
    alignas(16) std::array<unsigned char, 16> colour;
    colour.fill(nan_byte);
    CL_CALL(clEnqueueFillImage, queue.get(), memory.get(), colour.data(), origin, region.data(), 0,
            nullptr, nullptr);
  }
};

// Kernels get `view`, in which the data starts `lead` bytes in.
class GuardedBuffer {
 public:
  GuardedBuffer(Queue& queue, std::size_t size, std::size_t lead, unsigned char guard_byte)
      : queue_(queue),
        guard_(queue.guard_bytes),
        lead_(lead),
        size_(size),
        capacity_(size),
        guard_byte_(guard_byte),
        whole_(queue.buffer(guard_ + lead + size + guard_)) {
    const cl_buffer_region region{guard_, lead + size + guard_};
    if (guard_)
      view_ = CL_CREATE(clCreateSubBuffer, whole_.get(), 0u, CL_BUFFER_CREATE_TYPE_REGION, &region);
    renew_guards();
  }

  cl_mem view() const { return guard_ ? view_.get() : whole_.get(); }
  std::size_t size() const { return size_; }
  std::size_t lead() const { return lead_; }

  bool resize(std::size_t size) {
    const bool fits = size == size_ || (guard_ && size <= capacity_);
    if (fits) size_ = size;
    return fits;
  }

  void renew_guards() {
    queue_.fill(whole_.get(), guard_byte_, 0, start());
    queue_.fill(whole_.get(), guard_byte_, start() + size_, guard_);
  }

  // The data alone, from a buffer laid out like `view`.
  void restore(cl_mem content) {
    CL_CALL(clEnqueueCopyBuffer, queue_.get(), content, whole_.get(), lead_, start(), size_, 0,
            nullptr, nullptr);
  }

  void poison() {
    renew_guards();
    queue_.fill(whole_.get(), nan_byte, start(), size_);
  }

  void to_image(const Image& image) {
    CL_CALL(clEnqueueCopyBufferToImage, queue_.get(), whole_.get(), image.memory.get(), start(),
            Image::origin, image.region.data(), 0, nullptr, nullptr);
  }

  void from_image(const Image& image) {
    CL_CALL(clEnqueueCopyImageToBuffer, queue_.get(), image.memory.get(), whole_.get(),
            Image::origin, image.region.data(), start(), 0, nullptr, nullptr);
  }

  // The `outermost` guards hold whatever sizes the buffer has had.
  bool guards_intact(bool outermost = false) {
    const std::size_t end = start() + (outermost ? capacity_ : size_);
    const std::string guards =
        queue_.read(whole_.get(), 0, start()) + queue_.read(whole_.get(), end, guard_);
    return guards.find_first_not_of(static_cast<char>(guard_byte_)) == std::string::npos;
  }

  std::string read() { return queue_.read(whole_.get(), start(), size_); }

 private:
  Queue& queue_;
  std::size_t guard_, lead_, size_, capacity_;
  unsigned char guard_byte_;
  Owned<cl_mem> whole_, view_;

  std::size_t start() const { return guard_ + lead_; }
};

}  // namespace worker

#endif
