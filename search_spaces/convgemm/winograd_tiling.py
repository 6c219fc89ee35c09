"""What both Winograd algorithms share: the counterpart of kernels/conv/winograd.h."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from tuner.definition import Argument, Config, Parameter, Rule, Scratch, Shape, Step

from ..shared.common import MAX_ELEMENTS, aligned_width, ceil_div, with_offset
from ..shared.windows import Axis, axes, is_nhwc
from .layout import macros, output_args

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
    return [size for size in sizes if size < 6 or _is_long(axes(shape)[axis])]


def _is_long(axis: Axis) -> bool:
    """Tiles of 6 are no faster on a short axis, and they raise its error."""
    return axis.out >= 2 * 6 * axis.dilation


PARAMETERS = (
    Parameter("TILE_H", lambda s, d: _sizes(s, 0), 4, "rows of outputs in a tile"),
    Parameter("TILE_W", lambda s, d: _sizes(s, 1), 4, "columns of outputs in a tile"),
)
# The parameters' values already keep to this for fixed sizes. Run-time sizes need the rule.
ACCURACY = Rule(
    "tile_sizes",
    lambda c, s, d: all(
        size < 6 or _is_long(axis) for size, axis in zip(Tiling.of(c), axes(s), strict=True)
    ),
    "a tile of 6 has an axis at least twice as long",
)


def tilings(shape: Shape) -> list[Tiling]:
    return [Tiling(*sizes) for sizes in product(_sizes(shape, 0), _sizes(shape, 1))]


def _tiles_along(axis: Axis, size: int) -> int:
    """Each phase of the dilation has tiles of its own, and the last tiles may lack some phases."""
    blocks = ceil_div(axis.out, size * axis.dilation)
    if axis.dilation == 1:
        return blocks
    lacking = axis.dilation - (axis.out - (blocks - 1) * size * axis.dilation)
    # This is max(lacking, 0) without a branch, so that the plan suits any run-time size.
    return blocks * axis.dilation - lacking * (lacking > 0)


@lru_cache(maxsize=64)  # rules ask for each configuration
def tile_count(tiling: Tiling, shape: Shape) -> int:
    down, across = map(_tiles_along, axes(shape), tiling)
    images: int = shape.n
    return images * down * across


def constants(tiling: Tiling, shape: Shape) -> dict[str, int]:
    down, across = map(_tiles_along, axes(shape), tiling)
    return macros(shape) | {
        "TILES_H": down,
        "TILES_W": across,
        "PREPARED": shape.prepared,
    }


def widths(tiling: Tiling, shape: Shape) -> dict[str, int]:
    """The widest accesses to a tile's part of a row of the image, and of the output."""
    rows = {"X_WIDTH": shape.w, "Y_WIDTH": axes(shape)[1].out}
    if is_nhwc(shape) or shape.dilation_w > 1:
        return dict.fromkeys(rows, 1)
    return {name: aligned_width(shape, 4, tiling.width, row) for name, row in rows.items()}


def last_args(shape: Shape) -> tuple[Argument, ...]:
    """The last launch reads the inputs too, where it must sum a tile directly."""
    return (*with_offset("w"), *with_offset("x"), *output_args(shape))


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
