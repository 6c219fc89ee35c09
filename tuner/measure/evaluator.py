"""Checks, times and compares plans, and blames none for the damage that another has done."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from tuner.definition.plan import Plan
from tuner.definition.problem import Problem
from tuner.errors import NoDeviceError, first_error
from tuner.measure.backend import Backend, Bench, CandidateError, Schedule
from tuner.measure.energy import Sensor, joules
from tuner.measure.race import Finalist, race

MOST_RUNS = 64
_FIRST_ROUNDS = 2
_MORE_ROUNDS = 5  # for a contender
_CONTENDER = 1.3  # times the best, or less
_HOPELESS = 3.0  # times the best, or more
_SLOW_MS = 100.0
MOST_DRIFT = 1.5
"""No reading is corrected by more than this factor, so one stalled sample cannot fake a gain."""
# The machine counts as busy above these shares of drifted and of stalled readings.
_BUSY_DRIFTS = 1 / 4
_BUSY_STALLS = 1 / 3
_LEAST_READINGS = 16
# A random fault in one run of 16 escapes this many runs once in 30,000 times.
_WINNER_RUNS = 160
# A slow kernel gets fewer, but enough to meet a fault with a period of 16 twice.
_LEAST_WINNER_RUNS = 32
_WINNER_SECONDS = 10.0
_PATIENCE = 20  # times the first plan that passed, which is the default
_LEAST_PATIENCE_SECONDS = 2.0


@dataclass(frozen=True)
class Anchor:
    """A good candidate that is timed beside every other one, so that drift cancels."""

    plan: Plan
    time_ms: float


class Evaluator:
    """Runs plans on one problem. A plan that fails raises CandidateError."""

    def __init__(self, backend: Backend, bench: Bench) -> None:
        self._backend, self.bench = backend, bench
        self.anchor: Anchor | None = None
        self._known_good: Plan | None = None
        self._best_ms = math.inf
        self._drifts: list[float] = []
        self._reliable: set[str] = set()
        self._has_met_rare_fault = False
        self._is_worker_new = False
        self._retries = 0
        self._first_ms: float | None = None

    @classmethod
    def open(cls, backend: Backend, problem: Problem, default: Plan) -> Self:
        """`default` supplies the expected values of a problem that has none."""
        return cls(backend, backend.open(problem, default))

    def close(self) -> None:
        self.bench.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def is_busy(self) -> bool:
        """Whether other work on the machine has disturbed too many readings to rank by them."""
        far = sum(not agree(drift, 1.0) for drift in self._drifts)
        far_share = far / max(_LEAST_READINGS, len(self._drifts))
        return far_share > _BUSY_DRIFTS or self.bench.stalled_share > _BUSY_STALLS

    def check(self, plan: Plan) -> float:
        """The error of a correct plan."""
        retries = self._retries
        error = self.fairly(lambda: self.bench.check(plan))
        # A plan that passes only at its second try may have a rare fault. Rivals often share such
        # a fault, and finding it in one winner at a time would take a race each.
        if self._retries > retries or self._has_met_rare_fault:
            self.check_winner(plan)
        self._known_good = self._known_good or plan
        return error

    def try_check(self, plan: Plan, *, many_runs: bool = False) -> float | CandidateError:
        """Like `check`, but returns the failure. `many_runs` adds `check_winner`."""
        try:
            error = self.check(plan)
            if many_runs:
                self.check_winner(plan)
        except CandidateError as failure:
            return failure
        return error

    def time(self, schedule: Schedule) -> list[float]:
        """Milliseconds a run, for each entry. It checks nothing."""
        return self.fairly(lambda: self.bench.time(schedule))

    def rough_ms(self, plan: Plan, runs: int = 2) -> float:
        """The fastest of a few single runs."""
        return min(self.time([(plan, 1)] * runs))

    def joules(self, sensor: Sensor, timed: Sequence[tuple[Plan, float]]) -> list[float]:
        """The energy of one run of each plan, given its milliseconds."""
        return self.fairly(lambda: joules(sensor, self.bench, timed))

    def compare(
        self, plans: Sequence[Plan], seconds: float, rivals: Sequence[Plan] = ()
    ) -> dict[Plan, Finalist]:
        """Checks and races them; the fastest comes first. A rival that fails is left out."""
        for plan in plans:
            self.check(plan)
        passed = [plan for plan in rivals if not isinstance(self.try_check(plan), CandidateError)]
        finalists = self.fairly(lambda: self.race([*plans, *passed], seconds))
        return {finalist.plan: finalist for finalist in finalists}

    def race(self, plans: Sequence[Plan], seconds: float) -> list[Finalist]:
        """Of checked plans, fastest first. After a failure, `stress` finds the plan at fault."""
        once = self.bench.time([(plan, 1) for plan in plans])
        runs = map(self.runs_per_sample, once)
        return race(self.sample, list(zip(plans, runs, strict=True)), seconds)

    def sample(self, schedule: Schedule) -> list[float]:
        """One step of a longer measurement, which the caller passes to `fairly` as a whole."""
        times = self.bench.time(schedule)
        self.bench.check_guards()
        return times

    def winner_check_seconds(self) -> float:
        """About how long `check_winner` will take, from one more check of a good plan."""
        started, plan = time.monotonic(), self._known_good
        if plan is None:
            return 0.0
        with suppress(CandidateError):  # a rare fault, which `check_winner` is there to find
            self.fairly(lambda: self.bench.check(plan))
        return seconds_to_repeat(time.monotonic() - started)

    def check_winner(self, plan: Plan) -> None:
        """Checks many runs in a row, and raises CandidateError if any of them fails."""

        def run() -> None:
            deadline = time.monotonic() + _WINNER_SECONDS
            for count in range(1, _WINNER_RUNS + 1):
                try:
                    self.bench.check(plan)
                except CandidateError as failure:
                    raise failure.reworded(f"in one of many runs, {failure.message}") from None
                if count >= _LEAST_WINNER_RUNS and time.monotonic() > deadline:
                    return

        if plan.hash in self._reliable:
            return
        try:
            self.fairly(run)
        except CandidateError:
            self._has_met_rare_fault = True
            if self._known_good and self._known_good.hash == plan.hash:
                self._known_good = None
            raise
        self._reliable.add(plan.hash)

    def evaluate(self, plan: Plan, *, may_give_up: bool = False) -> tuple[float, float]:
        """The time and error of a correct plan, with the time corrected for drift.

        With `may_give_up`, a run that is far too long to win ends as a timeout.
        """
        patience = None
        if may_give_up and self._first_ms is not None:
            patience = max(_LEAST_PATIENCE_SECONDS, _PATIENCE * self._first_ms / 1e3)
        error, time_ms = self.fairly(lambda: (self.bench.check(plan, patience), self._time(plan)))
        self._first_ms = self._first_ms or time_ms
        # All later times are relative to the anchor's, so a lucky reading there would distort them.
        # The anchor therefore changes only for a large gain, which a fresh reading must confirm.
        if self.anchor is not None and time_ms * _CONTENDER < self.anchor.time_ms:
            time_ms = self.fairly(lambda: (self.bench.check(plan), self._time_alone(plan)))[1]
        if self.anchor is None or time_ms * _CONTENDER < self.anchor.time_ms:
            self._measure_against(plan, time_ms)
        self._best_ms = min(self._best_ms, time_ms)
        return time_ms, error

    @property
    def plans_in_use(self) -> list[Plan]:
        return [self._known_good] if self._known_good else []

    def forget_times(self) -> None:
        self.anchor, self._best_ms = None, math.inf

    def forget_disturbances(self) -> None:
        """With the anchor, whose own time may have been the disturbed one."""
        self.forget_times()
        self._drifts.clear()
        self.bench.forget_stalls()

    def confirm(self, plan: Plan, stored_ms: float) -> float:
        """The stored time if a new reading agrees, so that later times match it; else the new."""
        time_ms = self.evaluate(plan)[0]
        if not agree(time_ms, stored_ms):
            return time_ms
        if self.anchor is not None and self.anchor.plan is plan:
            self._best_ms = stored_ms
            self._measure_against(plan, stored_ms)
        return stored_ms

    def stress(self, plan: Plan) -> None:
        """Raises CandidateError for a plan that fails only when it is run again and again."""

        def run() -> None:
            self.bench.check(plan)
            [once] = self.bench.time([(plan, 1)])
            self.sample([(plan, self.runs_per_sample(once))] * (8 if once > _SLOW_MS else 64))

        self.fairly(run)

    def runs_per_sample(self, time_ms: float) -> int:
        # The wall clock also reads the host's time to queue the first run.
        is_coarse = self._backend.device.is_cpu or self._backend.timing_method == "wall"
        sample_ms = 2.0 if is_coarse else 0.6
        return max(1, min(MOST_RUNS, round(sample_ms / time_ms)))

    def _measure_against(self, plan: Plan, time_ms: float) -> None:
        self.anchor, self._known_good = Anchor(plan, time_ms), plan

    def _time_alone(self, plan: Plan) -> float:
        """Corrected by the drift that the last pairs showed, if there were any."""
        [once] = self.bench.time([(plan, 1)])
        count = 2 if once > _SLOW_MS else _MORE_ROUNDS + 1
        times = self.bench.time([(plan, self.runs_per_sample(once))] * count)
        recent = self._drifts[-count:] if self.anchor else []
        return statistics.median(times) / _bounded(statistics.median(recent or [1.0]))

    def _time(self, plan: Plan) -> float:
        if (anchor := self.anchor) is None:
            return self._time_alone(plan)
        [once] = self.bench.time([(plan, 1)])
        # Both sides get the same runs, since a longer sample is likelier to meet a stall.
        runs = self.runs_per_sample(max(once, anchor.time_ms))
        slow = once > _SLOW_MS

        def corrected(beside: float, mine: float) -> float:
            self._drifts.append(beside / anchor.time_ms)
            return mine / _bounded(self._drifts[-1])

        def rounds(count: int) -> list[float]:
            times = self.bench.time([(anchor.plan, runs), (plan, runs)] * count)
            return list(map(corrected, times[::2], times[1::2]))

        if slow:
            times = [corrected(self.bench.time([(anchor.plan, 1)])[0], once)]
            if times[0] > _HOPELESS * self._best_ms:
                return times[0]
        else:
            times = rounds(_FIRST_ROUNDS)
        if min(times) < _CONTENDER * self._best_ms:
            times += rounds(1 if slow else _MORE_ROUNDS)
        return statistics.median(times)

    def fairly[T](self, action: Callable[[], T]) -> T:
        """A failure stands only in a worker that is new, or that still runs a good plan right.

        Otherwise `action` gets a second try in a new worker.
        """
        is_worker_new, self._is_worker_new = self._is_worker_new, False
        try:
            return action()
        except CandidateError as failure:
            if failure.status == "build_error" or failure.group_limit:  # nothing has run
                raise
            survived = failure.status in ("wrong", "launch_error")
            if survived and self._known_good_passes():
                raise
            self._replace_worker()
            # A second wait would cost the whole limit again.
            if failure.status == "timeout" or (survived and is_worker_new):
                raise
        self._is_worker_new = False
        self._retries += 1
        try:
            return action()
        except CandidateError:
            self._replace_worker()
            raise

    def _known_good_passes(self) -> bool:
        if self._known_good is None:
            return False
        try:
            self.bench.check(self._known_good)
        except CandidateError:
            return False
        return True

    def _replace_worker(self) -> None:
        self._backend.restart()
        self._is_worker_new = self._known_good is None
        # The good plan may have a rare fault, so the device is blamed only if it fails twice.
        if self._known_good is None or self._known_good_passes():
            return
        try:
            self.bench.check(self._known_good)
        except CandidateError as failure:
            raise NoDeviceError(
                f"{self._backend.device.label} now fails a candidate that passed before "
                f"({first_error(failure.message)}); reset it, and run the command again to resume"
            ) from failure


def seconds_to_repeat(one_check: float) -> float:
    """How long `check_winner` takes, given the seconds of one check."""
    return max(_LEAST_WINNER_RUNS * one_check, min(_WINNER_RUNS * one_check, _WINNER_SECONDS))


def agree(one_ms: float, other_ms: float) -> bool:
    """Whether drift alone can explain the difference between two times of one plan."""
    return 1 / MOST_DRIFT <= one_ms / other_ms <= MOST_DRIFT


def _bounded(drift: float) -> float:
    return min(MOST_DRIFT, max(1 / MOST_DRIFT, drift))
