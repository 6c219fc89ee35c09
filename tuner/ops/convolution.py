"""Convolution, its transpose, im2col and col2im."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from tuner.definition.kernel import Values
from tuner.definition.registry import find_kernel
from tuner.definition.shape import Field
from tuner.errors import InputError
from tuner.ops.epilogue import ADDENDS, check_addends, epilogue_fields
from tuner.runtime.operation import (
    USUAL,
    Arrangement,
    DatabaseName,
    Events,
    Operation,
    Prepared,
)

PerAxis = int | Sequence[int]
_LAYOUT = Field("layout", choices=("nchw", "nhwc"))
_PAD = Field("pad", minimum=0)


def convgemm[ArrayT](
    x: ArrayT,
    w: ArrayT | Prepared,
    stride: PerAxis = 1,
    pad: PerAxis | Sequence[Sequence[int]] = 0,
    dilation: PerAxis = 1,
    flip: bool = False,
    out: ArrayT | None = None,
    *,
    groups: int = 1,
    layout: str = "nchw",
    bias: ArrayT | None = None,
    residual: ArrayT | None = None,
    activation: str | None = None,
    precision: str | None = None,
    portable: bool = False,
    max_error: float | None = None,
    cache: str | None = None,
    objective: str | None = None,
    queue: cl.CommandQueue | None = None,
    wait_for: Events = None,
    db: DatabaseName = None,
) -> ArrayT:
    """Cross-correlates images `x` (n, c, h, w) with filters `w` (k, c, r, s); `flip` convolves.

    `stride`, `pad` and `dilation` are one number, or one for the height and one for the width.
    `pad` may also be ((top, bottom), (left, right)), or (top, left, bottom, right) as in ONNX.
    With `groups`, `w` is (k, c / groups, r, s). It may come from `prepare`.

    With `layout="nhwc"`, `x` is (n, h, w, c) and `w` is (k, r, s, c). 3-D arrays lack the height,
    and give a 1-D convolution, for which a `pad` of two numbers is (left, right).

    The result is `activation(convolution + bias + residual)`. `bias` has k elements, and `residual`
    has the result's shape. `activation` is relu, relu6, gelu, silu or sigmoid.
    """
    options = stride, pad, dilation, flip, groups, layout, activation
    settings = queue, wait_for, db, (precision, portable, max_error, cache, objective)
    result: ArrayT = _CONVGEMM((x, w, bias, residual), options, out, settings)
    return result


def convgemm_arrangement(x: Any, w: Any, bias: Any, residual: Any, *options: Any) -> Arrangement:
    stride, pad, dilation, flip, groups, layout, activation = options
    _check_groups(groups)
    layout, is_1d = str(_LAYOUT.read(layout)), x.ndim == 3
    of_x, of_w = _axis_names(layout, is_1d, "kcrs")
    fields = {"h": 1, "r": 1, **dict(zip(of_w, w.shape, strict=False))}
    filter_channels = fields.get("c", 0)
    fields |= zip(of_x, x.shape, strict=False)
    if not x.ndim == w.ndim == len(of_x) or fields["c"] != filter_channels * groups:
        wanted = ", ".join(of_w).replace("c", "c" if groups == 1 else f"c / {groups}")
        raise InputError(
            f"x has shape {x.shape} and w {w.shape}; convgemm needs ({', '.join(of_x)}) and "
            f"({wanted}) with the same c"
        )
    fields |= _per_axis(is_1d, stride=stride, dilation=dilation) | _pads(pad, is_1d)
    fields |= {"groups": groups, "flip": flip, "layout": layout}
    return _arranged("convgemm", fields, of_x, bias, residual, activation)


def conv_transpose[ArrayT](
    x: ArrayT,
    w: ArrayT,
    *,
    stride: PerAxis = 1,
    pad: PerAxis | Sequence[Sequence[int]] = 0,
    dilation: PerAxis = 1,
    output_padding: PerAxis = 0,
    groups: int = 1,
    layout: str = "nchw",
    out: ArrayT | None = None,
    bias: ArrayT | None = None,
    residual: ArrayT | None = None,
    activation: str | None = None,
    precision: str | None = None,
    portable: bool = False,
    max_error: float | None = None,
    cache: str | None = None,
    objective: str | None = None,
    queue: cl.CommandQueue | None = None,
    wait_for: Events = None,
    db: DatabaseName = None,
) -> ArrayT:
    """ONNX's ConvTranspose of images `x` (n, c, h, w) with filters `w` (c, k / groups, r, s).

    `pad` is cut from the output's edges, and `output_padding` is added at its bottom and right.
    With `layout="nhwc"`, `x` is (n, h, w, c) and `w` is (c, r, s, k / groups).
    The other options are those of `convgemm`, and 3-D arrays again lack the height.
    """
    options = stride, pad, dilation, output_padding, groups, layout, activation
    settings = queue, wait_for, db, (precision, portable, max_error, cache, objective)
    result: ArrayT = _CONV_TRANSPOSE((x, w, bias, residual), options, out, settings)
    return result


def transposed_arrangement(x: Any, w: Any, bias: Any, residual: Any, *options: Any) -> Arrangement:
    stride, pad, dilation, output_padding, groups, layout, activation = options
    _check_groups(groups)
    layout, is_1d = str(_LAYOUT.read(layout)), x.ndim == 3
    of_x, of_w = _axis_names(layout, is_1d, "ckrs")
    if not x.ndim == w.ndim == len(of_x) or x.shape[of_x.index("c")] != w.shape[0]:
        wanted = ", ".join(of_w).replace("k", "k / groups")
        raise InputError(
            f"x has shape {x.shape} and w {w.shape}; conv_transpose needs ({', '.join(of_x)}) and "
            f"({wanted}) with the same c"
        )
    fields = {"h": 1, "r": 1, **dict(zip(of_x + of_w, x.shape + w.shape, strict=True))}
    fields |= {"k": fields["k"] * groups, "groups": groups, "layout": layout}
    fields |= _per_axis(is_1d, stride=stride, dilation=dilation, output_padding=output_padding)
    fields |= _pads(pad, is_1d)
    return _arranged("conv_transpose", fields, of_x, bias, residual, activation)


def _axis_names(layout: str, is_1d: bool, weights: str) -> tuple[str, str]:
    """Of the images, and of weights whose axes in NCHW have these names."""
    of_x = layout.replace("h", "") if is_1d else layout
    return of_x, of_x.translate(str.maketrans("nchw", weights))


def _arranged(
    family: str, fields: Values, axes: str, bias: Any, residual: Any, activation: Any
) -> Arrangement:
    """`axes` has a letter for each axis of the caller's images, which may lack the height."""
    kernel = find_kernel(family)
    sizes = kernel.arrays(kernel.shape(fields))["y"].shape
    named = dict(zip(fields.get("layout", "nchw"), sizes, strict=True))
    result = tuple(named[axis] for axis in axes)
    check_addends(bias, residual, result, axes.index("c") - len(result))
    return Arrangement({**fields, **epilogue_fields(bias, residual, activation)}, result)


def _check_groups(groups: Any) -> None:
    if not isinstance(groups, int | np.integer) or groups < 1:
        raise InputError(f"groups={groups!r} must be a whole number from 1 up")


def _pads(pad: Any, is_1d: bool) -> dict[str, Any]:
    given = np.array(pad, object)
    if is_1d and given.shape in ((), (1,), (2,), (1, 2)):
        top, bottom, (left, right) = 0, 0, np.resize(given, 2)
    elif given.shape == (2, 2) and not is_1d:
        (top, bottom), (left, right) = given
    elif given.shape in ((), (2,), (4,)) and not is_1d:
        top, left, bottom, right = np.resize(given, 4)
    else:
        in_2d = "two (height, width) or ((top, bottom), (left, right))"
        raise InputError(f"pad={pad} must be one number or {'(left, right)' if is_1d else in_2d}")
    top, left, bottom, right = (int(_PAD.read(each)) for each in (top, left, bottom, right))
    ends = {"pad_bottom": bottom} if bottom != top else {}
    return {"pad_h": top, "pad_w": left} | ends | ({"pad_right": right} if right != left else {})


def _per_axis(is_1d: bool = False, **options: Any) -> dict[str, Any]:
    axes = "w" if is_1d else "hw"
    values: dict[str, Any] = {}
    for name, given in options.items():
        is_listed = np.iterable(given) and not isinstance(given, str)
        sizes = list(given) if is_listed else [given] * len(axes)
        if len(sizes) != len(axes):
            forms = "for a 1-D convolution" if is_1d else "or two (height, width)"
            raise InputError(f"{name}={given} must be one number {forms}")
        values |= {f"{name}_{axis}": size for axis, size in zip(axes, sizes, strict=True)}
    return values


_ARRAYS = "x", "w", *ADDENDS, "y"
_CONVGEMM = Operation("convgemm", _ARRAYS, convgemm_arrangement, optional=ADDENDS)
_CONV_TRANSPOSE = Operation("conv_transpose", _ARRAYS, transposed_arrangement, optional=ADDENDS)


def im2col[ArrayT](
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
    options = window, stride, pad, dilation, flip
    result: ArrayT = _IM2COL((x,), options, out, (queue, wait_for, db, USUAL))
    return result


def col2im[ArrayT](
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
    options = size, stride, pad, dilation, flip
    result: ArrayT = _COL2IM((col,), options, out, (queue, wait_for, db, USUAL))
    return result


def _im2col_shape(x: Any, window: Any, stride: Any, pad: Any, dilation: Any, flip: Any) -> Values:
    if x.ndim != 3:
        raise InputError(
            f"x has shape {x.shape}; im2col needs (c, h, w), so reshape a batch to (n * c, h, w)"
        )
    sizes = zip("chwrs", (*x.shape, *_per_axis(window=window).values()), strict=True)
    return {**dict(sizes), **_per_axis(stride=stride, pad=pad, dilation=dilation), "flip": flip}


def _col2im_shape(col: Any, size: Any, stride: Any, pad: Any, dilation: Any, flip: Any) -> Values:
    if col.ndim != 5:
        raise InputError(f"col has shape {col.shape}; col2im needs (c, r, s, oh, ow)")
    steps = {
        name: Field(name, minimum=0 if name.startswith("pad") else 1).read(value)
        for name, value in _per_axis(stride=stride, pad=pad, dilation=dilation).items()
    }
    if size is None:
        axes = zip("hw", col.shape[1:3], col.shape[3:], strict=True)
        size = [_least_size(taps, count, steps, axis) for axis, taps, count in axes]
    sizes = zip("crshw", (*col.shape[:3], *_per_axis(size=size).values()), strict=True)
    return {**dict(sizes), **steps, "flip": flip}


def _least_size(taps: int, windows: int, steps: Values, axis: str) -> int:
    reach = (windows - 1) * steps[f"stride_{axis}"] + (taps - 1) * steps[f"dilation_{axis}"]
    return int(max(1, reach + 1 - 2 * steps[f"pad_{axis}"]))


_IM2COL = Operation("im2col", ("x", "col"), _im2col_shape)
_COL2IM = Operation("col2im", ("col", "x"), _col2im_shape)
