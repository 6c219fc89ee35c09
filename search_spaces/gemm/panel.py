"""The product by panels, for CPUs: see kernels/gemm/gemm_panel.cl."""

from tuner.definition import Config, Device, Plan, Shape, Step, load_source

from ..shared import panels
from ..shared.common import with_offset
from ..shared.tiles import Product
from .operands import layout_defines, products, result_args
from .skinny import outruns_tiles

_LONG_K = 4096


def _product(shape: Shape) -> Product:
    return Product(shape.m, shape.n, shape.k, products(shape))


def _plan(c: Config, shape: Shape, device: Device) -> Plan:
    values = {"SIZE_M": shape.m, "SIZE_N": shape.n, "SIZE_K": shape.k, "B_ALONG_K": shape.trans_b}
    options = panels.options(c, shape, values | layout_defines(shape))
    args = (*with_offset("a"), *with_offset("b"), *result_args(shape))
    grid = panels.grid(c, _product(shape))
    return Plan([Step(load_source("gemm_panel.cl"), "gemm_panel", args, *grid, options)])


def _suits(shape: Shape) -> bool:
    """Unless K is long, `vector` is faster where it packs B only once, or has to pack A."""
    is_better_packed = (shape.prepared or shape.trans_a) and shape.k <= _LONG_K
    return not (outruns_tiles(shape) or is_better_packed)


PANEL = panels.panel_algorithm(_product, _plan, _suits)
