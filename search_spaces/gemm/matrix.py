"""The product on NVIDIA's matrix units: see kernels/gemm/gemm_matrix.cl."""

from tuner.definition import Config, Shape, load_source

from ..shared.matrices import matrix
from ..shared.warp_algorithm import matrix_algorithm
from ..shared.warps import FORMATS, Family, WarpProduct
from .operands import access_width, layout_defines, operands, products, result_args


def _product(shape: Shape) -> WarpProduct:
    a, b = operands(shape)
    sizes = shape.m, shape.n, shape.k, shape.n, 1, products(shape), a.copies, b.copies
    return WarpProduct(*sizes, prepared="b" if shape.prepared else "")


def _family(c: Config, shape: Shape) -> Family:
    unit = FORMATS[c.FORMAT].unit
    constants = layout_defines(shape)
    constants |= {"SIZE_K": shape.k, "C_WIDTH": access_width(shape, matrix(shape, "c"), 4)}
    for each in operands(shape):
        is_whole = each.along_k and access_width(shape, each.stored, unit) == unit
        constants[f"{each.name.upper()}_WHOLE"] = is_whole
    source = load_source("gemm_matrix.cl")
    return Family(source, "gemm_matrix", ("a", "b"), result_args(shape), constants)


MATRIX = matrix_algorithm(_product, _family)
