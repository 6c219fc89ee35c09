"""The arrays of a quantised product: the counterpart of quantized_operands.h."""

from typing import Any

from tuner.definition import Argument, Array, Shape

from ..shared import epilogue
from ..shared.common import ceil_div, precision_define, with_offset

CHUNK_BITS = 128
"""The matrix units' kernels read codes by such chunks, each of which must lie in one block."""


def weight_arrays(shape: Shape) -> dict[str, Array]:
    blocks = ceil_div(shape.k, shape.block)
    scales = Array((shape.n, blocks), shape.dtype)
    weights = (shape.n, blocks, shape.block * shape.bits // 8)
    arrays = {
        "weights": Array(weights, "uint8", always_aligned=True),
        "scales": scales,
    }
    if shape.zeros != "none":
        packed = Array((shape.n, ceil_div(blocks * shape.bits, 8)), "uint8")
        arrays["zero_points"] = packed if shape.zeros == "packed" else scales
    return arrays


def weight_args(shape: Shape) -> list[Argument]:
    return [argument for name in weight_arrays(shape) for argument in with_offset(name)]


def result_args(shape: Shape) -> list[Argument]:
    return [*with_offset("c"), *epilogue.args(shape)]


def macros(shape: Shape) -> dict[str, Any]:
    values = {"SIZE_M": shape.m, "SIZE_N": shape.n, "SIZE_K": shape.k}
    values |= {"BITS": shape.bits, "BLOCK": shape.block, "ZERO_POINTS": shape.zeros}
    return values | precision_define(shape) | epilogue.macros(shape)
