"""A recording's configurations as a space. It holds neither their times nor their order."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from tuner.definition.grid import VALID, Grid, Row, Rows
from tuner.definition.kernel import Algorithm, Kernel
from tuner.definition.parameters import ALGORITHM, Parameter, Params, Rule
from tuner.definition.shape import Shape, Value
from tuner.definition.space import Space
from tuner.errors import InputError
from tuner.measure.recorded import RECORDED_DEVICE, recorded_plan

MAX_VALUES = 1000
_SHAPE = Shape((), {}, "fp32")


class RecordedSpace(Space):
    def __init__(self, configurations: Sequence[Params]) -> None:
        groups: dict[str, list[Params]] = {}
        for params in configurations:
            groups.setdefault(str(params.get(ALGORITHM, "")), []).append(params)
        grids = [_TableGrid(name, groups[name]) for name in sorted(groups)]
        kernel = Kernel("the recording", [grid.algorithm for grid in grids], lambda shape: {})
        super().__init__(kernel, _SHAPE, RECORDED_DEVICE)
        self.grids = list(grids)
        self._points = [(index, row) for index, grid in enumerate(grids) for row in grid.rows]

    def starting_at_random(self, seed: int) -> "RecordedSpace":
        """A recording names no default, so one is drawn, apart from the sampler's own draws."""
        space = copy.copy(self)
        drawn = np.random.default_rng([seed, 1]).integers(len(self._points))
        space.default = self.params(self._points[drawn])
        return space


class _TableGrid(Grid):
    """Answers from its table, which may be a tiny part of the product of its values."""

    def __init__(self, name: str, configurations: Sequence[Params]) -> None:
        names = sorted({key for params in configurations for key in params} - {ALGORITHM})
        parameters = [Parameter(each, _values(each, configurations)) for each in names]
        label: Params = {ALGORITHM: name} if name else {}
        rule = Rule("recorded", lambda c, s, d: self.row({**label, **c}) in self._recorded)
        algorithm = Algorithm(
            parameters, lambda c, s, d: recorded_plan({**label, **c}), [rule], name
        )
        super().__init__(algorithm, _SHAPE, RECORDED_DEVICE)
        places = [{value: index for index, value in enumerate(each)} for each in self.values]
        self._recorded = {
            tuple(place[params[each]] for each, place in zip(names, places, strict=True))
            for params in configurations
        }
        self.rows = sorted(self._recorded)
        self.listed = self._table = np.array(self.rows, np.int32)

    def broken_rule(self, row: Row) -> Rule | None:
        return None if row in self._recorded else self.algorithm.rules[0]

    def first_broken(self, rows: Rows) -> NDArray[np.int32]:
        known = self._recorded
        return np.array([VALID if tuple(row) in known else 0 for row in rows.tolist()], np.int32)

    def starts(self) -> Iterator[Row]:
        return iter(())

    def sample(self, count: int, rng: np.random.Generator) -> Rows:
        return self._table[rng.choice(len(self.rows), min(count, len(self.rows)), replace=False)]


def _values(name: str, configurations: Sequence[Params]) -> list[Value]:
    """Numbers in order, then texts."""
    try:
        values = {params[name] for params in configurations}
    except KeyError:
        raise InputError(f"some configurations lack {name}; give it in all or in none") from None
    if len(values) > MAX_VALUES:
        raise InputError(
            f"{name} has {len(values):,} values, over the limit of {MAX_VALUES:,}; "
            "remove its column if it is no parameter"
        )
    return sorted(values, key=lambda value: (isinstance(value, str), value))
