"""Chooses the winner: the best trials, the default and the stored winner race again."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from tuner.definition.metrics import ENERGY, Measured, evaluate
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.space import Space, completed, is_valid
from tuner.errors import TunerError
from tuner.measure.backend import Backend, CandidateError, build_all
from tuner.measure.evaluator import MOST_DRIFT, Evaluator, agree
from tuner.measure.race import Finalist, relative_time
from tuner.measure.statistics import estimate, significant
from tuner.runtime.definitions import metrics_of
from tuner.store.records import Record, Trial, timestamp
from tuner.tuning.budget import key_of
from tuner.tuning.history import TrialHistory
from tuner.tuning.other_data import (
    failures_on_awkward_shapes,
    failures_on_other_data,
    is_recorded_launch,
)

_SETTLING_ATTEMPTS = 3
_SETTLING_SECONDS = 3.0
FINALISTS = 8
_FINALIST_MARGIN = 1.3 * MOST_DRIFT  # the best trial may have been lucky
_RUNS_PER_FINALIST = 9
_RACE_ATTEMPTS = 4
_LEAST_REPLACING = 1.05  # a smaller gain would not hold at other sizes


@dataclass
class _Entrant:
    params: Params
    plan: Plan
    error: float = 0.0


def decide(
    history: TrialHistory, backend: Backend, evaluator: Evaluator, seconds: float
) -> tuple[Record, bool]:
    """The winner within the history's space, and whether it is now the stored winner."""
    space, is_confirmed = history.space, False
    for _ in range(_RACE_ATTEMPTS):
        holder = history.winner()
        entrants = _verified_entrants(history, backend, evaluator, holder, seconds)
        try:
            finalists = evaluator.race([entrant.plan for entrant in entrants.values()], seconds)
        except CandidateError:
            _find_the_culprit(history, evaluator, entrants)
            continue
        by_plan = {finalist.plan.hash: finalist for finalist in finalists}
        default = by_plan.get(space.plan(space.default).hash)
        finalists = [r for r in finalists if _meets_constraints(history, entrants[r.plan.hash])]
        holding = next((r for r in finalists if holder and r.plan.hash == holder.plan_hash), None)
        eligible = [r for r in finalists if space.point(entrants[r.plan.hash].params)]
        # Luck alone must not unseat the stored winner, nor move a user off the default.
        kept = [r for r in (holding, default) if r and r in eligible and not r.loses_to(eligible)]
        winner = kept[0] if kept else eligible[0]
        if space.kernel.replaces_launches and default and default in eligible:
            winner = winner if relative_time(default, winner) >= _LEAST_REPLACING else default
        entrant, method = entrants[winner.plan.hash], backend.timing_method
        seen = history.stored_count()
        record = record_of(space, entrant.params, winner, default, entrant.error, method, seen)
        if not is_confirmed and history.objective.is_timed and not is_on_scale(history, record):
            is_confirmed = True
            if confirm_leaders(history, backend, evaluator):
                continue
        is_held = holding is not None and not holding.loses_to([winner] if kept else eligible)
        if history.objective.name:
            measured = _measured(history, backend, evaluator, entrants, finalists)
            params = {each: entrants[each.plan.hash].params for each in finalists}
            ranked = history.objective.ranked(measured, params, (holding, default))
            if not (best := next((each for each in ranked if each in eligible), None)):
                raise history.no_winner()
            own, is_held = measured[best], ranked[0] is holding
            record = record_of(
                space, params[best], best, default, own.error, method, seen, own.energy_j
            )
        try:
            plan = entrants[record.plan_hash].plan
            if not is_recorded_launch(space, plan):
                evaluator.check_winner(plan)
        except CandidateError as failure:
            history.failed(record.params, plan, failure)
            continue
        record = replace(
            record,
            busy=_is_in_doubt(history, evaluator),
            ranking=history.objective.ranking(record, history.trials),
        )
        if is_held and holding not in eligible:
            return record, False
        if history.save(record, replacing=holder):
            return record, True
    raise TunerError("the finalists' race kept being disturbed; run the command again")


def _is_in_doubt(history: TrialHistory, evaluator: Evaluator) -> bool:
    """Whether the machine was busy, and no lead is too large for that to explain."""
    if not (evaluator.is_busy or history.busy_trials()):
        return False
    best, *others = (trial.time_ms or 0 for trial in history.fastest(2))
    return any(each < best * MOST_DRIFT**2 for each in others)


def _measured(
    history: TrialHistory,
    backend: Backend,
    evaluator: Evaluator,
    entrants: dict[str, _Entrant],
    finalists: list[Finalist],
) -> dict[Finalist, Measured]:
    """Measures the finalists. Any energy is stored in their trials, with the matching times."""
    errors = {each: entrants[each.plan.hash].error for each in finalists}
    measured = history.objective.measure(backend, evaluator, errors)
    for each, own in measured.items():
        if history.objective.uses_energy and (trial := history.by_plan.get(each.plan.hash)):
            history.passed(trial.params, each.plan, own.time_ms, own.error, {ENERGY: own.energy_j})
    return measured


def is_on_scale(history: TrialHistory, record: Record) -> bool:
    """Whether the best stored trial has about the time that the race gave the winner."""
    return all(agree(trial.time_ms or 0, record.time_ms) for trial in history.fastest(1))


def confirm_leaders(history: TrialHistory, backend: Backend, evaluator: Evaluator) -> bool:
    """Times the fastest trials again until their stored times hold; True if any did not.

    A false time, as a busy machine may have left, would keep the true best out of the race.
    """
    evaluator.forget_times()
    count, confirmed = 1, set[str]()
    while doubtful := [t for t in history.fastest(count) if t.plan_hash not in confirmed]:
        plans = [history.space.plan(trial.params) for trial in doubtful]
        build_all(backend, plans)
        for trial, plan in zip(doubtful, plans, strict=True):
            confirmed.add(trial.plan_hash)
            try:
                time_ms = evaluator.confirm(plan, trial.time_ms or 0)
            except CandidateError as failure:
                history.failed(trial.params, plan, failure)
                continue
            if time_ms != trial.time_ms:
                history.passed(trial.params, plan, time_ms, trial.error or 0.0)
                count = FINALISTS
    return count > 1


def settle_doubt(history: TrialHistory, backend: Backend, evaluator: Evaluator) -> None:
    """After a disturbed search, times the leaders anew. If that goes well, their order holds."""
    leaders, deadline = history.busy_trials()[: 2 * FINALISTS], time.monotonic() + _SETTLING_SECONDS
    for _ in range(_SETTLING_ATTEMPTS):
        evaluator.forget_disturbances()
        _retime(history, backend, evaluator, leaders, lambda: time.monotonic() > deadline)
        if not evaluator.is_busy or time.monotonic() > deadline:
            break
    history.mark_busy(evaluator.is_busy)


def retime_busy_trials(
    history: TrialHistory, backend: Backend, evaluator: Evaluator, deadline: float | None
) -> None:
    """The fastest first. It stops at the deadline, or if the machine is busy again."""

    def must_stop() -> bool:
        return evaluator.is_busy or time.monotonic() > (deadline or math.inf)

    _retime(history, backend, evaluator, history.busy_trials(), must_stop)


def _retime(
    history: TrialHistory,
    backend: Backend,
    evaluator: Evaluator,
    trials: list[Trial],
    must_stop: Callable[[], bool],
) -> None:
    for start in range(0, len(trials), FINALISTS):
        batch = trials[start : start + FINALISTS]
        plans = [history.space.plan(trial.params) for trial in batch]
        build_all(backend, plans)
        for trial, plan in zip(batch, plans, strict=True):
            try:
                history.passed(trial.params, plan, *evaluator.evaluate(plan))
            except CandidateError as failure:
                history.failed(trial.params, plan, failure)
            if must_stop():
                return
        backend.keep_only(evaluator.plans_in_use)


def _verified_entrants(
    history: TrialHistory,
    backend: Backend,
    evaluator: Evaluator,
    holder: Record | None,
    seconds: float,
) -> dict[str, _Entrant]:
    space = history.space
    while leaders := history.best(FINALISTS):
        best_ms = leaders[0].time_ms or 0
        affordable = max(2, int(seconds * 1e3 / (_RUNS_PER_FINALIST * best_ms)))
        chosen = [t.params for t in leaders if (t.time_ms or 0) <= _FINALIST_MARGIN * best_ms]
        chosen = [space.default, *chosen[:affordable]]
        if holder:
            held = completed(space.kernel, holder.params, space.shape, space.device)
            chosen[:0] = [held] if is_valid(space.kernel, held, space.shape, space.device) else []
        entrants: dict[str, _Entrant] = {}
        for params in chosen:
            plan = space.plan(params)
            trial = history.by_plan.get(plan.hash)
            if trial is None or trial.status == "ok":
                entrants.setdefault(plan.hash, _Entrant(params, plan))
        build_all(backend, [entrant.plan for entrant in entrants.values()])
        for key, entrant in list(entrants.items()):
            try:
                entrant.error = evaluator.check(entrant.plan)
            except CandidateError as failure:
                history.failed(entrants.pop(key).params, entrant.plan, failure)
        for failures in (failures_on_other_data, failures_on_awkward_shapes):
            field = {key: entrant.params for key, entrant in entrants.items()}
            for key, why in failures(space, backend, field):
                history.failed(field[key], entrants.pop(key).plan, why)
        if leader := entrants.get(leaders[0].plan_hash):
            if _meets_constraints(history, leader):
                return entrants
            # Today's data gave it a larger error. Storing that takes it out of the leaders.
            history.passed(leader.params, leader.plan, best_ms, leader.error)
    raise history.no_winner()


def _meets_constraints(history: TrialHistory, entrant: _Entrant) -> bool:
    return history.space.constraints.allows_error(entrant.error) and history.space.allows(
        entrant.params
    )


def _find_the_culprit(
    history: TrialHistory, evaluator: Evaluator, entrants: dict[str, _Entrant]
) -> None:
    for entrant in entrants.values():
        try:
            evaluator.stress(entrant.plan)
        except CandidateError as failure:
            history.failed(entrant.params, entrant.plan, failure)


def record_of(
    space: Space,
    params: Params,
    finalist: Finalist,
    default: Finalist | None,
    error: float,
    timing_method: str,
    trials_seen: int,
    energy_j: float = math.nan,
) -> Record:
    timing = estimate(finalist.samples)
    measured = Measured(significant(timing.median), significant(error), energy_j)
    metrics = metrics_of(space.kernel, space.shape, space.device)
    work = space.kernel.work(space.shape)
    default_ms = significant(timing.median * relative_time(default, finalist)) if default else None
    return Record(
        key=key_of(space),
        params=params,
        plan=space.kernel.as_winner(
            params, finalist.plan, space.shape, space.device, default.plan if default else None
        ),
        plan_hash=finalist.plan.hash,
        time_ms=significant(timing.median),
        time_ci_ms=(significant(timing.low), significant(timing.high)),
        default_time_ms=default_ms,
        samples_ms=tuple(map(significant, finalist.samples)),
        timing_method=timing_method,
        error=significant(error),
        reference="host" if space.kernel.reference else "self",
        flops=work.flops,
        bytes=work.bytes,
        trials_seen=trials_seen,
        created_at=timestamp(),
        metrics=evaluate(metrics, params, space.shape, measured),
    )
