// A program that knows nothing of the tuner: app PLATFORM NUMBER CASE....
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <string>
#include <thread>
#include <vector>

#include "platform.hpp"

constexpr int side = 64, count = side * side;

void check(cl_int code) {
  if (code != CL_SUCCESS) std::printf("OpenCL error %d\n", code), std::exit(9);
}

struct App {
  cl_context context;
  cl_command_queue queue;
  cl_program program;

  App(cl_device_id device, const std::string& source) {
    const char* text = source.c_str();
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    queue = clCreateCommandQueue(context, device, 0, nullptr);
    program = clCreateProgramWithSource(context, 1, &text, nullptr, nullptr);
    const char* given = std::getenv("APP_OPTIONS");
    const std::string options = std::string("-D TILE=2 ") + (given ? given : "-I include");
    check(clBuildProgram(program, 1, &device, options.c_str(), nullptr, nullptr));
  }

  cl_mem buffer(float first) {
    std::vector<float> values(count);
    for (int i = 0; i < count; i++) values[i] = first + static_cast<float>(i % 251);
    return clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4 * count, values.data(), nullptr);
  }

  template <class... Args>
  void launch(const char* name, const size_t* offset, std::vector<size_t> size, const size_t* group,
              cl_event after, Args... args) {
    const cl_kernel kernel = clCreateKernel(program, name, nullptr);
    cl_uint index = 0;
    (check(clSetKernelArg(kernel, index++, sizeof args, &args)), ...);
    cl_event done = nullptr;
    check(clEnqueueNDRangeKernel(queue, kernel, static_cast<cl_uint>(size.size()), offset,
                                 size.data(), group, after != nullptr, after ? &after : nullptr,
                                 &done));
    cl_int status = 0;
    check(clFlush(queue));
    check(clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, 4, &status, nullptr));
    if (after) std::printf("waits: %d\n", status > CL_RUNNING), clSetUserEventStatus(after, 0);
    check(clWaitForEvents(1, &done));
    clReleaseEvent(done), clReleaseKernel(kernel);
  }

  unsigned digest(cl_mem memory) {
    std::vector<unsigned> words(count);
    check(clEnqueueReadBuffer(queue, memory, CL_TRUE, 0, 4 * count, words.data(), 0, nullptr,
                              nullptr));
    unsigned sum = 0;
    for (unsigned word : words) sum = sum * 31 + word;
    return sum;
  }

  unsigned run(const std::string& name, int number) {
    const cl_mem x = buffer(1), y = buffer(0);
    const size_t tile[] = {2, 2}, offset[] = {3, 1};
    const float zero = 0;
    if (name == "blank") clEnqueueFillBuffer(queue, x, &zero, 4, 0, 4 * count, 0, nullptr, nullptr);
    if (name == "scale" || name == "late") {
      const cl_event gate = name == "late" ? clCreateUserEvent(context, nullptr) : nullptr;
      launch("scale", offset, {side - 5, side - 2}, nullptr, gate, x, y, number, 0.5f);
      launch("scale", offset, {side - 5, side - 2}, nullptr, nullptr, y, y, number, 3.0f);
    } else if (name == "sample") {
      const cl_image_format format{CL_RGBA, CL_UNORM_INT8};
      cl_image_desc layout{};
      layout.image_type = CL_MEM_OBJECT_IMAGE3D;
      layout.image_width = layout.image_height = side, layout.image_depth = 2;
      std::vector<unsigned char> pixels(8 * count);
      for (size_t i = 0; i < pixels.size(); i++) pixels[i] = static_cast<unsigned char>(i % 253);
      const cl_mem image = clCreateImage(context, CL_MEM_COPY_HOST_PTR | CL_MEM_READ_ONLY, &format,
                                         &layout, pixels.data(), nullptr);
      const cl_sampler wrap =
          clCreateSampler(context, true, CL_ADDRESS_REPEAT, CL_FILTER_NEAREST, nullptr);
      launch("sample", nullptr, {side, side}, nullptr, nullptr, image, wrap, y);
    } else if (name == "overlap") {
      const cl_buffer_region region{0, 4 * count};
      const cl_mem part = clCreateSubBuffer(y, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, nullptr);
      launch("scale", nullptr, {side, side}, nullptr, nullptr, part, y, number, 2.0f);
    } else {
      launch(name.c_str(), nullptr, {side, side}, tile, nullptr, x, y);
    }
    return digest(y);
  }
};

int main(int argc, char** argv) {
  const cl_device_id device = device_of(argv[1]);
  std::ifstream file("app.cl");
  const std::string source(std::istreambuf_iterator<char>(file), {});
  const int number = std::atoi(argv[2]);
  // Each case runs in two threads, with a context each.
  for (int at = 3; at < argc; at++) {
    unsigned digests[2];
    std::thread other([&] { digests[1] = App(device, source).run(argv[at], number); });
    digests[0] = App(device, source).run(argv[at], number);
    other.join();
    std::printf("%s %u %u\n", argv[at], digests[0], digests[1]);
  }
  return number == 7 ? 7 : 0;
}
