"""A kernel from a source is found without its precision, and bound by its own names."""

import numpy as np
import pytest
from support.cpp_tools import build, run

import tuner

PROGRAM = """
#include <cstdio>
#include <tuned/database.hpp>
#include <tuned/executor.hpp>
#include "tuned.hpp"
int main(int, char** argv) {
  cl_platform_id platforms[16];
  cl_uint count = 0;
  clGetPlatformIDs(16, platforms, &count);
  auto database = tuned::Database::open(argv[1]);
  for (cl_uint i = 0; i < count; i++) {
    cl_device_id device;
    if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, nullptr)) continue;
    const tuned::Identity here = tuned::identify(device);
    const auto stored = database->lookup("fill", here, {{"n", 8}});
    const cl_context context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);
    const cl_command_queue queue = clCreateCommandQueue(context, device, 0, nullptr);
    const cl_mem y = clCreateBuffer(context, 0, 8, nullptr, nullptr);
    for (const tuned::Plan* plan : {stored->plan, tuned::lookup("fill", here, {{"n", 8}}).plan}) {
      if (!plan) continue;
      auto fill = tuned::Executor::build(context, device, *plan);
      for (tuned::Binding binding : {tuned::Binding("y", y), {"value", 5}, {"arg0", 6}}) {
        unsigned char got = 0;
        if (!fill->bind({binding}) || !fill->enqueue(queue)) return 1;
        clEnqueueReadBuffer(queue, y, CL_TRUE, 7, 1, &got, 0, nullptr, nullptr);
        std::printf("%d ", got);
      }
    }
    // A built-in kernel's other precision is no answer: it would take other arrays.
    const std::vector<tuned::Value> shape{{"m", 4}, {"n", 4}, {"k", 4}};
    if (*database->lookup("gemm", here, shape) || tuned::lookup("gemm", here, shape)) return 2;
  }
}
"""


@pytest.mark.slow
def test_names_scalars_and_precision(tune, tmp_path, db_path):
    tuner.tune_source(
        "kernel void fill(const int value, global uchar* y) { y[get_global_id(0)] = value; }",
        "fill",
        name="fill",
        params={"P": [0]},
        shapes=[{"n": 8}],
        args=[np.int32(1), np.zeros(8, np.uint8)],
        grid=lambda: (8, None),
    )
    tuner.tune_kernel("gemm", [dict.fromkeys("mnk", 4)], precision="fp16", trials=1)
    run(*tune.command, "export", "--plans", "-o", tmp_path / "tuned.hpp")
    (tmp_path / "own.cpp").write_text(PROGRAM)
    program = build(tmp_path / "own.cpp", tmp_path, "-lOpenCL", "-lsqlite3")
    assert run(program, db_path) == "1 5 6 " * 2
