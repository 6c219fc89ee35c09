"""What the benchmarks of the families that only move data share."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyopencl.array
from numpy.typing import NDArray

from benchmarks import clblast
from benchmarks.bandwidth import device_copy
from benchmarks.contest import Contender
from benchmarks.harness import OURS, Case

Call = Callable[[Any], object]


def beside_copy_and_clblast(
    case: Case, ours: Call, theirs: Call, start: NDArray[Any], their_start: Any = None
) -> Iterator[Contender]:
    """Each call writes to the array that it is given, which holds `start` when it is checked."""
    yield _contender(OURS, case, ours, start)
    if clblast.runs(case.shape, case.device):
        yield _contender("clblast", case, theirs, start if their_start is None else their_start)
    yield device_copy(case.queue, case.work)


def unwritten(case: Case) -> NDArray[Any]:
    [name] = case.problem.outputs
    return np.full(case.problem.arrays[name].shape, np.nan, case.shape.dtype)


def window_options(case: Case) -> tuple[Any, ...]:
    values = case.shape.values
    steps = [(values[f"{name}_h"], values[f"{name}_w"]) for name in ("stride", "pad", "dilation")]
    return *steps, bool(case.shape.flip)


def _contender(name: str, case: Case, call: Call, start: NDArray[Any]) -> Contender:
    assert case.problem.expected is not None
    [expected] = case.problem.expected.values()
    out = pyopencl.array.to_device(case.queue, start)

    def run(count: int) -> None:
        for _ in range(count):
            call(out)
        case.queue.finish()

    def output() -> NDArray[Any]:
        out.set(start)  # the timed calls may have added to it
        run(1)
        return out.get()

    return Contender(name, run, output, expected.reshape(start.shape), case.work)
