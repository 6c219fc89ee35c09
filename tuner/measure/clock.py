"""Decides whether a device's event clock can be trusted, and what a launch costs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tuner.definition.plan import Constant, Plan, Scratch, Step
from tuner.definition.sources import load_source
from tuner.measure.backend import Schedule

Reading = tuple[float, float]
"""Milliseconds a run: by the sum of its events, and by the wall clock."""
_SMALLEST_MS = 1e-6
_LONG_PROBE = 1_000_000
_SHORT_PROBE_MS = 0.25
_GAP_RUNS, _GAP_READINGS, _GAP_ATTEMPTS = 32, 6, 8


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


def calibrate(read: Callable[[Schedule], Sequence[Reading]]) -> Clock:
    # A busy host only ever adds to the wall clock, so the closest reading is the true one.
    readings = read([(probe(_LONG_PROBE), 2)] * 4)
    event_ms, wall_ms = max(readings, key=lambda each: each[0] / max(each[1], _SMALLEST_MS))
    if not 0.6 * wall_ms < event_ms < 1.2 * wall_ms:
        return Clock("wall", 0.0)
    # Between empty kernels, the gap would be the host's time to enqueue, which real ones hide.
    short = probe(min(_LONG_PROBE, round(_LONG_PROBE * _SHORT_PROBE_MS / event_ms)))
    return Clock("event", _launch_gap(read, short))


def _launch_gap(read: Callable[[Schedule], Sequence[Reading]], plan: Plan) -> float:
    """Builders keep the host busy just now, so it reads until the two least gaps agree."""
    gaps: list[float] = []
    for _ in range(_GAP_ATTEMPTS):
        gaps += [wall - event for event, wall in read([(plan, _GAP_RUNS)] * _GAP_READINGS)]
        least, second = sorted(gaps)[:2]
        if second - least <= max(0.001, 0.1 * least):
            break
    return max(0.0, least)
