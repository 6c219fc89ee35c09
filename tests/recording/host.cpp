// Runs the programs that tests/support/generated_programs.py describes, one on each line of
// a file: host PLATFORM FILE.
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "platform.hpp"

void check(cl_int code) {
  if (code != CL_SUCCESS) std::printf("OpenCL error %d\n", code), std::exit(9);
}

struct Job {
  std::string file, manner, memory;
  cl_uint axes;
  size_t size[3], offset[3], group[3];
  int width, height, taps, first_step, steps, seed, is_float;
  float gain;
};

struct Run {
  const Job& job;
  cl_context context;
  cl_command_queue queue;
  cl_kernel kernel;
  std::vector<cl_mem> made;
  cl_mem a, b, out;
  size_t count = size_t(job.width + 8) * (job.height + 8) * 2;
  std::atomic<int> launched{0};

  Run(const Job& its, cl_context in, cl_device_id device, cl_program program, int seed)
      : job(its), context(in), queue(clCreateCommandQueue(in, device, 0, nullptr)) {
    std::mt19937 random(seed);
    a = filled(random), b = filled(random), out = filled(random);
    const cl_buffer_region whole{0, 4 * count};
    if (job.memory == "in_place") out = a;
    if (job.memory == "same_inputs") b = a;
    if (job.memory == "overlapping")
      made.push_back(out = clCreateSubBuffer(a, 0, CL_BUFFER_CREATE_TYPE_REGION, &whole, nullptr));
    kernel = clCreateKernel(program, "generated", nullptr);
  }
  ~Run() {
    for (size_t at = made.size(); at--;) clReleaseMemObject(made[at]);
    clReleaseKernel(kernel), clReleaseCommandQueue(queue);
  }

  cl_mem filled(std::mt19937& random) {
    std::vector<unsigned> words(count);
    for (unsigned& word : words) {
      const float real = static_cast<float>(random() % 4001) / 999 - 2;
      word = random() % 1000;
      if (job.is_float) std::memcpy(&word, &real, 4);
    }
    made.push_back(clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, 4 * count, words.data(), nullptr));
    return made.back();
  }

  void set(int step) {
    cl_uint index = 0;
    const auto pass = [&](auto... values) {
      (check(clSetKernelArg(kernel, index++, sizeof values, &values)), ...);
    };
    pass(a, b, out, job.width, job.height, job.taps, step, job.gain + static_cast<float>(step) / 8);
  }

  void launch(cl_event after = nullptr) {
    const bool has_offset = job.offset[0] || job.offset[1] || job.offset[2];
    check(clEnqueueNDRangeKernel(queue, kernel, job.axes, has_offset ? job.offset : nullptr,
                                 job.size, job.group[0] ? job.group : nullptr, after != nullptr,
                                 after ? &after : nullptr, nullptr));
  }

  static void CL_CALLBACK launch_now(cl_event, cl_int, void* given) {
    Run& run = *static_cast<Run*>(given);
    run.launch(), clFlush(run.queue), run.launched = 1;
  }

  unsigned long long digest() {
    for (int step = job.first_step; step < job.first_step + job.steps; ++step) {
      set(step);
      cl_event event = nullptr;
      if (job.manner == "callback") {
        launched = 0;
        check(clEnqueueMarkerWithWaitList(queue, 0, nullptr, &event));
        check(clSetEventCallback(event, CL_COMPLETE, launch_now, this)), clFlush(queue);
        while (!launched) std::this_thread::yield();
      } else if (job.manner == "gated") {
        launch(event = clCreateUserEvent(context, nullptr));
        set(step + 100);  // the launch must keep the arguments that it had
        check(clSetUserEventStatus(event, CL_COMPLETE));
      } else {
        launch();
      }
      if (event) clReleaseEvent(event);
    }
    unsigned long long sum = 0;
    std::vector<unsigned> words(count);
    for (const cl_mem memory : made) {
      check(clEnqueueReadBuffer(queue, memory, CL_TRUE, 0, 4 * count, words.data(), 0, nullptr,
                                nullptr));
      for (const unsigned word : words) sum = sum * 1000003 + word;
    }
    return sum;
  }
};

cl_program built(const Job& job, cl_context context, cl_device_id device) {
  std::ifstream file(job.file);
  const std::string source(std::istreambuf_iterator<char>(file), {});
  const char* text = source.c_str();
  cl_program program = clCreateProgramWithSource(context, 1, &text, nullptr, nullptr);
  check(clBuildProgram(program, 1, &device, "-w", nullptr, nullptr));
  if (job.manner != "binary") return program;
  size_t size = 0;
  check(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr));
  std::vector<unsigned char> binary(size);
  const unsigned char* bytes = binary.data();
  check(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, nullptr));
  clReleaseProgram(program);
  program = clCreateProgramWithBinary(context, 1, &device, &size, &bytes, nullptr, nullptr);
  check(clBuildProgram(program, 1, &device, "", nullptr, nullptr));
  return program;
}

int main(int, char** argv) {
  const cl_device_id device = device_of(argv[1]);
  const cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
  std::ifstream lines(argv[2]);
  std::string last;
  cl_program program = nullptr;
  for (Job job; lines >> job.file >> job.manner >> job.memory >> job.axes;) {
    for (size_t* each : {job.size, job.offset, job.group}) lines >> each[0] >> each[1] >> each[2];
    lines >> job.width >> job.height >> job.taps >> job.first_step >> job.steps >> job.seed;
    lines >> job.is_float >> job.gain;
    if (job.file != last || job.manner == "binary") {
      if (program) clReleaseProgram(program);
      program = built(job, context, device), last = job.file;
    }
    std::vector<unsigned long long> digests(job.manner == "threads" ? 3 : 1);
    std::vector<std::thread> threads;
    for (size_t at = 0; at < digests.size(); ++at)
      threads.emplace_back([&, at] {
        digests[at] = Run(job, context, device, program, job.seed + static_cast<int>(at)).digest();
      });
    for (std::thread& each : threads) each.join();
    std::printf("%s %s %s", job.file.c_str(), job.manner.c_str(), job.memory.c_str());
    for (const auto digest : digests) std::printf(" %016llx", digest);
    std::printf("\n");
  }
}
