"""Chooses the winner: the best trials, the default and the stored winner race again."""

from dataclasses import dataclass

from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.space import is_valid
from tuner.errors import TunerError
from tuner.measure.backend import Backend, CandidateError
from tuner.measure.examiner import Examiner
from tuner.measure.race import Runner, race, relative_time
from tuner.measure.statistics import estimate, significant
from tuner.store.records import Record, timestamp
from tuner.tuning.job import key_of
from tuner.tuning.ledger import Ledger

FINALISTS = 8
_FINALIST_MARGIN = 1.3
_RUNS_PER_FINALIST = 9
_RACE_ATTEMPTS = 4


@dataclass
class _Entrant:
    params: Params
    plan: Plan
    error: float = 0.0


def decide(
    ledger: Ledger, backend: Backend, examiner: Examiner, seconds: float
) -> tuple[Record, bool]:
    """The winner within the ledger's space, and whether it is now the stored winner."""
    space = ledger.space
    for _ in range(_RACE_ATTEMPTS):
        holder = ledger.winner()
        entrants = _verified_entrants(ledger, backend, examiner, holder, seconds)
        try:
            runners = race(examiner, [entrant.plan for entrant in entrants.values()], seconds)
        except CandidateError:
            _find_the_culprit(ledger, examiner, entrants)
            continue
        by_plan = {runner.plan.hash: runner for runner in runners}
        default = by_plan.get(space.plan(space.default).hash)
        runners = [r for r in runners if _meets_demand(ledger, entrants[r.plan.hash])]
        holding = next((r for r in runners if holder and r.plan.hash == holder.plan_hash), None)
        eligible = [r for r in runners if space.point(entrants[r.plan.hash].params)]
        # Luck alone must not unseat the stored winner, nor move a user off the default.
        kept = [r for r in (holding, default) if r in eligible and r and not r.loses_to(eligible)]
        winner = (*kept, eligible[0])[0]
        record = _record(ledger, backend, entrants[winner.plan.hash], winner, default)
        rivals = [winner] if kept else eligible
        if holding and holding not in eligible and not holding.loses_to(rivals):
            return record, False
        if ledger.save(record, replacing=holder):
            return record, True
    raise TunerError("the finalists' race kept being disturbed; run the command again")


def _verified_entrants(
    ledger: Ledger, backend: Backend, examiner: Examiner, holder: Record | None, seconds: float
) -> dict[str, _Entrant]:
    space = ledger.space
    while fastest := ledger.fastest(FINALISTS):
        best_ms = fastest[0].time_ms or 0
        affordable = max(2, int(seconds * 1e3 / (_RUNS_PER_FINALIST * best_ms)))
        chosen = [t.params for t in fastest if (t.time_ms or 0) <= _FINALIST_MARGIN * best_ms]
        chosen = [space.default, *chosen[:affordable]]
        if holder and is_valid(space.kernel, holder.params, space.shape, space.device):
            chosen.insert(0, holder.params)
        entrants: dict[str, _Entrant] = {}
        for params in chosen:
            plan = space.plan(params)
            trial = ledger.by_plan.get(plan.hash)
            if trial is None or trial.status == "ok":
                entrants.setdefault(plan.hash, _Entrant(params, plan))
        for entrant in entrants.values():
            backend.submit(entrant.plan)  # those of an earlier run are built side by side
        while backend.next_built(None):
            pass
        for key, entrant in list(entrants.items()):
            try:
                entrant.error = examiner.check(entrant.plan)
            except CandidateError as failure:
                ledger.failed(entrants.pop(key).params, entrant.plan, failure)
        if leader := entrants.get(fastest[0].plan_hash):
            if _meets_demand(ledger, leader):
                return entrants
            ledger.passed(leader.params, leader.plan, best_ms, leader.error)  # other data, today
    raise ledger.no_winner()


def _meets_demand(ledger: Ledger, entrant: _Entrant) -> bool:
    return ledger.space.demand.allows_error(entrant.error) and ledger.space.allows(entrant.params)


def _find_the_culprit(ledger: Ledger, examiner: Examiner, entrants: dict[str, _Entrant]) -> None:
    for entrant in entrants.values():
        try:
            examiner.examine(entrant.plan)
        except CandidateError as failure:
            ledger.failed(entrant.params, entrant.plan, failure)


def _record(
    ledger: Ledger, backend: Backend, entrant: _Entrant, runner: Runner, default: Runner | None
) -> Record:
    space, timing = ledger.space, estimate(runner.samples)
    work = space.kernel.work(space.shape)
    default_ms = significant(timing.median * relative_time(default, runner)) if default else None
    return Record(
        key=key_of(space),
        params=entrant.params,
        plan=entrant.plan,
        plan_hash=entrant.plan.hash,
        time_ms=significant(timing.median),
        time_ci_ms=(significant(timing.low), significant(timing.high)),
        default_time_ms=default_ms,
        samples_ms=tuple(map(significant, runner.samples)),
        timing_method=backend.timing_method,
        error=significant(entrant.error),
        reference="host" if space.kernel.reference else "self",
        flops=work.flops,
        bytes=work.bytes,
        trials_seen=ledger.stored_count(),
        created_at=timestamp(),
    )
