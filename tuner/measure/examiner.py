"""Gives each candidate its verdict and its time, and blames none for another's damage."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from tuner.definition.plan import Plan
from tuner.errors import NoDeviceError, first_error
from tuner.measure.backend import Backend, Bench, CandidateError

Outcome = TypeVar("Outcome")
MOST_RUNS = 64
_FIRST_ROUNDS, _MORE_ROUNDS = 2, 5
_CONTENDER, _HOPELESS = 1.3, 3.0
_SLOW_MS = 100.0


@dataclass(frozen=True)
class Yardstick:
    """A good candidate that is timed beside every other one, so that drift cancels."""

    plan: Plan
    time_ms: float
    runs: int


class Examiner:
    def __init__(self, backend: Backend, bench: Bench) -> None:
        self._backend, self.bench = backend, bench
        self.yardstick: Yardstick | None = None
        self._known_good: Plan | None = None
        self._best_ms = math.inf

    def check(self, plan: Plan) -> float:
        """The error of a correct candidate; raises CandidateError for any other."""
        error = self._fairly(lambda: self.bench.check(plan))
        self._known_good = self._known_good or plan
        return error

    def examine(self, plan: Plan) -> tuple[float, float]:
        """The time and error of a correct candidate; raises CandidateError for any other."""
        error, time_ms = self._fairly(lambda: (self.bench.check(plan), self._time(plan)))
        # The yardstick sets the scale of all later times, and a lucky reading would stay in it.
        # So it changes only for a large gain, at a reading that was not chosen for being low.
        if self.yardstick is not None and time_ms * _CONTENDER < self.yardstick.time_ms:
            time_ms = self._fairly(lambda: (self.bench.check(plan), self._time(plan)))[1]
        if self.yardstick is None or time_ms * _CONTENDER < self.yardstick.time_ms:
            self._measure_against(plan, time_ms)
        self._best_ms = min(self._best_ms, time_ms)
        return time_ms, error

    @property
    def plans_in_use(self) -> list[Plan]:
        return [self._known_good] if self._known_good else []

    def resume_from(self, plan: Plan, time_ms: float) -> None:
        """Puts new times on the scale of an earlier run, in which `plan` took `time_ms`."""
        self.check(plan)
        self._best_ms = time_ms
        self._measure_against(plan, time_ms)

    def runs_per_sample(self, time_ms: float) -> int:
        # The wall clock also reads the host's time to queue the first run.
        is_coarse = self._backend.device.is_cpu or self._backend.timing_method == "wall"
        sample_ms = 2.0 if is_coarse else 0.6
        return max(1, min(MOST_RUNS, round(sample_ms / time_ms)))

    def _measure_against(self, plan: Plan, time_ms: float) -> None:
        self.yardstick = Yardstick(plan, time_ms, self.runs_per_sample(time_ms))
        self._known_good = plan

    def _time(self, plan: Plan) -> float:
        [once] = self.bench.time([(plan, 1)])
        entry, slow = (plan, self.runs_per_sample(once)), once > _SLOW_MS
        more_rounds = 1 if slow else _MORE_ROUNDS
        if self.yardstick is None:
            return statistics.median(self.bench.time([entry] * (more_rounds + 1)))
        beside, scale = (self.yardstick.plan, self.yardstick.runs), self.yardstick.time_ms

        def rounds(count: int) -> list[float]:
            times = self.bench.time([beside, entry] * count)
            return [
                scale * mine / other for other, mine in zip(times[::2], times[1::2], strict=True)
            ]

        if slow:
            times = [scale * once / self.bench.time([beside])[0]]
            if times[0] > _HOPELESS * self._best_ms:
                return times[0]
        else:
            times = rounds(_FIRST_ROUNDS)
        if min(times) < _CONTENDER * self._best_ms:
            times += rounds(more_rounds)
        return statistics.median(times)

    def _fairly(self, action: Callable[[], Outcome]) -> Outcome:
        """A failure stands only if it happened in a worker that is shown to be sound."""
        try:
            return action()
        except CandidateError as failure:
            if failure.status == "build_error":
                raise
            survived = failure.status in ("wrong", "launch_error")
            if survived and self._known_good_passes():
                raise
            self._replace_worker()
            # A second wait would cost the whole limit again. And until a candidate has passed,
            # each one gets a worker of its own.
            if failure.status == "timeout" or (survived and self._known_good is None):
                raise
        try:
            return action()
        except CandidateError:
            self._replace_worker()
            raise

    def _known_good_passes(self) -> bool:
        try:
            return self._known_good is not None and self.bench.check(self._known_good) >= 0
        except CandidateError:
            return False

    def _replace_worker(self) -> None:
        self._backend.restart()
        if self._known_good is None:
            return
        try:
            self.bench.check(self._known_good)
        except CandidateError as failure:
            raise NoDeviceError(
                f"{self._backend.device.label} now fails a candidate that passed before "
                f"({first_error(failure.message)}); reset it, and run the command again to resume"
            ) from failure
