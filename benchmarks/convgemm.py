"""python -m benchmarks.convgemm SHAPES.csv: `tuner.ops.convgemm` beside CLBlast and cuDNN."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyopencl as cl
import pyopencl.array

from benchmarks import clblast, vendor
from benchmarks.contest import Contender, opencl_contender
from benchmarks.harness import OURS, Case, main
from tuner import ops
from tuner.definition import Shape
from tuner.definition.problem import Problem


def tuned_call(shape: Shape, problem: Problem, queue: cl.CommandQueue) -> partial[Any]:
    """`tuner.ops.convgemm` on the problem's data; `out` is still to be given."""
    x, w = (pyopencl.array.to_device(queue, problem.values[name]) for name in "xw")
    steps = (
        (shape.stride_h, shape.stride_w),
        (shape.pad_h, shape.pad_w),
        (shape.dilation_h, shape.dilation_w),
    )
    return partial(ops.convgemm, x, w, *steps, bool(shape.flip))


def contenders(case: Case) -> Iterator[Contender]:
    shape, queue, values = case.shape, case.queue, case.problem.values
    assert case.problem.expected is not None
    expected = case.problem.expected["y"]
    ours = tuned_call(shape, case.problem, queue)
    x, w, stride, pad, dilation, _ = ours.args
    yield opencl_contender(OURS, queue, ours, expected, shape.dtype, case.work)
    if clblast.library() and (shape.precision != "fp16" or case.device.has("cl_khr_fp16")):
        theirs = partial(clblast.convgemm, queue, shape, x, w)
        yield opencl_contender("clblast", queue, theirs, expected, shape.dtype, case.work)
    if torch := vendor.torch_on(case.device):
        call = partial(torch.nn.functional.conv2d, stride=stride, padding=pad, dilation=dilation)
        inputs = (values["x"], values["w"][:, :, ::-1, ::-1] if shape.flip else values["w"])
        yield vendor.graph_contender("cudnn", torch, call, inputs, expected, case.work)
    if case.device.is_cpu:
        yield vendor.numpy_sgemm()


if __name__ == "__main__":
    sys.exit(main("convgemm", contenders))
