"""Winograd's method by register blocks, for CPUs: see kernels/conv/convgemm_winograd_vector.cl."""

from collections.abc import Iterator

from tuner.definition import (
    Algorithm,
    Config,
    Device,
    Parameter,
    Plan,
    Rule,
    Scratch,
    Shape,
    Step,
    defines,
    load_source,
)

from ..shared import blocks
from ..shared.common import (
    ceil_div,
    real_bytes,
    round_up,
    scratch_fits,
)
from ..shared.windows import out_plane
from . import winograd_tiling as winograd
from .winograd_tiling import SMALLEST, Tiling, Transformed

_POINT_GAP = 16
_BLOCKS = (1, 2, 4, 8)
# An item's sums lie on its thread's stack, where some runtimes put a whole work-group's.
_MAX_KEPT_BYTES = 256 * 1024
# Transforming and moving one value takes as long as this many multiply-adds.
_TRANSFORM_COST = 24
# With fewer channels or filters, or fewer outputs for each filter, the transforms eat the gain.
_LEAST_DEPTH = 16
_LEAST_PIXELS = 100
_LEAST_PIXELS_PREPARED = 32
_LEAST_MEMORY = Config({"ROWS": 4, "VECTORS": 2, "VWND": 16} | SMALLEST.values)


def _most_tiles(shape: Shape) -> int:
    return winograd.tile_count(SMALLEST, shape)


def _block_counts(c: Config, shape: Shape) -> tuple[int, int]:
    """Of filters, and of tiles."""
    tiles = winograd.tile_count(Tiling.of(c), shape)
    return ceil_div(shape.k, c.VECTORS * c.VWND), ceil_div(tiles, c.ROWS)


def _elements(c: Config, shape: Shape) -> tuple[int, int]:
    """Of the transformed weights, and of the transformed image."""
    (filter_blocks, tile_blocks), points = _block_counts(c, shape), Tiling.of(c).points
    return (
        filter_blocks * points * (shape.c * c.VECTORS * c.VWND + _POINT_GAP),
        tile_blocks * points * (round_up(shape.c, c.VWND) * c.ROWS + _POINT_GAP),
    )


def _fits(c: Config, shape: Shape, device: Device) -> bool:
    return scratch_fits(device, sum(_elements(c, shape)), real_bytes(shape))


def _sums_fit(c: Config, shape: Shape, device: Device) -> bool:
    sums = c.BLOCKS * c.ROWS * c.VECTORS * c.VWND * Tiling.of(c).points
    return bool(c.GROUP * sums * real_bytes(shape) <= _MAX_KEPT_BYTES)


def _plan(c: Config, shape: Shape, device: Device) -> Plan:
    source = load_source("convgemm_winograd_vector.cl")
    values = {**c, "POINT_GAP": _POINT_GAP}
    options = defines(values | winograd.constants(Tiling.of(c), shape))
    filter_blocks, tile_blocks = counts = _block_counts(c, shape)
    windows, patches = (
        Transformed(
            Scratch(f"winograd_{name}", elements * real_bytes(shape)),
            count * ceil_div(shape.c, c.VWND),
        )
        for name, elements, count in zip(
            ("windows", "patches"), _elements(c, shape), counts, strict=True
        )
    )
    args = (windows.scratch, patches.scratch, *winograd.last_args(shape))
    items = filter_blocks * ceil_div(tile_blocks, c.BLOCKS)
    return Plan(
        [
            *winograd.input_steps(shape, source, options, 1, windows, patches),
            Step(source, "winograd_product", args, [items], [c.GROUP], options),
        ]
    )


def _ranked_tilings(shape: Shape) -> list[Tiling]:
    def cost(tiling: Tiling) -> int:
        tiles, weights = winograd.tile_count(tiling, shape), shape.c * shape.k
        moved = tiles * (shape.c + shape.k) + weights // (1 + 3 * shape.prepared)
        return int(tiling.points * (tiles * weights + _TRANSFORM_COST * moved))

    return sorted(winograd.tilings(shape), key=cost)


def _ranked_blocks(tiling: Tiling, shape: Shape, device: Device) -> list[dict[str, int]]:
    ranked = blocks.ranked_blocks(winograd.tile_count(tiling, shape), shape.k, shape, device)
    return [block | tiling.values for block in ranked]


def _starts(shape: Shape, device: Device) -> Iterator[dict[str, int]]:
    best, *others = (_ranked_blocks(tiling, shape, device) for tiling in _ranked_tilings(shape))
    yield from best[:3]
    yield from (ranked[0] for ranked in others[:3])
    for change in ({"FILTERS_FIRST": 0}, {"BLOCKS": 1}, {"BLOCKS": 8}):
        yield from (block | change for block in best[:2])


def _adapt(c: Config, shape: Shape, device: Device) -> Iterator[dict[str, int]]:
    """The tiling follows the image; a borrowed block stays if it is among the best for it."""
    ranked = _ranked_blocks(_ranked_tilings(shape)[0], shape, device)[:4]
    yield from sorted(ranked, key=lambda b: (b["ROWS"], b["VECTORS"]) != (c.ROWS, c.VECTORS))
    yield from (block | {"BLOCKS": 1, "GROUP": 1} for block in ranked)


def _suits(shape: Shape, device: Device) -> bool:
    is_deep = min(shape.c, shape.k) >= _LEAST_DEPTH
    least = _LEAST_PIXELS_PREPARED if shape.prepared else _LEAST_PIXELS
    return bool(is_deep and shape.n * out_plane(shape) >= least)


WINOGRAD_VECTOR = Algorithm(
    name="winograd_vector",
    parameters=[
        *winograd.PARAMETERS,
        *blocks.parameters(_most_tiles),
        Parameter("BLOCKS", _BLOCKS, 4, "blocks of tiles for each item"),
        Parameter("FILTERS_FIRST", (0, 1), 1, "neighbouring items share tiles (1) or filters"),
    ],
    rules=[
        *blocks.rules(_most_tiles),
        winograd.ACCURACY,
        Rule("kept_sums", _sums_fit, f"a work-group keeps {_MAX_KEPT_BYTES >> 10} KB of sums"),
        Rule("transformed", _fits, "the transformed weights and image fit in memory"),
    ],
    plan=_plan,
    starts=_starts,
    adapt=_adapt,
    # A GPU would reserve every item's private sums at once.
    offered=lambda s, d: d.is_cpu and winograd.applies(s) and _fits(_LEAST_MEMORY, s, d),
    suits=_suits,
)
