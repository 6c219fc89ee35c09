"""Checks and times several implementations of one problem by the wall clock."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array
from numpy.typing import NDArray

from tuner.definition import Work

ROUNDS = 7
_MAX_BATCH = 400


@dataclass(frozen=True)
class Pace:
    batch_seconds: float
    pause_seconds: float


GPU_PACE = Pace(0.02, 0.0)
# A CPU's speed wanders, and the last contender's threads spin for a while before they sleep.
CPU_PACE = Pace(0.3, 0.2)


@dataclass(frozen=True)
class Contender:
    name: str
    run: Callable[[int], None]
    """Queues that many calls and waits for the last."""
    output: Callable[[], NDArray[Any]]
    expected: NDArray[Any]
    work: Work
    calls_per_run: int = 1


def opencl_contender(
    name: str,
    queue: cl.CommandQueue,
    call: Callable[[Any], object],
    expected: NDArray[Any],
    dtype: np.dtype[Any],
    work: Work,
) -> Contender:
    """`call` queues one run into the array that it is given, which starts as NaN."""
    out = pyopencl.array.to_device(queue, np.full(expected.shape, np.nan, dtype))

    def run(count: int) -> None:
        for _ in range(count):
            call(out)
        queue.finish()

    return Contender(name, run, out.get, expected, work)


def compete(
    contenders: Sequence[Contender], error_limit: float, pace: Pace
) -> dict[str, dict[str, Any]]:
    """Takes turns, so that drift meets all alike."""
    counts = [_batch_size(contender, pace) for contender in contenders]
    samples: list[list[float]] = [[] for _ in contenders]
    for _ in range(ROUNDS):
        for contender, count, times in zip(contenders, counts, samples, strict=True):
            times.append(_seconds(contender, count, pace) / contender.calls_per_run)
    return {
        contender.name: _summary(contender, times, error_limit)
        for contender, times in zip(contenders, samples, strict=True)
    }


def _batch_size(contender: Contender, pace: Pace) -> int:
    return min(_MAX_BATCH, math.ceil(pace.batch_seconds / _seconds(contender, 1, pace)))


def _seconds(contender: Contender, count: int, pace: Pace) -> float:
    time.sleep(pace.pause_seconds)
    contender.run(max(1, count // 4))  # compiles the first time, and warms caches and clocks
    start = time.perf_counter()
    contender.run(count)
    return (time.perf_counter() - start) / count


def _summary(contender: Contender, times: list[float], error_limit: float) -> dict[str, Any]:
    difference = contender.output() - contender.expected
    error = float(np.linalg.norm(difference) / np.linalg.norm(contender.expected))
    seconds = statistics.median(times)
    return {
        "time_ms": round(seconds * 1e3, 5),
        "range_ms": [round(min(times) * 1e3, 5), round(max(times) * 1e3, 5)],
        "gflops": round(contender.work.flops / seconds / 1e9, 2),
        "gb_per_s": round(contender.work.bytes / seconds / 1e9, 2),
        "error": float(f"{error:.2e}") if math.isfinite(error) else None,
        "correct": error <= error_limit,
    }
