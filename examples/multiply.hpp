// What both examples do with a plan: multiply two matrices on the program's own queue.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <tuned/executor.hpp>
#include <tuned/record.hpp>

struct Sizes {
  int m, n, k;
};

inline int fail(const std::string& message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  return 1;
}

inline Sizes read_sizes(char** words) {
  return {std::atoi(words[0]), std::atoi(words[1]), std::atoi(words[2])};
}

inline std::vector<cl_device_id> all_devices() {
  cl_uint count = 0;
  if (clGetPlatformIDs(0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<cl_platform_id> platforms(count);
  clGetPlatformIDs(count, platforms.data(), nullptr);
  std::vector<cl_device_id> devices;
  for (cl_platform_id platform : platforms) {
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS) continue;
    devices.resize(devices.size() + count);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, &devices[devices.size() - count], nullptr);
  }
  return devices;
}

// A tuned device wins over one that would borrow its record. Null if there is no device.
template <class MatchOf>
cl_device_id best_device(MatchOf match_of) {
  const std::vector<cl_device_id> devices = all_devices();
  const auto best = std::min_element(devices.begin(), devices.end(),
                                     [&](auto a, auto b) { return match_of(a) < match_of(b); });
  return best == devices.end() ? nullptr : *best;
}

// Small whole numbers, so that the product is exact.
inline std::vector<float> matrix(std::size_t rows, std::size_t columns, std::size_t period) {
  std::vector<float> values(rows * columns);
  for (std::size_t at = 0; at < values.size(); ++at)
    values[at] = static_cast<float>(at % period) - 2;
  return values;
}

// Returns the program's exit code.
inline int multiply(cl_device_id device, const tuned::Choice& choice, Sizes sizes) {
  std::printf("device: %s\nmatch: %s\n", tuned::identify(device).name.c_str(),
              std::string(to_string(choice.match)).c_str());
  if (!choice.plan) return fail("there are parameters, but no plan for this shape; tune it first");

  const tuned::Owned<cl_context> context(
      clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr));
  const tuned::Owned<cl_command_queue> queue(
      clCreateCommandQueue(context.get(), device, 0, nullptr));
  if (!queue) return fail("cannot create a queue");
  const auto upload = [&](std::vector<float>& host) {
    return tuned::Owned<cl_mem>(clCreateBuffer(context.get(), CL_MEM_COPY_HOST_PTR,
                                               host.size() * sizeof(float), host.data(), nullptr));
  };
  const std::size_t m = sizes.m, n = sizes.n, k = sizes.k;
  std::vector<float> a = matrix(m, k, 7), b = matrix(k, n, 11), c(m * n);
  const auto a_buffer = upload(a), b_buffer = upload(b), c_buffer = upload(c);

  auto gemm = tuned::Executor::build(context.get(), device, *choice.plan);
  if (!gemm) return fail(gemm.error().message);
  if (choice.plan->sizing) {  // it was tuned for a range of sizes
    const tuned::Status sized = gemm->resize({{"m", sizes.m}, {"n", sizes.n}, {"k", sizes.k}});
    if (!sized) return fail(sized.error().message);
  }
  const tuned::Status bound = gemm->bind({{"a", a_buffer.get()},
                                          {"b", b_buffer.get()},
                                          {"c", c_buffer.get()},
                                          {"alpha", 1},
                                          {"beta", 0}});
  if (!bound) return fail(bound.error().message);
  if (const auto events = gemm->enqueue(queue.get()); !events) return fail(events.error().message);
  if (clEnqueueReadBuffer(queue.get(), c_buffer.get(), CL_TRUE, 0, c.size() * sizeof(float),
                          c.data(), 0, nullptr, nullptr) != CL_SUCCESS)
    return fail("cannot read the result");

  double sum = 0;
  for (std::size_t at = 0; at < c.size(); ++at) {
    float expected = 0;
    for (std::size_t i = 0; i < k; ++i) expected += a[at / n * k + i] * b[i * n + at % n];
    if (c[at] != expected) return fail("element " + std::to_string(at) + " is wrong");
    sum += c[at];
  }
  std::printf("checked: %s elements, sum %.0f\n", std::to_string(c.size()).c_str(), sum);
  return 0;
}
