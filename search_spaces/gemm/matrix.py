"""The product on NVIDIA's matrix units: see kernels/gemm_matrix.cl."""

from tuner.definition import Config, Shape, load_source

from ..matrices import matrix
from ..warp_algorithm import matrix_algorithm
from ..warps import FORMATS, Family, Product
from .operands import access_width, layout_defines, operands, result_args


def _product(shape: Shape) -> Product:
    a, b = operands(shape)
    return Product(shape.m, shape.n, shape.k, shape.n, 1, shape.batch, a.copies, b.copies)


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
