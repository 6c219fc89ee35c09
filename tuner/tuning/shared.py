"""Tunes one configuration for many shapes, and measures what each gives up for it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tuner.definition.demand import Demand
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.space import Space
from tuner.measure.backend import Backend, Bench, CandidateError
from tuner.measure.examiner import Examiner
from tuner.measure.race import race, relative_time
from tuner.measure.statistics import estimate
from tuner.search.priors import Prior
from tuner.store.journal import Journal
from tuner.store.records import Record, variant_of
from tuner.tuning.combined import CombinedBackend, CombinedSpace, Member
from tuner.tuning.exam import examine
from tuner.tuning.job import Effort, Observer, Progress, Result
from tuner.tuning.ledger import Ledger
from tuner.tuning.loop import run_ledger

_COMPARISON_SHARE = 0.1
_EXAM_SHARE = 0.05
_COMPARISON_SECONDS = 0.3


@dataclass(frozen=True)
class Loss:
    member: Member
    time_ms: float
    best_time_ms: float
    best_params: Params


class _FailedExamError(Exception):
    """The race's winner is now a failed trial, and the others must race again."""


class SharedLedger(Ledger):
    """Trials go by their combined plans. The record holds the largest shape's own plan."""

    space: CombinedSpace

    def __init__(self, space: CombinedSpace, journal: Journal | None, backend: Backend) -> None:
        super().__init__(space, journal)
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
                examine(self._backend, space.largest.kernel, record.params, space.exam)
            except CandidateError as failure:
                self.failed(record.params, record.plan, failure)
                raise _FailedExamError from failure
        return super().save(self.as_stored(record), super().winner())

    def as_stored(self, record: Record) -> Record:
        largest, variant = self.space.largest, variant_of(self.space.demand, shared=True)
        plan, key = largest.plan(record.params), replace(record.key, variant=variant)
        reference = "host" if largest.kernel.reference else "self"
        return replace(record, key=key, plan=plan, plan_hash=plan.hash, reference=reference)


def tune_shared(
    space: CombinedSpace,
    backend: Backend,
    effort: Effort,
    journal: Journal | None,
    own_best: Callable[[Space], Params],
    observe: Observer,
    priors: Sequence[Prior] = (),
) -> tuple[Result, list[Loss]]:
    """`own_best` gives what is already known for a shape by itself."""
    started = time.monotonic()
    share = 1 - _COMPARISON_SHARE - _EXAM_SHARE * bool(space.exam)
    searching = replace(effort, seconds=effort.seconds and effort.seconds * share)
    combined = CombinedBackend(backend, space, effort.seed)
    ledger = SharedLedger(space, journal, backend)
    try:
        result = _search(ledger, combined, searching, observe, priors)
        observe(Progress("comparing with each shape's own best", 1.0, result.trials))
        bench = combined.bench()
        fields = [
            [result.params, own_best(member.space), seen or result.params]
            for member, (_, seen) in zip(space.members, bench.fastest, strict=True)
        ]
        for member, field in zip(space.members, fields, strict=True):
            for plan in _plans(member.space, field):
                backend.submit(plan)
        while backend.next_built(None):
            pass
        compare = partial(_loss, backend, space.demand)
        losses = list(map(compare, space.members, bench.benches, fields))
    finally:
        combined.close()
    seconds = time.monotonic() - started
    return replace(result, record=ledger.as_stored(result.record), seconds=seconds), losses


def _search(
    ledger: Ledger, backend: Backend, effort: Effort, observe: Observer, priors: Sequence[Prior]
) -> Result:
    while True:
        try:
            return run_ledger(ledger, backend, effort, observe, priors)
        except _FailedExamError:
            effort = replace(effort, search=False)


def _plans(space: Space, field: Sequence[Params]) -> dict[Plan, Params]:
    by_hash: dict[str, tuple[Plan, Params]] = {}
    for params in field:
        plan = space.plan(params)
        by_hash.setdefault(plan.hash, (plan, params))
    return dict(by_hash.values())


def _loss(
    backend: Backend, demand: Demand, member: Member, bench: Bench, field: Sequence[Params]
) -> Loss:
    """The shared configuration comes first in `field`."""
    examiner, plans = Examiner(backend, bench), _plans(member.space, field)
    shared, *rivals = plans
    examiner.check(shared)
    for plan in rivals:
        try:
            if not demand.allows_error(examiner.check(plan)):
                del plans[plan]
        except CandidateError:
            del plans[plan]
    runners = race(examiner, list(plans), _COMPARISON_SECONDS)
    ours = next(runner for runner in runners if runner.plan is shared)
    time_ms = estimate(ours.samples).median
    best_ms = time_ms * min(1.0, relative_time(runners[0], ours))
    return Loss(member, time_ms, best_ms, plans[runners[0].plan])
