"""Several shapes posing as one, so that the ordinary loop can tune one setting for them all.

A combined plan is the shapes' own plans end to end. It is never launched: it gives a trial a hash
that changes with any of them, and CombinedBackend runs the parts.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tuner.definition.constraints import Constraints
from tuner.definition.grid import Grid
from tuner.definition.kernel import Algorithm, Kernel, Work
from tuner.definition.parameters import ALGORITHM, Parameter, Params, Rule
from tuner.definition.plan import Plan
from tuner.definition.problem import Problem
from tuner.definition.shape import Shape
from tuner.definition.space import Narrowing, Space
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.measure.backend import Backend, Bench, CandidateError, Schedule, distinct_builds
from tuner.measure.evaluator import MOST_RUNS, Evaluator


@dataclass(frozen=True)
class Member:
    space: Space
    weight: float = 1.0
    least_speed_up: float = 0.0
    """A winner must reach this share of the default's speed here, however good its mean is."""


@dataclass(frozen=True, eq=False)
class CombinedPlan(Plan):
    params: Params | None = None
    parts: Sequence[Plan] = ()


class CombinedSpace(Space):
    """The configurations that are valid for every member. Its shape is the largest one's."""

    def __init__(self, members: Sequence[Member], narrowing: Narrowing | None = None) -> None:
        self.members = members
        self.largest = max((member.space for member in members), key=_size)
        kernel, shapes = self.largest.kernel, [member.space.shape for member in members]
        device = self.largest.device
        algorithms = [_for_all(each, shapes, device) for each in kernel.algorithms]
        if not any(each.offered(shapes[0], device) for each in algorithms):
            raise InputError(f"no algorithm of {kernel.name} runs all these shapes; split the file")
        self._given = narrowing or {}
        narrowing = kernel.shared_narrowing(shapes, self._given)
        super().__init__(
            _posing(kernel, algorithms, members), self.largest.shape, device, narrowing
        )
        if kernel.one_setting:  # the stock setting is the default, however the space is narrowed
            stock = Grid(algorithms[0], self.shape, device)
            others = [grid for grid in self.grids if grid.algorithm.name != stock.algorithm.name]
            self.grids, self.default = [stock, *others], {ALGORITHM: stock.algorithm.name}
        _ = self.default  # refuses an empty space before anything is stored

    def at(self, shape: Shape) -> "CombinedSpace":
        member = Member(self.largest.at(shape))
        return CombinedSpace([member], self._given).under(self.constraints)

    def plan(self, params: Params) -> CombinedPlan:  # type: ignore[override]
        parts = [member.space.plan(params) for member in self.members]
        steps = [
            replace(step, options=(*step.options, f"{member.space.shape} x {member.weight!r}"))
            for member, part in zip(self.members, parts, strict=True)
            for step in part.steps
        ]
        return CombinedPlan(steps, (), params, parts)

    def allows(self, params: Params) -> bool:  # type: ignore[override]
        algorithm = self.kernel.algorithm_of(params)
        return not self.constraints.portable or all(
            self.constraints.allows_code(algorithm, part) for part in self.plan(params).parts
        )

    def _check(self, constraints: Constraints) -> None:
        for member in self.members:
            constraints.check_applies(member.space.kernel, member.space.shape)


class CombinedBench:
    """A plan passes if every part does, and its time is their weighted geometric mean."""

    def __init__(self, members: Sequence[Member], benches: Sequence[Bench]) -> None:
        self._members, self.benches = members, benches
        self.fastest: list[tuple[float, Params]] = [(math.inf, {}) for _ in members]
        """For each member, the quickest reading so far and the configuration that gave it."""

    def check(self, plan: Plan, patience: float | None = None) -> float:
        errors = []
        for member, bench, part in zip(self._members, self.benches, _parts(plan), strict=True):
            try:
                errors.append(bench.check(part))
            except CandidateError as failure:
                raise failure.reworded(f"{failure.message} (at {member.space.shape})") from None
        return max(errors)

    def time(self, schedule: Schedule) -> list[float]:
        columns = [
            bench.time([(_parts(plan)[index], self._runs(index, runs)) for plan, runs in schedule])
            for index, bench in enumerate(self.benches)
        ]
        for index, times in enumerate(columns):
            plan = schedule[times.index(min(times))][0]
            if min(times) < self.fastest[index][0] and isinstance(plan, CombinedPlan):
                self.fastest[index] = min(times), plan.params or {}
        return [weighted_mean(self._members, row) for row in zip(*columns, strict=True)]

    @property
    def stalled_share(self) -> float:
        return max(bench.stalled_share for bench in self.benches)

    def forget_stalls(self) -> None:
        for bench in self.benches:
            bench.forget_stalls()

    def check_guards(self) -> None:
        for bench in self.benches:
            bench.check_guards()

    def close(self) -> None:
        """The back end closes the members' benches, which outlive the search."""

    def _runs(self, index: int, runs: int) -> int:
        """`runs` suits the mean time; a member's sample should last as long, whatever its size."""
        times = [time_ms for time_ms, _ in self.fastest]
        if runs == 1 or math.inf in times:
            return runs
        scaled = round(runs * weighted_mean(self._members, times) / times[index])
        return max(1, min(MOST_RUNS, scaled))


class CombinedBackend:
    def __init__(self, inner: Backend, space: CombinedSpace, seed: int) -> None:
        self.device, self._inner = inner.device, inner
        self._members, self._seed = space.members, seed
        self._waiting: dict[Plan, list[Plan]] = {}
        self._failures: dict[Plan, CandidateError] = {}
        self._bench: CombinedBench | None = None
        self._builds = len(distinct_builds(_parts(space.plan(space.default))))

    @property
    def timing_method(self) -> str:
        return self._inner.timing_method

    def capacity(self) -> int:
        return math.ceil(max(0, self._inner.capacity()) / self._builds)

    def submit(self, plan: Plan, patience: float = math.inf) -> None:
        self._waiting[plan] = distinct_builds(_parts(plan))
        for part in self._waiting[plan]:
            self._inner.submit(part, patience)

    def build_seconds(self, plan: Plan) -> float:
        return sum(map(self._inner.build_seconds, _parts(plan))) / self._builds

    def next_built(self, deadline: float | None) -> tuple[Plan, CandidateError | None] | None:
        while built := self._inner.next_built(deadline):
            part, failure = built
            plan = next(plan for plan, parts in self._waiting.items() if part in parts)
            self._waiting[plan].remove(part)
            if failure is not None:
                self._failures[plan] = failure
            if not self._waiting[plan]:
                del self._waiting[plan]
                return plan, self._failures.pop(plan, None)
        return None

    def withdraw(self) -> None:
        self._inner.withdraw()
        self._waiting.clear()

    def keep_only(self, plans: Sequence[Plan]) -> None:
        self._inner.keep_only([part for plan in (*plans, *self._waiting) for part in _parts(plan)])

    def open(self, problem: Problem, default: Plan) -> CombinedBench:
        return self._opened()

    def member_evaluators(self) -> list[Evaluator]:
        """For each member by itself, on the data that the search used."""
        return [Evaluator(self._inner, bench) for bench in self._opened().benches]

    def fastest_params(self) -> list[Params]:
        """For each member, the configuration with the quickest reading; empty if none was timed."""
        return [params for _, params in self._opened().fastest]

    def _opened(self) -> CombinedBench:
        if self._bench is None:
            spaces = [member.space for member in self._members]
            problems = (space.problem(self._seed) for space in spaces)
            defaults = (space.plan(space.default) for space in spaces)
            benches = list(map(self._inner.open, problems, defaults))
            self._bench = CombinedBench(self._members, benches)
        return self._bench

    def restart(self) -> None:
        self._inner.restart()

    def close(self) -> None:
        for bench in self._bench.benches if self._bench else ():
            bench.close()


def weighted_mean(members: Sequence[Member], values: Sequence[float]) -> float:
    """The geometric mean."""
    logs = (member.weight * math.log(v) for member, v in zip(members, values, strict=True))
    return math.exp(sum(logs) / sum(member.weight for member in members))


def _parts(plan: Plan) -> Sequence[Plan]:
    assert isinstance(plan, CombinedPlan)
    return plan.parts


def _size(space: Space) -> tuple[int, int]:
    work = space.kernel.work(space.shape)
    return work.flops, sum(array.bytes for array in space.kernel.arrays(space.shape).values())


def _for_all(algorithm: Algorithm, shapes: Sequence[Shape], device: Device) -> Algorithm:
    offered = all(algorithm.offered(shape, device) for shape in shapes)
    suits = offered and all(algorithm.suits(shape, device) for shape in shapes)

    def common(parameter: Parameter) -> Parameter:
        first, *others = (parameter.values_for(shape, device) for shape in shapes)
        return replace(parameter, values=[v for v in first if all(v in each for each in others)])

    def everywhere(rule: Rule) -> Rule:
        return replace(rule, holds=lambda c, s, d: all(rule.holds(c, each, d) for each in shapes))

    def starts(largest: Shape, device: Device) -> list[Params]:
        lists = [list(algorithm.starts(shape, device)) for shape in (largest, *shapes)]
        ranks = range(max(map(len, lists)))
        turns = (dict(each[rank]) for rank in ranks for each in lists if rank < len(each))
        return list({str(start): start for start in turns}.values())[:24]

    parameters = list(map(common, algorithm.parameters)) if offered else []
    usable = offered and all(parameter.values for parameter in parameters)
    return replace(
        algorithm,
        parameters=parameters,
        rules=list(map(everywhere, algorithm.rules)),
        offered=lambda s, d: usable,
        suits=lambda s, d: suits,
        starts=starts,
    )


def _posing(kernel: Kernel, algorithms: Sequence[Algorithm], members: Sequence[Member]) -> Kernel:
    """It has no data of its own, and its work is the mean that goes with the mean time."""
    works = [kernel.work(member.space.shape) for member in members]
    flops, moved = (
        round(weighted_mean(members, amounts)) if all(amounts) else 0
        for amounts in ([work.flops for work in works], [work.bytes for work in works])
    )
    work = Work(flops, moved)
    return Kernel(kernel.name, algorithms, lambda s: {}, work=lambda s: work, cache=kernel.cache)
