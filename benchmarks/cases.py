"""One problem of a built-in kernel, and the ways in which users make `tuner.ops` solve it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray
from pyopencl.array import to_device

from benchmarks.contest import Contender
from benchmarks.tables.results import OURS
from tuner import ops
from tuner.definition import Device, Kernel, Shape, Work
from tuner.definition.problem import Problem, make_problem

# Weights that are tuned with cold caches take turns with copies that together exceed any cache.
_ALL_COPIES_BYTES, _MOST_COPIES = 256 << 20, 32


def plain_problem(kernel: Kernel, shape: Shape) -> Problem:
    """Not the data that it is tuned on, and with no factor, since most peers take none."""

    def inputs(shape: Shape, rng: np.random.Generator) -> dict[str, Any]:
        given = kernel.inputs(shape, rng)
        return {name: 1.0 if name == "alpha" else value for name, value in given.items()}

    return make_problem(replace(kernel, inputs=inputs), shape, seed=1)


def copies_of(size: int) -> int:
    return max(2, min(_MOST_COPIES, math.ceil(_ALL_COPIES_BYTES / size)))


@dataclass(frozen=True)
class Case:
    kernel: Kernel
    shape: Shape
    problem: Problem
    device: Device
    queue: cl.CommandQueue

    @property
    def work(self) -> Work:
        return self.kernel.work(self.shape)

    @property
    def expected(self) -> NDArray[Any]:
        assert self.problem.expected is not None
        [(name, expected)] = self.problem.expected.items()
        return expected.reshape(self.problem.arrays[name].shape)

    def start(self) -> NDArray[Any]:
        """What the output holds before a call that is checked."""
        [name] = self.problem.outputs
        array = self.problem.arrays[name]
        given = self.problem.values.get(name)
        return np.full(array.shape, np.nan, array.dtype) if given is None else np.array(given)

    def on_device(self, array: NDArray[Any]) -> Any:
        return to_device(self.queue, array)

    def steps(self) -> dict[str, tuple[int, int]]:
        names = ("stride", "pad", "dilation")
        return {name: (self.shape[f"{name}_h"], self.shape[f"{name}_w"]) for name in names}

    def contender(self, name: str, out: Any, calls: Sequence[Callable[[], object]]) -> Contender:
        """Each call queues one run into `out`."""

        def run(count: int) -> None:
            for call in [*calls] * count:
                call()
            self.queue.finish()

        def output() -> Any:
            out[...] = self.start()  # the timed calls may have added to it
            calls[-1]()
            return out if isinstance(out, np.ndarray) else out.get()

        return Contender(name, run, output, self.expected, self.work, len(calls))


def ours(case: Case, way: str = "bound", name: str = OURS, **settings: Any) -> Contender:
    """`way` is bound, ordinary or numpy. `settings` are those of `tuner.ops`, such as `db`."""
    place: Any = np.asarray if way == "numpy" else case.on_device
    out = place(case.start())
    count = copies_of(case.work.bytes) if case.kernel.cache == "cold" else 1
    calls = [partial(_call(case, place, out), **settings) for _ in range(count)]
    bound = [ops.bind(call).enqueue for call in calls] if way == "bound" else calls
    return case.contender(name, out, bound)


def _call(case: Case, place: Callable[[NDArray[Any]], Any], out: Any) -> Callable[..., object]:
    shape, family, fields = case.shape, case.kernel.name, case.shape.values
    inputs = (name for name, array in case.problem.arrays.items() if array.role == "input")
    arrays = {name: place(case.problem.values[name]) for name in inputs} | {"out": out}
    for name in arrays:
        if fields.get(f"{name}_layout") in ("c4", "c16"):
            padding = shape[f"{name}_left"], shape[f"{name}_right"]
            arrays[name] = ops.Packed(arrays[name], shape.c, padding)
    names = ("trans_a", "trans_b", "flip", "groups", "layout", "activation", "bits")
    options: dict[str, Any] = {name: fields[name] for name in names if name in fields}
    options |= case.steps() if "stride_h" in fields else {}
    options |= {"precision": shape.precision} if "activation" in fields else {}
    if family == "conv_transpose":
        options["output_padding"] = shape.output_padding_h, shape.output_padding_w
    elif family == "im2col":
        options["window"] = shape.r, shape.s
    elif family == "binary":
        options["op"] = shape.op
    elif family == "transpose_pad":
        return partial(
            ops.transpose, arrays["src"].reshape(shape.rows, -1), out=out.reshape(shape.cols, -1)
        )
    return partial(getattr(ops, family), **arrays, **options)
