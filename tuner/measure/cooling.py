"""Notices that a device throttles, from plans that it has timed before, and lets it cool."""

import statistics
import time
from collections.abc import Callable, Hashable, Sequence

from tuner.measure.clock import Reading

_THROTTLED = 1.25
_MOST_PAUSES = 3


class Thermostat:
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
