"""Shapes as numbers: which stored ones hold a shape, and how far apart two are."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition.shape import Field, Range, Shape

MOST_VOLUME = 2**52  # C and C++ multiply in doubles
_OTHER_MODE = 3.0
_NO_VALUE = -2  # for what an older definition stored


def number_of(field: Field, value: Any) -> int:
    """A mode counts as its place among the choices."""
    if field.choices:
        return field.choices.index(value) if value in field.choices else _NO_VALUE
    return value if isinstance(value, int) else _NO_VALUE


def box_of(fields: Sequence[Field], stored: Mapping[str, Any]) -> list[tuple[int, int]]:
    """The least and the largest number of each field."""
    return [_span(f, stored.get(f.name, stored.get(f.group, f.default))) for f in fields]


def volume_of(fields: Sequence[Field], point: Sequence[int]) -> int:
    """The product of the required sizes, which stands for a shape's work."""
    sizes = (n for field, n in zip(fields, point, strict=True) if is_in_volume(field))
    return min(math.prod(sizes), MOST_VOLUME)


def is_in_volume(field: Field) -> bool:
    return field.default is None and not field.choices


def holds(box: Sequence[tuple[int, int]], point: Sequence[int]) -> bool:
    return all(low <= number <= high for (low, high), number in zip(box, point, strict=True))


def distances(
    fields: Sequence[Field], points: NDArray[np.int64], others: NDArray[np.int64]
) -> NDArray[np.float64]:
    """A row for each of `points`: the doublings between the sizes, summed over the fields."""
    found = np.zeros((len(points), len(others)))
    for field, own, other in zip(fields, points.T, others.T, strict=True):
        if field.choices:
            found += _OTHER_MODE * (own[:, None] != other)
        else:
            one, two = (np.log2(np.maximum(each + 1 - field.minimum, 1)) for each in (own, other))
            found += np.abs(one[:, None] - two)
    return found


class ShapeIndex:
    """Stored shapes as a table of numbers, so that thousands are compared at once."""

    def __init__(self, fields: Sequence[Field], shapes: Sequence[dict[str, Any]]) -> None:
        self.shapes, self._fields = shapes, fields
        written = set().union(*shapes)
        # The least and the largest value of each field in each shape.
        self._ends = np.empty((2, len(fields), len(shapes)), np.int64)
        for at, field in enumerate(fields):
            self._ends[:, at] = _ends(field, _column(field, shapes, written))

    def nearest(self, shape: Shape, count: int) -> list[tuple[float, dict[str, Any]]]:
        """Distances and shapes, the nearest first."""
        point = np.array([self._numbers(shape.values)], np.int64)
        [apart] = distances(self._fields, point, np.clip(point.T, *self._ends).T)
        order = np.argsort(apart, kind="stable")[:count]
        return [(float(apart[index]), self.shapes[index]) for index in order.tolist()]

    def covering(
        self, shape: Shape, minor: Collection[str] = ()
    ) -> list[tuple[int, dict[str, Any]]]:
        """Those that hold the shape but for the `minor` fields, and in how many they differ."""
        if not self.shapes:
            return []
        lows = shape.values | {name: each.low for name, each in shape.ranges.items()}
        low, high = (np.array(self._numbers(each))[:, None] for each in (lows, shape.values))
        differs = (low < self._ends[0]) | (high > self._ends[1])
        found = ~differs[[field.name not in minor for field in self._fields]].any(axis=0)
        return [(int(differs[:, at].sum()), self.shapes[at]) for at in found.nonzero()[0].tolist()]

    def _numbers(self, values: Mapping[str, Any]) -> list[int]:
        return [number_of(field, values[field.name]) for field in self._fields]


def _span(field: Field, value: Any) -> tuple[int, int]:
    number = number_of(field, value)
    return (number, number) if field.choices else Range.of(value) or (number, number)


def _column(field: Field, shapes: Sequence[Mapping[str, Any]], written: set[str]) -> list[Any]:
    """One value stands for all where every shape leaves the field out."""
    name, group, default = field.name, field.group, field.default
    if name in written or group in written:
        return [each.get(name, each.get(group, default)) for each in shapes]
    return [default]


def _ends(field: Field, values: Sequence[Any]) -> NDArray[np.int64]:
    if not field.choices:
        with suppress(TypeError, ValueError):
            return np.array(values, np.int64)
    spans = {value: _span(field, value) for value in set(values)}
    return np.array([spans[value] for value in values], np.int64).T
