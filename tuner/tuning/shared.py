"""Tunes one configuration for many shapes, validates it on others, and measures what each loses."""

import time
from collections.abc import Sequence
from contextlib import closing, suppress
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
from tuner.measure.statistics import estimate, paired_ratio
from tuner.store.records import Record, Trial, Variant
from tuner.tuning.budget import Effort, Observer, Progress, Result, ShapeLoss, Start
from tuner.tuning.combined import CombinedBackend, CombinedSpace, Member
from tuner.tuning.history import TrialHistory, TrialStore
from tuner.tuning.loop import Search
from tuner.tuning.task_store import TaskStore

Cases = Sequence[tuple[Kernel, Shape]]
_COMPARISON_SECONDS = 0.3
# For each shape, with its builds and checks.
_RESERVED_SECONDS = 1.5
_MOST_RESERVED_SHARE = 0.1
# A trial takes a dozen runs, most of them slower than the default's.
_SLOW_RUN_SHARE = 1 / 2000
_SMALLER_SHARE = 0.8
_FROM_SMALLER = 3


class _InvalidWinnerError(Exception):
    """The race's winner is now failed or passed over, and the others must race again."""


class SharedHistory(TrialHistory):
    """Trials go by their combined plans. The record holds the largest shape's own plan."""

    space: CombinedSpace

    def __init__(
        self,
        space: Space,
        trial_store: TrialStore | None,
        backend: Backend,
        combined: CombinedBackend,
        validation: Cases,
    ) -> None:
        super().__init__(space, trial_store)
        self._backend, self._combined, self._validation = backend, combined, validation
        self._passed_over: set[str] = set()

    def as_judged(self, trial: Trial) -> Trial:
        trial = super().as_judged(trial)
        return replace(trial, time_ms=None) if trial.plan_hash in self._passed_over else trial

    def winner(self) -> Record | None:
        record = super().winner()
        if record is None or self.space.point(record.params) is None:
            return record
        is_current = self.space.largest.plan(record.params).hash == record.plan_hash
        plan = self.space.plan(record.params)
        if plan.hash in self._passed_over:
            return None
        return replace(record, plan=plan, plan_hash=plan.hash) if is_current else record

    def save(self, record: Record, replacing: Record | None) -> bool:
        space = self.space
        if record.params != space.default:
            try:
                if self._slows_a_shape(record.params):
                    self._passed_over.add(record.plan_hash)
                    raise _InvalidWinnerError
                validate(self._backend, self._validation, record.params, space.default)
            except CandidateError as failure:
                self.failed(record.params, record.plan, failure)
                raise _InvalidWinnerError from failure
        return super().save(_as_stored(space, record), super().winner())

    def _slows_a_shape(self, params: Params) -> bool:
        members = self.space.members
        if len(members) == 1:  # the winner has just raced the default there
            return False
        for member, evaluator in zip(members, self._combined.member_evaluators(), strict=True):
            if not member.least_speed_up:
                continue
            default, own = (member.space.plan(each) for each in (self.space.default, params))
            finalists = evaluator.compare([own], _COMPARISON_SECONDS, rivals=[default])
            if default not in finalists:
                continue
            speed_up = paired_ratio(finalists[default].samples, finalists[own].samples)
            if speed_up.median < member.least_speed_up and speed_up.high < 1:
                return True
        return False


def _as_stored(space: CombinedSpace, record: Record) -> Record:
    largest, variant = space.largest, Variant.of(space.constraints, "shared")
    plan, key = largest.plan(record.params), replace(record.key, variant=variant)
    plan = largest.kernel.as_winner(record.params, plan, largest.shape, largest.device, None)
    reference = "host" if largest.kernel.reference else "self"
    return replace(record, key=key, plan=plan, plan_hash=plan.hash, reference=reference)


def tune_shared(
    space: CombinedSpace, backend: Backend, effort: Effort, store: TaskStore, observe: Observer
) -> Result:
    started = time.monotonic()
    if effort.seconds:
        reserved = min(
            _RESERVED_SECONDS * len(space.members), _MOST_RESERVED_SHARE * effort.seconds
        )
        effort = replace(effort, seconds=effort.seconds - reserved)
    cases = space.largest.kernel.validation(space.shape.precision, space.device)
    plans = (kernel.plan(space.default, shape, space.device) for kernel, shape in cases)
    builds = len(distinct_builds(plans))
    priors, own_best = store.start(effort)
    with closing(CombinedBackend(backend, space, effort.seed)) as combined:
        history_of = partial(SharedHistory, backend=backend, combined=combined, validation=cases)
        smaller, hints = None, []
        if shape := _smaller_shape(space, combined, effort):
            smaller = _search_at(space.at(shape), backend, effort, store, observe, builds)
            hints = [trial.params for trial in smaller.history.fastest(_FROM_SMALLER)]
            effort = replace(effort, seconds=None, search=False)
        with Search(space, combined, effort, store.trial_store(), observe, history_of) as search:
            search.run(Start(priors, hints), final_builds=builds)
            result = _decided(search)
        observe(Progress("comparing with each shape's own best", 1.0, result.trials))
        fields = [
            [result.params, known, seen or result.params]
            for known, seen in zip(own_best, combined.fastest_params(), strict=True)
        ]
        pairs = zip(space.members, fields, strict=True)
        build_all(backend, (plan for each, field in pairs for plan in _plans(each.space, field)))
        loss = partial(_loss, space.constraints)
        losses = list(map(loss, space.members, combined.member_evaluators(), fields))
    record = _as_stored(space, result.record)
    result = replace(result, record=record, seconds=time.monotonic() - started, losses=losses)
    return _counting(smaller, result) if smaller else result


def _decided(search: Search) -> Result:
    while True:
        with suppress(_InvalidWinnerError):
            return search.decide()


def _smaller_shape(space: CombinedSpace, backend: Backend, effort: Effort) -> Shape | None:
    """The problem to search on instead, if the budget allows too few runs of the real one."""
    if len(space.members) > 1 or effort.trials or not (effort.seconds and effort.search):
        return None
    if (shape := space.largest.kernel.smaller_shape(space.shape)) is None:
        return None
    default = space.plan(space.default)
    with Evaluator.open(backend, space.problem(), default) as evaluator, suppress(CandidateError):
        evaluator.check(default)
        if evaluator.rough_ms(default) > _SLOW_RUN_SHARE * effort.seconds * 1e3:
            return shape
    return None


def _search_at(
    space: CombinedSpace,
    backend: Backend,
    effort: Effort,
    store: TaskStore,
    observe: Observer,
    builds: int,
) -> Search:
    assert effort.seconds
    effort = replace(effort, seconds=_SMALLER_SHARE * effort.seconds)
    with (
        closing(CombinedBackend(backend, space, effort.seed)) as combined,
        Search(space, combined, effort, store.trial_store(space.shape), observe) as search,
    ):
        search.run(Start(store.start(effort).priors), final_builds=builds)
    return search


def _counting(smaller: Search, result: Result) -> Result:
    """With the trials of the smaller problem, but for those that were repeated at full size."""
    repeated = [trial.params for trial in result.trials]
    others = [trial for trial in smaller.history.trials if trial.params not in repeated]
    return replace(
        result,
        trials=[*others, *result.trials],
        new_trials=max(smaller.history.new_trials, result.new_trials),
        ending=smaller.ending,
        search_seconds=smaller.search_seconds,
    )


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


def validate(backend: Backend, cases: Cases, params: Params, default: Params) -> None:
    """Raises CandidateError for the first case that `params` fail and the default passes."""
    plans = [kernel.plan(params, shape, backend.device) for kernel, shape in cases]
    build_all(backend, plans)
    for (kernel, shape), plan in zip(cases, plans, strict=True):
        with Evaluator.open(backend, make_problem(kernel, shape), plan) as evaluator:
            failure = evaluator.try_check(plan)
            if not isinstance(failure, CandidateError):
                continue
            stock = kernel.plan(default, shape, backend.device)
            if not isinstance(evaluator.try_check(stock), CandidateError):
                raise failure.reworded(f"{failure.message} (at {shape})")
