"""`tune clblast`: every family and precision within one budget, then all the winners together."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tuner.clblast.calls import Setting
from tuner.clblast.definition import ClblastKernel
from tuner.clblast.families import FAMILIES, PRECISION_CODES, PREFIX, Family, Overrides
from tuner.clblast.library import has_routine
from tuner.clblast.overrides import by_precision
from tuner.definition.parameters import ALGORITHM
from tuner.definition.registry import installed_kernel
from tuner.definition.shape import Shape, format_pairs
from tuner.definition.space import Narrowing, Space
from tuner.devices.device import Device
from tuner.errors import InputError, NoWinnerError, TunerError, unknown
from tuner.measure.backend import Backend, CandidateError, build_all
from tuner.measure.evaluator import Evaluator
from tuner.measure.statistics import estimate, paired_ratio
from tuner.store.records import Trial
from tuner.tuning.budget import Effort, Progress, Result, check_feasible
from tuner.tuning.combined import CombinedSpace
from tuner.tuning.library import Comparison, LibraryOutcome
from tuner.tuning.request import LEAST_SECONDS, Request, spaces_of
from tuner.tuning.session import Session, Watch

# Of the budget: when the survey ends, and when the searches do. The comparison has the rest.
_SURVEYED, _SEARCHED = 0.25, 0.95
_LEAST_SEARCHED = 0.5  # of the time that is left, however long the validations may take
_SURVEY_TRIALS = 6
_LEAST_GAIN = 0.1
_LEAST_RATIO = 0.97
_COMPARISON_SECONDS = 0.5
_PRECISIONS = ("fp32", "fp64", "fp16", "complex64", "complex128")
_CALLS = {"gemm": "omatcopy", "trsv": "gemv"}
# The threshold is gemm_routine's to find, so this family times its own kernel alone.
_ALONE: dict[str, tuple[dict[str, int], Narrowing]] = {
    "xgemm": ({"indirect": 1}, {ALGORITHM: ["indirect"]})
}


@dataclass(eq=False)
class _Job:
    """One family in one precision."""

    family: Family
    request: Request
    members: list[Space]
    seconds_a_trial: float = 1.0
    result: Result | None = None

    def __str__(self) -> str:
        return f"{PREFIX}{self.family.name} {self.precision}"

    @property
    def precision(self) -> str:
        return self.members[0].shape.precision

    @property
    def has_winner(self) -> bool:
        return bool(self.result and self.result.stored and not self.result.is_default)

    def reads(self, other: "_Job") -> bool:
        """Whether its routine runs kernels with the other's parameters."""
        routines = self.family.routine, _CALLS.get(self.family.routine)
        return other.precision == self.precision and other.family.routine in routines

    def space(self, tuned: Overrides) -> CombinedSpace:
        """Beside the winners of the families that it comes after."""
        before = [name for name in self.family.after if name in tuned]
        fixed = {name: [value] for each in before for name, value in tuned[each].items()}
        narrowing: Narrowing = (
            {ALGORITHM: ["_".join(["after", *before])], **fixed} if before else {}
        )
        request = replace(self.request, narrowing=narrowing or self.request.narrowing)
        return request.shared_space(self.members)


def tune_suite(request: Request, watch: Watch, note: Callable[[str], None]) -> LibraryOutcome:
    started, target = time.monotonic(), request.target()
    jobs = list(_jobs(request, target.description, note))
    if not jobs:
        raise InputError(f"{target.description.label} can run no family in {request.precision}")
    with Session(target, jobs[0].members, request.limits, request.database) as session:
        suite = _Suite(session, jobs, request.effort, started, watch)
        failures = suite.tune()
        with watch("comparing each routine with the stock library") as observe:
            comparisons = suite.compare(lambda done: observe(Progress("timing", done, [])), note)
    return LibraryOutcome([job.result for job in jobs if job.result], failures, comparisons)


def _jobs(request: Request, device: Device, note: Callable[[str], None]) -> Iterator[_Job]:
    asked = request.precision and request.precision.lower()
    if asked and asked not in PRECISION_CODES:
        raise unknown("precision", asked, _PRECISIONS)
    for precision in [asked] if asked else _PRECISIONS:
        for family in FAMILIES.values():
            kernel = installed_kernel(PREFIX + family.name)
            assert isinstance(kernel, ClblastKernel)
            fields, narrowing = _ALONE.get(family.name, ({}, {}))
            try:
                if not has_routine(family.routine, precision):
                    raise InputError(f"CLBlast has no {family.routine} in {precision}")
                given = kernel.default_shapes(device)
                shapes = [kernel.shape({**each, **fields}, precision) for each in given]
                members = spaces_of(kernel, device, precision, shapes)
                for member in members:
                    check_feasible(member)
            except InputError as error:
                note(f"left out {kernel.name} {precision}: {str(error).partition(';')[0]}")
                continue
            yield _Job(family, replace(request, kernel=kernel, narrowing=narrowing), members)


class _Suite:
    def __init__(
        self, session: Session, jobs: list[_Job], effort: Effort, started: float, watch: Watch
    ) -> None:
        self._session, self._jobs, self._effort = session, jobs, effort
        self._started, self._watch = started, watch

    def tune(self) -> list[TunerError]:
        """A run that was cut short goes on with the families that it left without a winner."""
        spaces = {job: job.space({}) for job in self._jobs}
        done = [job for job, space in spaces.items() if self._session.has_shared_winner(space)]
        waiting = [job for job in self._jobs if job not in done] or self._jobs
        trials = self._survey({job: spaces[job] for job in waiting if not job.family.after})
        weights = {job: _weight(job, spaces[job], trials.get(job, [])) for job in waiting}
        # Validation compiles each routine that reads a winner, after the search's own time.
        costs = {job: job.seconds_a_trial * _validated_routines(spaces[job]) for job in waiting}
        failures: list[TunerError] = []
        for number, job in enumerate(self._jobs, 1):
            effort = self._share(job, weights, sum(costs[each] for each in weights))
            space = job.space(self._winners(job.precision))
            try:
                with self._watch(f"[{number}/{len(self._jobs)}] {job}") as observe:
                    job.result = self._session.tune_shared(space, effort, observe)
            except NoWinnerError as error:
                failures.append(NoWinnerError(f"{error} ({job.precision})"))
            weights.pop(job, None)
        return failures

    def _survey(self, spaces: dict[_Job, CombinedSpace]) -> dict[_Job, list[Trial]]:
        """A few trials of each show where there is most to gain."""
        found = {}
        with self._watch(f"trying a few configurations of {len(spaces)} families") as observe:
            for done, (job, space) in enumerate(spaces.items()):
                if not self._effort.seconds or (left := self._time_until(_SURVEYED)) <= 0:
                    break
                observe(Progress(str(job), done / len(spaces), []))
                trials = min(_SURVEY_TRIALS, self._effort.trials or _SURVEY_TRIALS)
                effort = replace(self._effort, seconds=left / (len(spaces) - done), trials=trials)
                begun = time.monotonic()
                history = self._session.survey_shared(space, effort)
                if history.new_trials:
                    job.seconds_a_trial = (time.monotonic() - begun) / history.new_trials
                found[job] = history.trials
        return found

    def _share(self, job: _Job, weights: dict[_Job, float], validating: float) -> Effort:
        if job not in weights:
            return replace(self._effort, search=False)
        if not self._effort.seconds:
            return self._effort
        left = self._time_until(_SEARCHED)
        share = (
            max(left - validating, _LEAST_SEARCHED * left) * weights[job] / sum(weights.values())
        )
        return replace(self._effort, seconds=max(LEAST_SECONDS, share))

    def _time_until(self, share: float) -> float:
        return self._started + share * (self._effort.seconds or math.inf) - time.monotonic()

    def _winners(self, precision: str) -> Overrides:
        records = (job.result.record for job in self._jobs if job.result and job.result.stored)
        return by_precision(records).get(precision, {})

    def compare(
        self, report: Callable[[float], None], note: Callable[[str], None]
    ) -> list[Comparison]:
        """A winner is taken back if, beside the others, it makes a routine slower or wrong."""
        problems = [(job, space) for job in self._jobs if job.result for space in job.members]
        rows: dict[Space, Comparison] = {}
        while waiting := [each for each in problems if each[1] not in rows]:
            (job, space), backend = waiting[0], self._session.backend
            report(len(rows) / len(problems))
            holders = [each for each in self._jobs if each.has_winner and job.reads(each)]
            tuned = by_precision(each.result.record for each in holders if each.result)
            timed = space.under(job.request.constraints)
            measure = partial(_compared, backend, job.family, timed, tuned.get(job.precision, {}))
            try:
                # A loss counts only if a second race shows it too.
                rows[space] = row if not _is_loss(row := measure()) else measure()
                harm = f"ran at {rows[space].speed_up:.2f}x" * _is_loss(rows[space])
            except CandidateError as failure:
                if not holders:
                    raise TunerError(
                        f"{job} fails in the stock library: {failure.summary}"
                    ) from failure
                backend.restart()
                harm = f"ended as {failure.status}"
            if harm:
                blamed = job if job in holders else holders[-1]
                call = f"{job.family.routine} {format_pairs(_sizes(space.shape))}"
                note(f"{blamed} keeps the stock setting, as {call} {harm}")
                assert blamed.result is not None
                self._session.withdraw(blamed.result.record)
                blamed.result = replace(blamed.result, stored=False)
                rows = {s: rows[s] for j, s in problems if s in rows and not j.reads(blamed)}
        return [rows[space] for _, space in problems]


def _is_loss(row: Comparison) -> bool:
    return row.speed_up < _LEAST_RATIO and row.speed_up_ci[1] < 1


def _validated_routines(space: CombinedSpace) -> int:
    return len({shape.values.get("routine") for _, shape in space.validation})


def _weight(job: _Job, space: CombinedSpace, trials: Sequence[Trial]) -> float:
    """More for a larger gain so far, for a larger space, and for slower trials."""
    stock = next((trial.time_ms for trial in trials if trial.params == space.default), None)
    gain = math.log(stock / min(t.time_ms for t in trials if t.time_ms)) if stock else 0.0
    size = math.log2(sum(grid.size for grid in space.grids))
    return (_LEAST_GAIN + math.sqrt(gain)) * size * math.sqrt(job.seconds_a_trial)


def _sizes(shape: Shape) -> dict[str, int | str]:
    return {n: v for n, v in shape.canonical.items() if n not in ("indirect", "beta_zero")}


def _compared(backend: Backend, family: Family, space: Space, tuned: Overrides) -> Comparison:
    """The call as a program makes it, with nothing that steers it to one kernel."""
    shape, args = space.shape, space.plan(space.default).steps[0].args
    plans = [Setting(family.routine, shape.precision, each).plan(args) for each in ({}, tuned)]
    plans = plans[: 1 + bool(tuned)]
    build_all(backend, plans)
    with Evaluator.open(backend, space.problem(), plans[0]) as evaluator:
        finalists = evaluator.compare(plans, _COMPARISON_SECONDS)
    samples = {plan: each.samples for plan, each in finalists.items()}
    ratio, before = paired_ratio(samples[plans[0]], samples[plans[-1]]), samples[plans[0]]
    return Comparison(
        family.routine,
        family.name,
        shape.precision,
        _sizes(shape),
        estimate(before).median,
        ratio.median,
        (ratio.low, ratio.high),
    )
