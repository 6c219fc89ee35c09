"""One algorithm's configurations, as rows of value indices that rules filter in bulk."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition.kernel import Algorithm, Values
from tuner.definition.parameters import (
    ALGORITHM,
    Config,
    Params,
    Rule,
    UnsetParameterError,
    value_key,
)
from tuner.definition.shape import Shape, Value
from tuner.devices.device import Device

Row = tuple[int, ...]
Rows = NDArray[np.int32]
VALID = -1
MAX_LISTED = 2_000_000
_MOST_ROWS = 400_000
_RARE = 16
"""Where random rows give fewer valid ones than this, the rules are solved instead."""


class Grid:
    def __init__(
        self,
        algorithm: Algorithm,
        shape: Shape,
        device: Device,
        narrowed: Mapping[str, Sequence[Value]] | None = None,
    ) -> None:
        self.algorithm, self._shape, self._device = algorithm, shape, device
        self.names = [parameter.name for parameter in algorithm.parameters]
        self.values = [
            tuple((narrowed or {}).get(p.name) or p.values_for(shape, device))
            for p in algorithm.parameters
        ]
        self.optional = {p.name: p.default for p in algorithm.parameters if p.is_optional}
        self.sizes = [len(values) for values in self.values]
        self.size = math.prod(self.sizes)
        # For each rule: the columns that it was seen to read, and its verdicts on them.
        self._reads: list[list[int]] = [[] for _ in algorithm.rules]
        self._verdicts: list[dict[Row, bool]] = [{} for _ in algorithm.rules]
        self._rare: tuple[Rows, list[int]] | None = None

    def params(self, row: Sequence[int]) -> Params:
        chosen: Params = {ALGORITHM: self.algorithm.name} if self.algorithm.name else {}
        return chosen | {
            name: values[index]
            for name, values, index in zip(self.names, self.values, row, strict=True)
        }

    def row(self, params: Values) -> Row | None:
        """Where `params` lies in the grid, valid or not."""
        params = {**self.optional, **params} if self.optional else params
        labels = ALGORITHM in params and ALGORITHM not in self.names
        if not self.algorithm.owns(params) or len(params) - labels != len(self.names):
            return None
        try:
            return tuple(_place(v, params[n]) for n, v in zip(self.names, self.values, strict=True))
        except (KeyError, ValueError):
            return None

    def closest_row(self, params: Values) -> Row:
        """Takes what it can from `params`, and the defaults for the rest; maybe not valid."""
        return tuple(
            0
            if parameter.default is None and parameter.name not in params
            else _closest(values, params.get(parameter.name, parameter.default), parameter.default)
            for parameter, values in zip(self.algorithm.parameters, self.values, strict=True)
        )

    def order(self, column: int) -> list[int]:
        """The indices of a parameter's values, by size if they are numbers."""
        values: Any = self.values[column]
        are_numbers = all(isinstance(each, int | float) for each in values)
        return sorted(range(len(values)), key=values.__getitem__ if are_numbers else None)

    def broken_rule(self, row: Row) -> Rule | None:
        config = Config(self.params(row))
        rules = self.algorithm.rules
        return next((r for r in rules if not r.holds(config, self._shape, self._device)), None)

    def starts(self) -> Iterator[Row]:
        """The valid ones among the algorithm's starts and its defaults."""
        changes = itertools.chain(self.algorithm.starts(self._shape, self._device), [{}])
        rows = (self.closest_row(change) for change in changes if self.size)
        return (row for row in rows if self.broken_rule(row) is None)

    def first_broken(self, rows: Rows) -> NDArray[np.int32]:
        """For each row, the index of the first rule that it breaks, or VALID."""
        broken = np.full(len(rows), VALID, np.int32)
        alive = np.arange(len(rows))
        for index in range(len(self.algorithm.rules)):
            holds = self._holds(index, rows, alive)
            broken[alive[~holds]] = index
            alive = alive[holds]
        return broken

    def valid(self, rows: Rows) -> Rows:
        kept: Rows = rows[self.first_broken(rows) == VALID]
        return kept

    def all_rows(self) -> Rows:
        return np.indices(self.sizes, np.int32).reshape(len(self.sizes), self.size).T

    def random_rows(self, count: int, rng: np.random.Generator) -> Rows:
        return rng.integers(0, self.sizes, (count, len(self.sizes)), np.int32)

    @cached_property
    def listed(self) -> Rows | None:
        """Every valid row, unless the grid is too large to list."""
        return self.valid(self.all_rows()) if self.size <= MAX_LISTED else None

    def sample(self, count: int, rng: np.random.Generator) -> Rows:
        """Up to `count` valid rows at random; fewer where they are few or very rare."""
        if self._rare is not None:
            solved, free = self._rare
            if not (free and len(solved)):
                return rng.permutation(solved)[:count]
            rows = solved[rng.integers(0, len(solved), count)]
            rows[:, free] = self.random_rows(count, rng)[:, free]
            return rows
        if self.size <= 20_000:
            assert self.listed is not None
            return rng.permutation(self.listed)[:count]
        for batch in (8 * count, 20_000, _MOST_ROWS):
            rows = self.valid(self.random_rows(batch, rng))
            if len(rows) >= count:
                break
        if len(rows) < count and self.listed is not None:
            rows = rng.permutation(self.listed)
        elif len(rows) < min(count, _RARE):
            self._rare = self._solved(rng)
            return self.sample(count, rng)
        return rows[:count]

    def _solved(self, rng: np.random.Generator) -> tuple[Rows, list[int]]:
        """Valid values of the columns that rules read, and the other columns.

        Rule by rule, it crosses the rows so far with the columns that the rule adds, and keeps
        those that pass. Where a product is too large, it goes on with a random part.
        """
        rows, free = np.zeros((1, len(self.sizes)), np.int32), list(range(len(self.sizes)))
        for index, reads in enumerate(self._reads):
            holds = self._holds(index, rows, np.arange(len(rows)))
            while added := [column for column in reads if column in free]:
                for column in added:
                    size, total = self.sizes[column], len(rows) * self.sizes[column]
                    pairs = (
                        np.arange(total)
                        if total <= _MOST_ROWS
                        else rng.choice(total, _MOST_ROWS, replace=False)
                    )
                    rows = rows[pairs // size]
                    rows[:, column] = pairs % size
                    free.remove(column)
                holds = self._holds(index, rows, np.arange(len(rows)))
            rows = rows[holds]
        return rows, free

    def _holds(self, index: int, rows: Rows, alive: NDArray[np.intp]) -> NDArray[np.bool_]:
        """Asks the rule once for each distinct combination of the parameters that it reads."""
        rule = self.algorithm.rules[index]
        reads, verdicts = self._reads[index], self._verdicts[index]
        while True:
            keys = np.zeros(len(alive), np.int64)
            span = 1
            for column in reads:
                if span * self.sizes[column] >= 2**63:
                    keys, span = np.unique(keys, return_inverse=True)[1], len(alive)
                keys = keys * self.sizes[column] + rows[alive, column]
                span *= self.sizes[column]
            _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
            distinct = [tuple(row) for row in rows[alive[first]][:, reads].tolist()]
            try:
                for part in distinct:
                    if part not in verdicts:
                        verdicts[part] = self._ask(rule, reads, part)
            except UnsetParameterError as error:
                if error.name not in self.names:
                    raise
                reads.append(self.names.index(error.name))
                verdicts.clear()
            else:
                return np.array([verdicts[part] for part in distinct], np.bool_)[inverse]

    def _ask(self, rule: Rule, reads: list[int], part: Row) -> bool:
        known = {self.names[c]: self.values[c][i] for c, i in zip(reads, part, strict=True)}
        return bool(rule.holds(_PartialConfig(known, self.names), self._shape, self._device))


class _PartialConfig(Config):
    """Names every parameter but holds only some, so that reading another one shows itself."""

    __slots__ = ("_names",)

    def __init__(self, known: Mapping[str, Value], names: list[str]) -> None:
        super().__init__(known)
        self._names = names

    @property
    def keys(self) -> Callable[[], Iterable[str]]:
        return lambda: self._names


def _place(values: tuple[Value, ...], wanted: Any) -> int:
    try:
        return values.index(wanted)
    except ValueError:  # JSON may have changed its type
        return list(map(value_key, values)).index(value_key(wanted))


def _closest(values: tuple[Value, ...], wanted: Value | None, default: Value | None) -> int:
    with suppress(ValueError):
        return _place(values, wanted)
    if isinstance(wanted, int | float) and all(isinstance(v, int | float) for v in values):
        return min(range(len(values)), key=lambda index: abs(float(values[index]) - wanted))
    return values.index(default) if default in values else 0
