"""Checks the candidate for one part of a range, and races it against the part's default."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.problem import Problem
from tuner.definition.shape import Range, Shape
from tuner.definition.space import Space
from tuner.measure.backend import Backend, CandidateError
from tuner.measure.evaluator import Evaluator
from tuner.measure.race import relative_time
from tuner.runtime.definitions import usable_plan
from tuner.store.records import Record, Trial
from tuner.text import format_pairs
from tuner.tuning.final import record_of
from tuner.tuning.partition import Box, Sizes
from tuner.tuning.range_check import RangeCheck, run_checks
from tuner.tuning.remainders import lowest_and_odd

RACE_SECONDS = 0.1
_CLEAR_LOSS = 1.1


@dataclass(frozen=True)
class Refusal:
    cause: str
    is_wrong: bool = False


class PartJudge:
    """`has_time` says whether a winner of several parts can be run many times in each of them."""

    def __init__(
        self,
        space: Space,
        backend: Backend,
        seed: int,
        has_time: Callable[[], bool],
        trials: Callable[[], Sequence[Trial]],
    ) -> None:
        self._space, self._backend, self._seed = space, backend, seed
        self._has_time, self._trials = has_time, trials
        self._box: Box = space.shape.ranges
        self._repeated: set[str] = set()
        self.is_busy = False
        self.failures: dict[str, list[Sizes]] = {}
        """Where each configuration has failed."""

    def at(self, box: Box) -> Space:
        shape = self._space.shape
        return self._space.at(
            self._space.kernel.shape(shape.values | written(box), shape.precision)
        )

    def evaluator(self, space: Space) -> Evaluator:
        is_top = space.shape.values == self._space.shape.values
        problem = self._largest_problem if is_top else space.problem(self._seed)
        return Evaluator.open(self._backend, problem, space.plan(space.default))

    def check_of(self, space: Space, params: Params) -> RangeCheck:
        default = space.plan(space.default)

        def reference(shape: Shape) -> Plan:
            if default.sizing and default.sizing.admits(shape.values):
                return default.sized(shape.values)
            there = self.at(point({name: shape[name] for name in self._box}))
            return there.plan(there.default)

        check = RangeCheck(space.kernel, params, space.shape, space.device, reference)
        if space.constraints.max_error is not None:
            check.own.measured = None
        check.own.add(self.failures.get(params_key(params), ()))
        return check

    def verified(
        self, space: Space, params: Params, check: RangeCheck, *, must_repeat: bool = False
    ) -> Record | Refusal:
        """The record of a candidate whose `check` has been run, or why it gets none."""
        failure, sizes = check.failure, check.failed_at
        if failure is None:
            try:
                record = self._raced(space, params, check.error, must_repeat)
            except CandidateError as error:
                failure, sizes = error, {name: space.shape[name] for name in self._box}
            else:
                is_accurate = space.constraints.allows_error(record.error)
                return record if is_accurate else Refusal(f"has an error of {record.error:.3g}")
            finally:
                self._backend.keep_only([])
        self.failures.setdefault(params_key(params), []).append(sizes)
        cause = f"ended as {failure.status} at {format_pairs(sizes)}: {failure.summary}"
        return Refusal(cause, is_wrong=failure.status in ("wrong", "crash"))

    def or_defaults(self, winners: dict[Space, Record]) -> list[tuple[Record, bool]]:
        """Replaces each winner that loses to its part's default, and says which are defaults.

        A part's default is made for that part, so it may not have been a candidate.
        """
        losers = [space for space, record in winners.items() if self._loses(space, record)]
        checks = [self.check_of(space, space.default) for space in losers]
        run_checks(self._backend, checks)
        for space, check in zip(losers, checks, strict=True):
            if isinstance(default := self.verified(space, space.default, check), Record):
                winners[space] = default
        return [(record, record.params == space.default) for space, record in winners.items()]

    def is_wrong(self, holder: Record) -> bool:
        """Whether it fails anywhere in its part. A failed build or a timeout does not count."""
        space = self.at(holder.key.ranges)
        if usable_plan(holder, space.kernel, space.shape, space.device) is None:
            return False
        check = self.check_of(space, holder.params)
        run_checks(self._backend, [check])
        outcome = self.verified(space, holder.params, check, must_repeat=True)
        return isinstance(outcome, Refusal) and outcome.is_wrong

    def _loses(self, space: Space, record: Record) -> bool:
        """Whether it loses more to the default at the part's top than it gains at the bottom."""
        sizes = lowest_and_odd(space.shape.ranges)
        at_top = record.time_ms / (record.default_time_ms or math.inf)
        if at_top < _CLEAR_LOSS or not admits(space, space.default, sizes):
            return False
        bottom = self.at(point(sizes[0]))
        plans = [space.plan(p).sized(bottom.shape.values) for p in (record.params, space.default)]
        try:
            with self.evaluator(bottom) as evaluator:
                finalists = evaluator.compare(plans, RACE_SECONDS)
        except CandidateError:
            return False
        return at_top * relative_time(*(finalists[plan] for plan in plans)) >= _CLEAR_LOSS

    def _raced(self, space: Space, params: Params, error: float, must_repeat: bool) -> Record:
        """At the part's largest size, beside the default."""
        default, plan = space.plan(space.default), space.plan(params)
        rivals = [] if default.hash == plan.hash else [default]
        with self.evaluator(space) as evaluator:
            error = max(error, evaluator.check(plan))
            if must_repeat or self._has_time() or params_key(params) not in self._repeated:
                evaluator.check_winner(plan)
                self._repeated.add(params_key(params))
            finalists = evaluator.compare([plan], RACE_SECONDS, rivals)
            self.is_busy |= evaluator.is_busy
        winner, method = finalists[plan], self._backend.timing_method
        beside = finalists.get(default) if rivals else winner
        return record_of(space, params, winner, beside, error, method, len(self._trials()))

    @cached_property
    def _largest_problem(self) -> Problem:
        """Several stages need it, and its reference is the slowest to compute."""
        return self._space.problem(self._seed)


def admits(space: Space, params: Params, points: Sequence[Sizes]) -> bool:
    sizing = space.plan(params).sizing if space.allows(params) else None
    return sizing is not None and all(sizing.admits(space.shape.values | each) for each in points)


def params_key(params: Params) -> str:
    return str(sorted(params.items()))


def point(sizes: Sizes) -> Box:
    """A range of one size keeps the plans in their run-time form."""
    return {name: Range(size, size) for name, size in sizes.items()}


def written(box: Box) -> dict[str, str]:
    return {name: str(each) for name, each in box.items()}
