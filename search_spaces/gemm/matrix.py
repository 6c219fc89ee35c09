"""The product on NVIDIA's matrix units: see kernels/gemm_matrix.cl."""

from functools import lru_cache

from tuner.definition import Algorithm, Config, Device, Plan, Shape, load_source

from .. import warp_starts, warps
from ..common import aligned_width
from ..matrices import Matrix, matrix
from ..warps import FORMATS, Family, Product
from .operands import layout_defines, operands, result_args


@lru_cache(maxsize=16)  # most rules and parameters ask
def _product(shape: Shape) -> Product:
    a, b = operands(shape)
    return Product(shape.m, shape.n, shape.k, shape.n, 1, shape.batch, a.copies, b.copies)


def _width(shape: Shape, stored: Matrix, most: int) -> int:
    return aligned_width(shape, most, stored.columns, stored.ld, stored.stride)


def _plan(c: Config, shape: Shape, device: Device) -> Plan:
    unit = FORMATS[c.FORMAT].unit
    constants = layout_defines(shape)
    constants |= {"SIZE_K": shape.k, "C_WIDTH": _width(shape, matrix(shape, "c"), 4)}
    for each in operands(shape):
        is_whole = each.along_k and _width(shape, each.stored, unit) == unit
        constants[f"{each.name.upper()}_WHOLE"] = is_whole
    source = load_source("gemm_matrix.cl")
    family = Family(source, "gemm_matrix", ("a", "b"), result_args(shape), constants)
    return warps.plan(c, shape, device, _product(shape), family)


MATRIX = Algorithm(
    name="matrix",
    parameters=warps.parameters(_product),
    rules=warps.rules(_product),
    plan=_plan,
    starts=lambda shape, device: warp_starts.starts(_product(shape), shape, device),
    adapt=lambda c, shape, device: warp_starts.adapt(c, _product(shape), device),
    offered=warps.offered,
    suits=lambda shape, device: warps.has_units(device),
    portable=False,
)
