"""Tunes one configuration for many shapes, validates it on others, and measures what each loses."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tuner.definition.constraints import Constraints
from tuner.definition.kernel import Kernel
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.problem import make_problem
from tuner.definition.shape import Shape
from tuner.definition.space import Space
from tuner.measure.backend import Backend, CandidateError, build_all, distinct_builds
from tuner.measure.evaluator import Evaluator
from tuner.measure.race import relative_time
from tuner.measure.statistics import estimate
from tuner.search.priors import Prior
from tuner.store.records import Record, Variant
from tuner.tuning.budget import Effort, Observer, Progress, Result, ShapeLoss
from tuner.tuning.combined import CombinedBackend, CombinedSpace, Member
from tuner.tuning.history import TrialHistory, TrialStore
from tuner.tuning.loop import run_search
from tuner.tuning.recheck import rechecked

_COMPARISON_SHARE = 0.1
_VALIDATION_SHARE = 0.05
_COMPARISON_SECONDS = 0.3


class _InvalidWinnerError(Exception):
    """The race's winner is now a failed trial, and the others must race again."""


class SharedHistory(TrialHistory):
    """Trials go by their combined plans. The record holds the largest shape's own plan."""

    space: CombinedSpace

    def __init__(
        self, space: CombinedSpace, trial_store: TrialStore | None, backend: Backend
    ) -> None:
        super().__init__(space, trial_store)
        self._backend = backend

    def winner(self) -> Record | None:
        record = super().winner()
        if record is None or self.space.point(record.params) is None:
            return record
        is_current = self.space.largest.plan(record.params).hash == record.plan_hash
        plan = self.space.plan(record.params)
        return replace(record, plan=plan, plan_hash=plan.hash) if is_current else record

    def save(self, record: Record, replacing: Record | None) -> bool:
        space = self.space
        if record.params != space.default:
            try:
                validate(self._backend, space.validation, record.params, space.default)
            except CandidateError as failure:
                self.failed(record.params, record.plan, failure)
                raise _InvalidWinnerError from failure
        return super().save(self.as_stored(record), super().winner())

    def as_stored(self, record: Record) -> Record:
        largest, variant = self.space.largest, Variant.of(self.space.constraints, "shared")
        plan, key = largest.plan(record.params), replace(record.key, variant=variant)
        plan = largest.kernel.as_stored(plan, largest.shape, largest.device)
        reference = "host" if largest.kernel.reference else "self"
        return replace(record, key=key, plan=plan, plan_hash=plan.hash, reference=reference)


def tune_shared(
    space: CombinedSpace,
    backend: Backend,
    effort: Effort,
    trial_store: TrialStore | None,
    observe: Observer,
    priors: Sequence[Prior],
    own_best: Sequence[Params],
) -> Result:
    """`own_best` has what is already known for each shape by itself."""
    started = time.monotonic()
    share = 1 - _COMPARISON_SHARE - _VALIDATION_SHARE * bool(space.validation)
    searching = replace(effort, seconds=effort.seconds and effort.seconds * share)
    combined = CombinedBackend(backend, space, effort.seed)
    try:
        trial_store = rechecked(trial_store, space, combined, effort.seed)
        history = SharedHistory(space, trial_store, backend)
        result = _search(history, combined, searching, observe, priors)
        observe(Progress("comparing with each shape's own best", 1.0, result.trials))
        fields = [
            [result.params, known, seen or result.params]
            for known, seen in zip(own_best, combined.fastest_params(), strict=True)
        ]
        pairs = zip(space.members, fields, strict=True)
        build_all(backend, (plan for each, field in pairs for plan in _plans(each.space, field)))
        loss = partial(_loss, space.constraints)
        losses = list(map(loss, space.members, combined.member_evaluators(), fields))
    finally:
        combined.close()
    seconds = time.monotonic() - started
    return replace(result, record=history.as_stored(result.record), seconds=seconds, losses=losses)


def _search(
    history: TrialHistory,
    backend: Backend,
    effort: Effort,
    observe: Observer,
    priors: Sequence[Prior],
) -> Result:
    while True:
        try:
            return run_search(history, backend, effort, observe, priors)
        except _InvalidWinnerError:
            effort = replace(effort, search=False)


def _plans(space: Space, field: Sequence[Params]) -> dict[Plan, Params]:
    by_hash: dict[str, tuple[Plan, Params]] = {}
    for params in field:
        plan = space.plan(params)
        by_hash.setdefault(plan.hash, (plan, params))
    return dict(by_hash.values())


def _loss(
    constraints: Constraints, member: Member, evaluator: Evaluator, field: Sequence[Params]
) -> ShapeLoss:
    """The shared configuration comes first in `field`."""

    def is_accurate(plan: Plan) -> bool:
        error = evaluator.try_check(plan)
        return not isinstance(error, CandidateError) and constraints.allows_error(error)

    plans = _plans(member.space, field)
    shared, *rivals = plans
    finalists = evaluator.compare([shared], _COMPARISON_SECONDS, list(filter(is_accurate, rivals)))
    best, ours = next(iter(finalists.values())), finalists[shared]
    time_ms = estimate(ours.samples).median
    best_ms = time_ms * min(1.0, relative_time(best, ours))
    return ShapeLoss(
        member.space.shape.canonical, member.weight, time_ms, best_ms, plans[best.plan]
    )


def validate(
    backend: Backend, cases: Sequence[tuple[Kernel, Shape]], params: Params, default: Params
) -> None:
    """Raises CandidateError for the first case that `params` fail and the default passes."""
    plans = [kernel.plan(params, shape, backend.device) for kernel, shape in cases]
    build_all(backend, distinct_builds(plans))
    for (kernel, shape), plan in zip(cases, plans, strict=True):
        with Evaluator.open(backend, make_problem(kernel, shape), plan) as evaluator:
            failure = evaluator.try_check(plan)
            if not isinstance(failure, CandidateError):
                continue
            stock = kernel.plan(default, shape, backend.device)
            if not isinstance(evaluator.try_check(stock), CandidateError):
                raise failure.reworded(f"{failure.message} (at {shape})")
