"""Convolution on Hopper's matrix units: see kernels/conv/convgemm_hopper.cl."""

import itertools
from functools import lru_cache, partial
from typing import Any, NamedTuple

from tuner.definition import Config, Device, Parameter, Rule, Shape, surely

from ..shared.common import aligned_width, are_aligned, ceil_div, round_up
from ..shared.hopper import hopper_algorithm
from ..shared.hopper_space import TILE_COLUMNS
from ..shared.hopper_tiling import (
    MOST_LINES,
    Family,
    Side,
    Start,
    Tiling,
    are_plain_rows,
    is_packed,
    tile_rows,
)
from ..shared.warps import FORMATS
from ..shared.windows import axes, is_nhwc, is_pointwise, out_plane
from .layout import macros, output_args

_LONGEST_STRIDE = 8
# Each tap costs a whole round, however few its channels.
_LEAST_CHANNELS = 16
_MOST_WASTE = 1.2


def _grid(shape: Shape) -> tuple[int, int, int]:
    """The output's width, height and images."""
    down, across = axes(shape)
    is_flat = is_pointwise(shape)
    return (shape.n * out_plane(shape), 1, 1) if is_flat else (across.out, down.out, shape.n)


def _tile_pixels(c: Config, shape: Shape) -> int:
    return tile_rows(c) if is_nhwc(shape) else int(c.TILE_N)


def _box_lengths(shape: Shape, axis: int) -> list[int]:
    """Those that cut the axis evenly, or nearly so."""
    if is_pointwise(shape):
        return [1] if axis else list(TILE_COLUMNS)
    extent, stride = _grid(shape)[axis], axes(shape)[1 - axis].stride
    lengths = {ceil_div(extent, count) for count in (1, 2, 3, 4, 7, 8)}
    lengths |= {2**power for power in range(9) if 2**power <= extent}
    return sorted(length for length in lengths if length * stride <= MOST_LINES)


class _Box(NamedTuple):
    """A tile's pixels, and how their lines are copied and their results stored."""

    images: int
    tiles: int
    turns: int
    halo: int
    run: int
    """The pixels that follow each other in a plane."""
    store_width: int
    has_boxes: bool


@lru_cache(maxsize=4096)
def _box(shape: Shape, pixels: int, width: int, height: int) -> _Box:
    across, down, batch = _grid(shape)
    images = 1 << max(0, (pixels // (width * height)).bit_length() - 1)
    tiles = ceil_div(across, width) * ceil_div(down, height) * ceil_div(batch, images)
    row, reach = width * images, (shape.r - 1) * shape.dilation_h
    # The matrix units read lines in eights, and a copy that is mostly halo would save nothing.
    is_shared = shape.stride_h == 1 and row % 8 == 0 and reach <= min(height, MOST_LINES - height)
    turns, halo = (shape.r, reach * row) if is_shared else (1, 0)
    if is_nhwc(shape):
        nests = all(16 % n == 0 or n % 16 == 0 for n in (width, row)) and row * height % 16 == 0
        has_boxes = nests and are_plain_rows(shape, shape.k)
        return _Box(images, tiles, turns, halo, 32, aligned_width(shape, 4, shape.k), has_boxes)
    if images == 1 and not is_pointwise(shape) and surely(across == width):
        run, store_width = width * height, aligned_width(shape, 4, out_plane(shape), width * height)
    else:
        run, store_width = width, aligned_width(shape, 4, out_plane(shape), across, width)
    return _Box(images, tiles, turns, halo, run, store_width, False)


def _box_cost(shape: Shape, pixels: int, copying: float, sizes: tuple[int, int]) -> float:
    """`copying` is the weight of the image's copies."""
    box = _box(shape, pixels, *sizes)
    # Planes are stored row by row, so short runs waste the memory's bursts.
    storing = 2 / box.run + 0.2 / box.store_width - 0.1 * box.has_boxes
    return box.tiles * (1 + storing + copying * (1 + box.halo / pixels) / box.turns)


@lru_cache(maxsize=64)
def _good_boxes(shape: Shape, pixels: int) -> list[tuple[int, int]]:
    """The widest come first."""
    lengths = itertools.product(_box_lengths(shape, 0)[::-1], _box_lengths(shape, 1))
    costs = {(w, h): _box_cost(shape, pixels, 0.1, (w, h)) for w, h in lengths if w * h <= pixels}
    least = min(costs.values())
    return [sizes for sizes, cost in costs.items() if cost <= _MOST_WASTE * least]


def _best_boxes(c: Config, shape: Shape) -> list[Start]:
    """The one that does the least work, and the one that also copies the least."""
    pixels = _tile_pixels(c, shape)
    costs = (partial(_box_cost, shape, pixels, copying) for copying in (0.02, 0.5))
    best = dict.fromkeys(min(_good_boxes(shape, pixels), key=cost) for cost in costs)
    return [{"BOX_W": width, "BOX_H": height} for width, height in best]


def _wastes_little(c: Config, shape: Shape, device: Device) -> bool:
    filters = c.TILE_N if is_nhwc(shape) else tile_rows(c)
    is_good = (c.BOX_W, c.BOX_H) in _good_boxes(shape, _tile_pixels(c, shape))
    return is_good and bool(filters <= round_up(shape.k, 64))


def _box_fits(c: Config, shape: Shape, device: Device) -> bool:
    pixels = _tile_pixels(c, shape)
    return bool(pixels == c.BOX_W if is_pointwise(shape) else pixels >= c.BOX_W * c.BOX_H)


def _tiling(c: Config, shape: Shape) -> Tiling:
    unit, taps, last = FORMATS[c.FORMAT].unit, shape.r * shape.s, is_nhwc(shape)
    is_readable = are_aligned(shape, shape.c)
    is_whole = aligned_width(shape, unit, shape.c) == unit
    box = _box(shape, _tile_pixels(c, shape), c.BOX_W, c.BOX_H)

    def side(name: str, place: int, lines: int, along_k: bool, **more: Any) -> Side:
        packed = is_packed(c, "AB"[place], along_k and is_readable)
        tile_lines = c.TILE_N if place else tile_rows(c)
        return Side(name, lines, tile_lines, packed, along_k and is_whole, **more)

    image = side("x", not last, shape.n * shape.h * shape.w, last, turns=box.turns, halo=box.halo)
    weights = side("w", last, shape.k * taps, last or taps == 1, is_prepared=bool(shape.prepared))
    sides = (image, weights) if last else (weights, image)
    tiles, size = box.tiles * ceil_div(shape.k, weights.tile_lines), shape.dtype.itemsize
    return Tiling(c, sides, tiles, shape.c, taps, box.store_width, size, box.has_boxes)


def _macros(c: Config, shape: Shape) -> dict[str, Any]:
    box = _box(shape, _tile_pixels(c, shape), c.BOX_W, c.BOX_H)
    return macros(shape) | {"POINTWISE": is_pointwise(shape), "BOX_N": box.images}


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
        rules=[
            Rule("box", _box_fits, "the box fits the tile, and fills it if the window is 1x1"),
            Rule("waste", _wastes_little, "the tiles reach little past the result", for_speed=True),
        ],
        own_values=_best_boxes,
    )
)
