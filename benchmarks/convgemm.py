"""python -m benchmarks.convgemm SHAPES.csv: `tuner.ops.convgemm` beside CLBlast and cuDNN."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyopencl as cl
import pyopencl.array

from benchmarks import clblast, vendor
from benchmarks.bandwidth import device_copy
from benchmarks.contest import Contender, opencl_contender
from benchmarks.harness import OURS, Case, main
from tuner import ops
from tuner.definition import Shape, Work
from tuner.definition.problem import Problem


def tuned_call(shape: Shape, problem: Problem, queue: cl.CommandQueue) -> partial[Any]:
    """`tuner.ops.convgemm` on the problem's data; `out` is still to be given."""
    x, w = (pyopencl.array.to_device(queue, problem.values[name]) for name in "xw")
    steps = (
        (shape.stride_h, shape.stride_w),
        (shape.pad_h, shape.pad_w),
        (shape.dilation_h, shape.dilation_w),
    )
    weights = ops.prepare(w) if shape.prepared else w
    modes = {"groups": shape.groups, "precision": shape.precision}
    return partial(ops.convgemm, x, weights, *steps, bool(shape.flip), **modes)


def contenders(case: Case) -> Iterator[Contender]:
    shape, queue, values = case.shape, case.queue, case.problem.values
    assert case.problem.expected is not None
    expected = case.problem.expected["y"]
    ours = tuned_call(shape, case.problem, queue)
    x, w, stride, pad, dilation, _ = ours.args
    w = w.array if shape.prepared else w
    # Grouped layers do so little arithmetic that their rate is one of bytes.
    work = case.work if shape.groups == 1 else Work(0, case.work.bytes)
    yield opencl_contender(OURS, queue, ours, expected, shape.dtype, work)
    if shape.groups > 1:
        yield device_copy(queue, work)
    elif clblast.library() and shape.precision in ("fp32", "fp64"):
        theirs = partial(clblast.convgemm, queue, shape, x, w)
        yield opencl_contender("clblast", queue, theirs, expected, shape.dtype, case.work)
    if torch := vendor.torch_on(case.device, shape.precision):
        call = partial(
            torch.nn.functional.conv2d,
            stride=stride,
            padding=pad,
            dilation=dilation,
            groups=shape.groups,
        )
        inputs = (values["x"], values["w"][:, :, ::-1, ::-1] if shape.flip else values["w"])
        name = "cudnn" if shape.groups == 1 else "pytorch"  # which has depthwise kernels of its own
        yield vendor.graph_contender(name, torch, call, inputs, expected, work)
    if case.device.is_cpu and shape.groups == 1:
        yield vendor.numpy_sgemm()


if __name__ == "__main__":
    sys.exit(main("convgemm", contenders))
