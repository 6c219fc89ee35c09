"""The order in which a lookup meets the configurations of other shapes and devices."""

from collections.abc import Iterator
from typing import NamedTuple

from tuner.definition.constraints import Constraints
from tuner.definition.kernel import Kernel
from tuner.definition.shape import Shape
from tuner.devices.device import Device
from tuner.runtime.shipped import shipped_selectors
from tuner.runtime.stored import StoredWinners
from tuner.selection.selector import DEVICE, Candidate
from tuner.store.records import Variant

_NEAR = 4.0  # doublings; from farther away, a shipped selector knows better than the user's


class Offer(NamedTuple):
    candidate: Candidate
    level: int
    holds_shape: bool
    shipped_from: Device | None


def offers(
    kernel: Kernel,
    shape: Shape,
    device: Device,
    stored: StoredWinners,
    wanted: Constraints,
    level: int,
    *,
    any_shape: bool,
    no_shape: bool = False,
) -> Iterator[Offer]:
    """With `no_shape`, those that are to serve every shape."""
    values = None if no_shape else shape.values
    shipped = [
        Offer(candidate, level, holds, each.device)
        for each in shipped_selectors(kernel, shape.precision, device, level)
        for candidate, holds in each.ranked(values, any_shape)
    ]
    if shipped and level == DEVICE and not no_shape:
        variants = (Variant.of(wanted, kind) for kind in ("", "range"))
        nearest = (d for v in variants for d, _ in stored.shapes(device, v).nearest(shape, 1))
        if min(nearest, default=0) > _NEAR:
            yield from shipped
    for is_shared in (no_shape, not no_shape):
        if selector := stored.selector(device, level, is_shared, wanted):
            for candidate, holds in selector.ranked(values, any_shape):
                yield Offer(candidate, level, holds, None)
    yield from shipped
