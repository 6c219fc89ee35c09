"""Between an image and the columns of its windows."""

from typing import Any

import pyopencl as cl

from tuner.definition.kernel import Values
from tuner.definition.shape import Field
from tuner.errors import InputError
from tuner.ops.convolution import PerAxis, per_axis
from tuner.runtime.operation import ArrayT, DatabaseName, Events, Operation


def im2col(
    x: ArrayT,
    window: PerAxis,
    stride: PerAxis = 1,
    pad: PerAxis = 0,
    dilation: PerAxis = 1,
    flip: bool = False,
    out: ArrayT | None = None,
    *,
    queue: cl.CommandQueue | None = None,
    wait_for: Events = None,
    db: DatabaseName = None,
) -> ArrayT:
    """Unfolds the windows of an image `x` (c, h, w) into columns (c, r, s, oh, ow).

    `window` is (r, s), or one number for both. The other options are those of `convgemm`.
    """
    result: ArrayT = _IM2COL((x,), (window, stride, pad, dilation, flip), out, queue, wait_for, db)
    return result


def col2im(
    col: ArrayT,
    size: PerAxis | None = None,
    stride: PerAxis = 1,
    pad: PerAxis = 0,
    dilation: PerAxis = 1,
    flip: bool = False,
    out: ArrayT | None = None,
    *,
    queue: cl.CommandQueue | None = None,
    wait_for: Events = None,
    db: DatabaseName = None,
) -> ArrayT:
    """The adjoint of `im2col`: adds `col` (c, r, s, oh, ow) onto `out` (c, h, w), or onto zeros.

    `size` is (h, w); by default that of `out`, else the smallest that gives these columns.
    """
    if size is None and getattr(out, "ndim", 0) >= 2:
        size = out.shape[-2:]  # type: ignore[union-attr]
    result: ArrayT = _COL2IM((col,), (size, stride, pad, dilation, flip), out, queue, wait_for, db)
    return result


def _im2col_shape(x: Any, window: Any, stride: Any, pad: Any, dilation: Any, flip: Any) -> Values:
    if x.ndim != 3:
        raise InputError(
            f"x has shape {x.shape}; im2col needs (c, h, w), so reshape a batch to (n * c, h, w)"
        )
    sizes = zip("chwrs", (*x.shape, *per_axis(window=window).values()), strict=True)
    return {**dict(sizes), **per_axis(stride=stride, pad=pad, dilation=dilation), "flip": flip}


def _col2im_shape(col: Any, size: Any, stride: Any, pad: Any, dilation: Any, flip: Any) -> Values:
    if col.ndim != 5:
        raise InputError(f"col has shape {col.shape}; col2im needs (c, r, s, oh, ow)")
    steps = {
        name: Field(name, minimum=0 if name.startswith("pad") else 1).read(value)
        for name, value in per_axis(stride=stride, pad=pad, dilation=dilation).items()
    }
    if size is None:
        axes = zip("hw", col.shape[1:3], col.shape[3:], strict=True)
        size = [_least_size(taps, count, steps, axis) for axis, taps, count in axes]
    sizes = zip("crshw", (*col.shape[:3], *per_axis(size=size).values()), strict=True)
    return {**dict(sizes), **steps, "flip": flip}


def _least_size(taps: int, windows: int, steps: Values, axis: str) -> int:
    reach = (windows - 1) * steps[f"stride_{axis}"] + (taps - 1) * steps[f"dilation_{axis}"]
    return int(max(1, reach + 1 - 2 * steps[f"pad_{axis}"]))


_IM2COL = Operation("im2col", ("x", "col"), _im2col_shape)
_COL2IM = Operation("col2im", ("col", "x"), _col2im_shape)
