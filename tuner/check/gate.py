"""Checks a baseline's records: both sides verified, then timed in turns on the same buffers."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tuner.check.baseline import Baseline, Today, VanishedError, records_for, today_of
from tuner.check.judge import CONTROL, SNAPSHOT, TODAY, Sampler, SideTimes, decide
from tuner.check.outcome import Outcome
from tuner.definition.paths import differs_only_in_paths, located_like, without_paths
from tuner.definition.plan import Plan
from tuner.definition.problem import make_problem
from tuner.definition.shape import Shape
from tuner.definition.space import Space
from tuner.devices.device import Device
from tuner.errors import InputError, all_errors
from tuner.measure.backend import Backend, CandidateError
from tuner.measure.evaluator import Evaluator
from tuner.measure.statistics import estimate, significant
from tuner.store.records import Record, timestamp
from tuner.text import format_pairs
from tuner.tuning.range_check import RangeCheck, run_checks
from tuner.tuning.shared import validate

_KEPT_SAMPLES = 48


@dataclass(frozen=True)
class Terms:
    """`threshold` and `absolute` are fractions; `seconds` holds for each record."""

    threshold: float = 0.05
    absolute: float | None = None
    seconds: float = 30.0


def check(
    baseline: Baseline, backend: Backend, terms: Terms, database: Path | None = None
) -> Iterator[Outcome]:
    device = backend.device
    records = records_for(baseline, device)
    for record in records:
        started, tuned_on = time.monotonic(), record.key.device
        try:
            today = today_of(record, baseline, device, database)
        except VanishedError as error:
            outcome = Outcome(record, "wrong", f"it has vanished: {error}", can_accept=True)
        except InputError as error:
            outcome = Outcome(record, "wrong", f"it cannot be checked: {error}")
        else:
            outcome = _out_of_reach(record, today, device) or compare(
                record, today, backend, terms, len(records)
            )
        own = tuned_on.key == device.key
        yield replace(
            outcome,
            reason=without_paths(outcome.reason),
            own_device=own,
            driver_changed=own and tuned_on.driver != device.driver,
            seconds=time.monotonic() - started,
        )


def _out_of_reach(record: Record, today: Today, device: Device) -> Outcome | None:
    try:
        today.kernel.check_fits(today.shape, device)
        obstacle = record.plan.obstacle(device)
    except InputError as error:
        obstacle = str(error)
    if record.key.device.key != device.key and today.plan.obstacle(record.key.device) is None:
        obstacle = obstacle or today.plan.obstacle(device)
    return Outcome(record, "inconclusive", f"it cannot run here: {obstacle}") if obstacle else None


def compare(record: Record, today: Today, backend: Backend, terms: Terms, records: int) -> Outcome:
    """`records` is how many share the risk of a false verdict."""
    snapshot = located_like(record.plan, today.plan)
    plans = [snapshot, _own_build(today.plan, TODAY), _own_build(snapshot, CONTROL)]
    for plan in plans:
        backend.submit(plan)
    problem = replace(
        make_problem(today.kernel, today.shape), cold=record.key.variant.cache == "cold"
    )
    while backend.next_built(None):
        pass
    # With no reference of its own, a kernel must still give what its snapshot gave.
    with Evaluator.open(backend, problem, snapshot) as evaluator:
        try:
            return _judged(record, today, _Sides(plans, evaluator, backend), terms, records)
        finally:
            backend.keep_only([])


@dataclass(frozen=True)
class _Sides:
    """The snapshot's, today's and the control's plan, on the same buffers."""

    plans: list[Plan]
    evaluator: Evaluator
    backend: Backend

    def check(self, side: int) -> float | CandidateError:
        return self.evaluator.try_check(self.plans[side], many_runs=side == TODAY)

    def attempts(self) -> Iterator[Sampler]:
        """Each attempt after the first gets a new worker."""
        plans, evaluator = self.plans, self.evaluator
        evaluator.check(plans[CONTROL])
        runs = evaluator.runs_per_sample(evaluator.rough_ms(plans[SNAPSHOT], runs=3))
        while True:
            yield lambda sides: evaluator.sample([(plans[side], runs) for side in sides])
            self.backend.restart()
            for plan in plans:
                evaluator.check(plan)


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
    is_library = today.kernel.one_setting
    is_same = today.plan.hash == record.plan_hash or differs_only_in_paths(record.plan, today.plan)
    if not is_same and (failure := _fails_elsewhere(today, backend)):
        return Outcome(record, "wrong", f"today's setting ended as {_describe(failure)}")
    if today.shape.ranges and (fault := _fault_in_range(sides.plans[SNAPSHOT], today, backend)):
        return Outcome(record, "wrong", fault)
    plan = today.kernel.as_stored(today.plan, today.shape, record.key.device)
    accepted = replace(record, params=today.params, plan=plan, plan_hash=plan.hash)
    accepted = replace(accepted, error=significant(new))
    if isinstance(old, CandidateError) and is_library and old.status == "launch_error":
        reason = (
            "its setting is right in this build of the library, but the old build cannot be timed"
        )
        return Outcome(record, "inconclusive", reason, accepted=accepted, can_accept=True)
    if isinstance(old, CandidateError):
        reason = f"the snapshot, unlike today's kernel, ended as {_describe(old)}"
        return Outcome(record, "wrong", reason, accepted=accepted, can_accept=True)
    try:
        verdict, times = sides.evaluator.fairly(
            lambda: decide(partial(next, sides.attempts()), terms.threshold, terms.seconds, records)
        )
    except CandidateError as error:
        return Outcome(record, "wrong", f"its timing ended as {_describe(error)}")
    outcome = Outcome(
        record,
        verdict,
        _why_unclear(times, terms) if verdict == "inconclusive" else "",
        times.ratio(TODAY),
        times.ratio(CONTROL),
        times.rounds,
        estimate(times.samples[TODAY]).median,
        estimate(times.samples[SNAPSHOT]).median,
    )
    outcome = _against_stored_time(outcome, times, terms, own)
    is_same_driver = not own or record.key.device.driver == backend.device.driver
    if is_same and is_same_driver and not outcome.failed:
        return replace(outcome, accepted=record, can_accept=True)  # no diff for mere noise
    return replace(outcome, accepted=_retimed(accepted, times, backend, own), can_accept=True)


def _fault_in_range(old: Plan, today: Today, backend: Backend) -> str | None:
    """Checks the same sizes at which tuning checks a winner."""
    before = old.sizing

    def snapshot(shape: Shape) -> Plan:
        is_held = before is not None and before.admits(shape.values)
        return (old if is_held else today.plan).sized(shape.values)

    check = RangeCheck(today.kernel, today.params, today.shape, today.device, snapshot)
    for sizes in check.refused:
        if before is not None and before.admits(today.shape.values | sizes):
            return f"today's plan no longer takes {format_pairs(sizes)}"
    run_checks(backend, [check])
    if check.failure is None:
        return None
    return f"at {format_pairs(check.failed_at)}, today's kernel ended as {_describe(check.failure)}"


def _fails_elsewhere(today: Today, backend: Backend) -> CandidateError | None:
    """A library uses one setting for all sizes, and in many routines."""
    if cases := today.kernel.validation(today.shape.precision, backend.device):
        default = Space(today.kernel, today.shape, backend.device).default
        try:
            validate(backend, cases, today.params, default)
        except CandidateError as failure:
            return failure
    return None


def _own_build(plan: Plan, side: int) -> Plan:
    """Forces a separate build, since equal plans would share one."""
    steps = [replace(step, options=(*step.options, f"-DTUNER_SIDE={side}")) for step in plan.steps]
    return Plan(steps, plan.needs)


def _describe(failure: CandidateError) -> str:
    return f"{failure.status} ({all_errors(failure.message)})"


def _why_unclear(times: SideTimes, terms: Terms) -> str:
    control = times.ratio(CONTROL).median
    if max(control, 1 / control) >= 1 + terms.threshold:
        return f"two builds of the snapshot differ by {control - 1:+.1%}; raise --threshold"
    return "the budget ended before the answer was clear; raise --budget"


def _against_stored_time(outcome: Outcome, times: SideTimes, terms: Terms, own: bool) -> Outcome:
    if terms.absolute is None or outcome.failed:
        return outcome
    if not own:
        reason = f"--absolute needs the baseline's own device, {outcome.record.key.device.label}"
        return replace(outcome, verdict="inconclusive", reason=reason)
    now, stored = estimate(times.samples[TODAY], times.risk), outcome.record.time_ms
    if now.median <= stored * (1 + terms.absolute):
        return outcome
    is_clear = now.low > stored * (1 + terms.absolute)
    reason = f"it takes {now.median / stored - 1:.1%} more than the stored time"
    return replace(outcome, verdict="slower" if is_clear else "inconclusive", reason=reason)


def _retimed(record: Record, times: SideTimes, backend: Backend, own: bool) -> Record:
    """On another device, the stored times are scaled by the ratio that was measured."""
    ratio = times.ratio(TODAY).median
    if own:
        samples = times.samples[TODAY][-_KEPT_SAMPLES:]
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
