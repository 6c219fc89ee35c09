"""Runs random valid configurations on awkward shapes, and checks every result."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tuner.definition.demand import Demand
from tuner.definition.kernel import Kernel
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.precision import PRECISIONS
from tuner.definition.problem import make_problem
from tuner.definition.shape import Shape
from tuner.definition.space import Narrowing, Space
from tuner.devices.device import Device
from tuner.devices.discovery import select_device
from tuner.errors import InputError
from tuner.measure.backend import Backend, CandidateError
from tuner.measure.far import Target
from tuner.measure.opencl import Limits, OpenCLBackend
from tuner.store.records import Status
from tuner.tuning.job import check_feasible
from tuner.tuning.session import backend_on

_DRAWS_PER_CASE = 200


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
        kernel, chosen.description, precision, shapes, narrowing, Demand(portable), rng
    )
    cases = deque(_case(next(spaces), rng) for _ in range(trials))
    return _check_all(backend_on([kernel.name], chosen, limits or Limits()), cases, seed)


def _check_all(backend: OpenCLBackend, cases: deque[_Case], seed: int) -> Iterator[Finding]:
    building: dict[int, _Case] = {}
    with backend:
        while cases or building:
            for _ in range(min(backend.vacancies(), len(cases))):
                case = cases.popleft()
                building[id(case.plan)] = case
                backend.submit(case.plan)
            built = backend.next_built(None)
            assert built is not None
            yield _check(backend, building.pop(id(built[0])), built[1], seed)


def _spaces(
    kernel: Kernel,
    device: Device,
    precision: str | None,
    shapes: Sequence[Shape],
    narrowing: Narrowing | None,
    demand: Demand,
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
            space = Space(kernel, shape, device, narrowing, everything=True).under(demand)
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
    return _Case(space, params, space.plan(params))


def _check(backend: Backend, case: _Case, failure: CandidateError | None, seed: int) -> Finding:
    space = case.space
    if failure is None:
        problem = make_problem(space.kernel, space.shape, seed)
        bench = backend.open(problem, space.plan(space.default))
        try:
            bench.check(case.plan)
        except CandidateError as why:
            failure = why
            backend.restart()
        bench.close()
        backend.keep_only([])
    if failure is None:
        return Finding(space.shape, case.params, "ok")
    return Finding(space.shape, case.params, failure.status, failure.message)
