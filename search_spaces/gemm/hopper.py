"""The product on Hopper's matrix units: see kernels/gemm/gemm_hopper.cl."""

from typing import Any

from tuner.definition import Config, Shape, surely

from ..shared.common import are_aligned, ceil_div
from ..shared.hopper import hopper_algorithm
from ..shared.hopper_tiling import Family, Side, Tiling, are_plain_rows, is_packed, tile_rows
from ..shared.matrices import Matrix, matrix
from ..shared.warps import FORMATS
from .operands import Operand, access_width, layout_defines, operands, products, result_args


def _has_map(shape: Shape, stored: Matrix) -> bool:
    may_map = shape.aligned and (surely(shape.outer == 1) or stored.is_shared)
    return bool(may_map) and are_aligned(shape, stored.ld, stored.stride)


def _side(c: Config, shape: Shape, operand: Operand, tile_lines: int) -> Side:
    stored, unit = operand.stored, FORMATS[c.FORMAT].unit
    is_readable = _has_map(shape, stored) and (operand.along_k or tile_lines % (16 * unit) == 0)
    return Side(
        operand.name,
        operand.copies * operand.lines,
        tile_lines,
        is_packed(c, operand.name.upper(), is_readable),
        is_whole=operand.along_k and access_width(shape, stored, unit) == unit,
        is_across=not operand.along_k,
        is_prepared=operand.is_prepared(shape),
    )


def _tiling(c: Config, shape: Shape) -> Tiling:
    (a, b), rows, result = operands(shape), tile_rows(c), matrix(shape, "c")
    tiles = ceil_div(shape.m, rows) * ceil_div(shape.n, c.TILE_N) * products(shape)
    sides = _side(c, shape, a, rows), _side(c, shape, b, c.TILE_N)
    has_boxes = shape.beta_zero and _has_map(shape, result) and are_plain_rows(shape, shape.n)
    width = access_width(shape, result, 4)
    return Tiling(c, sides, tiles, shape.k, 1, width, shape.dtype.itemsize, bool(has_boxes))


def _macros(c: Config, shape: Shape) -> dict[str, Any]:
    return {"SIZE_M": shape.m, "SIZE_N": shape.n, "SIZE_K": shape.k} | layout_defines(shape)


HOPPER = hopper_algorithm(Family("gemm_hopper.cl", _tiling, _macros, result_args))
