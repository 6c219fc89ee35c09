"""The shapes that a definition lists, and that no record of a baseline checks."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from tuner.check.baseline import Baseline, records_for
from tuner.definition.kernel import Kernel
from tuner.definition.shape import Range, Shape
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.store.records import Record
from tuner.text import format_pairs

_Box = dict[str, Range]


@dataclass(frozen=True)
class Unchecked:
    kernel: str
    precision: str
    shape: dict[str, int | str]

    @property
    def name(self) -> str:
        return " ".join(filter(None, (self.kernel, self.precision, format_pairs(self.shape))))


def unchecked_shapes(baseline: Baseline, device: Device) -> list[Unchecked]:
    """This includes the shapes of a kernel whose records are all for other devices."""
    checked, found = records_for(baseline, device), []
    kinds = dict.fromkeys((each.key.kernel, each.key.precision) for each in baseline.records)
    for name, precision in kinds:
        own = [r for r in checked if (r.key.kernel, r.key.precision) == (name, precision)]
        try:
            kernel = baseline.kernel(name)
            listed = kernel.default_shapes(own[0].key.device if own else device)
        except InputError:  # the kernel's own records, if any, report this
            if not own:
                found.append(Unchecked(name, precision, {}))
            continue
        held = _shapes_of(own, kernel)
        for given in listed:
            try:
                shape = kernel.shape(given, precision)
            except InputError:
                if given:  # a definition with fields need not list a shape
                    found.append(Unchecked(name, precision, {n: str(v) for n, v in given.items()}))
                continue
            if not _is_covered(shape, held):
                found.append(Unchecked(name, precision, shape.canonical))
    return found


def _shapes_of(records: Sequence[Record], kernel: Kernel) -> list[Shape]:
    shapes = []
    for record in records:
        with suppress(InputError):
            shapes.append(Shape(kernel.fields, record.key.shape, record.key.precision))
    return shapes


def _is_covered(shape: Shape, held: Sequence[Shape]) -> bool:
    """A range may be covered by several parts together."""
    modes = {name: value for name, value in shape.values.items() if isinstance(value, str)}
    left = [_box_of(shape)]
    for other in held:
        if modes.items() <= other.values.items() and _box_of(other).keys() == _box_of(shape).keys():
            left = [piece for box in left for piece in _without(box, _box_of(other))]
    return not left


def _box_of(shape: Shape) -> _Box:
    points = {name: Range(v, v) for name, v in shape.values.items() if isinstance(v, int)}
    return points | shape.ranges


def _without(box: _Box, hole: _Box) -> list[_Box]:
    """The boxes that together hold the sizes of `box` outside `hole`."""
    if any(high < hole[name].low or hole[name].high < low for name, (low, high) in box.items()):
        return [box]
    pieces, rest = [], dict(box)
    for name, (low, high) in box.items():
        first, last = max(low, hole[name].low), min(high, hole[name].high)
        sides = Range(low, first - 1), Range(last + 1, high)
        pieces += [rest | {name: side} for side in sides if side.low <= side.high]
        rest[name] = Range(first, last)
    return pieces
