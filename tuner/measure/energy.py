"""The energy that a device takes for a run of a plan."""

import itertools
import math
import statistics
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from tuner.definition.plan import Plan
from tuner.errors import TunerError
from tuner.measure.backend import Bench

# An NVIDIA counter steps ten times a second, and a chip's power settles after a change of work.
_SETTLING_SECONDS = 0.25
_POLL_SECONDS = 0.004
# At its power limit a chip's clock swings, so a short reading is off by about 3%.
_SHORT_SECONDS = 0.55
_LONG_SECONDS = 2.5
_BATCH_MS = 50.0
_MOST_RUNS = 2000  # in a batch
ENERGY_NOISE = 1.02
"""A plan within this factor of the least energy can still win."""


@dataclass(frozen=True)
class Sensor:
    read: Callable[[], float]
    is_counter: bool
    """A counter reads joules since some moment; any other sensor reads watts."""


@runtime_checkable
class Metered(Protocol):
    """A back end that may have a sensor. `sensor` raises InputError if it has none."""

    def sensor(self) -> Sensor: ...


def joules(sensor: Sensor, bench: Bench, timed: Sequence[tuple[Plan, float]]) -> list[float]:
    """The energy of one run of each plan, given its milliseconds. Plans run back to back.

    The first plan, and each that may be the most frugal, gets a long reading. Those come last,
    when the chip is warm.
    """
    found = [0.0, *(_joules(sensor, bench, *each, _SHORT_SECONDS) for each in timed[1:])]
    least = math.inf
    for at in sorted(range(len(found)), key=found.__getitem__):
        if found[at] <= ENERGY_NOISE * least:
            found[at] = _joules(sensor, bench, *timed[at], _LONG_SECONDS)
            least = min(least, found[at])
    return found


def _joules(sensor: Sensor, bench: Bench, plan: Plan, time_ms: float, seconds: float) -> float:
    """Power times the time of these very runs, since a chip at its power limit slows down."""
    batch = [(plan, max(1, min(_MOST_RUNS, round(_BATCH_MS / time_ms))))]
    stop = threading.Event()
    times: list[float] = []

    def poll() -> list[tuple[float, float]]:
        readings = []
        stop.wait(_SETTLING_SECONDS)
        while not stop.wait(_POLL_SECONDS):
            readings.append((sensor.read(), time.perf_counter()))
        return readings

    with ThreadPoolExecutor(1) as pool:
        polling, settled = pool.submit(poll), time.monotonic() + _SETTLING_SECONDS
        try:
            while time.monotonic() < settled + seconds:
                latest = bench.time(batch)
                if time.monotonic() > settled:
                    times += latest
        finally:
            stop.set()
    try:
        readings = polling.result()
    except (OSError, ValueError) as error:
        raise TunerError(f"the energy sensor failed ({error}); run the command again") from error
    power = _slope(readings) if sensor.is_counter else statistics.fmean(v for v, _ in readings)
    if not power > 0:
        raise TunerError("the energy sensor does not move while the device works; tune for time")
    return power * statistics.fmean(times) / 1e3


def _slope(readings: Sequence[tuple[float, float]]) -> float:
    """From the counter's first step to its last, as a reading between two steps is out of date."""
    steps = [now for before, now in itertools.pairwise(readings) if now[0] != before[0]]
    if len(steps) < 2:
        return 0.0
    return (steps[-1][0] - steps[0][0]) / (steps[-1][1] - steps[0][1])
