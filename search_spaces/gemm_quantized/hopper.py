"""Quantised weights on Hopper's matrix units: see kernels/gemm/quantized_hopper.cl."""

from tuner.definition import Config, Rule, Shape

from ..shared.common import aligned_width, are_aligned, ceil_div, round_up, with_offset
from ..shared.hopper import hopper_algorithm
from ..shared.hopper_tiling import Family, Feed, Side, Tiling, is_packed, tile_rows
from ..shared.warps import FORMATS
from .operands import CHUNK_BITS, macros, result_args, weight_args

_LINE_BITS = 1024
# What feeding 64 columns, and decoding one step of 16, cost a warp in cycles.
_FEED_CYCLES, _PAIR_CYCLES, _FLOAT_CYCLES = 1400, 24, 48


def _feed(rows: int, shape: Shape) -> Feed:
    terms = 1 if shape.zeros == "none" else 2
    size = round_up(144 * rows + 32 * terms * (rows + 4), 1024)
    in_pairs = shape.precision == "fp16" or (shape.precision, shape.bits) == ("bf16", 4)
    decoding = _PAIR_CYCLES if in_pairs and shape.zeros != "float" else _FLOAT_CYCLES
    return Feed(size, 40 + 16 * terms, _FEED_CYCLES * rows / 64, decoding, True, 8 + 2 * terms)


def _tiling(c: Config, shape: Shape) -> Tiling:
    unit, rows, codes = FORMATS[c.FORMAT].unit, tile_rows(c), _LINE_BITS // shape.bits
    weights = Side("weights", shape.n, rows, False, False, turns=codes // (16 * unit))
    packs = is_packed(c, "B", are_aligned(shape, shape.k))
    sides = (
        weights,
        Side("a", shape.m, c.TILE_N, packs, aligned_width(shape, unit, shape.k) == unit),
    )
    tiles = ceil_div(shape.n, rows) * ceil_div(shape.m, c.TILE_N)
    width, size = aligned_width(shape, 2 * c.BLOCKS, shape.n), shape.dtype.itemsize
    depth = round_up(shape.k, codes)
    return Tiling(c, sides, tiles, depth, 1, width, size, False, _feed(rows, shape))


HOPPER = hopper_algorithm(
    Family(
        "quantized_hopper.cl",
        _tiling,
        lambda c, shape: macros(shape),
        result_args,
        takes=lambda shape: shape.block * shape.bits >= CHUNK_BITS,
        rules=[
            Rule(
                "waste",
                lambda c, s, d: round_up(s.m, 16) >= c.TILE_N,
                "the tiles reach little past the rows",
                for_speed=True,
            )
        ],
        source=lambda shape: (*with_offset("a"), *weight_args(shape)),
    )
)
