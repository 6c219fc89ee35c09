"""The valid configurations of a kernel for one shape on one device."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from tuner.definition.constraints import UNCONSTRAINED, Constraints
from tuner.definition.grid import MAX_LISTED, VALID, Grid, Row
from tuner.definition.kernel import Algorithm, Kernel, Values
from tuner.definition.parameters import ALGORITHM, Params
from tuner.definition.plan import Plan
from tuner.definition.problem import Problem, make_problem
from tuner.definition.shape import Shape, Value
from tuner.definition.sizes import FixedSizeError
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
        self.constraints = UNCONSTRAINED.for_kernel(kernel)
        self._narrowing, self._everything, self._why_fixed = narrowing, everything, ""
        offered = [each for each in kernel.algorithms if each.offered(shape, device)]
        if not offered:
            raise InputError(f"no algorithm of {kernel.name} runs {shape} on {device.label}")
        self._chosen = chosen = self._read_narrowing(offered, narrowing or {})
        grids = [grid for each in offered if (grid := self._narrowed_grid(each, chosen))]
        if not grids:
            raise InputError(f"no one algorithm has all of {', '.join(chosen)}; set fewer")
        self._offered, self._is_unsuited_wanted = grids, everything or ALGORITHM in chosen
        self.grids = self._searched(grids)

    def __str__(self) -> str:
        return " ".join(filter(None, (self.kernel.name, str(self.shape), "on", self.device.label)))

    def under(self, constraints: Constraints) -> Self:
        """The same space for a user who asks for portable code, a smaller error or cold caches."""
        if (constraints := constraints.for_kernel(self.kernel)) == self.constraints:
            return self
        self._check(constraints)
        grids = [
            grid for grid in self._offered if grid.algorithm.portable or not constraints.portable
        ]
        if not grids:
            raise self._only_vendor_code()
        space = copy.copy(self)
        vars(space).pop("default", None)
        space.constraints, space.grids = constraints, self._searched(grids)
        return space

    def limited_to(self, items: int | None) -> "Space | None":
        """The space for smaller work-groups than the device's, if it has a default that fits."""
        if type(self) is not Space or items is None or items >= self.device.max_work_group_size:
            return None
        device = self.device.limited_to(items)
        with suppress(InputError):
            space = Space(
                self.kernel, self.shape, device, self._narrowing, everything=self._everything
            )
            space = space.under(self.constraints)
            if space.plan(space.default).obstacle(device) is None:
                return space
        return None

    def at(self, shape: Shape) -> "Space":
        """The space for other sizes. Narrowed values that those sizes lack are dropped."""
        kept: dict[str, list[Value]] = {}
        for name in sorted(self._chosen, key=lambda name: name != ALGORITHM):
            if offered := [
                v for v in self._chosen[name] if self._offers(shape, kept | {name: [v]})
            ]:
                kept[name] = offered
        return Space(self.kernel, shape, self.device, kept).under(self.constraints)

    def allows(self, params: Values) -> bool:
        """Whether its plan is as portable as asked, and can take the shape's ranges."""
        if not (self.constraints.portable or self.shape.ranges):
            return True
        try:
            return self.constraints.allows_code(self.kernel.algorithm_of(params), self.plan(params))
        except FixedSizeError as error:
            self._why_fixed = str(error)
            return False

    def narrows_out(self, params: Values) -> bool:
        return any(params.get(name) not in values for name, values in self._chosen.items())

    def _offers(self, shape: Shape, narrowing: Narrowing) -> bool:
        with suppress(InputError):
            return bool(Space(self.kernel, shape, self.device, narrowing).grids)
        return False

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

    def problem(self, seed: int = 0) -> Problem:
        problem = make_problem(self.kernel, self.shape, seed)
        return replace(problem, cold=self.constraints.cache == "cold")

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
        if has_valid and self.shape.ranges and not self.constraints.portable:
            raise InputError(
                f"no allowed configuration of {self.kernel.name} takes "
                f"{', '.join(self.shape.ranges)} at launch ({self._why_fixed}); allow others, or "
                "tune single sizes"
            )
        if has_valid:
            raise self._only_vendor_code()
        culprits = dict.fromkeys(
            f"{rule.name} ({rule.reason})" if rule.reason else rule.name
            for grid in self.grids
            for rule, count in zip(grid.algorithm.rules, census(grid).rejected, strict=True)
            if count
        )
        is_sure = all(grid.size <= MAX_LISTED for grid in self.grids)
        raise InputError(
            f"the rules leave no configuration of {self.kernel.name}"
            f"{'' if is_sure else ' that could be found'}: {'; '.join(culprits)}; "
            f"allow more values{'' if is_sure else ', or give a valid default'}"
        )

    def _check(self, constraints: Constraints) -> None:
        constraints.check_applies(self.kernel, self.shape)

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
        wanted = chosen.get(ALGORITHM)
        if names and wanted and not any(each.name in wanted for each in offered):
            raise InputError(
                f"ALGORITHM={','.join(map(str, wanted))} does not run {self.shape} on "
                f"{self.device.label}; add one of: {', '.join(each.name for each in offered)}"
            )
        return chosen

    def _narrowed_grid(self, algorithm: Algorithm, chosen: dict[str, list[Value]]) -> Grid | None:
        if not any(algorithm.owns({ALGORITHM: n}) for n in chosen.get(ALGORITHM, [algorithm.name])):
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


def completed(kernel: Kernel, params: Values, shape: Shape, device: Device) -> Params:
    """Stored parameters, with the defaults of those added since, and without those removed."""
    algorithm = kernel.algorithm_of(params)
    if algorithm is None or not algorithm.offered(shape, device):
        return {**params}
    found = {ALGORITHM: params[ALGORITHM]} if algorithm.name else {}
    for each in algorithm.parameters:
        if each.name in params:
            found[each.name] = params[each.name]
        elif not each.is_optional and (values := list(each.values_for(shape, device))):
            found[each.name] = each.default if each.default in values else values[0]
    return found
