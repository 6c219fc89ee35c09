"""The finalists' race: interleaved, in one worker, on the same buffers."""

import random
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tuner.definition.plan import Plan
from tuner.measure.backend import Schedule
from tuner.measure.statistics import paired_ratio

_ROUNDS_PER_BLOCK = 8
_MOST_BLOCKS = 6
_FAR_BEHIND = 1.3


@dataclass(eq=False)
class Finalist:
    """Sample i of every finalist comes from round i; a finalist that drops out has fewer."""

    plan: Plan
    samples: list[float] = field(default_factory=list)
    put_out_by: "Finalist | None" = None

    def beats(self, other: "Finalist") -> bool:
        return paired_ratio(self.samples, other.samples).high < 1

    def loses_to(self, rivals: Sequence["Finalist"]) -> bool:
        """`rivals` come fastest first. Being put out counts too, as the first may have stalled."""
        return rivals[0].beats(self) or self.put_out_by in rivals


def race(
    sample: Callable[[Schedule], list[float]], entries: Schedule, seconds: float
) -> list[Finalist]:
    """The finalists, fastest first. The first block runs however long it takes."""
    deadline = time.monotonic() + seconds
    runs = {Finalist(plan): count for plan, count in entries}
    finalists = list(runs)
    order, running = random.Random(0), finalists
    for block in range(_MOST_BLOCKS):
        started = time.monotonic()
        lineup = [r for _ in range(_ROUNDS_PER_BLOCK) for r in order.sample(running, len(running))]
        times = sample([(finalist.plan, runs[finalist]) for finalist in lineup])
        for finalist, time_ms in zip(lineup, times, strict=True):
            finalist.samples.append(time_ms)
        leader = _ranked(running)[0]
        for finalist in filter(leader.beats, running):
            finalist.put_out_by = leader
        running = [finalist for finalist in running if finalist.put_out_by is None]
        if block > 0 and len(running) == 1:
            break
        # One stalled sample can keep a far slower plan in the race, so that earns more blocks.
        undecided = any(relative_time(finalist, leader) > _FAR_BEHIND for finalist in running)
        block_seconds = time.monotonic() - started
        if time.monotonic() + block_seconds > deadline and not undecided:
            break
    leader = _ranked(running)[0]
    return sorted(finalists, key=lambda r: (r not in running, relative_time(r, leader)))


def relative_time(finalist: Finalist, other: Finalist) -> float:
    return paired_ratio(finalist.samples, other.samples).median


def _ranked(finalists: Sequence[Finalist]) -> list[Finalist]:
    """By their time relative to the rest of each round, which drift does not change."""
    rounds = [
        statistics.median(times) for times in zip(*(r.samples for r in finalists), strict=True)
    ]
    return sorted(finalists, key=lambda r: paired_ratio(r.samples, rounds).median)
