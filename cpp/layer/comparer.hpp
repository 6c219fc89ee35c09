// `tune apply --compare`: runs a winner on copies of a launch's memory, and logs how it differs.
#ifndef LAYER_COMPARER_HPP
#define LAYER_COMPARER_HPP

#include "replacement.hpp"

namespace layer {

// Tells on the device whether two buffers are equal, since reading them back takes far longer.
class Matcher {
 public:
  // False also if it cannot tell.
  bool are_equal(const Launch& launch, const Copier& copier, cl_mem one, cl_mem other) {
    const auto context = ASK(cl_context, clGetCommandQueueInfo, launch.queue, CL_QUEUE_CONTEXT);
    std::call_once(built_, [&] {
      if (auto made = tuned::detail::cached_program(context, launch.device(), source, ""))
        program_ = std::move(*made);
    });
    if (!program_ || !one || !other) return false;
    cl_uint differs = 0;
    const Owned<cl_mem> flag(TUNED_CL(clCreateBuffer)(context, CL_MEM_COPY_HOST_PTR, sizeof differs,
                                                      &differs, nullptr));
    const Owned<cl_kernel> kernel(TUNED_CL(clCreateKernel)(program_.get(), "match", nullptr));
    const cl_ulong bytes = Layout(one).bytes;
    const std::size_t items = (bytes / 16 / 256 + 1) * 256;
    cl_uint index = 0;
    const auto set = [&](auto... values) {
      return (... && !TUNED_CL(clSetKernelArg)(kernel.get(), index++, sizeof values, &values));
    };
    return flag && kernel && set(one, other, bytes, flag.get()) &&
           !Launch{copier.queue(), kernel.get(), 1, nullptr, &items, nullptr, 0, nullptr, nullptr}
                .pass_on() &&
           !TUNED_CL(clEnqueueReadBuffer)(copier.queue(), flag.get(), CL_TRUE, 0, sizeof differs,
                                          &differs, 0, nullptr, nullptr) &&
           !differs;
  }

 private:
  static constexpr const char* source = R"(
kernel void match(global const uint4* a, global const uint4* b, ulong bytes, global uint* differs) {
  const size_t at = get_global_id(0), whole = bytes / 16;
  if (at < whole && any(a[at] != b[at])) *differs = 1;
  for (ulong byte = 16 * whole; at == whole && byte < bytes; byte++)
    if (((global const uchar*)a)[byte] != ((global const uchar*)b)[byte]) *differs = 1;
})";
  std::once_flag built_;
  Owned<cl_program> program_;
};

class Comparison {
 public:
  // It must be made before the program's own launch, while the queue is idle.
  Comparison(const Launch& launch, const std::vector<Argument>& args, Replacement& replacement)
      : launch_(launch), copies_(args), replacement_(replacement), copier_(launch) {
    for (const Winner::Memory& each : replacement.winner.memory) {
      if (each.first < 0) continue;
      const cl_mem own = args[each.index].as<cl_mem>();
      if (each.first == static_cast<long long>(each.index)) {
        const Object& made =
            objects_.emplace_back(Object{each, own, copier_.twin(own), copier_.snapshot(own)});
        is_good_ &= made.twin && made.before;
        copies_[each.index].bytes.assign(reinterpret_cast<const char*>(&made.twin), sizeof own);
      }
      copies_[each.index] = copies_[static_cast<std::size_t>(each.first)];
    }
  }

  // Once the program's own launch has ended. Both kernels are timed on the copies, in turns.
  bool add_to(JsonText& line, cl_program program, Matcher& matcher, int rounds) {
    const Owned<cl_kernel> own = is_good_ ? own_kernel(program) : nullptr;
    if (!own) return false;
    std::vector<cl_ulong> times[2];
    std::string found[2];
    for (int round = 0; round < rounds; ++round)
      for (const bool is_winner : {false, true}) {
        times[is_winner].push_back(run(is_winner ? nullptr : own.get()));
        if (round == 0) found[is_winner] = differences(matcher);
      }
    if (!is_good_) return false;
    for (auto& each : times) std::sort(each.begin(), each.end());
    line.number("own_ns", times[0][rounds / 2]).number("winner_ns", times[1][rounds / 2]);
    line.json("differences", found[1]).number("repeats", found[0] == "[]");
    line.number("pays", replacement_.pays).number("is_exact", replacement_.winner.is_exact);
    line.numbers("size", launch_.size, launch_.axes);
    return true;
  }

 private:
  struct Object {
    const Winner::Memory& argument;
    cl_mem own, twin;
    Owned<cl_mem> before;
    Owned<cl_mem> after{};
  };

  const Launch launch_;
  std::vector<Argument> copies_;
  Replacement& replacement_;
  Copier copier_;
  std::deque<Object> objects_;
  bool is_good_ = true;

  Owned<cl_kernel> own_kernel(cl_program program) const {
    const std::string function = query_text([&](auto... rest) {
      return TUNED_CL(clGetKernelInfo)(launch_.kernel, CL_KERNEL_FUNCTION_NAME, rest...);
    });
    Owned<cl_kernel> kernel(TUNED_CL(clCreateKernel)(program, function.c_str(), nullptr));
    for (cl_uint at = 0; kernel && at < copies_.size(); ++at)
      if (const Argument& arg = copies_[at]; TUNED_CL(clSetKernelArg)(
              kernel.get(), at, arg.size, arg.bytes.empty() ? nullptr : arg.bytes.data()))
        return nullptr;
    return kernel;
  }

  // With no kernel, it runs the winner.
  cl_ulong run(cl_kernel kernel) {
    for (const Object& each : objects_) is_good_ &= copier_.restore(each.twin, each.before.get());
    is_good_ &= copier_.finish();
    cl_event made = nullptr;
    Launch launch = launch_;
    launch.queue = copier_.queue(), launch.kernel = kernel;
    launch.waits = 0, launch.wait_for = nullptr, launch.event = &made;
    const auto start = Clock::now();
    is_good_ = is_good_ && (kernel ? !launch.pass_on() : replacement_.enqueue(launch, copies_));
    const Owned<cl_event> event(made);
    is_good_ &= copier_.finish();
    return is_good_ ? nanoseconds(made, Clock::now() - start) : 0;
  }

  std::string differences(Matcher& matcher) {
    JsonText all;
    for (Object& each : objects_) {
      if (!each.after) each.after = copier_.snapshot(each.own);
      const bool is_image = Layout(each.twin).is_image();
      const Owned<cl_mem> pixels = is_image ? copier_.snapshot(each.twin) : nullptr;
      const cl_mem result = is_image ? pixels.get() : each.twin;
      if (matcher.are_equal(launch_, copier_, each.after.get(), result)) continue;
      const auto expected = copier_.content(each.own), got = copier_.content(each.twin);
      if (!(is_good_ &= got && expected) || *got == *expected) continue;
      std::size_t count = 0, first = 0;
      for (std::size_t at = got->size(); at--;)
        if ((*got)[at] != (*expected)[at]) ++count, first = at;
      JsonText one;
      one.text("argument", each.argument.name).number("count", count).number("first", first);
      all.add(one.number("bytes", got->size()).object());
    }
    return all.list();
  }
};

}  // namespace layer

#endif
