"""How alike two shapes are, and two devices."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition.shape import Field, Shape
from tuner.devices.device import Device

KINSHIPS = ("architecture", "vendor", "class")
_OTHER_MODE = 3.0


class ShapeIndex:
    """Stored shapes by column, so that thousands are ranked at once.

    Two shapes are as far apart as the doublings between their sizes, summed over the fields.
    """

    def __init__(self, fields: Sequence[Field], shapes: Sequence[dict[str, Any]]) -> None:
        self.shapes = shapes
        written = set().union(*shapes)
        self._columns = [(field, _column(field, shapes, written)) for field in fields]

    def nearest(self, shape: Shape, count: int) -> list[tuple[float, dict[str, Any]]]:
        """Distances and shapes, the nearest first."""
        distances = np.zeros(len(self.shapes))
        for field, column in self._columns:
            [wanted] = _placed(field, [shape.values[field.name]])
            apart = np.abs(column - wanted)
            distances += _OTHER_MODE * (apart > 0) if field.choices else apart
        order = np.arange(len(distances))
        if len(order) > count:
            order = order[distances <= np.partition(distances, count)[count]]
        order = order[np.argsort(distances[order], kind="stable")][:count]
        return [(float(distances[index]), self.shapes[index]) for index in order.tolist()]


def kinship(device: Device, other: Device) -> int | None:
    """The index of the first of `KINSHIPS` that the two share."""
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


def _column(
    field: Field, shapes: Sequence[Mapping[str, Any]], written: set[str]
) -> NDArray[np.float64]:
    """One value stands for all where every shape leaves the field out."""
    name, group, default = field.name, field.group, field.default
    if name in written and group in written:
        values = [each.get(name, each.get(group, default)) for each in shapes]
    elif name in written or group in written:
        key = name if name in written else group
        values = [each.get(key, default) for each in shapes]
    else:
        values = [default]
    return _placed(field, values)


def _placed(field: Field, values: Sequence[Any]) -> NDArray[np.float64]:
    if field.choices:
        places = {choice: place for place, choice in enumerate(field.choices)}
        return np.array([places.get(value, -1) for value in values], np.float64)
    try:
        sizes = np.array(values, np.int64)
    except (TypeError, ValueError):  # stored under an older definition
        sizes = np.array([value if isinstance(value, int) else 0 for value in values])
    logarithms: NDArray[np.float64] = np.log2(np.maximum(sizes + (1 - field.minimum), 1))
    return logarithms
