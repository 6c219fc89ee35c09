"""Convolutions that are fed from patches of the image: see kernels/conv/conv_patch.h."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from tuner.definition import Algorithm, Config, Device, Parameter, Rule, Shape, surely

from . import epilogue
from .common import MAX_ELEMENTS, aligned_width, are_aligned, ceil_div, round_up, with_offset
from .hopper import hopper_algorithm
from .hopper_tiling import Family, Feed, Side, Start, Tiling, are_plain_rows, is_packed, tile_rows
from .layers import Layer
from .warps import FORMATS
from .windows import Axis, is_nhwc

_PATCH_LINES = range(0, 1024, 8)
# Each tap costs a whole step, however few its channels.
_LEAST_CHANNELS = 8
# What feeding and reading cost a warp, in cycles: for a copied line, and for a load's round trip.
_COPY_CYCLES, _LOAD_CYCLES, _READ_CYCLES, _SPLIT_CYCLES = 12, 1400, 12, 20


@dataclass(frozen=True)
class _Patches:
    """A layer as it is fed for one format, tile height and kind of patch."""

    shape: Shape
    layer: Layer
    unit: int
    rows: int
    has_window: bool

    @cached_property
    def bundle(self) -> int:
        return max(1, min(int(self.shape.groups), 16 * self.unit // self.layer.channels))

    @property
    def depth(self) -> int:
        return self.bundle * self.layer.channels

    @property
    def steps(self) -> int:
        return min(4, ceil_div(self.depth, 4 * self.unit))

    @property
    def is_nhwc(self) -> bool:
        return is_nhwc(self.shape)

    @cached_property
    def x_width(self) -> int:
        if self.is_nhwc:
            return 0 if are_aligned(self.shape, self.shape.c, self.depth) else 1
        return aligned_width(self.shape, 2, self.layer.across.size)

    @cached_property
    def padded(self) -> dict[str, int]:
        down, across, run = self.layer.down, self.layer.across, max(1, self.x_width)
        lead_h, lead_w = max(0, down.pad), round_up(max(0, across.pad), run)
        rows = down.size + _shared_padding(down, lead_h) if self.has_window else down.out
        pitch = across.size + round_up(_shared_padding(across, lead_w), run)
        return {"LEAD_H": lead_h, "LEAD_W": lead_w, "ROWS": rows, "PITCH": pitch}

    @cached_property
    def lines(self) -> int:
        """The most that any tile reads. Sizes are only compared, so they can come at launch."""
        down, across, pitch = self.layer.down, self.layer.across, self.padded["PITCH"]
        step, later = down.stride if self.has_window else 1, self.rows - 1
        is_even = across.pad % 2 == 0 and surely(across.out * across.stride % 2 == 0)
        lines = later * across.stride + across.reach + 1 + (self.x_width == 2 and not is_even)
        lines += ceil_div(later, across.out) * max(0, step * pitch - across.out * across.stride)
        if self.has_window:
            lines += down.reach * pitch
            images = 0 if surely(self.shape.n == 1) else ceil_div(later, down.out * across.out)
            lines += images * max(0, self.padded["ROWS"] - down.out * step) * pitch
        return _PATCH_LINES.step * bisect_left(_PATCH_LINES, lines)

    @property
    def turns(self) -> int:
        return self.layer.across.taps * (self.layer.down.taps if self.has_window else 1)

    def feed(self, c: Config) -> Feed:
        if self.x_width:
            words = 4 * self.steps * self.unit * (2 if self.x_width * 2 > self.unit else 1)
            registers = round_up(words + 40, 8)
            cycles = _LOAD_CYCLES * ceil_div(self.lines, 32 * self.x_width)
        else:
            registers, cycles = 40, _COPY_CYCLES * self.lines * self.steps // 4
        reading = _READ_CYCLES + _SPLIT_CYCLES * (self.unit == 2)
        size, sections = round_up(144 * self.lines, 1024), self._sections(c.TILE_N)
        return Feed(size, registers, cycles, reading, not self.is_nhwc, 1, self.steps, sections)

    def _sections(self, columns: int) -> int:
        """Where groups fill the line and the tile, a step meets only its own groups' filters."""
        if self.depth < 16 * self.unit or columns != self.bundle * self.layer.filters:
            return 1
        return next(n for n in (4, 2, 1) if self.bundle % n == 0 and columns % (8 * n) == 0)


def _shared_padding(axis: Axis, lead: int) -> int:
    """Enough for either end, and to keep the windows' corners in order."""
    return max(lead, axis.end_pad, axis.pad + axis.end_pad - axis.reach)


def patch_algorithm(file: str, layer_of: Callable[[Shape], Layer]) -> Algorithm:
    @lru_cache(maxsize=64)
    def cached(shape: Shape, unit: int, rows: int, has_window: bool) -> _Patches:
        return _Patches(shape, layer_of(shape), unit, rows, has_window)

    def patches(c: Config, shape: Shape) -> _Patches:
        return cached(shape, FORMATS[c.FORMAT].unit, tile_rows(c), bool(c.WINDOW))

    def windows(shape: Shape, device: Device | None = None) -> tuple[int, ...]:
        return (0, 1) if layer_of(shape).down.taps > 1 else (0,)

    def own_values(c: Config, shape: Shape) -> list[Start]:
        return [{"WINDOW": each} for each in windows(shape)]

    def is_small(c: Config, shape: Shape, device: Device) -> bool:
        own = patches(c, shape)
        positions = (shape.n + 1) * own.padded["ROWS"] * own.padded["PITCH"]
        return bool(own.lines < _PATCH_LINES.stop and positions <= MAX_ELEMENTS)

    def wastes_little(c: Config, shape: Shape, device: Device) -> bool:
        own = patches(c, shape)
        return bool(round_up(own.bundle * own.layer.filters, 16) >= c.TILE_N)

    def suits(shape: Shape) -> bool:
        return bool(shape.c >= _LEAST_CHANNELS and shape.groups < shape.c)

    family = Family(
        file,
        lambda c, shape: _tiling(c, patches(c, shape)),
        lambda c, shape: _macros(patches(c, shape)),
        lambda shape: (*with_offset("y"), *epilogue.args(shape)),
        suits=suits,
        parameters=[Parameter("WINDOW", windows, 1, "1 feeds all rows of the window at once")],
        rules=[
            Rule("patch", is_small, "a patch has at most 1,016 pixels, and its indices fit"),
            Rule("waste", wastes_little, "the tiles reach little past the filters", for_speed=True),
        ],
        own_values=own_values,
        source=lambda shape: (*with_offset("x"), *with_offset("w")),
        name="patch",
    )
    return hopper_algorithm(family)


def _tiling(c: Config, own: _Patches) -> Tiling:
    shape, layer, feed = own.shape, own.layer, own.feed(c)
    taps, plane = layer.down.taps * layer.across.taps, layer.down.out * layer.across.out
    bundles, columns = ceil_div(shape.groups, own.bundle), own.bundle * layer.filters
    is_plain = not layer.filter_run
    is_readable = is_plain and own.bundle == 1 and (own.is_nhwc or taps == 1)
    weights = Side(
        "w",
        bundles * columns // feed.sections * taps,
        c.TILE_N // feed.sections,
        is_packed(c, "B", is_readable and are_aligned(shape, layer.channels)),
        is_whole=False,
        is_prepared=bool(getattr(shape, "prepared", 0)),
    )
    image = Side("x", 0, own.rows, False, False, turns=own.turns)
    tiles = ceil_div(shape.n * plane, own.rows) * bundles * ceil_div(columns, c.TILE_N)
    if own.is_nhwc:
        width = aligned_width(shape, 4, layer.filter_run or layer.filters)
    else:
        width = aligned_width(shape, 2 * c.BLOCKS, plane) if is_plain else 1
    has_boxes = is_plain and own.is_nhwc and (bundles == 1 or columns % c.TILE_N == 0)
    has_boxes = has_boxes and are_plain_rows(shape, shape.k)
    size = shape.dtype.itemsize
    return Tiling(c, (image, weights), tiles, own.depth, taps, width, size, has_boxes, feed)


def _macros(own: _Patches) -> dict[str, Any]:
    values = {"BUNDLE": own.bundle, "PATCH_LINES": own.lines, "X_WIDTH": own.x_width}
    return own.layer.defines(own.shape) | own.padded | values
