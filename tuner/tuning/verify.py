"""Runs random valid configurations on awkward shapes, and checks every result."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

import numpy as np

from tuner.definition.constraints import Constraints
from tuner.definition.kernel import Kernel
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.problem import make_problem
from tuner.definition.shape import PRECISIONS, Shape
from tuner.definition.sizes import FixedSizeError
from tuner.definition.space import Narrowing, Space
from tuner.devices.device import Device
from tuner.devices.discovery import select_device
from tuner.errors import InputError
from tuner.measure.backend import Backend, CandidateError, built_plans
from tuner.measure.evaluator import Evaluator
from tuner.measure.opencl import OpenCLBackend
from tuner.measure.remote import Target, backend_on
from tuner.measure.workers import Limits
from tuner.store.records import Status
from tuner.tuning.budget import check_feasible
from tuner.tuning.extremes import with_extremes

_DRAWS_PER_CASE = 200
_EXTREME_PROBLEMS = 4  # far cheaper than the build that they share


@dataclass(frozen=True)
class Finding:
    shape: Shape
    params: Params
    status: Status
    message: str = ""


@dataclass(frozen=True)
class _Case:
    space: Space
    params: Params
    plan: Plan
    sizes: Shape | None = None
    """The shape that a plan with run-time sizes runs on."""


def verify(
    kernel: Kernel,
    trials: int,
    seed: int = 0,
    *,
    device: Target | None = None,
    precision: str | None = None,
    shapes: Sequence[Shape] = (),
    narrowing: Narrowing | None = None,
    limits: Limits | None = None,
    portable: bool = False,
) -> Iterator[Finding]:
    """One finding a trial. With no `precision`, each that the device has takes its turn."""
    chosen = device or select_device()
    rng = np.random.default_rng(seed)
    spaces = _spaces(
        kernel, chosen.description, precision, shapes, narrowing, Constraints(portable), rng
    )
    cases = [_case(next(spaces), rng) for _ in range(trials)]
    return _check_all(backend_on(kernel, chosen, limits or Limits()), cases, seed, rng)


def _check_all(
    backend: OpenCLBackend, cases: list[_Case], seed: int, rng: np.random.Generator
) -> Iterator[Finding]:
    with backend:
        while cases:
            by_plan, cases = {case.plan: case for case in cases}, []
            for plan, build_failure in built_plans(backend, by_plan):
                case = by_plan[plan]
                failure = build_failure or _failure(backend, case, seed)
                backend.keep_only([])
                if failure is None:
                    yield Finding(case.space.shape, case.params, "ok")
                elif smaller := case.space.limited_to(failure.group_limit):
                    cases.append(_case(smaller, rng))
                else:
                    form = f"with the run-time sizes {case.sizes}: " if case.sizes else ""
                    message = form + failure.message
                    yield Finding(case.space.shape, case.params, failure.status, message)


def _spaces(
    kernel: Kernel,
    device: Device,
    precision: str | None,
    shapes: Sequence[Shape],
    narrowing: Narrowing | None,
    constraints: Constraints,
    rng: np.random.Generator,
) -> Iterator[Space]:
    runnable = [p for p in kernel.precisions if all(map(device.has, PRECISIONS[p].needs))]
    precisions = [precision] if precision else runnable or kernel.precisions
    if not shapes and kernel.awkward_shape is None:
        shapes = [kernel.shape(s, p) for s in kernel.default_shapes(device) for p in precisions]
    refusals = 0
    while True:
        try:
            if shapes:
                shape = shapes[int(rng.integers(len(shapes)))]
            else:
                assert kernel.awkward_shape is not None
                shape = kernel.shape(kernel.awkward_shape(rng), str(rng.choice(precisions)))
            space = Space(kernel, shape, device, narrowing, everything=True).under(constraints)
            check_feasible(space)
        except InputError:
            # A drawn shape may not exist in this precision, or not suit the narrowing.
            refusals += 1
            if shapes or refusals >= _DRAWS_PER_CASE:
                raise
        else:
            refusals = 0
            yield space


def _case(space: Space, rng: np.random.Generator) -> _Case:
    grids = (space.grids[index] for index in rng.permutation(len(space.grids)))
    drawn = (grid.params(row.tolist()) for grid in grids for row in grid.sample(1, rng))
    params = next(filter(space.allows, drawn), None) or space.default
    if space.kernel.run_time_sizes and rng.random() < 0.5:
        with suppress(FixedSizeError):
            return _run_time_case(space, params, rng)
    return _Case(space, params, space.plan(params))


def _run_time_case(space: Space, params: Params, rng: np.random.Generator) -> _Case:
    """The plan runs on other sizes than it was made for, if some are found that it admits."""
    kernel, shape = space.kernel, space.shape
    plan = kernel.run_time_plan(params, shape, space.device)
    assert plan.sizing is not None
    sizes = {name: shape.ranges.get(name, (1, 2 * shape[name])) for name in kernel.varying(shape)}
    for _ in range(_DRAWS_PER_CASE):
        drawn = {n: int(rng.integers(low, high + 1)) for n, (low, high) in sizes.items()}
        changed = {name: size for name, size in drawn.items() if rng.random() < 0.5}
        with suppress(InputError):
            other = kernel.shape(shape.values | changed, shape.precision)
            # A size that lands on its default would become a mode.
            if kernel.varying(other) == list(sizes) and plan.sizing.admits(other.values):
                return _Case(space, params, plan.sized(other.values), other)
    return _Case(space, params, plan, shape)


def _failure(backend: Backend, case: _Case, seed: int) -> CandidateError | None:
    """On ordinary inputs, and then on extreme ones if the kernel claims to take them."""
    space, kernel = case.space, case.space.kernel
    shape = case.sizes or space.shape
    there = Space(kernel, shape, space.device) if case.sizes else space
    # Only a kernel with no reference runs the default.
    default = case.plan if kernel.reference else there.plan(there.default)
    ordinary = make_problem(kernel, shape, seed)
    rng = np.random.default_rng([seed, int(case.plan.hash, 16)])
    count = _EXTREME_PROBLEMS if kernel.extreme_values else 0
    extremes = (with_extremes(ordinary, kernel, shape, rng) for _ in range(count))
    for problem in chain([ordinary], extremes):
        with Evaluator.open(backend, problem, default) as evaluator:
            failure = evaluator.try_check(case.plan)
        if isinstance(failure, CandidateError):
            where = "" if problem is ordinary else "on extreme values, "
            return failure.reworded(where + failure.message)
    return None
