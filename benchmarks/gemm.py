"""python -m benchmarks.gemm SHAPES.csv: `tuner.ops.gemm` beside CLBlast, and cuBLAS or NumPy."""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array

from benchmarks import clblast, vendor
from benchmarks.contest import Contender, opencl_contender
from benchmarks.harness import OURS, Case, main
from search_spaces.shared.matrices import matrix
from tuner import ops
from tuner.definition import Shape
from tuner.definition.problem import Problem
from tuner.errors import InputError


def tuned_call(shape: Shape, problem: Problem, queue: cl.CommandQueue) -> partial[Any]:
    """`tuner.ops.gemm` on the problem's data; `out` is still to be given."""
    is_plain = shape.beta_zero and not shape.canonical.keys() & {"bias", "residual", "activation"}
    if not (is_plain and all(matrix(shape, name).is_tight for name in "abc")):
        raise InputError(f"cannot benchmark {shape}; leave out beta_zero, gaps and the epilogue")
    a, b = (pyopencl.array.to_device(queue, problem.values[name]) for name in "ab")
    modes = {"trans_a": shape.trans_a, "trans_b": shape.trans_b, "precision": shape.precision}
    weights = ops.prepare(b) if shape.prepared else b
    return partial(ops.gemm, a, weights, alpha=float(problem.values["alpha"]), **modes)


def contenders(case: Case) -> Iterator[Contender]:
    shape, queue, values = case.shape, case.queue, case.problem.values
    ours = partial(tuned_call(shape, case.problem, queue), alpha=1.0)
    assert case.problem.expected is not None
    expected = case.problem.expected["c"] / float(values["alpha"])
    inputs = (values["a"], values["b"])
    a, b = (pyopencl.array.to_device(queue, array) for array in inputs)

    def op(left: Any, right: Any) -> tuple[Any, Any]:
        return left.mT if shape.trans_a else left, right.mT if shape.trans_b else right

    bound = not case.device.is_cpu
    yield opencl_contender(OURS, queue, ours, expected, shape.dtype, case.work, bound=bound)
    if clblast.library() and shape.precision in ("fp32", "fp64") and shape.batch == 1:
        theirs = partial(clblast.gemm, queue, shape, a, b)
        yield opencl_contender("clblast", queue, theirs, expected, shape.dtype, case.work)
    if torch := vendor.torch_on(case.device, shape.precision):
        yield vendor.graph_contender(
            "cublas", torch, lambda *pair: torch.matmul(*op(*pair)), inputs, expected, case.work
        )
    if case.device.is_cpu and shape.dtype.itemsize > 2:
        c = np.empty(expected.shape, shape.dtype)

        def run(count: int) -> None:
            for _ in range(count):
                np.matmul(*op(*inputs), out=c)

        yield Contender("numpy", run, lambda: c, expected, case.work)


if __name__ == "__main__":
    sys.exit(main("gemm", contenders))
