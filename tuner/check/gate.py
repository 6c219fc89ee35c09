"""Checks a baseline's records: both sides verified, then timed in turns on the same buffers."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tuner.check.baseline import Baseline, Today, VanishedError, records_for, today_of
from tuner.check.judge import CONTROL, SNAPSHOT, TODAY, SideTimes, Timer, decide
from tuner.check.results import GateResult
from tuner.definition.constraints import UNCONSTRAINED
from tuner.definition.matching_arguments import with_arrays_of
from tuner.definition.paths import located_like, without_paths
from tuner.definition.plan import Plan
from tuner.definition.problem import make_problem
from tuner.definition.registry import installed_kernel, is_library_kernel
from tuner.definition.shape import Shape
from tuner.definition.space import Space
from tuner.devices.device import Device
from tuner.errors import InputError, NoDeviceError, TunerError, all_errors
from tuner.measure.backend import Backend, CandidateError, build_all
from tuner.measure.evaluator import Evaluator
from tuner.measure.opencl import OpenCLBackend
from tuner.measure.remote import Target, backend_on
from tuner.measure.statistics import estimate, significant
from tuner.measure.workers import Limits
from tuner.store.records import Record, timestamp
from tuner.text import format_pairs
from tuner.tuning.range_check import RangeCheck, run_checks
from tuner.tuning.shared import validate

_KEPT_SAMPLES = 48
_ACCEPT = "accept today's kernel with tune check --update"
_NOT_STARTED = ("build_error", "launch_error")
_OLD_LIBRARY = (
    "its setting is right in this build of the library, but the old build cannot be timed"
)


@dataclass(frozen=True)
class Terms:
    """`threshold` and `absolute` are fractions; `seconds` is the budget of each record."""

    threshold: float = 0.05
    absolute: float | None = None
    seconds: float = 30.0


def backend_for(records: Sequence[Record], target: Target, limits: Limits) -> OpenCLBackend:
    """A library's workers run ordinary plans too, so one backend serves all the records."""
    names = filter(is_library_kernel, (record.key.kernel for record in records))
    return backend_on(next(map(installed_kernel, names), None), target, limits)


def check(
    baseline: Baseline, backend: Backend, terms: Terms, database: Path | None = None
) -> Iterator[GateResult]:
    device = backend.device
    records = records_for(baseline, device)
    for record in records:
        started = time.monotonic()
        try:
            today = today_of(record, baseline, device, database)
        except VanishedError as error:
            reason = f"it has vanished: {error}; tune it, and then run tune baseline again"
            result = GateResult(record, device, "changed", reason, can_accept=True)
        except InputError as error:
            result = GateResult(record, device, "wrong", f"it cannot be checked: {error}")
        else:
            result = _compare(today, backend, terms, len(records))
            backend.keep_only([])
        seconds = time.monotonic() - started
        yield replace(result, reason=without_paths(result.reason), seconds=seconds)


def _compare(today: Today, backend: Backend, terms: Terms, records: int) -> GateResult:
    """`records` is how many share the risk of a false verdict."""
    record, device = today.record, backend.device
    if obstacle := _obstacle(today, device):
        return GateResult(record, device, "inconclusive", f"it cannot run here: {obstacle}")
    snapshot, why_changed = located_like(record.plan, today.plan), ""
    try:
        snapshot = with_arrays_of(snapshot, today.plan)
    except InputError as error:
        snapshot, why_changed = today.plan, str(error)
    plans = [snapshot, _own_build(today.plan, TODAY), _own_build(snapshot, CONTROL)]
    build_all(backend, plans)
    wanted = record.key.variant.constraints or UNCONSTRAINED
    problem = make_problem(today.kernel, today.shape).as_needed_by(wanted)
    problem = replace(problem, cold=wanted.cache == "cold")
    # With no reference of its own, a kernel must still give what its snapshot gave.
    try:
        evaluator = Evaluator.open(backend, problem, snapshot)
    except (InputError, NoDeviceError):
        raise
    except TunerError:
        if today.is_unchanged:
            raise
        plans, why_changed = [plans[TODAY]] * 3, "the snapshot cannot run on today's arguments"
        evaluator = Evaluator.open(backend, problem, today.plan)
    with evaluator:
        result = _verified(today, plans, evaluator, backend)
        if result.verdict == "ok" and why_changed:
            return replace(result, verdict="changed", reason=f"{why_changed}; {_ACCEPT}")
        if result.verdict != "ok":
            return result
        try:
            verdict, times = evaluator.fairly(
                lambda: decide(
                    _timers(plans, evaluator, backend), terms.threshold, terms.seconds, records
                )
            )
        except CandidateError as error:
            return GateResult(record, device, "wrong", f"its timing ended as {_describe(error)}")
    reason = _why_unclear(times, terms) if verdict == "inconclusive" else ""
    result = replace(result, verdict=verdict, reason=reason, times=times)
    result = _against_stored_time(result, times, terms)
    if today.is_unchanged and not result.driver_changed and not result.failed:
        return replace(result, accepted=record)  # so that noise does not rewrite the baseline
    return replace(result, accepted=_retimed(result, times, backend))


def _obstacle(today: Today, device: Device) -> str | None:
    try:
        today.kernel.check_fits(today.shape, device)
        obstacle = today.record.plan.obstacle(device)
    except InputError as error:
        return str(error)
    # If even the record's own device could not run today's plan, that plan is wrong.
    tuned_on = today.record.key.device
    if tuned_on.key != device.key and today.plan.obstacle(tuned_on) is None:
        return obstacle or today.plan.obstacle(device)
    return obstacle


def _verified(
    today: Today, plans: list[Plan], evaluator: Evaluator, backend: Backend
) -> GateResult:
    """The verdict is `ok` if both the snapshot and today's kernel give right answers."""
    record = today.record
    result = partial(GateResult, record, backend.device)
    old = evaluator.try_check(plans[SNAPSHOT])
    new = evaluator.try_check(plans[TODAY], many_runs=True)
    is_own_device = record.key.device.key == backend.device.key
    if isinstance(old, CandidateError) and old.status in _NOT_STARTED and not is_own_device:
        return result("inconclusive", f"it cannot run here: {_describe(old)}")
    if isinstance(new, CandidateError):
        return result("wrong", f"today's kernel ended as {_describe(new)}")
    if not today.is_unchanged and (failure := _validation_failure(today, backend)):
        return result("wrong", f"today's setting ended as {_describe(failure)}")
    if today.shape.ranges and (fault := _fault_in_range(plans[SNAPSHOT], today, backend)):
        return result("wrong", fault)
    plan = today.kernel.as_winner(today.params, today.plan, today.shape, record.key.device, None)
    accepted = replace(
        record, params=today.params, plan=plan, plan_hash=plan.hash, error=significant(new)
    )
    result = partial(result, accepted=accepted, can_accept=True)
    if not isinstance(old, CandidateError):
        return result("ok")
    if today.kernel.one_setting and old.status == "launch_error":
        return result("inconclusive", _OLD_LIBRARY)
    reason = f"the snapshot, unlike today's kernel, ended as {_describe(old)}"
    return result("changed", f"{reason}; {_ACCEPT}")


def _timers(plans: list[Plan], evaluator: Evaluator, backend: Backend) -> Iterator[Timer]:
    """Each timer after the first runs in a new worker."""
    evaluator.check(plans[CONTROL])
    runs = evaluator.runs_per_sample(evaluator.rough_ms(plans[SNAPSHOT], runs=3))
    while True:
        yield lambda sides: evaluator.sample([(plans[side], runs) for side in sides])
        backend.restart()
        for plan in plans:
            evaluator.check(plan)


def _fault_in_range(old: Plan, today: Today, backend: Backend) -> str | None:
    """Checks the same sizes at which tuning checks a winner."""
    before = old.sizing

    def snapshot(shape: Shape) -> Plan:
        is_admitted = before is not None and before.admits(shape.values)
        return (old if is_admitted else today.plan).sized(shape.values)

    check = RangeCheck(today.kernel, today.params, today.shape, today.device, snapshot)
    for sizes in check.refused:
        if before is not None and before.admits(today.shape.values | sizes):
            return f"today's plan no longer takes {format_pairs(sizes)}"
    run_checks(backend, [check])
    if check.failure is None:
        return None
    return f"at {format_pairs(check.failed_at)}, today's kernel ended as {_describe(check.failure)}"


def _validation_failure(today: Today, backend: Backend) -> CandidateError | None:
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


def _against_stored_time(result: GateResult, times: SideTimes, terms: Terms) -> GateResult:
    if terms.absolute is None or result.failed:
        return result
    if not result.is_own_device:
        reason = f"--absolute needs the baseline's own device, {result.record.key.device.label}"
        return replace(result, verdict="inconclusive", reason=reason)
    now, stored = estimate(times.samples[TODAY], times.risk), result.record.time_ms
    if now.median <= stored * (1 + terms.absolute):
        return result
    is_clear = now.low > stored * (1 + terms.absolute)
    reason = f"it takes {now.median / stored - 1:.1%} more than the stored time"
    return replace(result, verdict="slower" if is_clear else "inconclusive", reason=reason)


def _retimed(result: GateResult, times: SideTimes, backend: Backend) -> Record:
    """On another device, the stored times are scaled by the ratio that was measured."""
    record = result.accepted or result.record
    if result.is_own_device:
        samples = times.samples[TODAY][-_KEPT_SAMPLES:]
        key = replace(record.key, device=backend.device)
        record = replace(record, key=key, timing_method=backend.timing_method)
    else:
        ratio = times.ratio(TODAY).median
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
