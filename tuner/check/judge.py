"""Samples a snapshot, today's kernel and a control until their order is clear."""

import random
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from tuner.measure.statistics import Estimate, paired_ratio

Verdict = Literal["ok", "faster", "slower", "wrong", "changed", "inconclusive"]
Timer = Callable[[list[int]], list[float]]
"""Times the given sides, in that order."""
SNAPSHOT, TODAY, CONTROL = SIDES = range(3)
RISK = 0.01
"""The chance that any confidence interval of a whole check misses the true ratio."""
_FIRST_LOOK = 24  # rounds
_GROWTH = 1.4  # of the rounds, from one look to the next
_ROUNDS_PER_REQUEST = 8
_ATTEMPTS = 3


@dataclass
class SideTimes:
    samples: tuple[list[float], ...] = field(default_factory=lambda: ([], [], []))
    risk: float = RISK

    @property
    def rounds(self) -> int:
        return len(self.samples[SNAPSHOT])

    def ratio(self, side: int) -> Estimate:
        return paired_ratio(self.samples[side], self.samples[SNAPSHOT], self.risk)


def decide(
    timers: Iterator[Timer], threshold: float, seconds: float, records: int
) -> tuple[Verdict, SideTimes]:
    """Each of `timers` runs in a new worker.

    Where a program happens to be loaded can change its time by 15% for as long as the worker
    lives, so a difference counts only if it comes back in other workers.
    """
    attempts = []
    for _ in range(_ATTEMPTS):
        attempts.append(gather(next(timers), threshold, seconds / _ATTEMPTS, records * _ATTEMPTS))
        if attempts[-1][0] == "ok":
            return attempts[-1]
    clear = [attempt for attempt in attempts if attempt[0] != "inconclusive"]
    if len(clear) >= 2 and len({verdict for verdict, _ in clear}) == 1:
        return clear[-1]
    return "inconclusive", attempts[-1][1]


def gather(
    timer: Timer, threshold: float, seconds: float, records: int
) -> tuple[Verdict, SideTimes]:
    """`threshold` is a fraction. `records` is how many share the risk of a false verdict."""
    times, order = SideTimes(), random.Random(0)
    deadline = time.monotonic() + seconds
    looks, next_look = 0, _FIRST_LOOK
    while True:
        lineup = [side for _ in range(_ROUNDS_PER_REQUEST) for side in order.sample(SIDES, 3)]
        for side, time_ms in zip(lineup, timer(lineup), strict=True):
            times.samples[side].append(time_ms)
        is_last = time.monotonic() >= deadline
        if times.rounds >= next_look or is_last:
            # Repeated tests would find a difference by chance in the end, so each look at the
            # samples gets a smaller share of the risk. The shares add up to one.
            looks, next_look = looks + 1, round(_GROWTH * times.rounds)
            times.risk = RISK / records / (looks * (looks + 1))
            verdict = judge(times.ratio(TODAY), times.ratio(CONTROL), threshold, is_last)
            if verdict != "inconclusive" or is_last:
                return verdict, times


def judge(today: Estimate, control: Estimate, threshold: float, is_last: bool) -> Verdict:
    """Both are ratios to the snapshot; the control is a second build of the snapshot itself."""
    low, high = 1 / (1 + threshold), 1 + threshold
    if not low < control.median < high:
        return "inconclusive"
    # Two builds of one source differ a little, and today's ratio may be biased by as much.
    bias = max(1.0, control.low, 1 / control.high)
    if today.low > high * bias:
        return "slower"
    if today.high < low / bias:
        return "faster"
    if today.high < high and (today.low > low or is_last):
        return "ok"
    return "inconclusive"
