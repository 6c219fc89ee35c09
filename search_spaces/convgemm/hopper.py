"""Convolution on Hopper's matrix units: see kernels/conv/convgemm_hopper.cl."""

from functools import lru_cache
from typing import Any

from tuner.definition import Config, Device, Parameter, Rule, Shape, surely

from ..shared.common import ALIGNMENT_BYTES, aligned_width, ceil_div
from ..shared.hopper import TILE_COLUMNS, Family, Side, Start, Tiling, hopper_algorithm, tile_rows
from ..shared.warps import FORMATS
from ..shared.windows import axes, out_plane
from .layout import is_nhwc, macros, output_args

_LONGEST_BOX, _LONGEST_STRIDE = 256, 8
# Each tap costs a whole round, however few its channels.
_LEAST_CHANNELS = 16


def _is_pointwise(shape: Shape) -> bool:
    return all(each.taps == each.stride == 1 and not each.is_padded for each in axes(shape))


def _grid(shape: Shape) -> tuple[int, int, int]:
    """The output's width, height and images."""
    down, across = axes(shape)
    is_flat = _is_pointwise(shape)
    return (shape.n * out_plane(shape), 1, 1) if is_flat else (across.out, down.out, shape.n)


def _tile_pixels(c: Config, shape: Shape) -> int:
    return tile_rows(c) if is_nhwc(shape) else int(c.TILE_N)


def _box_lengths(shape: Shape, axis: int) -> list[int]:
    """Those that cut the axis evenly, or nearly so."""
    if _is_pointwise(shape):
        return [1] if axis else list(TILE_COLUMNS)
    extent, stride = _grid(shape)[axis], axes(shape)[1 - axis].stride
    lengths = {ceil_div(extent, count) for count in (1, 2, 3, 4, 7, 8)}
    lengths |= {2**power for power in range(9) if 2**power <= extent}
    return sorted(length for length in lengths if length * stride <= _LONGEST_BOX)


def _boxes(shape: Shape, pixels: int, width: int, height: int) -> int:
    across, down, images = _grid(shape)
    count = ceil_div(across, width) * ceil_div(down, height)
    return count * ceil_div(images, pixels // (width * height))


def _store_width(shape: Shape, width: int, height: int) -> int:
    if is_nhwc(shape):
        return aligned_width(shape, 4, shape.k)
    across = _grid(shape)[0]
    if not _is_pointwise(shape) and surely(across == width):  # the box's rows follow each other
        return aligned_width(shape, 4, out_plane(shape), width * height)
    return aligned_width(shape, 4, out_plane(shape), across, width)


@lru_cache(maxsize=64)
def _best_box(shape: Shape, pixels: int) -> Start:
    def cost(box: tuple[int, int]) -> tuple[float, int]:
        # Planes are stored row by row, so short rows waste the memory's bursts.
        run = 32 if is_nhwc(shape) else box[0] * (box[1] if box[0] == _grid(shape)[0] else 1)
        return _boxes(shape, pixels, *box) * (1 + 2 / run + 0.2 / _store_width(shape, *box)), -box[
            0
        ]

    boxes = [(w, h) for w in _box_lengths(shape, 0) for h in _box_lengths(shape, 1)]
    width, height = min((box for box in boxes if box[0] * box[1] <= pixels), key=cost)
    return {"BOX_W": width, "BOX_H": height}


def _box_fits(c: Config, shape: Shape, device: Device) -> bool:
    pixels = _tile_pixels(c, shape)
    return bool(pixels == c.BOX_W if _is_pointwise(shape) else pixels >= c.BOX_W * c.BOX_H)


def _tiling(c: Config, shape: Shape) -> Tiling:
    unit, taps = FORMATS[c.FORMAT].unit, shape.r * shape.s
    is_readable = bool(shape.aligned and shape.c * shape.dtype.itemsize % ALIGNMENT_BYTES == 0)
    is_whole = aligned_width(shape, unit, shape.c) == unit

    def side(name: str, lines: int, along_k: bool, is_prepared: bool) -> Side:
        return Side(name, lines, along_k and is_readable, along_k and is_whole, False, is_prepared)

    image = side("x", shape.n * shape.h * shape.w, is_nhwc(shape), False)
    weights = side("w", shape.k * taps, is_nhwc(shape) or taps == 1, bool(shape.prepared))
    sides, filters = (
        ((image, weights), c.TILE_N) if is_nhwc(shape) else ((weights, image), tile_rows(c))
    )
    tiles = _boxes(shape, _tile_pixels(c, shape), c.BOX_W, c.BOX_H) * ceil_div(shape.k, filters)
    return Tiling(sides, tiles, shape.c, taps, _store_width(shape, c.BOX_W, c.BOX_H))


def _macros(shape: Shape) -> dict[str, Any]:
    return macros(shape) | {"POINTWISE": _is_pointwise(shape)}


HOPPER = hopper_algorithm(
    Family(
        "convgemm_hopper.cl",
        _tiling,
        _macros,
        output_args,
        takes=lambda s: s.groups == 1 and max(s.stride_h, s.stride_w) <= _LONGEST_STRIDE,
        suits=lambda shape: shape.c >= _LEAST_CHANNELS,
        parameters=[
            Parameter("BOX_W", lambda s, d: _box_lengths(s, 0), meaning="a tile's pixels across"),
            Parameter("BOX_H", lambda s, d: _box_lengths(s, 1), meaning="a tile's pixels down"),
        ],
        rules=[Rule("box", _box_fits, "the box fits the tile, and fills it if the window is 1x1")],
        own_values=lambda c, shape: _best_box(shape, _tile_pixels(c, shape)),
    )
)
