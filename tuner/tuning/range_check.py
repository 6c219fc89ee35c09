"""Checks configurations throughout their ranges, for tuning and for the gate.

A check costs time in proportion to its data, so a large range is checked at a few of its own sizes,
and for every remainder in a *miniature*: the same configuration on a small problem.
"""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from threadpoolctl import ThreadpoolController

from tuner.definition.kernel import Kernel, Values
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.problem import make_problem
from tuner.definition.shape import Range, Shape
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.measure.backend import Backend, CandidateError, build_all
from tuner.measure.evaluator import Evaluator
from tuner.tuning.partition import Box, Sizes
from tuner.tuning.remainders import WIDEST_VECTOR, Tiling, large_sizes, lowest_and_odd

# Costs count array elements, and not seconds, so that every machine chooses the same sizes.
_COST_OF_A_CHECK = 50_000
_FLOPS_AN_ELEMENT = 400
_ALLOWANCE = 20_000_000  # about a second
_ALLOWANCE_BESIDE_MINIATURE = 6_000_000
_SMALL_ENOUGH = 5 * _COST_OF_A_CHECK
_MEASURED = 16
_SAMPLED = 24
_WORTH_THREADS = 4_000_000
_UNITS = (256, 128, 64, 32, 16, 8, 4)


@dataclass(eq=False)
class _Series:
    """One plan, and the sizes to check it at."""

    kernel: Kernel
    shape: Shape
    plan: Plan
    reference: Callable[[Shape], Plan]
    sizes: list[Sizes] = field(default_factory=list)
    measured: int | None = 0
    """At how many of the first sizes the error counts, or None for all. The rest need only pass."""
    error: float = 0.0
    failure: CandidateError | None = None
    failed_at: Sizes = field(default_factory=dict)

    def at(self, sizes: Sizes) -> Shape:
        return self.kernel.shape(self.shape.values | sizes, self.shape.precision)

    def takes(self, sizes: Sizes) -> bool:
        """Whether a lookup could give the plan for these sizes."""
        assert self.plan.sizing is not None
        try:
            return self.plan.sizing.admits(self.at(sizes).values)
        except InputError:
            return False

    def cost(self, sizes: Sizes) -> int:
        shape = self.at(sizes)
        elements = sum(array.count for array in self.kernel.arrays(shape).values())
        return _COST_OF_A_CHECK + elements + self.kernel.work(shape).flops // _FLOPS_AN_ELEMENT

    def add(self, wanted: Iterable[Sizes], allowance: float = math.inf) -> bool:
        """Adds the sizes that fit in the allowance, and returns whether all did."""
        known, is_whole = {tuple(each.values()) for each in self.sizes}, True
        for sizes in wanted:
            if tuple(sizes.values()) in known or not self.takes(sizes):
                continue
            known.add(tuple(sizes.values()))
            if (cost := self.cost(sizes)) <= allowance:
                allowance -= cost
                self.sizes.append(sizes)
            else:
                is_whole = False
        return is_whole


class RangeCheck:
    """One configuration on a shape with ranges, planned for `device`; `run_checks` carries it out.

    `reference` gives a plan for one size, whose outputs are right if the kernel has no reference.
    """

    def __init__(
        self,
        kernel: Kernel,
        params: Params,
        shape: Shape,
        device: Device,
        reference: Callable[[Shape], Plan],
    ) -> None:
        self._params, self._device, self._reference = params, device, reference
        plan, box = kernel.plan(params, shape, device), shape.ranges
        self._tiling = Tiling(plan, params, box)
        self.own = _Series(kernel, shape, plan, reference, measured=_MEASURED)
        self._remainders = self._tiling.remainders(box, self.own.takes)
        extras = [*large_sizes(box), *self._tiling.long_run(box)]
        first = [*lowest_and_odd(box), *self._tiling.changes(box)]
        self._wanted = [*first, *extras]
        is_cheap = replace(self.own, sizes=[]).add([*self._remainders, *extras], _ALLOWANCE)
        # A kernel with no reference gets no miniature, as nothing gives its right results there.
        self.miniature = None if is_cheap or kernel.reference is None else self._miniature()
        self.own.add(first)
        if self.miniature is None:
            self.own.add(self._remainders)
        self.own.add(extras, _ALLOWANCE_BESIDE_MINIATURE if self.miniature else _ALLOWANCE)

    @property
    def error(self) -> float:
        """The largest at those of the range's own sizes where it is measured."""
        return self.own.error

    @property
    def failure(self) -> CandidateError | None:
        return self.own.failure

    @property
    def failed_at(self) -> Sizes:
        return self.own.failed_at

    @property
    def refused(self) -> list[Sizes]:
        """Sizes of the range that the plan's conditions rule out, and that get no check."""
        values, sizing = self.own.shape.values, self.own.plan.sizing
        assert sizing is not None
        return [sizes for sizes in self._wanted if not sizing.admits(values | sizes)]

    def give_up_miniature(self, failed_at: Sizes) -> None:
        """Checks the range's own sizes instead, starting with those like the one that failed."""

        def unlikeness(sizes: Sizes) -> int:
            return sum(
                (sizes[name] - failed_at[name]) % tile != 0
                for name, period in self._tiling.periods.items()
                for tile in (period, *_UNITS)
            )

        wanted = [*self._remainders, *self._wanted]
        self.own.sizes, self.miniature = [], None
        self.own.add(sorted(wanted, key=unlikeness))

    def _miniature(self) -> _Series | None:
        """The ranges move down by whole tiles. If that is not cheap, other sizes shrink too."""
        own, periods = self.own, self._tiling.periods
        box = {name: _moved_down(span, periods[name]) for name, span in own.shape.ranges.items()}
        best = self._series(box, {})
        if best is None or not _runs_alike(best.plan, own.plan, own.shape.values):
            box, best = own.shape.ranges, replace(own, sizes=[])  # small sizes take another branch
        fixed = {n: own.shape[n] for n in own.kernel.varying(own.shape) if n not in box}
        typical = {name: min(high, low + periods[name] // 2) for name, (low, high) in box.items()}
        for unit in _UNITS:
            if best.takes(typical) and best.cost(typical) <= _SMALL_ENOUGH:
                break
            smaller = {name: min(size, unit + size % unit) for name, size in fixed.items()}
            best = self._series(box, smaller) or best
        if best.shape.written == own.shape.written:
            return None
        best.add(self._tiling.remainders(box, best.takes))
        best.add(self._tiling.long_run(box), _ALLOWANCE - sum(map(best.cost, best.sizes)))
        return best

    def _series(self, box: Box, fixed: Values) -> _Series | None:
        """None if its plan differs too much from the range's own to stand in for it."""
        kernel, shape = self.own.kernel, self.own.shape
        ranges = {name: str(span) for name, span in box.items()}
        try:
            shape = kernel.shape({**shape.values, **fixed, **ranges}, shape.precision)
            plan = kernel.plan(self._params, shape, self._device)
        except InputError:
            return None
        series = _Series(kernel, shape, plan, self._reference)
        is_alike = _entries(plan) == _entries(self.own.plan) and not plan.obstacle(self._device)
        return series if is_alike and all(map(series.takes, lowest_and_odd(box))) else None


def run_checks(backend: Backend, checks: Sequence[RangeCheck], later: Iterable[Plan] = ()) -> None:
    """Afterwards each has its `error` or its `failure`. The `later` plans are only built."""
    series = _series_of(checks)
    build_all(backend, [*(each.plan for each in series), *later])
    _run(backend, _by_shape(series))
    # A plan need not be right outside its range, so only a failure inside it counts.
    doubted = []
    for each in checks:
        if each.miniature and each.miniature.failure and not each.failure:
            each.give_up_miniature(each.miniature.failed_at)
            doubted.append(each.own)
    _run(backend, _by_shape(doubted))


def expected_seconds(backend: Backend, checks: Sequence[RangeCheck]) -> float:
    """From a sample of their sizes, since sums that cancel make a check many times dearer."""
    series = _series_of(checks)
    build_all(backend, [each.plan for each in series])
    groups = _by_shape([replace(each) for each in series])  # the copies take the findings
    sample, started = groups[:: len(groups) // _SAMPLED + 1], time.monotonic()
    _run(backend, sample)
    return (time.monotonic() - started) * len(groups) / max(1, len(sample))


def _series_of(checks: Sequence[RangeCheck]) -> list[_Series]:
    return [*(each.own for each in checks), *filter(None, (each.miniature for each in checks))]


def _by_shape(all_series: Sequence[_Series]) -> list[list[tuple[_Series, Sizes]]]:
    """Making a size's data costs more than checking the plans on it."""
    groups: dict[str, list[tuple[_Series, Sizes]]] = {}
    for series in all_series:
        for sizes in series.sizes:
            groups.setdefault(str(series.at(sizes)), []).append((series, sizes))
    return list(groups.values())


def _run(backend: Backend, groups: Sequence[Sequence[tuple[_Series, Sizes]]]) -> None:
    pools = ThreadpoolController()
    for group in groups:
        if pending := [(series, sizes) for series, sizes in group if series.failure is None]:
            series, sizes = pending[0]
            # BLAS threads spin after each small reference, and take the cores from the worker.
            with pools.limit(limits=1 if series.cost(sizes) < _WORTH_THREADS else None):
                _check_one_shape(backend, pending)


def _check_one_shape(backend: Backend, group: Sequence[tuple[_Series, Sizes]]) -> None:
    first, sizes = group[0]
    shape = first.at(sizes)
    is_measured = any(at in series.sizes[: series.measured] for series, at in group)
    problem = replace(make_problem(first.kernel, shape), only_verdict=not is_measured)
    reference = first.reference(shape) if problem.expected is None else first.plan
    errors: dict[str, float] = {}
    with Evaluator.open(backend, problem, reference) as evaluator:
        for series, sizes in group:
            plan = series.plan.sized(shape.values)
            try:
                if plan.hash not in errors:
                    errors[plan.hash] = evaluator.check(plan)
                series.error = max(series.error, errors[plan.hash] if is_measured else 0)
            except CandidateError as failure:
                series.failure, series.failed_at = failure, sizes


def _moved_down(span: Range, period: int) -> Range:
    """A lower range with the same remainders, which still starts past the first whole tile."""
    unit = math.lcm(period, WIDEST_VECTOR)
    shift = max(0, (span.low - 1) // unit - 1) * unit
    return Range(span.low - shift, span.high - shift)


def _runs_alike(one: Plan, other: Plan, values: Values) -> bool:
    return one.sized(values).hash == other.sized(values).hash


def _entries(plan: Plan) -> list[tuple[str, str]]:
    return [(step.source, step.entry) for step in plan.steps]
