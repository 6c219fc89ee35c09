"""Runs one configuration, and gathers what `tune explain` says of it."""

import statistics
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tuner.definition.kernel import Kernel
from tuner.definition.parameters import Params
from tuner.definition.plan import Buffer, Plan
from tuner.definition.shape import Shape, Value
from tuner.definition.space import Narrowing, Space
from tuner.devices.discovery import LocalDevice
from tuner.errors import InputError
from tuner.explain.mistakes import Mistake, describe
from tuner.explain.resources import Resources, causes, resources_of
from tuner.measure.backend import CandidateError
from tuner.measure.evaluator import Evaluator
from tuner.measure.opencl import OpenCLBackend, WorkerBench
from tuner.report.peaks import Peaks, measures_of, peaks_for
from tuner.runtime.lookup import choices
from tuner.source.macros import NAME
from tuner.source.signature import declarations
from tuner.store.measurements import COPY
from tuner.store.reader import Reader
from tuner.tuning.budget import check_feasible, key_of

_SAMPLING_MS = 300.0
_NEAR_A_LIMIT = 0.75  # then nothing else is worth blaming
_FAR_FROM_A_LIMIT = 0.35
_LAUNCH_BOUND_MS = 0.01


@dataclass(frozen=True)
class Limit:
    name: str
    """`compute` or `bandwidth`."""
    rate: float
    peak: float
    """Both in GFLOPS or GB/s."""


@dataclass(frozen=True)
class Change:
    """One parameter, one step away."""

    value: Value
    outcome: float | str
    """Its time over this configuration's, or else its status, `untried` or `invalid`."""


@dataclass(frozen=True)
class Sensitivity:
    name: str
    lower: Change | None
    higher: Change | None
    is_at_edge: bool
    """Whether it is the least or the largest of three or more numbers."""


@dataclass
class Explanation:
    params: Params
    status: str = "ok"
    message: str = ""
    time_ms: float | None = None
    error: float | None = None
    error_limit: float = 0.0
    limits: list[Limit] = field(default_factory=list)
    launches: list[Resources] = field(default_factory=list)
    parameters: list[Sensitivity] = field(default_factory=list)
    mistakes: list[Mistake] = field(default_factory=list)
    causes: list[str] = field(default_factory=list)


def usual_shape(kernel: Kernel, local: LocalDevice, precision: str | None, path: Path) -> Shape:
    """That of the newest winner on the device, or else the definition's first."""
    first = kernel.usual_shapes(local.description, precision)[0]
    with Reader(path) as reader:
        records = reader.records(kernel.name, first.precision, device=local.description)
    for record in sorted(records, key=lambda each: each.created_at, reverse=True):
        with suppress(InputError):
            return kernel.shape(kernel.shape(record.key.shape).values, first.precision)
    return first


def configuration(space: Space, changes: Narrowing, path: Path) -> tuple[Params, str]:
    """What a lookup gives, with the changes; and where it comes from."""
    kernel, shape, device = space.kernel, space.shape, space.device
    choice = next(choices(kernel, shape, device, path, space.constraints))
    if not changes:
        return choice.params, choice.match
    if several := [name for name, values in changes.items() if len(values) > 1]:
        raise InputError(f"tune explain runs one configuration; give {several[0]} one value")
    narrowed = Space(kernel, shape, device, changes)
    for grid in (each for each in narrowed.grids if each.algorithm.owns(choice.params)):
        if rule := grid.broken_rule(row := grid.closest_row(choice.params)):
            raise InputError(f"with --set, the configuration breaks the rule {rule.name}; set more")
        return grid.params(row), "set"
    return narrowed.default, "set"


def explain(
    space: Space,
    params: Params,
    local: LocalDevice,
    backend: OpenCLBackend,
    path: Path,
    say: Callable[[str], None],
) -> Explanation:
    check_feasible(space)
    plan, problem = space.plan(params), space.problem()
    found = Explanation(params, error_limit=problem.error_limit)
    found.parameters = _sensitivities(space, params, path)
    try:
        built = dict(zip(plan.programs, backend.binaries(plan), strict=True))
        found.launches = [
            resources_of(step, told, built[step.program], space.device)
            for step, (told, _) in zip(plan.steps, backend.inspect(plan), strict=True)
        ]
        bench = backend.open(problem, space.plan(space.default))
        with Evaluator(backend, bench) as evaluator:
            _run(found, plan, evaluator, bench)
    except CandidateError as failure:
        found.status, found.message, found.error = failure.status, failure.message, failure.error
    if found.time_ms:
        work = space.kernel.work(space.shape)
        moved = work.bytes or sum(each.bytes for each in problem.arrays.values())
        amounts = measures_of(space.shape.precision, work.flops, moved)
        peaks = peaks_for(path, local.description, amounts, say)
        found.limits = _limits(amounts, peaks, space, found.time_ms)
        if all(each.rate < _NEAR_A_LIMIT * each.peak for each in found.limits):
            found.causes = [c for each in found.launches for c in causes(each, space.device)]
            found.causes += _distance_from_limits(found, bool(work.flops))
    return found


def _run(found: Explanation, plan: Plan, evaluator: Evaluator, bench: WorkerBench) -> None:
    try:
        found.error = evaluator.check(plan)
    except CandidateError as failure:
        names = _declared_names(plan)
        with suppress(CandidateError):
            misses = bench.misses(plan) if failure.status == "wrong" else {}
            described = (describe(names.get(name, name), each) for name, each in misses.items())
            found.mistakes = list(filter(None, described))
        found.causes = _why_wrong(found.mistakes, failure)
        raise
    once = evaluator.rough_ms(plan)
    count = max(3, min(25, int(_SAMPLING_MS / once)))
    found.time_ms = statistics.median(
        evaluator.time([(plan, evaluator.runs_per_sample(once))] * count)
    )


def _why_wrong(mistakes: Sequence[Mistake], failure: CandidateError) -> list[str]:
    places = [place for each in mistakes for place in each.where]
    if "outside the bounds" in failure.message or any(p.startswith("the last") for p in places):
        return ["the fault lies at an edge, so check the guard of the last, partial tile"]
    worst = max((element.error for each in mistakes for element in each.worst), default=1.0)
    if worst < 0.02 and not any(each.unwritten for each in mistakes):
        return [
            f"no value is more than {worst:.2g} off, as with rounding or a native_ function; if "
            "that is accurate enough, the tolerance is too tight"
        ]
    return []


def _declared_names(plan: Plan) -> dict[str, str]:
    names = {}
    for step in plan.steps:
        for text, arg in zip(declarations(step.source, step.entry), step.args, strict=False):
            if isinstance(arg, Buffer) and arg.name.startswith("arg") and NAME.search(text):
                names[arg.name] = NAME.findall(text)[-1]
    return names


def _limits(amounts: dict[str, int], peaks: Peaks, space: Space, time_ms: float) -> list[Limit]:
    """The one that binds comes first."""
    limits = [
        Limit("bandwidth" if measure == COPY else "compute", amount / time_ms / 1e6, peak.rate)
        for measure, amount in amounts.items()
        if (peak := peaks.find(space.device, measure))
    ]
    return sorted(limits, key=lambda each: -each.rate / each.peak)


def _distance_from_limits(found: Explanation, has_flops: bool) -> list[str]:
    if found.causes or not found.limits or not found.time_ms:
        return []
    first = found.limits[0]
    if first.rate > _FAR_FROM_A_LIMIT * first.peak:
        return []
    if found.time_ms < _LAUNCH_BOUND_MS:
        return ["it is so short that the launch itself takes much of the time"]
    if first.name == "compute":
        return ["it is far from the compute limit; look for dependent operations, or scalar code"]
    unknown = "" if has_flops else "; or declare work=, as its arithmetic is not counted"
    return [f"it is far from the bandwidth limit; look for strided or repeated reads{unknown}"]


def _sensitivities(space: Space, params: Params, path: Path) -> list[Sensitivity]:
    if (point := space.point(params)) is None:
        return []
    grid, row = space.grids[point[0]], point[1]
    with Reader(path) as reader:
        trials = {
            each.plan_hash: each
            for each in reader.trials(key_of(space).of_trials)
            if each.driver == space.device.driver
        }
    own = trials.get(space.plan(params).hash)

    def change(column: int, place: int) -> Change | None:
        if not 0 <= place < grid.sizes[column]:
            return None
        index = orders[column][place]
        other, value = (*row[:column], index, *row[column + 1 :]), grid.values[column][index]
        if grid.broken_rule(other):
            return Change(value, "invalid")
        trial = trials.get(space.plan(grid.params(other)).hash)
        if trial and trial.time_ms and own and own.time_ms:
            return Change(value, trial.time_ms / own.time_ms)
        return Change(value, trial.status if trial else "untried")

    orders, found = [grid.order(column) for column in range(len(row))], []
    for column, name in enumerate(grid.names):
        place = orders[column].index(row[column])
        lower, higher = change(column, place - 1), change(column, place + 1)
        is_size = grid.sizes[column] > 2 and isinstance(params[name], int | float)
        # No size lies below 1.
        is_at_edge = is_size and (not higher or (not lower and params[name] not in (0, 1)))
        if lower or higher:
            found.append(Sensitivity(name, lower, higher, is_at_edge))
    return found
