"""The valid configurations of a kernel for one shape on one device."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tuner.definition.demand import NO_DEMAND, Demand
from tuner.definition.grid import MAX_LISTED, VALID, Grid, Row
from tuner.definition.kernel import Algorithm, Kernel, Values
from tuner.definition.parameters import ALGORITHM, Params
from tuner.definition.plan import Plan
from tuner.definition.shape import Shape, Value
from tuner.devices.device import Device
from tuner.errors import InputError, unknown

Point = tuple[int, Row]
"""The index of a grid, and a row of it."""
Narrowing = Mapping[str, Sequence[object]]
_CENSUS_SAMPLE = 400_000


@dataclass(frozen=True)
class Census:
    """A grid's valid configurations, and how many each rule is the first to reject."""

    valid: int
    rejected: list[int]
    exact: bool


class Space:
    """`narrowing` limits parameters to some of their values, as `--set` does.

    Algorithms that do not suit the device take part only if the narrowing leaves no other, or
    with `everything`.
    """

    demand = NO_DEMAND

    def __init__(
        self,
        kernel: Kernel,
        shape: Shape,
        device: Device,
        narrowing: Narrowing | None = None,
        *,
        everything: bool = False,
    ) -> None:
        self.kernel, self.shape, self.device = kernel, shape, device
        offered = [each for each in kernel.algorithms if each.offered(shape, device)]
        if not offered:
            raise InputError(f"no algorithm of {kernel.name} runs {shape} on {device.label}")
        chosen = self._read_narrowing(offered, narrowing or {})
        grids = [grid for each in offered if (grid := self._narrowed_grid(each, chosen))]
        if not grids:
            raise InputError(f"no one algorithm has all of {', '.join(chosen)}; set fewer")
        self._offered, self._is_unsuited_wanted = grids, everything or ALGORITHM in chosen
        self.grids = self._searched(grids)

    def under(self, demand: Demand) -> Self:
        """The same space for a user who asks for portable code, or for a smaller error."""
        if demand == self.demand:
            return self
        self._check(demand)
        grids = [grid for grid in self._offered if grid.algorithm.portable or not demand.portable]
        if not grids:
            raise self._only_vendor_code()
        space = copy.copy(self)
        vars(space).pop("default", None)
        space.demand, space.grids = demand, self._searched(grids)
        return space

    def allows(self, params: Values) -> bool:
        """Whether a configuration is as portable as demanded, which only its plan can tell."""
        return not self.demand.portable or self.demand.allows_code(
            self.kernel.algorithm_of(params), self.plan(params)
        )

    def params(self, point: Point) -> Params:
        return self.grids[point[0]].params(point[1])

    def point(self, params: Values) -> Point | None:
        """Where `params` lies, if it is a valid configuration of this space."""
        for index, grid in enumerate(self.grids):
            row = grid.row(params)
            if row is not None and grid.broken_rule(row) is None:
                return index, row
        return None

    def plan(self, params: Values) -> Plan:
        return self.kernel.plan(params, self.shape, self.device)

    @cached_property
    def default(self) -> Params:
        """The first valid start, else a valid configuration close to the defaults."""
        for grid in self.grids:
            for params in filter(self.allows, map(grid.params, grid.starts())):
                return params
        has_valid = False
        for grid in self.grids:
            rows = grid.sample(2000, np.random.default_rng(0))
            if len(rows):
                has_valid = True
                distance = np.abs(rows - np.array(grid.closest_row({}))).sum(axis=1)
                closest = rows[distance.argsort(kind="stable")].tolist()
                for params in filter(self.allows, map(grid.params, closest)):
                    return params
        if has_valid:
            raise self._only_vendor_code()
        culprits = dict.fromkeys(
            f"{rule.name} ({rule.reason})" if rule.reason else rule.name
            for grid in self.grids
            for rule, count in zip(grid.algorithm.rules, census(grid).rejected, strict=True)
            if count
        )
        raise InputError(
            f"the rules leave no configuration of {self.kernel.name}: {'; '.join(culprits)}; "
            "allow more values"
        )

    def _check(self, demand: Demand) -> None:
        demand.check_tightens(self.kernel, self.shape)

    def _searched(self, grids: list[Grid]) -> list[Grid]:
        suited = [grid for grid in grids if grid.algorithm.suits(self.shape, self.device)]
        return grids if self._is_unsuited_wanted else suited or grids

    def _only_vendor_code(self) -> InputError:
        return InputError(
            f"every allowed configuration of {self.kernel.name} uses vendor code; allow others, "
            "or do not ask for portable code"
        )

    def _read_narrowing(
        self, offered: Sequence[Algorithm], narrowing: Narrowing
    ) -> dict[str, list[Value]]:
        known: dict[str, dict[str, Value]] = {}
        # One list of algorithms serves many shapes, so it may name some that this one lacks.
        if names := [each.name for each in self.kernel.algorithms if each.name]:
            known[ALGORITHM] = {name.lower(): name for name in names}
        for algorithm in offered:
            for parameter in algorithm.parameters:
                values = parameter.values_for(self.shape, self.device)
                known.setdefault(parameter.name, {}).update({str(v).lower(): v for v in values})
        chosen: dict[str, list[Value]] = {}
        for given, texts in narrowing.items():
            name = given if given in known else given.upper()
            if name not in known:
                raise unknown("parameter", given, known)
            for text in texts:
                if str(text).lower() not in known[name]:
                    raise unknown(f"value of {name}", text, known[name].values())
                chosen.setdefault(name, []).append(known[name][str(text).lower()])
        if ALGORITHM in chosen and not any(each.name in chosen[ALGORITHM] for each in offered):
            raise InputError(
                f"ALGORITHM={','.join(map(str, chosen[ALGORITHM]))} does not run {self.shape} on "
                f"{self.device.label}; add one of: {', '.join(each.name for each in offered)}"
            )
        return chosen

    def _narrowed_grid(self, algorithm: Algorithm, chosen: dict[str, list[Value]]) -> Grid | None:
        if algorithm.name not in chosen.get(ALGORITHM, [algorithm.name]):
            return None
        narrowed = {
            p.name: [v for v in p.values_for(self.shape, self.device) if v in chosen[p.name]]
            for p in algorithm.parameters
            if p.name in chosen
        }
        if not all(narrowed.get(name) for name in chosen if name != ALGORITHM):
            return None
        return Grid(algorithm, self.shape, self.device, narrowed)


def census(grid: Grid) -> Census:
    """Counts exactly where the grid can be listed, and estimates from a sample elsewhere."""
    exact = grid.size <= MAX_LISTED
    rows = grid.all_rows() if exact else grid.random_rows(_CENSUS_SAMPLE, np.random.default_rng(0))
    counts = np.bincount(grid.first_broken(rows) - VALID, minlength=len(grid.algorithm.rules) + 1)
    valid, *rejected = (int(count) * grid.size // max(1, len(rows)) for count in counts)
    return Census(valid, rejected, exact)


def is_valid(kernel: Kernel, params: Values, shape: Shape, device: Device) -> bool:
    algorithm = kernel.algorithm_of(params)
    if algorithm is None or not algorithm.offered(shape, device):
        return False
    grid = Grid(algorithm, shape, device)
    row = grid.row(params)
    return row is not None and grid.broken_rule(row) is None
