"""Runs random valid configurations on awkward shapes, and checks every result."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tuner.definition.constraints import Constraints
from tuner.definition.kernel import Kernel
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.problem import Problem, make_problem
from tuner.definition.shape import PRECISIONS, Shape
from tuner.definition.sizes import FixedSizeError
from tuner.definition.space import Narrowing, Space
from tuner.devices.device import Device
from tuner.devices.discovery import select_device
from tuner.errors import InputError
from tuner.measure.backend import Backend, CandidateError
from tuner.measure.opencl import OpenCLBackend
from tuner.measure.remote import Target
from tuner.measure.workers import Limits
from tuner.store.records import Status
from tuner.tuning.budget import check_feasible
from tuner.tuning.extremes import with_extremes
from tuner.tuning.session import backend_on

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
    cases = deque(_case(next(spaces), rng) for _ in range(trials))
    return _check_all(backend_on(kernel, chosen, limits or Limits()), cases, seed, rng)


def _check_all(
    backend: OpenCLBackend, cases: deque[_Case], seed: int, rng: np.random.Generator
) -> Iterator[Finding]:
    building: dict[int, _Case] = {}
    with backend:
        while cases or building:
            for _ in range(min(backend.capacity(), len(cases))):
                case = cases.popleft()
                building[id(case.plan)] = case
                backend.submit(case.plan)
            built = backend.next_built(None)
            assert built is not None
            case = building.pop(id(built[0]))
            failure = built[1] or _check(backend, case, seed)
            if failure is None:
                yield Finding(case.space.shape, case.params, "ok")
            elif smaller := case.space.limited_to(failure.group_limit):
                cases.append(_case(smaller, rng))
            else:
                form = f"with the run-time sizes {case.sizes}: " if case.sizes else ""
                yield Finding(case.space.shape, case.params, failure.status, form + failure.message)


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


def _check(backend: Backend, case: _Case, seed: int) -> CandidateError | None:
    kernel, shape = case.space.kernel, case.sizes or case.space.shape
    ordinary = make_problem(kernel, shape, seed)
    try:
        if failure := _check_on(ordinary, backend, case):
            return failure
        rng = np.random.default_rng([seed, int(case.plan.hash, 16)])
        for _ in range(_EXTREME_PROBLEMS if kernel.extreme_values else 0):
            if failure := _check_on(with_extremes(ordinary, kernel, shape, rng), backend, case):
                return CandidateError(failure.status, f"on extreme values, {failure.message}")
        return None
    finally:
        backend.keep_only([])


def _check_on(problem: Problem, backend: Backend, case: _Case) -> CandidateError | None:
    space = case.space
    shape = case.sizes or space.shape
    # Only a kernel with no reference runs the default.
    there = Space(space.kernel, shape, space.device) if case.sizes else space
    default = case.plan if space.kernel.reference else there.plan(there.default)
    bench = backend.open(problem, default)
    try:
        bench.check(case.plan)
    except CandidateError as failure:
        if failure.group_limit is None:  # else nothing has run
            backend.restart()
        return failure
    finally:
        bench.close()
    return None
