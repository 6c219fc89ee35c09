// Programs that treat OpenCL's objects in less usual ways: objects PLATFORM CASE.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

#include "platform.hpp"

const char* source = "kernel void fill(global int* y, int n) { y[get_global_id(0)] = n + K; }";
const size_t items = 4096;
cl_platform_id platform;
cl_device_id device;
std::atomic<int> happened;

struct Job {
  cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, nullptr, nullptr);
  cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
  std::vector<int> host = std::vector<int>(items);
  cl_mem y = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4 * items, host.data(), nullptr);
  cl_kernel kernel = nullptr;

  explicit Job(const char* options = "-DK=5") { build(options); }
  ~Job() {
    clReleaseProgram(program), clReleaseKernel(kernel), clReleaseMemObject(y);
    clReleaseCommandQueue(queue), clReleaseContext(context);
  }

  void build(const char* options) {
    const int n = 7;
    clBuildProgram(program, 0, nullptr, options, nullptr, nullptr);
    kernel = clCreateKernel(program, "fill", nullptr);
    clSetKernelArg(kernel, 0, sizeof y, &y), clSetKernelArg(kernel, 1, sizeof n, &n);
  }
  cl_int launch(const size_t* group = nullptr) const {
    return clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &items, group, 0, nullptr, nullptr);
  }
  void show() {
    clEnqueueReadBuffer(queue, y, CL_TRUE, 0, 4, host.data(), 0, nullptr, nullptr);
    std::printf("%d\n", host[0]);
  }
};

int main(int, char** argv) {
  device = device_of(argv[1]);
  clGetDeviceInfo(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, nullptr);
  alarm(100);
  const std::string name = argv[2];
  Job job(name == "rebuild" ? "-DK=1" : "-DK=5");
  if (name == "contexts") {
    for (int round = 0; round < 3; round++) {
      Job other;
      clSetContextDestructorCallback(other.context, [](cl_context, void*) { ++happened; }, nullptr);
      other.launch(), other.show();
    }
    while (happened < 3) usleep(1000);
  } else if (name == "callback") {
    cl_event event = nullptr;
    clEnqueueWriteBuffer(job.queue, job.y, CL_FALSE, 0, 4 * items, job.host.data(), 0, nullptr,
                         &event);
    const auto next = [](cl_event, cl_int, void* given) {
      static_cast<Job*>(given)->launch(), clFlush(static_cast<Job*>(given)->queue), ++happened;
    };
    clSetEventCallback(event, CL_COMPLETE, next, &job), clFlush(job.queue);
    while (!happened) usleep(1000);
    job.show();
  } else if (name == "rebuild") {  // it is refused, as a kernel is attached
    job.build("-DK=5"), job.launch(), job.show();
  } else if (name == "group") {
    const size_t odd = 100;
    std::printf("%d\n", job.launch(&odd)), job.show();
  } else if (name == "shared") {
    const auto allocate = reinterpret_cast<clSharedMemAllocINTEL_fn>(
        clGetExtensionFunctionAddressForPlatform(platform, "clSharedMemAllocINTEL"));
    const auto set = reinterpret_cast<clSetKernelArgMemPointerINTEL_fn>(
        clGetExtensionFunctionAddressForPlatform(platform, "clSetKernelArgMemPointerINTEL"));
    auto* shared = static_cast<int*>(
        allocate ? allocate(job.context, device, nullptr, 4 * items, 0, nullptr)
                 : clSVMAlloc(job.context, CL_MEM_SVM_FINE_GRAIN_BUFFER, 4 * items, 0));
    shared[0] = 0;
    (allocate ? set : clSetKernelArgSVMPointer)(job.kernel, 0, shared);
    job.launch(), job.show();
    std::printf("%d\n", shared[0]);
  } else {
    job.launch(), job.show();
  }
}
