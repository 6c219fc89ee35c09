"""Convolution."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from tuner.definition.kernel import Values
from tuner.errors import InputError
from tuner.runtime.operation import ArrayT, DatabaseName, Events, Operation
from tuner.runtime.prepared import Prepared

PerAxis = int | Sequence[int]


def convgemm(
    x: ArrayT,
    w: ArrayT | Prepared,
    stride: PerAxis = 1,
    pad: PerAxis = 0,
    dilation: PerAxis = 1,
    flip: bool = False,
    out: ArrayT | None = None,
    *,
    groups: int = 1,
    precision: str | None = None,
    portable: bool = False,
    max_error: float | None = None,
    queue: cl.CommandQueue | None = None,
    wait_for: Events = None,
    db: DatabaseName = None,
) -> ArrayT:
    """Cross-correlates images `x` (n, c, h, w) with filters `w` (k, c, r, s); `flip` convolves.

    `stride`, `pad` and `dilation` are one number, or one for the height and one for the width.
    With `groups`, `w` is (k, c / groups, r, s). It may come from `prepare`.
    """
    held = w if isinstance(w, Prepared) else None
    inputs = x, w if held is None else held.array
    options, wishes = (stride, pad, dilation, flip, groups), (precision, portable, max_error)
    result: ArrayT = _CONVGEMM(inputs, options, out, queue, wait_for, db, None, wishes, held)
    return result


def _convgemm_shape(
    x: Any, w: Any, stride: Any, pad: Any, dilation: Any, flip: Any, groups: Any
) -> Values:
    if not isinstance(groups, int | np.integer) or groups < 1:
        raise InputError(f"groups={groups!r} must be a whole number from 1 up")
    if x.ndim != 4 or w.ndim != 4 or x.shape[1] != w.shape[1] * groups:
        channels = "c" if groups == 1 else f"c / {groups}"
        raise InputError(
            f"x has shape {x.shape} and w {w.shape}; convgemm needs (n, c, h, w) and "
            f"(k, {channels}, r, s) with the same c"
        )
    sizes = dict(zip("kcrs", w.shape, strict=True)) | dict(zip("nchw", x.shape, strict=True))
    sizes["groups"] = groups
    return {**sizes, **per_axis(stride=stride, pad=pad, dilation=dilation), "flip": flip}


def per_axis(**options: Any) -> Values:
    values = {}
    for name, given in options.items():
        pair = list(given) if np.iterable(given) and not isinstance(given, str) else [given] * 2
        if len(pair) != 2:
            raise InputError(f"{name}={given} must be one number or two (height, width)")
        values[f"{name}_h"], values[f"{name}_w"] = pair
    return values


_CONVGEMM = Operation("convgemm", ("x", "w", "y"), _convgemm_shape)
