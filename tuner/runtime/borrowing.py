"""Fits parameters that won on one shape or device to another."""

from tuner.definition.demand import Demand
from tuner.definition.grid import Grid
from tuner.definition.kernel import Algorithm, Kernel
from tuner.definition.parameters import Config, Params
from tuner.definition.plan import Plan
from tuner.definition.shape import Shape
from tuner.devices.device import Device
from tuner.store.records import Record


class UnfitError(Exception):
    """The message says why the parameters cannot be used here."""


def borrow(
    kernel: Kernel, params: Params, shape: Shape, device: Device, *, repair: bool
) -> tuple[Params, Plan]:
    """With `repair`, the algorithm adapts them, and a value not on offer becomes the closest."""
    algorithm = kernel.algorithm_of(params)
    if algorithm is None or not algorithm.offered(shape, device):
        raise UnfitError("its algorithm is not offered here")
    grid = Grid(algorithm, shape, device)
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
            causes.append(
                f"it breaks the rule {rule.name}" + f" ({rule.reason})" * bool(rule.reason)
            )
            continue
        plan = kernel.plan(grid.params(row), shape, device)
        if (obstacle := plan.obstacle(device)) is None:
            return grid.params(row), plan
        causes.append(obstacle)
    raise UnfitError(causes[0])


def check_demand(demand: Demand, record: Record, algorithm: Algorithm | None, plan: Plan) -> None:
    """`plan` is what the record's parameters give here."""
    if not demand.allows_code(algorithm, plan):
        raise UnfitError("it uses vendor code")
    if not demand.allows_error(record.error):
        raise UnfitError(f"its error, {record.error:.2g}, is over {demand.max_error:g}")
    if demand.max_error is not None and set(plan.needs) != set(record.plan.needs):
        raise UnfitError("its error was measured with other instructions")
