// A problem's arrays, and their comparison with the reference: the counterpart of
// tuner/measure/worker/arrays.py.
#ifndef WORKER_ARRAYS_HPP
#define WORKER_ARRAYS_HPP

#include <cstring>

#include "frames.hpp"
#include "guarded.hpp"

namespace worker {

class DeviceArray {
 public:
  const std::string name;
  GuardedBuffer buffer;

  // Made from an entry of a `load_problem` request; its own blobs start at `next`.
  DeviceArray(Queue& queue, const Json& entry, const Blobs& blobs, std::size_t& next)
      : name(entry["name"].text),
        // A stray read of an input should give NaN. A stray write of that NaN should show too, so
        // outputs have another guard.
        buffer(queue, size_of(entry["bytes"]), size_of(entry["lead"]),
               size_of(entry["output"]) ? odd_byte : nan_byte),
        queue_(queue),
        comparison_(entry["comparison"]),
        before_(queue.buffer(buffer.lead() + buffer.size())) {
    if (const Json& poison = entry["poison"]; is_null(poison))
      queue.write(before_.get(), buffer.lead(), blobs.at(next++));
    else
      queue.fill(before_.get(), static_cast<unsigned char>(size_of(poison)), buffer.lead(),
                 buffer.size());
    if (is_compared()) {
      const std::string& values = blobs.at(next++);
      expected_ = queue.buffer(values.size());
      queue.write(expected_.get(), 0, values);
    }
    const Json& layout = entry["image"];
    if (const auto& codes = layout["format"].items; codes.size() >= 2)
      image_.emplace(queue,
                     cl_image_format{static_cast<cl_uint>(size_of(codes[0])),
                                     static_cast<cl_uint>(size_of(codes[1]))},
                     std::array{size_of(layout["width"]), size_of(layout["height"]),
                                size_of(layout["depth"])},
                     static_cast<cl_uint>(codes.size() > 2 ? size_of(codes[2]) : 0));
    else if (!is_null(layout))
      image_.emplace(queue, tuned::Argument{tuned::Kind::image,
                                            name,
                                            layout["dtype"].text,
                                            0,
                                            size_of(layout["width"]),
                                            size_of(layout["height"]),
                                            size_of(layout["channels"]),
                                            {}});
    restore();
  }

  bool is_compared() const { return !is_null(comparison_); }
  cl_mem argument() const { return image_ ? image_->memory.get() : buffer.view(); }

  void restore() {
    buffer.restore(before_.get());
    if (image_) buffer.to_image(*image_);
  }

  // Brings an image's content to `buffer`, where it is compared and read.
  void collect() {
    if (image_) buffer.from_image(*image_);
  }

  // The sum of squared errors in units of the scale, and the count of bad elements.
  std::string compare(cl_program comparers) {
    const std::string& kind = comparison_["kind"].text;
    const std::size_t width = kind == "bytes"     ? 1
                              : kind == "float16" ? 2
                              : kind == "float32" ? 4
                                                  : 8;
    const double scale = comparison_["scale"].number.number;
    const double bound = comparison_["bound"].number.number;
    const std::string entry = "compare_" + kind;
    const auto [squares, bad] =
        kind == "bytes" ? count(comparers, entry, width)
        : kind == "float64"
            ? count(comparers, entry, width, scale, bound)
            : count(comparers, entry, width, static_cast<float>(scale), static_cast<float>(bound));
    return json_object({{"squares", json_number(std::isfinite(squares) ? squares : -1)},
                        {"bad", json_number(std::isfinite(bad) ? bad : 1)}});
  }

  bool has_changed(cl_program comparers) {
    const bool whole = (buffer.lead() | buffer.size()) % 4 == 0;
    return count(comparers, whole ? "changed_words" : "changed_bytes", whole ? 4 : 1).second > 0;
  }

 private:
  Queue& queue_;
  Json comparison_;
  Owned<cl_mem> before_, expected_;
  std::optional<Image> image_;

  template <class... Limits>
  std::pair<double, double> count(cl_program comparers, const std::string& entry, std::size_t width,
                                  Limits... limits) {
    const std::size_t elements = buffer.size() / width, one = 1;
    const std::size_t items =
        std::clamp<std::size_t>((elements + 63) / 64 * 64, 1, queue_.on_cpu ? 256 : 65536);
    const std::size_t per_item = (elements + items - 1) / items;
    float partial[2];
    const auto results = queue_.buffer(items * sizeof partial);
    const auto kernel = CL_CREATE(clCreateKernel, comparers, entry.c_str());

    cl_uint index = 0;
    const auto pass = [&](auto... values) {
      const auto set = TUNED_CL(clSetKernelArg);
      (require(set(kernel.get(), index++, sizeof values, &values), "clSetKernelArg"), ...);
    };
    using Count = std::uint64_t;
    pass(buffer.view(), before_.get(), Count{buffer.lead() / width},
         (expected_ ? expected_ : before_).get(), Count{elements}, Count{per_item});
    // A CPU wants each item's elements side by side, a GPU those of neighbouring items.
    pass(Count{queue_.on_cpu ? per_item : 1}, Count{queue_.on_cpu ? 1 : items}, results.get(),
         limits...);
    CL_CALL(clEnqueueNDRangeKernel, queue_.get(), kernel.get(), 1, nullptr, &items,
            queue_.on_cpu ? &one : nullptr, 0, nullptr, nullptr);

    const std::string partials = queue_.read(results.get(), 0, items * sizeof partial);
    double squares = 0, bad = 0;
    for (std::size_t at = 0; at < partials.size(); at += sizeof partial) {
      std::memcpy(partial, &partials[at], sizeof partial);
      squares += partial[0];
      bad += partial[1];
    }
    return {squares, bad};
  }
};

}  // namespace worker

#endif
