"""How alike two shapes are, and two devices."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition.shape import Field, Range, Shape
from tuner.devices.device import Device

SIMILARITIES = ("architecture", "vendor", "class")
_OTHER_MODE = 3.0


class ShapeIndex:
    """Stored shapes as a table of numbers, so that thousands are compared at once.

    Two shapes are as far apart as the doublings between their sizes, summed over the fields. A size
    is no distance from a range that holds it.
    """

    def __init__(self, fields: Sequence[Field], shapes: Sequence[dict[str, Any]]) -> None:
        self.shapes, self._fields = shapes, fields
        written = set().union(*shapes)
        # The least and the largest value of each field in each shape.
        self._ends = np.empty((2, len(fields), len(shapes)))
        for at, field in enumerate(fields):
            self._ends[:, at] = _ends(field, _column(field, shapes, written))

    def nearest(self, shape: Shape, count: int) -> list[tuple[float, dict[str, Any]]]:
        """Distances and shapes, the nearest first."""
        distances = np.zeros(len(self.shapes))
        for field, low, high, size in zip(
            self._fields, *self._ends, self._numbers(shape.values), strict=True
        ):
            closest = np.clip(size, low, high)
            if field.choices:
                distances += _OTHER_MODE * (closest != size)
            else:
                shift = 1 - field.minimum
                distances += np.abs(np.log2(np.maximum(closest + shift, 1) / max(size + shift, 1)))
        order = np.arange(len(distances))
        if len(order) > count:
            order = order[distances <= np.partition(distances, count)[count]]
        order = order[np.argsort(distances[order], kind="stable")][:count]
        return [(float(distances[index]), self.shapes[index]) for index in order.tolist()]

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
        return [
            field.choices.index(values[field.name]) if field.choices else values[field.name]
            for field in self._fields
        ]


def similarity(device: Device, other: Device) -> int | None:
    """The index of the first of `SIMILARITIES` that the two share."""
    if device.type != other.type:
        return None
    if device.architecture and device.architecture == other.architecture:
        return 0
    return 1 if device.vendor == other.vendor else 2


def likeness_order(device: Device, other: Device) -> tuple[object, ...]:
    """Among equal kin: the same compiler, then the same product, then the closest in size."""
    sizes = sorted(max(1, each.compute_units) for each in (device, other))
    differences = device.implementation != other.implementation, device.name != other.name
    return *differences, sizes[1] / sizes[0], other.key


def _column(field: Field, shapes: Sequence[Mapping[str, Any]], written: set[str]) -> list[Any]:
    """One value stands for all where every shape leaves the field out."""
    name, group, default = field.name, field.group, field.default
    if name in written and group in written:
        values = [each.get(name, each.get(group, default)) for each in shapes]
    elif name in written or group in written:
        key = name if name in written else group
        values = [each.get(key, default) for each in shapes]
    else:
        values = [default]
    return values


def _ends(field: Field, values: Sequence[Any]) -> NDArray[np.int64]:
    """A mode counts as its place among the choices."""
    if field.choices:
        places = {choice: place for place, choice in enumerate(field.choices)}
        values = [places.get(value, -1) for value in values]
    with suppress(TypeError, ValueError):
        return np.array(values, np.int64)
    # Ranges, or what an older definition stored.
    return np.array([(v, v) if isinstance(v, int) else Range.of(v) or (-2, -2) for v in values]).T
