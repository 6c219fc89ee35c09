"""The product on Hopper's matrix units: see kernels/gemm/gemm_hopper.cl."""

from typing import Any

from tuner.definition import Config, Shape, surely

from ..shared.common import ALIGNMENT_BYTES, ceil_div
from ..shared.hopper import Family, Side, Tiling, hopper_algorithm, tile_rows
from ..shared.matrices import matrix
from ..shared.warps import FORMATS
from .operands import Operand, access_width, layout_defines, operands, products, result_args


def _side(c: Config, shape: Shape, operand: Operand, tile_lines: int) -> Side:
    stored, unit = operand.stored, FORMATS[c.FORMAT].unit
    pitches = (stored.ld,) if surely(operand.copies == 1) else (stored.ld, stored.stride)
    # Only 16-bit values can be read across their lines, and in boxes of 64 lines.
    is_readable = (
        shape.aligned
        and (operand.along_k or (shape.dtype.itemsize == 2 and tile_lines % 64 == 0))
        and (surely(shape.outer == 1) or stored.is_shared)
        and all(surely(each * shape.dtype.itemsize % ALIGNMENT_BYTES == 0) for each in pitches)
    )
    return Side(
        operand.name,
        operand.copies * operand.lines,
        bool(is_readable),
        is_whole=operand.along_k and access_width(shape, stored, unit) == unit,
        is_across=not operand.along_k,
        is_prepared=operand.is_prepared(shape),
    )


def _tiling(c: Config, shape: Shape) -> Tiling:
    (a, b), rows = operands(shape), tile_rows(c)
    tiles = ceil_div(shape.m, rows) * ceil_div(shape.n, c.TILE_N) * products(shape)
    sides = _side(c, shape, a, rows), _side(c, shape, b, c.TILE_N)
    return Tiling(sides, tiles, shape.k, 1, access_width(shape, matrix(shape, "c"), 4))


def _macros(shape: Shape) -> dict[str, Any]:
    return {"SIZE_M": shape.m, "SIZE_N": shape.n, "SIZE_K": shape.k} | layout_defines(shape)


HOPPER = hopper_algorithm(Family("gemm_hopper.cl", _tiling, _macros, result_args))
