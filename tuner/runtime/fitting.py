"""Fits a record's parameters to a shape and a device, or says why they do not fit."""

import json
from functools import lru_cache

from tuner.definition.constraints import Constraints
from tuner.definition.grid import Grid
from tuner.definition.kernel import Algorithm, Kernel, Values
from tuner.definition.parameters import Config, Params
from tuner.definition.plan import Plan
from tuner.definition.shape import Shape
from tuner.definition.sizes import FixedSizeError
from tuner.definition.space import completed
from tuner.devices.device import Device
from tuner.store.records import Record


class UnfitError(Exception):
    """The message says why the parameters cannot be used here."""


def borrow(
    kernel: Kernel,
    params: Params,
    shape: Shape,
    device: Device,
    *,
    repair: bool,
    run_time: bool = False,
) -> tuple[Params, Plan]:
    """With `repair`, the algorithm adapts them, and a value not on offer becomes the closest.

    With `run_time`, the plan takes its sizes at launch.
    """
    algorithm = kernel.algorithm_of(params)
    if algorithm is None or not algorithm.offered(shape, device):
        raise UnfitError("its algorithm is not offered here")
    grid, params = Grid(algorithm, shape, device), completed(kernel, params, shape, device)
    if not grid.size or (not repair and grid.row(params) is None):
        raise UnfitError("its parameters are not on offer here")
    rows = [grid.closest_row(params)]
    if repair:
        if not algorithm.suits(shape, device) and any(
            each.offered(shape, device) and each.suits(shape, device) for each in kernel.algorithms
        ):
            raise UnfitError("another algorithm suits this case better")
        closest = grid.params(rows[0])
        changes = algorithm.adapt(Config(closest), shape, device)
        rows = [grid.closest_row({**closest, **change}) for change in changes] or rows
    causes = []
    for row in rows:
        if rule := grid.broken_rule(row):
            reason = f" ({rule.reason})" if rule.reason else ""
            causes.append(f"it breaks the rule {rule.name}{reason}")
            continue
        try:
            plan = (kernel.run_time_plan if run_time else kernel.plan)(
                grid.params(row), shape, device
            )
        except FixedSizeError as error:
            causes.append(str(error))
            continue
        if (obstacle := plan.obstacle(device)) is None:
            found = grid.params(row).items()
            return {
                n: v for n, v in found if n in params or (n, v) not in grid.optional.items()
            }, plan
        causes.append(obstacle)
    raise UnfitError(causes[0])


def part_plan(
    kernel: Kernel, params: Params, shape: Values, precision: str, device: Device
) -> tuple[Params, Plan]:
    """Every size in one part of a range has the same plan, so it is made once."""
    return _cached_part_plan(kernel, precision, device, json.dumps([params, shape]))


@lru_cache(maxsize=256)
def _cached_part_plan(
    kernel: Kernel, precision: str, device: Device, described: str
) -> tuple[Params, Plan]:
    params, shape = json.loads(described)
    return borrow(kernel, params, kernel.shape(shape, precision), device, repair=False)


def check_constraints(
    constraints: Constraints,
    error: float,
    record: Record | None,
    algorithm: Algorithm | None,
    plan: Plan,
) -> None:
    """`plan` is what the parameters give here, and `error` what they had where they were tuned."""
    if not constraints.allows_code(algorithm, plan):
        raise UnfitError("it uses vendor code")
    if not constraints.allows_error(error):
        raise UnfitError(f"its error, {error:.2g}, is over {constraints.max_error:g}")
    if constraints.max_error is not None and record and set(plan.needs) != set(record.plan.needs):
        raise UnfitError("its error was measured with other instructions")
