"""A selector: a few configurations, and a tree over the shape's fields that ranks them.

cpp/include/tuned/selector.hpp evaluates the same data.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tuner.definition.parameters import Params
from tuner.definition.shape import MAX_INDEX, Field
from tuner.devices.device import Device
from tuner.selection.shapes import box_of, holds, number_of, volume_of
from tuner.selection.tree import Cut, Tree, leaf_of

KINSHIPS = ("device", "model", "architecture", "vendor", "class")
"""What the devices of a selector have in common, the closest first. An index is a *level*."""
DEVICE, MODEL, ARCHITECTURE, VENDOR, CLASS = LEVELS = range(len(KINSHIPS))
_VOLUME = "*"


def family_of(device: Device, level: int) -> tuple[object, ...] | None:
    """Equal for the devices that one selector of this level serves."""
    model = device.type, device.vendor, device.architecture, device.name, device.implementation
    architecture = (device.type, device.architecture) if device.architecture else None
    return ((device.key,), model, architecture, model[:2], model[:1])[level]


class Claims(NamedTuple):
    """What a definition says of where its configurations are right."""

    any_shape: bool = False
    any_device: bool = False
    has_plain_rules: bool = False
    """Whether a configuration is valid whatever the shape and the device."""


@dataclass(frozen=True)
class Candidate:
    """A configuration, and the search in which it passed."""

    params: Params
    shape: dict[str, int | str]
    device: str
    variant: str = ""
    error: float = 0.0
    has_ptx_target: bool = False
    is_winner: bool = True
    """A runner-up has had fewer checks, so it serves only its own shape."""


@dataclass(frozen=True)
class Selector:
    level: int
    device: Device
    """One of those that it was fitted on."""
    is_shared: bool
    """Whether it ranks settings for all shapes, and not the winners of single shapes."""
    fields: Sequence[Field]
    candidates: Sequence[Candidate]
    tree: Tree
    """A cut after the last field is one of the shape's volume."""

    def ranked(
        self, values: Mapping[str, Any] | None, any_shape: bool
    ) -> Iterator[tuple[Candidate, bool]]:
        """The best first, each with whether it was measured at this shape.

        With no `values`, it ranks for the largest sizes.
        """
        largest = {f.name: MAX_INDEX if f.default is None else f.default for f in self.fields}
        point = [number_of(each, (values or largest)[each.name]) for each in self.fields]
        leaf = [
            self.candidates[index]
            for index in leaf_of(self.tree, [*point, volume_of(self.fields, point)])
        ]
        own = [c for c in leaf if values is not None and holds(box_of(self.fields, c.shape), point)]
        yield from ((each, True) for each in own)
        if any_shape or values is None:
            yield from ((each, False) for each in leaf if each.is_winner and each not in own)

    def to_json(self) -> dict[str, Any]:
        names = [*(each.name for each in self.fields), _VOLUME]
        tree = [
            each._asdict() | {"field": names[each.field]} if isinstance(each, Cut) else each
            for each in self.tree
        ]
        return {"candidates": list(map(vars, self.candidates)), "tree": tree}

    @classmethod
    def from_json(
        cls, document: Mapping[str, Any], device: Device, fields: Sequence[Field]
    ) -> "Selector":
        """Of one device's single shapes."""
        names = [*(each.name for each in fields), _VOLUME]
        tree = [
            each if isinstance(each, list) else Cut(**each | {"field": names.index(each["field"])})
            for each in document["tree"]
        ]
        candidates = [Candidate(**each) for each in document["candidates"]]
        return cls(DEVICE, device, False, fields, candidates, tree)
