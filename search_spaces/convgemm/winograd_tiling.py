"""What both Winograd algorithms share: the counterpart of kernels/winograd.h."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from tuner.definition import Config, Parameter, Scratch, Shape, Step

from ..common import MAX_ELEMENTS, with_offset
from ..windows import Axis, axes, window_defines

# Rounding grows with the tile and with the root of the channels. Past these counts, a tile's worst
# output comes too near fp32's limit.
_MOST_CHANNELS = {4: 2048, 6: 256}


class Tiling(NamedTuple):
    """The outputs of one tile, down and across."""

    height: int
    width: int

    @classmethod
    def of(cls, c: Config) -> "Tiling":
        return cls(c.TILE_H, c.TILE_W)

    @property
    def points(self) -> int:
        return (self.height + 2) * (self.width + 2)

    @property
    def values(self) -> dict[str, int]:
        return {"TILE_H": self.height, "TILE_W": self.width}


SMALLEST = Tiling(2, 2)


def applies(shape: Shape) -> bool:
    if (shape.r, shape.s, shape.stride_h, shape.stride_w, shape.groups) != (3, 3, 1, 1, 1):
        return False
    down, across = axes(shape)
    # A dilated patch reaches well past the padded image, and its indices must not overflow.
    return 4 * down.padded * across.padded <= MAX_ELEMENTS


def _sizes(shape: Shape, axis: int) -> list[int]:
    sizes = [2, *(size for size, most in _MOST_CHANNELS.items() if shape.c <= most)]
    along = axes(shape)[axis]
    # A short axis would gain nothing from 6, and hold a larger share of its worst outputs.
    return [size for size in sizes if size < 6 or along.out >= 2 * size * along.dilation]


PARAMETERS = (
    Parameter("TILE_H", lambda s, d: _sizes(s, 0), 4, "rows of outputs in a tile"),
    Parameter("TILE_W", lambda s, d: _sizes(s, 1), 4, "columns of outputs in a tile"),
)


def tilings(shape: Shape) -> list[Tiling]:
    return [Tiling(*sizes) for sizes in product(_sizes(shape, 0), _sizes(shape, 1))]


def _tiles_along(axis: Axis, size: int) -> int:
    whole, rest = divmod(axis.out, size * axis.dilation)
    return whole * axis.dilation + min(rest, axis.dilation)


@lru_cache(maxsize=64)  # rules ask for each configuration
def tile_count(tiling: Tiling, shape: Shape) -> int:
    down, across = map(_tiles_along, axes(shape), tiling)
    return int(shape.n * down * across)


def constants(tiling: Tiling, shape: Shape) -> dict[str, int]:
    down, across = map(_tiles_along, axes(shape), tiling)
    return window_defines(shape) | {
        "BATCH": shape.n,
        "FILTERS": shape.k,
        "TILES_H": down,
        "TILES_W": across,
        "PREPARED": shape.prepared,
    }


class Transformed(NamedTuple):
    """A transformed operand, and the work-groups that fill it."""

    scratch: Scratch
    groups: int


def input_steps(
    shape: Shape,
    source: str,
    options: Sequence[str],
    items: int,
    windows: Transformed,
    patches: Transformed,
) -> list[Step]:
    """One launch transforms weights and image, unless the weights are done once for all calls."""
    weights, image = (*with_offset("w"), windows.scratch), (*with_offset("x"), patches.scratch)
    if not shape.prepared:
        size = (windows.groups + patches.groups) * items
        return [Step(source, "winograd_inputs", (*weights, *image), [size], [items], options)]
    size = windows.groups * items
    return [
        Step(source, "winograd_weights", weights, [size], [items], options, once=True),
        Step(source, "winograd_image", image, [patches.groups * items], [items], options),
    ]
