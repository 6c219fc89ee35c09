"""Outputs that gather their terms, or a product's columns: see kernels/conv/conv_transpose.cl."""

from collections.abc import Sequence
from dataclasses import replace

from tuner.definition import (
    Algorithm,
    Config,
    Device,
    Parameter,
    Plan,
    Rule,
    Scratch,
    Shape,
    Step,
    defines,
    load_source,
)

from .. import gemm
from ..shared import epilogue
from ..shared.common import ceil_div, precision_define, scratch_fits, with_offset
from ..shared.through_gemm import product_shape, through_gemm
from ..shared.windows import is_nhwc
from .layout import axes

_FEW_CHANNELS = 4


def column_count(shape: Shape) -> int:
    count: int = shape.n * shape.h * shape.w * (shape.k * shape.r * shape.s)
    return count


def _gather(shape: Shape, direct: bool, run: int, group: int) -> Step:
    values = {"DIRECT": direct, "RUN": run, "BATCH": shape.n, "GROUPS": shape.groups}
    values["CHANNELS_LAST"] = is_nhwc(shape)
    values |= {"CHANNELS": shape.c // shape.groups, "FILTERS": shape.k // shape.groups}
    down, across = axes(shape)
    for name, axis in (("H", down), ("W", across)):
        values |= {f"IN_{name}": shape[name.lower()], f"OUT_{name}": axis.size}
        values |= {
            f"{each.upper()}_{name}": getattr(axis, each)
            for each in ("taps", "stride", "pad", "dilation")
        }
    options = defines(values | precision_define(shape) | epilogue.macros(shape))
    columns = [] if direct else [_columns(shape)]
    args = (
        *with_offset("x"),
        *with_offset("w"),
        *columns,
        *with_offset("y"),
        *epilogue.args(shape),
    )
    items = shape.n * shape.k * down.size * ceil_div(across.size, run)
    if is_nhwc(shape):
        items = shape.n * shape.groups * down.size * across.size
        items *= ceil_div(shape.k // shape.groups, run)
    return Step(load_source("conv_transpose.cl"), "conv_transpose", args, [items], [group], options)


def _launch(device: Device) -> dict[str, int]:
    if device.is_cpu:
        return {"RUN": 256, "GROUP": 1}
    return {"RUN": 1, "GROUP": min(128, device.max_work_group_size)}


def _direct_plan(c: Config, shape: Shape, device: Device) -> Plan:
    return Plan([_gather(shape, True, c.RUN, c.GROUP)])


def is_shallow(shape: Shape) -> bool:
    return bool(shape.c // shape.groups <= _FEW_CHANNELS)


DIRECT = Algorithm(
    name="direct",
    parameters=[
        Parameter("RUN", (1, 4, 16, 64, 256), 1, "neighbouring outputs of an item"),
        Parameter("GROUP", (1, 8, 32, 64, 128, 256), 1, "items of a work-group"),
    ],
    rules=[Rule("work_group", lambda c, s, d: d.fits_group(c.GROUP), "GROUP fits the device")],
    plan=_direct_plan,
    starts=lambda shape, device: [_launch(device)],
    suits=lambda shape, device: is_shallow(shape),
)


def _columns(shape: Shape) -> Scratch:
    return Scratch("columns", column_count(shape) * shape.dtype.itemsize)


def _as_gemm(shape: Shape) -> Shape:
    """For each image and group: the transposed weights times the pixels. If the channels come last,
    it is all pixels times each group's weights."""
    taps, channels = shape.k // shape.groups * shape.r * shape.s, shape.c // shape.groups
    if is_nhwc(shape):
        sizes = {"m": shape.n * shape.h * shape.w, "n": taps, "k": channels, "lda": shape.c}
        return product_shape(shape, **sizes, batch=shape.groups, stride_a=channels)
    sizes = {"m": taps, "n": shape.h * shape.w, "k": channels, "trans_a": 1}
    if shape.groups == 1:
        return product_shape(shape, **sizes, batch=shape.n, stride_a=0)
    return product_shape(shape, **sizes, batch=shape.groups, outer=shape.n, outer_stride_a=0)


def _gathered_last(product: Sequence[Step], shape: Shape, device: Device) -> list[Step]:
    return [*product, _gather(shape, False, *_launch(device).values())]


def _by_columns(algorithm: Algorithm) -> Algorithm:
    lent = through_gemm(
        algorithm,
        _as_gemm,
        lambda s: {**dict(zip("ab", "xw" if is_nhwc(s) else "wx", strict=True)), "c": _columns(s)},
        _gathered_last,
        lambda shape, device: scratch_fits(device, column_count(shape), shape.dtype.itemsize),
    )
    return replace(lent, suits=lambda s, device: not is_shallow(s) and lent.suits(s, device))


BY_COLUMNS = tuple(
    map(_by_columns, (gemm.TILED, gemm.VECTOR, gemm.PANEL, gemm.MATRIX, gemm.HOPPER))
)
