// An ordinary CLBlast program. Its one extra call gives the library the tuned parameters.
#include <cstdio>
#include <vector>

#include "clblast_overrides.hpp"

namespace {

constexpr std::size_t m = 130, n = 67, k = 45;

int fail(const char* message, int status = 0) {
  std::fprintf(stderr, "%s (status %d)\n", message, status);
  return 1;
}

// Whole numbers, so that every order of summing gives the same result.
std::vector<float> pattern(std::size_t count, int period) {
  std::vector<float> values(count);
  for (std::size_t i = 0; i < count; ++i) values[i] = static_cast<float>(i % period) - 2;
  return values;
}

int multiply(cl_device_id device) {
  cl_int status = CL_SUCCESS;
  const tuned::Owned<cl_context> context(
      clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status));
  if (status) return fail("no context", status);
  const tuned::Owned<cl_command_queue> owner(
      clCreateCommandQueue(context.get(), device, 0, &status));
  if (status) return fail("no queue", status);
  const auto upload = [&](std::vector<float>& values) {
    return tuned::Owned<cl_mem>(clCreateBuffer(
        context.get(), CL_MEM_COPY_HOST_PTR, sizeof(float) * values.size(), values.data(), nullptr));
  };
  std::vector<float> a = pattern(m * k, 7), b = pattern(k * n, 11), c(m * n);
  const auto on_a = upload(a), on_b = upload(b), on_c = upload(c);
  cl_command_queue queue = owner.get();
  status = CLBlastSgemm(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, m, n, k, 1,
                        on_a.get(), 0, k, on_b.get(), 0, n, 0, on_c.get(), 0, n, &queue, nullptr);
  if (status) return fail("gemm failed", status);
  status = clEnqueueReadBuffer(queue, on_c.get(), CL_TRUE, 0, sizeof(float) * c.size(), c.data(), 0,
                               nullptr, nullptr);
  if (status) return fail("reading failed", status);
  for (std::size_t i = 0; i < c.size(); ++i) {
    float sum = 0;
    for (std::size_t j = 0; j < k; ++j) sum += a[i / n * k + j] * b[j * n + i % n];
    if (c[i] != sum) return fail("the product is wrong");
  }
  std::printf("checked: %zu elements\n", c.size());
  return 0;
}

}  // namespace

int main() {
  cl_platform_id platforms[16];
  cl_uint platform_count = 0;
  clGetPlatformIDs(16, platforms, &platform_count);
  for (cl_uint p = 0; p < platform_count && p < 16; ++p) {
    cl_device_id devices[16];
    cl_uint count = 0;
    clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, 16, devices, &count);
    for (cl_uint d = 0; d < count && d < 16; ++d) {
      const tuned::ClblastOverrides overrides = tuned::override_clblast(devices[d]);
      if (overrides.status) return fail("CLBlast refused an override", overrides.status);
      if (overrides.applied == 0) continue;
      std::printf("applied: %d families\n", overrides.applied);
      return multiply(devices[d]);
    }
  }
  return fail("the header has nothing for any device of this machine");
}
