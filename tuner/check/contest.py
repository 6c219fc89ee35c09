"""One record's contest: both sides verified, then timed in turns on the same buffers."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from tuner.check.judge import CONTROL, SNAPSHOT, TODAY, Evidence, Sampler, decide
from tuner.check.outcome import Outcome
from tuner.check.today import Today
from tuner.definition.plan import Plan
from tuner.definition.problem import make_problem
from tuner.errors import first_error
from tuner.measure.backend import Backend, CandidateError
from tuner.measure.examiner import Examiner
from tuner.measure.statistics import estimate, significant
from tuner.store.records import Record, timestamp

_KEPT_SAMPLES = 48


@dataclass(frozen=True)
class Terms:
    """`threshold` and `absolute` are fractions; `seconds` holds for each record."""

    threshold: float = 0.05
    absolute: float | None = None
    seconds: float = 30.0


def contest(record: Record, today: Today, backend: Backend, terms: Terms, records: int) -> Outcome:
    """`records` is how many share the risk of a false verdict."""
    plans = [record.plan, _own_build(today.plan, TODAY), _own_build(record.plan, CONTROL)]
    for plan in plans:
        backend.submit(plan)
    problem = make_problem(today.kernel, today.shape)
    while backend.next_built(None):
        pass
    # With no reference of its own, a kernel must still give what its snapshot gave.
    with closing(backend.open(problem, record.plan)) as bench:
        sides = _Sides(plans, Examiner(backend, bench), backend)
        try:
            return _judged(record, today, sides, terms, records)
        finally:
            backend.keep_only([])


@dataclass(frozen=True)
class _Sides:
    """The snapshot's, today's and the control's plan, on one bench."""

    plans: list[Plan]
    examiner: Examiner
    backend: Backend

    def check(self, side: int) -> float | CandidateError:
        try:
            return self.examiner.check(self.plans[side])
        except CandidateError as failure:
            return failure

    def sittings(self) -> Iterator[Sampler]:
        plans, examiner, bench = self.plans, self.examiner, self.examiner.bench
        examiner.check(plans[CONTROL])
        runs = examiner.runs_per_sample(min(bench.time([(plans[SNAPSHOT], 1)] * 3)))
        while True:
            yield lambda sides: bench.time([(plans[side], runs) for side in sides])
            self.backend.restart()
            for plan in plans:
                examiner.check(plan)


def _judged(record: Record, today: Today, sides: _Sides, terms: Terms, records: int) -> Outcome:
    backend = sides.backend
    own = record.key.device.key == backend.device.key
    old, new = sides.check(SNAPSHOT), sides.check(TODAY)
    if (
        isinstance(old, CandidateError)
        and not own
        and old.status in ("build_error", "launch_error")
    ):
        return Outcome(record, "inconclusive", f"it cannot run here: {_describe(old)}")
    if isinstance(new, CandidateError):
        return Outcome(record, "wrong", f"today's kernel ended as {_describe(new)}")
    accepted = replace(record, params=today.params, plan=today.plan, plan_hash=today.plan.hash)
    accepted = replace(accepted, error=significant(new))
    if isinstance(old, CandidateError):
        reason = f"the snapshot, unlike today's kernel, ended as {_describe(old)}"
        return Outcome(record, "wrong", reason, accepted=accepted, can_accept=True)
    samplers = sides.sittings()
    try:
        verdict, evidence = decide(lambda: next(samplers), terms.threshold, terms.seconds, records)
    except CandidateError as failure:
        backend.restart()
        return Outcome(record, "wrong", f"its timing ended as {_describe(failure)}")
    outcome = Outcome(
        record,
        verdict,
        _why_unclear(evidence, terms) if verdict == "inconclusive" else "",
        evidence.ratio(TODAY),
        evidence.ratio(CONTROL),
        evidence.rounds,
        estimate(evidence.samples[TODAY]).median,
        estimate(evidence.samples[SNAPSHOT]).median,
    )
    outcome = _against_stored_time(outcome, evidence, terms, own)
    same = today.plan.hash == record.plan_hash and not outcome.failed
    if same and (not own or record.key.device.driver == backend.device.driver):
        return replace(outcome, accepted=record, can_accept=True)  # no diff for mere noise
    return replace(outcome, accepted=_retimed(accepted, evidence, backend, own), can_accept=True)


def _own_build(plan: Plan, side: int) -> Plan:
    """Equal plans would share one build, and nothing would really be compared."""
    steps = [replace(step, options=(*step.options, f"-DTUNER_SIDE={side}")) for step in plan.steps]
    return Plan(steps, plan.needs)


def _describe(failure: CandidateError) -> str:
    return f"{failure.status} ({first_error(failure.message)})"


def _why_unclear(evidence: Evidence, terms: Terms) -> str:
    control = evidence.ratio(CONTROL).median
    if max(control, 1 / control) >= 1 + terms.threshold:
        return f"two builds of the snapshot differ by {control - 1:+.1%}; raise --threshold"
    return "the budget ended before the answer was clear; raise --budget"


def _against_stored_time(outcome: Outcome, evidence: Evidence, terms: Terms, own: bool) -> Outcome:
    if terms.absolute is None or outcome.failed:
        return outcome
    if not own:
        reason = f"--absolute needs the baseline's own device, {outcome.record.key.device.label}"
        return replace(outcome, verdict="inconclusive", reason=reason)
    now, stored = estimate(evidence.samples[TODAY], evidence.risk), outcome.record.time_ms
    if now.median <= stored * (1 + terms.absolute):
        return outcome
    is_clear = now.low > stored * (1 + terms.absolute)
    reason = f"it takes {now.median / stored - 1:.1%} more than the stored time"
    return replace(outcome, verdict="slower" if is_clear else "inconclusive", reason=reason)


def _retimed(record: Record, evidence: Evidence, backend: Backend, own: bool) -> Record:
    """On another device, the stored times are scaled by the ratio that was measured."""
    ratio = evidence.ratio(TODAY).median
    if own:
        samples = evidence.samples[TODAY][-_KEPT_SAMPLES:]
        key = replace(record.key, device=backend.device)
        record = replace(record, key=key, timing_method=backend.timing_method)
    else:
        samples = [ratio * sample for sample in record.samples_ms or (record.time_ms,)]
    timing = estimate(samples)
    return replace(
        record,
        time_ms=significant(timing.median),
        time_ci_ms=(
            significant(max(timing.low, min(samples))),
            significant(min(timing.high, max(samples))),
        ),
        samples_ms=tuple(map(significant, samples)),
        default_time_ms=None,
        created_at=timestamp(),
    )
