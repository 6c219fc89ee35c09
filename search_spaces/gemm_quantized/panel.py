"""Many rows times quantised weights, for CPUs: see kernels/gemm/quantized_panel.cl."""

from tuner.definition import Config, Device, Plan, Shape, Step, load_source

from ..shared import panels
from ..shared.common import with_offset
from ..shared.tiles import Product
from .operands import macros, result_args, weight_args

_LEAST_ROWS = 8  # that repay filling a panel


def _product(shape: Shape) -> Product:
    return Product(shape.m, shape.n, shape.k)


def _plan(c: Config, shape: Shape, device: Device) -> Plan:
    args = (*with_offset("a"), *weight_args(shape), *result_args(shape))
    launch = *panels.grid(c, _product(shape)), panels.options(c, shape, macros(shape))
    return Plan([Step(load_source("quantized_panel.cl"), "quantized_panel", args, *launch)])


PANEL = panels.panel_algorithm(_product, _plan, lambda shape: shape.m >= _LEAST_ROWS)
