"""Depthwise convolution for CPUs: see kernels/conv/convgemm_depthwise_vector.cl."""

from collections.abc import Iterator

from tuner.definition import (
    Algorithm,
    Config,
    Device,
    Parameter,
    Plan,
    Shape,
    Step,
    defines,
    load_source,
)

from ..shared.common import ceil_div, real_bytes, sizes_to_cover, with_offset
from ..shared.windows import axes, is_nhwc
from .layout import is_depthwise, macros, output_args

_ITEMS_PER_CORE = 8


def _widths(shape: Shape, device: Device) -> list[int]:
    return sizes_to_cover((4, 8, 16), axes(shape)[1].out)


def _bands(shape: Shape, device: Device) -> list[int]:
    return sizes_to_cover((1, 4, 16, 64, 256), axes(shape)[0].out)


def _items(shape: Shape, band: int) -> int:
    planes: int = shape.n * shape.k
    return planes * ceil_div(axes(shape)[0].out, band)


def _plan(c: Config, shape: Shape, device: Device) -> Plan:
    source = load_source("convgemm_depthwise_vector.cl")
    args = (*with_offset("x"), *with_offset("w"), *output_args(shape))
    options = defines({**c} | macros(shape))
    count = _items(shape, c.BAND)
    return Plan([Step(source, "convgemm_depthwise_vector", args, [count], [1], options)])


def _starts(shape: Shape, device: Device) -> Iterator[dict[str, int]]:
    """The device's own width, and the tallest bands that keep every core busy, come first."""
    native = device.vector_bytes // real_bytes(shape)
    if native < axes(shape)[1].out <= 2 * native:  # one vector then takes a whole row
        native *= 2
    widths = sorted(_widths(shape, device), key=lambda width: abs(width - native))
    enough = _ITEMS_PER_CORE * device.compute_units
    bands = sorted(
        _bands(shape, device), key=lambda band: (-min(_items(shape, band), enough), -band)
    )
    return ({"VWND": width, "BAND": band} for band in bands[:2] for width in widths)


DEPTHWISE_VECTOR = Algorithm(
    name="depthwise_vector",
    parameters=[
        Parameter("VWND", _widths, meaning="neighbouring outputs in a vector"),
        Parameter("BAND", _bands, meaning="rows of a plane that an item computes"),
    ],
    plan=_plan,
    starts=_starts,
    adapt=lambda c, shape, device: _starts(shape, device),
    offered=lambda shape, device: is_depthwise(shape) and not is_nhwc(shape),
    suits=lambda shape, device: device.is_cpu,
)
