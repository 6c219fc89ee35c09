// Prints the host's microseconds for one launch with its three arguments: launches PLATFORM SIZE.
// Each of 4,000 launches has another integer, and one of 64 sizes from SIZE up.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <vector>

int main(int, char** argv) {
  cl_platform_id platforms[16];
  cl_uint found = 0;
  clGetPlatformIDs(16, platforms, &found);
  cl_device_id device = nullptr;
  for (cl_uint i = 0; i < found && !device; i++) {
    char name[200] = "";
    clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof name, name, nullptr);
    if (!std::strcmp(name, argv[1]))
      clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
  }
  const char* source =
      "kernel void add(global const int* x, global int* y, int n) {"
      "  y[get_global_id(0)] = x[get_global_id(0)] + n; }";
  const cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  const cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
  const cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
  if (clBuildProgram(program, 1, &device, "", nullptr, nullptr)) return 1;
  const cl_kernel kernel = clCreateKernel(program, "add", nullptr);
  const size_t least = std::strtoul(argv[2], nullptr, 10), count = least + 64;
  std::vector<int> data(count, 1);
  int step = 0;
  cl_mem arrays[2];
  for (cl_mem& each : arrays)
    each = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4 * count, data.data(), nullptr);
  const auto launch = [&] {
    for (cl_uint i = 0; i < 2; i++) clSetKernelArg(kernel, i, sizeof(cl_mem), &arrays[i]);
    clSetKernelArg(kernel, 2, sizeof(int), &++step);
    const size_t size = least + step % 64;
    return clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &size, nullptr, 0, nullptr, nullptr);
  };
  if (launch() || clFinish(queue)) return 1;
  std::vector<double> times;
  for (int round = 0; round < 40; round++) {
    // The queue is held back, so that a CPU device does not compete with the host.
    const cl_event gate = clCreateUserEvent(context, nullptr);
    clEnqueueBarrierWithWaitList(queue, 1, &gate, nullptr);
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < 100; i++) launch();
    times.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    clSetUserEventStatus(gate, CL_COMPLETE), clFinish(queue), clReleaseEvent(gate);
  }
  std::sort(times.begin(), times.end());
  std::printf("%.3f\n", times[times.size() / 2] * 1e4);
}
