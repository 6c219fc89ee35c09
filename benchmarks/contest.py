"""Checks and times several implementations of one problem by the wall clock."""

import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition import Work

ROUNDS = 7
_SLOW_PEERS_ROUNDS = 3
_MAX_BATCH = 400


@dataclass(frozen=True)
class Schedule:
    batch_seconds: float
    pause_seconds: float


GPU_PACE = Schedule(0.02, 0.0)
# A CPU's speed wanders, and the last contender's threads spin for a while before they sleep.
CPU_PACE = Schedule(0.3, 0.2)


@dataclass(frozen=True)
class Contender:
    name: str
    run: Callable[[int], None]
    """Queues that many calls and waits for the last."""
    output: Callable[[], NDArray[Any]]
    expected: NDArray[Any]
    work: Work
    calls_per_run: int = 1


def compete(
    contenders: Sequence[Contender],
    error_limit: float,
    pace: Schedule,
    failures: dict[str, str] | None = None,
) -> dict[str, dict[str, Any]]:
    """Takes turns, so that drift meets all alike.

    With `failures`, the contenders after the first are peers: one that fails is noted there and
    left out, and one that is slower than a whole batch runs fewer rounds.
    """
    counts: dict[str, int] = {}
    samples: dict[str, list[float]] = {each.name: [] for each in contenders}
    outputs: dict[str, NDArray[Any]] = {}
    for number in range(ROUNDS):
        for each in contenders:
            name, noted = each.name, None if each is contenders[0] else failures
            if noted and name in noted:
                continue
            with noting(name, noted):
                counts[name] = counts.get(name) or _batch_size(each, pace)
                if noted is None or counts[name] > 1 or number < _SLOW_PEERS_ROUNDS:
                    samples[name].append(_seconds(each, counts[name], pace) / each.calls_per_run)
    for each in contenders:
        if each.name not in (failures or ()):
            with noting(each.name, None if each is contenders[0] else failures):
                outputs[each.name] = each.output()
    with ThreadPoolExecutor() as pool:
        summaries = {
            each.name: pool.submit(
                _summary, each, outputs[each.name], samples[each.name], error_limit
            )
            for each in contenders
            if each.name in outputs
        }
    return {name: summary.result() for name, summary in summaries.items()}


@contextmanager
def noting(name: str, failures: dict[str, str] | None) -> Iterator[None]:
    """A peer is another project's code, and may raise anything."""
    try:
        yield
    except Exception as error:
        if failures is None:
            raise
        failures[name] = f"{type(error).__name__}: {error}".splitlines()[0]


def _batch_size(contender: Contender, pace: Schedule) -> int:
    return min(_MAX_BATCH, math.ceil(pace.batch_seconds / _seconds(contender, 1, pace)))


def _seconds(contender: Contender, count: int, pace: Schedule) -> float:
    time.sleep(pace.pause_seconds)
    contender.run(max(1, count // 4))  # compiles the first time, and warms caches and clocks
    start = time.perf_counter()
    contender.run(count)
    return (time.perf_counter() - start) / count


def _summary(
    contender: Contender, output: NDArray[Any], times: list[float], error_limit: float
) -> dict[str, Any]:
    difference = output - contender.expected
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
