"""`tune clblast`: every family in every precision, and then all the winners together."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

from tuner.clblast.calls import Setting
from tuner.clblast.families import FAMILIES, PRECISION_CODES, PREFIX, Family, Overrides
from tuner.clblast.library import has_routine
from tuner.clblast.overrides import by_precision
from tuner.definition.constraints import Constraints
from tuner.definition.parameters import ALGORITHM
from tuner.definition.registry import installed_kernel
from tuner.definition.shape import Shape
from tuner.definition.space import Narrowing, Space
from tuner.devices.device import Device
from tuner.errors import InputError, TunerError, unknown
from tuner.measure.backend import Backend, CandidateError, build_all
from tuner.measure.evaluator import Evaluator
from tuner.measure.statistics import estimate, paired_ratio
from tuner.text import format_pairs
from tuner.tuning.budget import Comparison, Effort, Observer, Progress, Result
from tuner.tuning.campaign import Campaign, Refuse
from tuner.tuning.request import Request
from tuner.tuning.task import Task
from tuner.tuning.task_store import TaskStore

USUAL_SECONDS = 600.0
_PRECISIONS = ("fp32", "fp64", "fp16", "complex64", "complex128")
# Programs spend most of their time in products, which also gain most from tuning.
_WEIGHTS = {"xgemm": 8.0, "xgemm_direct": 5.0, "gemm_routine": 3.0, "xconvgemm": 2.0}
_FP32_WEIGHT = 4.0
_LEAST_PRODUCT_TRIALS = 16
_LEAST_TRIALS = 4
_LEAST_RATIO = 0.97
_COMPARISON_SECONDS = 0.5
_CALLS = {"gemm": "omatcopy", "trsv": "gemv"}
# The threshold is gemm_routine's to find, so this family times its own kernel alone.
_ALONE: dict[str, tuple[dict[str, int], Narrowing]] = {
    "xgemm": ({"indirect": 1}, {ALGORITHM: ["indirect"]})
}
_Judge = Callable[[Sequence[Result]], Comparison | str]


def suite_campaign(request: Request) -> Campaign:
    """`--trials` counts for each family."""
    if request.set or request.portable or request.max_error is not None or request.objective:
        raise InputError("--set and the constraints belong to one kernel; name it, as clblast:NAME")
    precisions = [request.precision.lower()] if request.precision else _PRECISIONS
    if precisions[0] not in PRECISION_CODES:
        raise unknown("precision", precisions[0], _PRECISIONS)
    if request.library is not None:
        installed_kernel(f"{PREFIX}xgemm").use_library(request.library)

    def tasks_on(device: Device, refuse: Refuse) -> Iterator[Task]:
        for precision in precisions:
            tasks: dict[str, Task] = {}
            for family in FAMILIES.values():
                try:
                    task = _family_task(family, precision, device, request.constraints)
                    after = [tasks[name] for name in family.after if name in tasks]
                    tasks[family.name] = replace(task, after=after).checked()
                except InputError as error:
                    refuse(InputError(f"{PREFIX}{family.name} {precision}: {error}"))
            yield from tasks.values()
            if first := next(iter(tasks.values()), None):
                yield _Together(
                    first.kernel,
                    first.shapes,
                    device,
                    constraints=request.constraints,
                    after=list(tasks.values()),
                    is_closing=True,
                )

    return Campaign(tasks_on, USUAL_SECONDS, total_trials=False, noun="kernel")


def _family_task(family: Family, precision: str, device: Device, constraints: Constraints) -> Task:
    if not has_routine(family.routine, precision):
        raise InputError(f"CLBlast has no {family.routine} in {precision}")
    kernel = installed_kernel(PREFIX + family.name)
    fields, narrowing = _ALONE.get(family.name, ({}, {}))
    shapes = (kernel.shape({**each, **fields}, precision) for each in kernel.default_shapes(device))
    return _FamilyTask(
        kernel,
        dict.fromkeys(shapes, 1.0),
        device,
        narrowing=narrowing,
        constraints=constraints,
        shared=True,
        least_speed_up=_LEAST_RATIO,
        weight=_WEIGHTS.get(family.name, 1.0) * (_FP32_WEIGHT if precision == "fp32" else 1.0),
        least_trials=_LEAST_PRODUCT_TRIALS if family.routine == "gemm" else _LEAST_TRIALS,
    )


class _FamilyTask(Task):
    def __str__(self) -> str:
        return f"{self.kernel.name} {self.space.shape.precision} on {self.device.label}"

    def following(self, results: Sequence[Result]) -> Self:
        """It is timed with the winners of the families that its routine calls."""
        tuned = _overrides(results)
        before = [name for name in _family(self.kernel.name).after if name in tuned]
        if not before:
            return self
        fixed = {name: [value] for each in before for name, value in tuned[each].items()}
        return replace(self, narrowing={ALGORITHM: ["_".join(["after", *before])], **fixed})


@dataclass(frozen=True, eq=False)
class _Together(Task):
    """Times each routine with all of one precision's winners, and deletes any that does harm."""

    results: Sequence[Result] = ()

    def __str__(self) -> str:
        precision = self.space.shape.precision
        return f"comparing each {precision} routine with the stock library on {self.device.label}"

    def following(self, results: Sequence[Result]) -> Self:
        return replace(self, results=results)

    def run(
        self, backend: Backend, effort: Effort, store: TaskStore, observe: Observer
    ) -> list[Result]:
        results = {_family(each.record.key.kernel).name: each for each in self.results}
        problems = [(name, space) for name in results for space in self._spaces(FAMILIES[name])]
        # Half of the time is for the builds and the checks.
        affordable = (effort.seconds or float("inf")) / (2 * max(1, len(problems)))
        seconds = min(_COMPARISON_SECONDS, affordable)
        rows: dict[Space, Comparison] = {}
        while waiting := [each for each in problems if each[1] not in rows]:
            name, space = waiting[0]
            observe(Progress("timing", len(rows) / len(problems), []))
            read = [results[each] for each in results if _reads(name, each)]
            judge = partial(_judged, backend, FAMILIES[name], space, seconds)
            if isinstance(outcome := judge(read), Comparison):
                rows[space] = outcome
                continue
            blamed = _family(_culprit(read, results[name], judge).record.key.kernel).name
            store.withdraw(results[blamed].record)
            results[blamed] = replace(results[blamed], stored=False, withdrawn=outcome)
            rows = {s: rows[s] for each, s in problems if s in rows and not _reads(each, blamed)}
        return [
            replace(result, comparisons=[rows[s] for each, s in problems if each == name])
            for name, result in results.items()
        ]

    def _spaces(self, family: Family) -> list[Space]:
        task = _family_task(family, self.space.shape.precision, self.device, self.constraints)
        spaces = (Space(task.kernel, shape, self.device) for shape in task.shapes)
        return [space.under(self.constraints) for space in spaces]


def _family(kernel: str) -> Family:
    return FAMILIES[kernel.removeprefix(PREFIX)]


def _culprit(read: Sequence[Result], own: Result, judge: _Judge) -> Result:
    """The winner without which the harm is gone. Failing that, the call's own goes first."""
    winners = (each for each in read if each.stored and not each.is_default)
    suspects = sorted(winners, key=lambda each: each is not own)
    for suspect in suspects if len(suspects) > 1 else ():
        if isinstance(judge([each for each in suspects if each is not suspect]), Comparison):
            return suspect
    return suspects[0]


def _reads(family: str, other: str) -> bool:
    """Whether the family's routine runs kernels with the other's parameters."""
    routine = FAMILIES[family].routine
    return FAMILIES[other].routine in (routine, _CALLS.get(routine))


def _overrides(results: Sequence[Result]) -> Overrides:
    """The results have one precision."""
    settings = by_precision(result.record for result in results if result.stored)
    return next(iter(settings.values()), {})


def _judged(
    backend: Backend, family: Family, space: Space, seconds: float, results: Sequence[Result]
) -> Comparison | str:
    """The comparison, or else the harm that the winners do."""
    tuned = _overrides(results)
    call = f"{family.routine} {format_pairs(_sizes(space.shape))}"
    try:
        for _ in range(2):  # a loss counts only if a second race shows it too
            row = _compared(backend, family, space, tuned, seconds)
            if row.speed_up >= _LEAST_RATIO or row.speed_up_ci[1] >= 1:
                return row
    except CandidateError as failure:
        if not tuned:
            raise TunerError(f"{call} fails in the stock library: {failure.summary}") from failure
        return f"{call} ended as {failure.status}"
    return f"{call} ran at {row.speed_up:.2f}x"


def _sizes(shape: Shape) -> dict[str, int | str]:
    return {n: v for n, v in shape.canonical.items() if n not in ("indirect", "beta_zero")}


def _compared(
    backend: Backend, family: Family, space: Space, tuned: Overrides, seconds: float
) -> Comparison:
    """The call as a program makes it, with nothing that steers it to one kernel."""
    shape, args = space.shape, space.plan(space.default).steps[0].args
    settings = [{}, tuned] if tuned else [{}]
    plans = [Setting(family.routine, shape.precision, each).plan(args) for each in settings]
    build_all(backend, plans)
    with Evaluator.open(backend, space.problem(), plans[0]) as evaluator:
        finalists = evaluator.compare(plans, seconds)
    before, after = finalists[plans[0]].samples, finalists[plans[-1]].samples
    ratio = paired_ratio(before, after)
    stock_ms = estimate(before).median
    return Comparison(
        family.routine, _sizes(shape), stock_ms, ratio.median, (ratio.low, ratio.high)
    )
