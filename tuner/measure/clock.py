"""Whether a device's event clock can be trusted, what a launch costs, and when it throttles."""

import statistics
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache

from tuner.definition.build_options import defines
from tuner.definition.plan import Constant, Plan, Scratch, Step
from tuner.devices.device import Device
from tuner.measure.backend import Schedule
from tuner.source.includes import load_source

Reading = tuple[float, float]
"""Milliseconds a run: by the sum of its events, and by the wall clock."""
_SMALLEST_MS = 1e-6
_LONG_PROBE = 1_000_000
_SHORT_PROBE_MS = 0.25
_GAP_RUNS = 32  # in a reading
_GAP_READINGS = 6  # in an attempt
_GAP_ATTEMPTS = 8
_EVICTED_BYTES = 256 << 20

_THROTTLED = 1.25
_MOST_PAUSES = 3


@dataclass(frozen=True)
class Clock:
    method: str
    launch_gap_ms: float

    def milliseconds(self, reading: Reading, steps: int) -> float:
        event, wall = reading
        if self.method == "wall" or event <= 0:
            return max(wall, _SMALLEST_MS)
        return event + self.launch_gap_ms * (steps - 1)


def probe(iterations: int) -> Plan:
    args = (Scratch("sink", 4), Constant("int32", [iterations]))
    return Plan([Step(load_source("clock_probe.cl"), "spin", args, (1,), (1,))])


@cache
def eviction(device: Device) -> Plan:
    """Empties the caches. OpenCL does not report their size, so it reads more than any holds."""
    run, step = (1024, 1) if device.is_cpu else (8, 32)
    most = min(_EVICTED_BYTES, device.max_alloc_bytes // 2, device.global_mem_bytes // 8)
    items = most // (16 * run * 256) * 256
    options, lines = defines({"RUN": run, "STEP": step}), Scratch("evicting", 16 * run * items)
    return Plan([Step(load_source("evict.cl"), "evict", (lines,), (items,), None, options)])


def calibrate(read: Callable[[Schedule], Sequence[Reading]]) -> Clock:
    # A busy host only ever adds to the wall clock, so the closest reading is the true one.
    readings = read([(probe(_LONG_PROBE), 2)] * 4)
    event_ms, wall_ms = max(readings, key=lambda each: each[0] / max(each[1], _SMALLEST_MS))
    if not 0.6 * wall_ms < event_ms < 1.2 * wall_ms:
        return Clock("wall", 0.0)
    # The probe must outlast the host's time to enqueue, or that time would count as the gap.
    short = probe(min(_LONG_PROBE, round(_LONG_PROBE * _SHORT_PROBE_MS / event_ms)))
    return Clock("event", _launch_gap(read, short))


def _launch_gap(read: Callable[[Schedule], Sequence[Reading]], plan: Plan) -> float:
    """Builders may disturb the host, so it reads until the two smallest gaps agree."""
    gaps: list[float] = []
    for _ in range(_GAP_ATTEMPTS):
        gaps += [wall - event for event, wall in read([(plan, _GAP_RUNS)] * _GAP_READINGS)]
        least, second = sorted(gaps)[:2]
        if second - least <= max(0.001, 0.1 * least):
            break
    return max(0.0, least)


class ThrottleMonitor:
    def __init__(self, pause_seconds: float) -> None:
        self._pause_seconds = pause_seconds
        self._usual_ms: dict[Hashable, float] = {}

    def read(self, work: Sequence[Hashable], read: Callable[[], list[Reading]]) -> list[Reading]:
        """`work` names what each reading times. Slow readings are taken again after a pause."""
        readings = read()
        for _ in range(_MOST_PAUSES):
            now = _fastest(work, readings)
            ratios = [ms / self._usual_ms[key] for key, ms in now.items() if key in self._usual_ms]
            if not ratios or statistics.median(ratios) < _THROTTLED:
                self._usual_ms = now | self._usual_ms
                return readings
            time.sleep(self._pause_seconds)
            readings = read()
        self._usual_ms = _fastest(work, readings)  # pauses do not help, so this is the new normal
        return readings


def _fastest(work: Sequence[Hashable], readings: Sequence[Reading]) -> dict[Hashable, float]:
    fastest: dict[Hashable, float] = {}
    for key, (event, wall) in zip(work, readings, strict=True):
        if (ms := event or wall) > 0:
            fastest[key] = min(ms, fastest.get(key, ms))
    return fastest
