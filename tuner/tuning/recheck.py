"""Asks whether stored verdicts still hold: a user's reference, data and tolerance can change.

None of the three is in a plan's hash, so the winner and some of the wrong trials run again.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from tuner.definition.plan import Plan
from tuner.definition.registry import builtin_kernel
from tuner.definition.space import Space
from tuner.measure.backend import Backend, CandidateError
from tuner.measure.evaluator import Evaluator
from tuner.measure.statistics import significant
from tuner.runtime.definitions import usable_plan
from tuner.store.records import WINNERS, Record, Trial
from tuner.tuning.combined import CombinedSpace
from tuner.tuning.history import TrialStore

_WRONG_TRIALS = 8
_OVERSTATED = 1.25
_VERDICTS = ("ok", "wrong")


class DoubtedStore:
    """Starts a search over, but removes the old trials only once a configuration passes.

    If none does, the reference may be at fault, and they count again when it is mended.
    """

    def __init__(self, store: TrialStore) -> None:
        self._store = store
        self._unsaved: list[Trial] | None = []
        self.record, self.save, self.forget = store.record, store.save, store.forget
        self.begin, self.abandon, self.deaths = store.begin, store.abandon, store.deaths

    def trials(self) -> list[Trial]:
        if self._unsaved is None:
            return self._store.trials()
        return [t for t in self._store.trials() if t.status not in _VERDICTS] + self._unsaved

    def finish(self, trial: Trial) -> None:
        if self._unsaved is not None and trial.status == "wrong":
            self._unsaved.append(trial)
            self._store.abandon(trial.plan_hash)
            return
        if self._unsaved is not None and trial.status == "ok":
            self._store.forget(_VERDICTS)
            for each in self._unsaved:
                self._store.finish(each)
            self._unsaved = None
        self._store.finish(trial)


def rechecked(
    store: TrialStore | None, space: Space, backend: Backend, seed: int
) -> TrialStore | None:
    """The store, without the verdicts that can no longer be trusted."""
    kernel = space.largest.kernel if isinstance(space, CombinedSpace) else space.kernel
    if store is None or builtin_kernel(kernel.name) is kernel:
        return store
    record, trials = store.record(), store.trials()
    winner = _winner(space, record)
    leader = winner or _leader(space, record, trials)
    wrong = list(_with_plans(space, (trial for trial in trials if trial.status == "wrong")))
    if not leader and not wrong:
        return store
    sample = wrong[:: math.ceil(len(wrong) / _WRONG_TRIALS) or 1]
    problem = space.problem(seed).as_needed_by(space.constraints)
    with Evaluator.open(backend, problem, space.plan(space.default)) as evaluator:
        error = evaluator.try_check(leader) if leader else None
        if isinstance(error, CandidateError) and error.status == "wrong":
            store.forget([WINNERS])
            return DoubtedStore(store)
        may_be_bounds = problem.is_large and not problem.only_verdict
        if may_be_bounds and _overstates_errors(evaluator, space, trials):
            store.forget(["ok"])
        # One run cannot show that a plan now passes, as its fault may be rare.
        today = [evaluator.try_check(plan, many_runs=True) for _, plan in sample]
    messages = [each.message if isinstance(each, CandidateError) else None for each in today]
    has_changed = messages != [trial.message for trial, _ in sample]
    if record and winner:
        has_changed |= not isinstance(error, float) or significant(error) != record.error
    # Any change in the sample may mean that a trial outside it would now pass.
    if None in messages or (has_changed and len(sample) < len(wrong)):
        store.forget(["wrong"])
    return store


def _overstates_errors(evaluator: Evaluator, space: Space, trials: Sequence[Trial]) -> bool:
    """As they do after a search that needed only a bound on them."""
    passed = sorted((t for t in trials if t.status == "ok"), key=lambda t: -(t.error or 0))
    for trial, plan in islice(_with_plans(space, passed), 1):
        error = evaluator.try_check(plan)
        return isinstance(error, float) and _OVERSTATED * error < (trial.error or 0)
    return False


def _winner(space: Space, record: Record | None) -> Plan | None:
    """None if it is stale, and so races again anyway, or shared, and so has one shape's plan."""
    if record is None or record.key.is_shared:
        return None
    plan = usable_plan(record, space.kernel, space.shape, space.device)
    return plan if plan and plan.hash == record.plan_hash else None


def _leader(space: Space, record: Record | None, trials: Sequence[Trial]) -> Plan | None:
    """The trial that has the winner's parameters, or else the fastest."""
    passed = [t for t in trials if t.status == "ok" and t.driver == space.device.driver]
    passed.sort(key=lambda t: (record is None or t.params != record.params, t.time_ms))
    return next((plan for _, plan in _with_plans(space, passed)), None)


def _with_plans(space: Space, trials: Iterable[Trial]) -> Iterator[tuple[Trial, Plan]]:
    """Only those whose parameters still give the plan that ran."""
    for trial in trials:
        if space.point(trial.params) and (plan := space.plan(trial.params)).hash == trial.plan_hash:
            yield trial, plan
