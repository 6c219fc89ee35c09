"""Convolution on NVIDIA's matrix units: see kernels/convgemm_matrix.cl."""

from functools import lru_cache

from tuner.definition import Algorithm, Config, Device, Plan, Shape, load_source

from .. import warp_starts, warps
from ..common import aligned_width, with_offset
from ..warps import FORMATS, Family, Product
from ..windows import axes, out_plane, phase_defines, window_defines


@lru_cache(maxsize=16)  # most rules and parameters ask
def _product(shape: Shape) -> Product:
    down, across = axes(shape)
    positions = shape.n * down.extent * down.phases * across.extent * across.phases
    taps = shape.r * shape.s
    is_pointwise = (taps, down.pad, across.pad) == (1, 0, 0)
    pixels = shape.n * out_plane(shape)
    return Product(shape.k, pixels, shape.c, positions, taps, must_pack_b=not is_pointwise)


def _plan(c: Config, shape: Shape, device: Device) -> Plan:
    product, unit = _product(shape), FORMATS[c.FORMAT].unit
    constants = window_defines(shape) | {
        "BATCH": shape.n,
        "FILTERS": shape.k,
        "C_WIDTH": aligned_width(shape, 4, out_plane(shape)),
        "A_WHOLE": product.taps == 1 and aligned_width(shape, unit, shape.c) == unit,
    }
    constants |= phase_defines(shape)
    source = load_source("convgemm_matrix.cl")
    family = Family(
        source, "convgemm_matrix", ("w", "x"), with_offset("y"), constants, bool(shape.prepared)
    )
    return warps.plan(c, shape, device, product, family)


MATRIX = Algorithm(
    name="matrix",
    parameters=warps.parameters(_product),
    rules=warps.rules(_product),
    plan=_plan,
    starts=lambda shape, device: warp_starts.starts(_product(shape), shape, device),
    adapt=lambda c, shape, device: warp_starts.adapt(c, _product(shape), device),
    offered=lambda shape, device: shape.groups == 1 and warps.offered(shape, device),
    suits=lambda shape, device: warps.has_units(device),
    portable=False,
)
