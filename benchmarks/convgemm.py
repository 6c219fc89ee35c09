"""python -m benchmarks.convgemm SHAPES.csv: `tuner.ops.convgemm` beside CLBlast and the vendors."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array

from benchmarks import clblast, vendor
from benchmarks.bandwidth import device_copy
from benchmarks.contest import Contender, opencl_contender
from benchmarks.harness import OURS, Case, main
from tuner import ops
from tuner.definition import Shape, Work
from tuner.definition.problem import Problem
from tuner.errors import InputError


def tuned_call(shape: Shape, problem: Problem, queue: cl.CommandQueue) -> partial[Any]:
    """`tuner.ops.convgemm` on the problem's data; `out` is still to be given."""
    x, w = (pyopencl.array.to_device(queue, problem.values[name]) for name in "xw")
    steps = (
        (shape.stride_h, shape.stride_w),
        (shape.pad_h, shape.pad_w),
        (shape.dilation_h, shape.dilation_w),
    )
    weights = ops.prepare(w) if shape.prepared else w
    modes = {name: shape[name] for name in ("groups", "layout", "activation")}
    addends = problem.arrays.keys() & {"bias", "residual"}
    modes |= {name: pyopencl.array.to_device(queue, problem.values[name]) for name in addends}
    modes["precision"] = shape.precision
    return partial(ops.convgemm, x, weights, *steps, bool(shape.flip), **modes)


def contenders(case: Case) -> Iterator[Contender]:
    shape, queue, values = case.shape, case.queue, case.problem.values
    if shape.canonical.keys() & {"bias", "residual", "activation", "pad_bottom", "pad_right"}:
        raise InputError(f"cannot benchmark {shape}; leave out the epilogue and uneven padding")
    assert case.problem.expected is not None
    expected = case.problem.expected["y"]
    ours = tuned_call(shape, case.problem, queue)
    x, w, stride, pad, dilation, _ = ours.args
    w = w.array if shape.prepared else w
    # Grouped layers do so little arithmetic that their rate is one of bytes.
    work = case.work if shape.groups == 1 else Work(0, case.work.bytes)
    yield opencl_contender(
        OURS, queue, ours, expected, shape.dtype, work, bound=not case.device.is_cpu
    )
    if shape.groups > 1:
        yield device_copy(queue, work)
    elif clblast.library() and shape.layout == "nchw" and shape.precision in ("fp32", "fp64"):
        theirs = partial(clblast.convgemm, queue, shape, x, w)
        yield opencl_contender("clblast", queue, theirs, expected, shape.dtype, case.work)
    order = (0, 1, 2, 3) if shape.layout == "nchw" else (0, 3, 1, 2)
    x, w, y = (each.transpose(order) for each in (values["x"], values["w"], expected))
    w = np.flip(w, (2, 3)) if shape.flip else w
    if torch := vendor.torch_on(case.device, shape.precision):
        name = "cudnn" if shape.groups == 1 else "pytorch"  # which has depthwise kernels of its own

        def stored_as(*axes: int) -> Contender:
            def call(*arrays: Any) -> Any:
                views = (each.permute(*np.argsort(axes).tolist()) for each in arrays)
                return torch.nn.functional.conv2d(*views, None, stride, pad, dilation, shape.groups)

            stored = [each.transpose(axes) for each in (x, w)]
            return vendor.graph_contender(name, torch, call, stored, y, work)

        yield vendor.fastest(stored_as(0, 1, 2, 3), stored_as(0, 2, 3, 1))
    if case.device.is_cpu and shape.precision == "fp32":
        node = {"strides": stride, "pads": 2 * pad, "dilations": dilation, "group": shape.groups}
        yield vendor.onnx_runtime("Conv", x.copy(), [w.copy()], y, work, **node)


if __name__ == "__main__":
    sys.exit(main("convgemm", contenders))
