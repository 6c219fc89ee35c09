// Five plain loop programs, as a first OpenCL course writes them: loops CASE SIZE SEED.
// It prints a checksum, and the seconds from its first launch to the end of its last.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <chrono>
#include <cstdio>
#include <cstring>
#include <map>
#include <random>
#include <string>
#include <vector>

const std::map<std::string, const char*> sources = {
    {"product", R"(
kernel void advance(global float* a, global float* b, global float* c, int n, float scale) {
  int column = get_global_id(0), row = get_global_id(1);
  if (row < n && column < n) {
    c[row * n + column] = 0;
    for (int k = 0; k < n; k++) c[row * n + column] += scale * a[row * n + k] * b[k * n + column];
  }
})"},
    {"matvec", R"(
kernel void advance(global float* a, global float* x, global float* y, int n, float scale) {
  int row = get_global_id(0);
  if (row < n)
    for (int k = 0; k < n; k++) y[row] += a[row * n + k] * x[k];
})"},
    {"transposed", R"(
kernel void advance(global float* a, global float* x, global float* y, int n, float scale) {
  int column = get_global_id(0);
  if (column < n)
    for (int k = 0; k < n; k++) y[column] += a[k * n + column] * x[k];
})"},
    {"stencil", R"(
kernel void advance(global float* from, global float* unused, global float* to, int n, float scale) {
  int x = get_global_id(0), y = get_global_id(1);
  if (x < 2 || y < 2 || x >= n - 2 || y >= n - 2) return;
  to[y * n + x] = 0;
  for (int dy = -2; dy <= 2; dy++)
    for (int dx = -2; dx <= 2; dx++) to[y * n + x] += scale * from[(y + dy) * n + x + dx];
})"},
    {"lu", R"(
kernel void advance(global float* a, int n, int k) {
  int column = k + 1 + get_global_id(0), row = k + 1 + get_global_id(1);
  if (row < n && column < n) a[row * n + column] -= a[row * n + k] * a[k * n + column];
}
kernel void divide(global float* a, int n, int k) {
  int row = k + 1 + get_global_id(0);
  if (row < n) a[row * n + k] /= a[k * n + k];
})"}};

int main(int, char** argv) {
  const std::string name = argv[1];
  const int n = std::stoi(argv[2]);
  cl_platform_id platforms[16];
  cl_uint found = 0;
  clGetPlatformIDs(16, platforms, &found);
  cl_device_id device = nullptr;
  for (const cl_device_type type : {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_CPU})
    for (cl_uint at = 0; at < found && !device; at++)
      clGetDeviceIDs(platforms[at], type, 1, &device, nullptr);
  const cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  const cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
  const char* source = sources.at(name);
  const cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
  if (clBuildProgram(program, 1, &device, "", nullptr, nullptr)) return 1;
  const cl_kernel step = clCreateKernel(program, "advance", nullptr);
  const cl_kernel divide = clCreateKernel(program, "divide", nullptr);

  std::mt19937 random(std::stoi(argv[3]));
  std::vector<float> host;
  const auto filled = [&](std::size_t count) {
    host.resize(count);
    for (float& each : host) each = random() / 4294967296.f;
    for (std::size_t at = 0; name == "lu" && at < count; at += n + 1) host[at] += n;
    const cl_mem made = clCreateBuffer(context, 0, 4 * count, nullptr, nullptr);
    clEnqueueWriteBuffer(queue, made, CL_TRUE, 0, 4 * count, host.data(), 0, nullptr, nullptr);
    return made;
  };
  const bool is_flat = name == "matvec" || name == "transposed";
  const std::size_t whole = std::size_t(n) * n, count = is_flat ? n : whole;
  cl_mem a = filled(whole), b = filled(name == "stencil" ? 1 : count), c = filled(count);

  const auto launch = [&](cl_kernel kernel, std::size_t items, cl_uint axes, auto... args) {
    cl_uint index = 0;
    (clSetKernelArg(kernel, index++, sizeof args, &args), ...);
    const std::size_t group[] = {axes == 1 ? 256u : 32u, 8};
    const std::size_t size[] = {(items + group[0] - 1) / group[0] * group[0], (items + 7) / 8 * 8};
    clEnqueueNDRangeKernel(queue, kernel, axes, nullptr, size, group, 0, nullptr, nullptr);
  };
  const auto start = std::chrono::steady_clock::now();
  if (name == "lu") {
    for (int k = 0; k < n - 1; k++)
      launch(divide, n - k - 1, 1, c, n, k), launch(step, n - k - 1, 2, c, n, k);
  } else if (name == "stencil") {
    for (int time = 0; time < 50; time++) launch(step, n, 2, a, b, c, n, .04f), std::swap(a, c);
  } else {
    launch(step, n, is_flat ? 1 : 2, a, b, c, n, 1.5f);
  }
  if (clFinish(queue)) return 1;
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;

  std::vector<unsigned> bits(count);
  clEnqueueReadBuffer(queue, c, CL_TRUE, 0, 4 * count, bits.data(), 0, nullptr, nullptr);
  unsigned long long sum = 0;
  for (unsigned each : bits) sum = sum * 1000003 + each;
  std::printf("checksum %016llx\nseconds %.6f\n", sum, taken.count());
}
