"""Convolution on NVIDIA's matrix units: see kernels/convgemm_matrix.cl."""

from tuner.definition import Config, Shape, load_source

from ..common import aligned_width, with_offset
from ..warp_algorithm import matrix_algorithm
from ..warps import FORMATS, Family, Product
from ..windows import axes, out_plane, phase_defines, window_defines


def _product(shape: Shape) -> Product:
    down, across = axes(shape)
    positions = shape.n * down.extent * down.phases * across.extent * across.phases
    taps = shape.r * shape.s
    is_pointwise = (taps, down.pad, across.pad) == (1, 0, 0)
    pixels = shape.n * out_plane(shape)
    return Product(shape.k, pixels, shape.c, positions, taps, must_pack_b=not is_pointwise)


def _family(c: Config, shape: Shape) -> Family:
    unit = FORMATS[c.FORMAT].unit
    constants = window_defines(shape) | {
        "BATCH": shape.n,
        "FILTERS": shape.k,
        "C_WIDTH": aligned_width(shape, 4, out_plane(shape)),
        "A_WHOLE": shape.r * shape.s == 1 and aligned_width(shape, unit, shape.c) == unit,
    }
    constants |= phase_defines(shape)
    source = load_source("convgemm_matrix.cl")
    return Family(
        source, "convgemm_matrix", ("w", "x"), with_offset("y"), constants, bool(shape.prepared)
    )


MATRIX = matrix_algorithm(_product, _family, takes=lambda shape: shape.groups == 1)
