"""The finalists' race: interleaved, in one worker, on the same buffers."""

import random
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from tuner.definition.plan import Plan
from tuner.measure.examiner import Examiner
from tuner.measure.statistics import paired_ratio

_ROUNDS_PER_HEAT = 8
_MOST_HEATS = 6
_FAR_BEHIND = 1.3


@dataclass(eq=False)
class Runner:
    """Sample i of every runner comes from round i; a runner that drops out has fewer."""

    plan: Plan
    samples: list[float] = field(default_factory=list)
    put_out_by: "Runner | None" = None

    def beats(self, other: "Runner") -> bool:
        return paired_ratio(self.samples, other.samples).high < 1

    def loses_to(self, rivals: Sequence["Runner"]) -> bool:
        """`rivals` are fastest first. The first may have stalled in the few rounds this one ran."""
        return rivals[0].beats(self) or self.put_out_by in rivals


def race(examiner: Examiner, plans: Sequence[Plan], seconds: float) -> list[Runner]:
    """The runners, fastest first. The first heat runs however long it takes."""
    runners = [Runner(plan) for plan in plans]
    deadline = time.monotonic() + seconds
    once = examiner.bench.time([(plan, 1) for plan in plans])
    runs = {r: examiner.runs_per_sample(ms) for r, ms in zip(runners, once, strict=True)}
    order, running = random.Random(0), runners
    for heat in range(_MOST_HEATS):
        started = time.monotonic()
        lineup = [r for _ in range(_ROUNDS_PER_HEAT) for r in order.sample(running, len(running))]
        times = examiner.bench.time([(runner.plan, runs[runner]) for runner in lineup])
        for runner, time_ms in zip(lineup, times, strict=True):
            runner.samples.append(time_ms)
        leader = _ranked(running)[0]
        for runner in filter(leader.beats, running):
            runner.put_out_by = leader
        running = [runner for runner in running if runner.put_out_by is None]
        if heat and len(running) == 1:
            break
        # In one heat, a single stalled sample saves a default that is many times slower.
        undecided = any(relative_time(runner, leader) > _FAR_BEHIND for runner in running)
        if 2 * time.monotonic() - started > deadline and not undecided:
            break
    leader = _ranked(running)[0]
    return sorted(runners, key=lambda r: (r not in running, relative_time(r, leader)))


def relative_time(runner: Runner, other: Runner) -> float:
    return paired_ratio(runner.samples, other.samples).median


def _ranked(runners: Sequence[Runner]) -> list[Runner]:
    """By their time relative to the rest of each round, which drift does not change."""
    rounds = [statistics.median(times) for times in zip(*(r.samples for r in runners), strict=True)]
    return sorted(runners, key=lambda r: paired_ratio(r.samples, rounds).median)
