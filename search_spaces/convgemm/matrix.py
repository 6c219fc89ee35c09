"""Convolution on NVIDIA's matrix units: see kernels/conv/convgemm_matrix.cl."""

from tuner.definition import Config, Shape, load_source

from ..shared.common import aligned_width
from ..shared.warp_algorithm import matrix_algorithm
from ..shared.warps import FORMATS, Family, WarpProduct
from ..shared.windows import axes, is_nhwc, out_plane
from .layout import macros, output_args, phase_macros


def _product(shape: Shape) -> WarpProduct:
    down, across = axes(shape)
    positions = shape.n * down.extent * down.phases * across.extent * across.phases
    taps = shape.r * shape.s
    return WarpProduct(
        shape.k,
        shape.n * out_plane(shape),
        shape.c,
        positions,
        taps,
        must_pack_b=taps > 1 or down.is_padded or across.is_padded,
        prepared="a" if shape.prepared else "",
        stores_along_m=is_nhwc(shape),
    )


def _family(c: Config, shape: Shape) -> Family:
    unit = FORMATS[c.FORMAT].unit
    is_whole = aligned_width(shape, unit, shape.c) == unit
    constants = macros(shape) | phase_macros(shape)
    constants |= {
        "C_WIDTH": aligned_width(shape, 4, shape.k if is_nhwc(shape) else out_plane(shape)),
        "A_WHOLE": is_whole and (is_nhwc(shape) or shape.r * shape.s == 1),
        "B_WHOLE": is_whole and is_nhwc(shape),
    }
    source = load_source("convgemm_matrix.cl")
    return Family(source, "convgemm_matrix", ("w", "x"), output_args(shape), constants)


MATRIX = matrix_algorithm(_product, _family, takes=lambda shape: shape.groups == 1)
