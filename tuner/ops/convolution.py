"""Convolution."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import pyopencl as cl

from tuner.definition.kernel import Values
from tuner.errors import InputError
from tuner.runtime.operation import DatabaseName, Events, Operation

ArrayT = TypeVar("ArrayT")
PerAxis = int | Sequence[int]


def convgemm(
    x: ArrayT,
    w: ArrayT,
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
    """Cross-correlates images `x` (n, c, h, w) with filters `w` (k, c, r, s); `flip` convolves.

    `stride`, `pad` and `dilation` are one number, or one for the height and one for the width.
    """
    result: ArrayT = _CONVGEMM((x, w), (stride, pad, dilation, flip), out, queue, wait_for, db)
    return result


def _convgemm_shape(x: Any, w: Any, stride: Any, pad: Any, dilation: Any, flip: Any) -> Values:
    if x.ndim != 4 or w.ndim != 4 or x.shape[1] != w.shape[1]:
        raise InputError(
            f"x has shape {x.shape} and w {w.shape}; convgemm needs (n, c, h, w) and (k, c, r, s) "
            "with the same c"
        )
    sizes = dict(zip("nchw", x.shape, strict=True)) | dict(zip("kcrs", w.shape, strict=True))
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
