"""Convolution in NCHW for CPUs: see convgemm_vector.cl and convgemm_panel.cl in kernels/conv."""

from collections.abc import Iterator, Sequence

from tuner.definition import (
    Algorithm,
    Config,
    Constant,
    Device,
    Parameter,
    Plan,
    Scratch,
    Shape,
    Step,
    defines,
    load_source,
)

from ..shared import blocks, panels
from ..shared.common import ceil_div, real_bytes, scratch_fits, with_offset
from ..shared.tiles import Product
from ..shared.windows import axes, is_nhwc, is_pointwise
from .layout import channels, filters, is_depthwise, macros, output_args, phase_macros

_MAX_UNROLLED_TAPS = 16
_MOST_PANEL_TAPS = 49  # up to this, a panel has whole windows
_LEAST_FILTERS = 16  # that repay copying a panel


def _planes(shape: Shape) -> int:
    down, across = axes(shape)
    planes: int = shape.n * shape.c
    return planes * down.phases * across.phases


def _spread_elements(shape: Shape) -> int:
    down, across = axes(shape)
    return _planes(shape) * down.extent * across.extent + blocks.MAX_COLUMNS


def _span(shape: Shape) -> int:
    """From the first output to the last, along a flattened plane."""
    down, across = axes(shape)
    return (down.out - 1) * across.extent + across.out


def _unrolls(shape: Shape, device: Device) -> list[int]:
    by_row = 1 < shape.s <= _MAX_UNROLLED_TAPS
    by_window = shape.r > 1 and shape.r * shape.s <= _MAX_UNROLLED_TAPS
    return [0, *([1] if by_row else []), *([2] if by_window else [])]


def _spreading(shape: Shape, source: str, options: Sequence[str]) -> tuple[Step, Scratch]:
    planes = Scratch("planes", _spread_elements(shape) * real_bytes(shape))
    args = (*with_offset("x"), planes)
    return Step(source, "convgemm_spread", args, [_planes(shape)], [1], options), planes


def _takes(shape: Shape, device: Device) -> bool:
    return not is_nhwc(shape) and scratch_fits(device, _spread_elements(shape), real_bytes(shape))


def _plan(c: Config, shape: Shape, device: Device) -> Plan:
    values = {**c}
    values |= phase_macros(shape)
    source = load_source("convgemm_vector.cl")
    options = defines(values | macros(shape))
    count = shape.n * shape.groups * ceil_div(filters(shape), c.ROWS)
    count *= ceil_div(_span(shape), c.VECTORS * c.VWND)
    spread, planes = _spreading(shape, source, options)
    args = (planes, *with_offset("w"), *output_args(shape))
    return Plan([spread, Step(source, "convgemm", args, [count], [c.GROUP], options)])


def _starts(shape: Shape, device: Device) -> Iterator[dict[str, int]]:
    ranked = blocks.ranked_blocks(filters(shape), _span(shape), shape, device)
    yield from ranked[:6]
    for change in ({"UNROLL_TAPS": 0}, {"UNROLL_TAPS": 2}, {"FILTERS_FIRST": 0}):
        yield from (block | change for block in ranked[:2])
    yield from ranked[6:10]


def _adapt(c: Config, shape: Shape, device: Device) -> list[dict[str, int]]:
    ranked = blocks.ranked_blocks(filters(shape), _span(shape), shape, device)
    return blocks.adapted_blocks(c, ranked[:6])


VECTOR = Algorithm(
    name="vector",
    parameters=[
        *blocks.parameters(filters),
        Parameter("UNROLL_TAPS", _unrolls, 1, "unrolls nothing (0), a row (1) or the window (2)"),
        Parameter("FILTERS_FIRST", (0, 1), 1, "neighbouring items share pixels (1) or filters"),
    ],
    rules=blocks.rules(filters),
    plan=_plan,
    starts=_starts,
    adapt=_adapt,
    offered=_takes,
    suits=lambda shape, device: device.is_cpu and not is_depthwise(shape),
)


def _product(shape: Shape) -> Product:
    depth = channels(shape) * shape.r * shape.s
    return Product(filters(shape), _span(shape), depth, shape.n * shape.groups)


def _panel_plan(c: Config, shape: Shape, device: Device) -> Plan:
    values = macros(shape) | phase_macros(shape) | {"POINTWISE": is_pointwise(shape)}
    if (taps := shape.r * shape.s) <= _MOST_PANEL_TAPS:
        values["PANEL_K"] = c.PANEL_K // taps * taps
    source, options = load_source("convgemm_panel.cl"), panels.options(c, shape, values)
    spread, planes = _spreading(shape, source, options)
    image = with_offset("x") if is_pointwise(shape) else (planes, Constant("int32", [0]))
    args = (*image, *with_offset("w"), *output_args(shape))
    product = Step(source, "convgemm_panel", args, *panels.grid(c, _product(shape)), options)
    return Plan([product] if is_pointwise(shape) else [spread, product])


PANEL = panels.panel_algorithm(
    _product, _panel_plan, lambda s: filters(s) >= _LEAST_FILTERS, _takes
)
