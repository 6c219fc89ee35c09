"""The padding transpose."""

import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import pyopencl as cl
from pyopencl.array import Array as DeviceArray
from pyopencl.array import to_device

from tuner.definition.kernel import Values
from tuner.definition.shape import Field
from tuner.errors import InputError
from tuner.runtime.bound import CapturedLaunches
from tuner.runtime.operation import (
    ALIGNMENT,
    NO_QUEUE,
    USUAL,
    Arrangement,
    CallOptions,
    DatabaseName,
    Events,
    Operation,
)


def transpose[ArrayT](
    x: ArrayT,
    alpha: complex = 1,
    out: ArrayT | None = None,
    *,
    shape: Sequence[int] | None = None,
    triangle: str = "full",
    conjugate: bool = False,
    queue: cl.CommandQueue | None = None,
    wait_for: Events = None,
    db: DatabaseName = None,
) -> ArrayT:
    """`alpha` times the transpose of a matrix, or of each in a batch (n, rows, cols).

    The result is cropped, or padded with zeros, to `shape` (rows, columns) or to the size of
    `out`. With `triangle` "upper" or "lower", the rest of `out` is left as it is.

    On the device, `x` and `out` may be views with gaps between rows and between matrices, or two
    lists of equal matrices, each list lying in one buffer.
    """
    settings = queue, wait_for, db, USUAL
    if isinstance(x, (list, tuple)) and any(isinstance(each, DeviceArray) for each in x):
        _transpose_listed(x, alpha, out, (shape, triangle, conjugate), settings)
        return cast(ArrayT, out)
    src = x if isinstance(x, DeviceArray) else np.asarray(x, order="C")
    if shape is None and isinstance(out, np.ndarray):  # its copy on the device is a new array
        shape = out.shape[-2:]
    options, factors = (shape, triangle, conjugate), _factors(alpha, src.dtype)
    result: ArrayT = _STRIDED((src,), options, out, settings, factors)
    return result


def _transpose_listed(
    x: Any, alpha: complex, out: Any, options: tuple[Any, ...], settings: CallOptions
) -> None:
    """Each list is passed as one array that spans its matrices, and a table of their starts."""
    queue, wait_for, *_ = settings
    (src, source), (dst, target) = _listed("x", x), _listed("out", out)
    fields = tuple(_fields(source, target, *options).items())
    if (queue := queue or src.queue or dst.queue) is None:
        raise InputError(NO_QUEUE)
    offsets = to_device(queue, np.array([source.starts, target.starts], np.int32).T.copy())
    _LISTED((src, offsets), fields, dst, (queue, *settings[1:]), _factors(alpha, src.dtype))
    if isinstance(wait_for, CapturedLaunches):  # a bound call must track the caller's own arrays
        wait_for.inputs += x
        wait_for.outputs += out
    for view in out:
        view.events[:] = dst.events


class _Matrices(NamedTuple):
    """One side of a call. Steps are in elements, and 0 where there is no gap."""

    shape: tuple[int, ...]
    batch: tuple[int, ...]
    ld: int = 0
    stride: int = 0
    starts: tuple[int, ...] = ()
    size: int = 0
    """Of the array that spans listed matrices."""
    is_aligned: bool = True


def _arrangement(src: Any, out: Any, shape: Any, triangle: str, conjugate: bool) -> Arrangement:
    source = _strided("x", src)
    if out is None:
        target = _Matrices(source.shape[::-1] if shape is None else _two_sizes(shape), source.batch)
    else:
        target = _strided("out", out)
    fields = _fields(source, target, shape, triangle, conjugate)
    return Arrangement(fields, (*target.batch, *target.shape), strided=("src", "dst"))


def _strided(name: str, array: Any) -> _Matrices:
    if array.ndim not in (2, 3) or not array.size:
        raise InputError(
            f"{name} has shape {array.shape}; transpose needs (rows, cols) or (n, rows, cols), "
            "none of them 0"
        )
    steps = () if array.flags.c_contiguous else _steps(name, array)
    return _Matrices(array.shape[-2:], array.shape[:-2], *steps)


def _listed(name: str, views: Any) -> tuple[DeviceArray, _Matrices]:
    is_list = isinstance(views, list | tuple) and all(isinstance(v, DeviceArray) for v in views)
    kinds = {(v.base_data, v.shape, v.strides, v.dtype) for v in views} if is_list else set()
    if len(kinds) != 1 or views[0].ndim != 2 or not views[0].size:
        raise InputError(
            f"with a list of matrices, {name} must list views of one device array, all with the "
            "same shape (rows, cols) and strides"
        )
    first, item = views[0], views[0].dtype.itemsize
    (rows, cols), (ld, _) = first.shape, _steps(name, first)
    origin = min(view.offset for view in views)
    starts = tuple((view.offset - origin) // item for view in views)
    if name == "out" and _overlap(starts, first.shape, ld or cols):
        raise InputError("the matrices of out overlap; give each a place of its own")
    size = max(starts) + (rows - 1) * (ld or cols) + cols
    events = [event for view in views for event in view.events]
    place = {"data": first.base_data, "offset": origin, "events": events}
    sizes = first.shape if size == first.size else (size,)
    spanning = DeviceArray(first.queue or first.context, sizes, first.dtype, **place)
    is_aligned = not any(start * item % ALIGNMENT for start in starts)
    return spanning, _Matrices(first.shape, (len(views),), ld, 0, starts, size, is_aligned)


def _overlap(starts: Sequence[int], shape: Sequence[int], ld: int) -> bool:
    rows, cols = shape
    ordered = np.sort(starts)
    if (np.diff(ordered) >= (rows - 1) * ld + cols).all():
        return False
    return bool((np.diff(np.sort(ordered[:, None] + np.arange(rows) * ld, axis=None)) < cols).any())


def _steps(name: str, view: DeviceArray) -> tuple[int, int]:
    """The leading dimension, and the step between matrices."""
    count, rows, cols = (1, *view.shape)[-3:]
    stride, ld, step = (bytes_ / view.dtype.itemsize for bytes_ in (0, *view.strides)[-3:])
    ld = ld if rows > 1 else cols
    stride = stride if count > 1 else 1
    if (cols > 1 and step != 1) or ld < cols or stride < 1 or ld % 1 or stride % 1:
        raise InputError(f"{name} must have contiguous rows, in rising order; pass a copy that has")
    return 0 if ld == cols else int(ld), int(stride) if count > 1 else 0


def _fields(src: _Matrices, dst: _Matrices, shape: Any, triangle: str, conjugate: bool) -> Values:
    wanted = dst.shape if shape is None else _two_sizes(shape)
    if (dst.batch, dst.shape) != (src.batch, wanted):
        raise InputError(
            f"out has shape {(*dst.batch, *dst.shape)}; this call needs {(*src.batch, *wanted)}"
        )
    rows, cols = src.shape
    fields = {"rows": rows, "cols": cols, "batch": src.batch[0] if src.batch else 1}
    # What is implied is left out, so that the call finds the record of the plain shape.
    for name, size, implied in zip(("dst_rows", "dst_cols"), dst.shape, (cols, rows), strict=True):
        fields[name] = 0 if size == implied else size
    for name, side in (("src", src), ("dst", dst)):
        fields |= {f"{name}_ld": side.ld, f"{name}_stride": side.stride}
        if side.starts:
            fields |= {"listed": 1, f"{name}_size": side.size}
        if not side.is_aligned:
            fields["aligned"] = 0
    return {**fields, "triangle": triangle, "conjugate": conjugate}


def _two_sizes(shape: Any) -> tuple[int, ...]:
    if np.shape(shape) != (2,):
        raise InputError(f"shape={shape} must be two numbers (rows, columns)")
    return tuple(int(Field("shape").read(size)) for size in shape)


def _factors(alpha: Any, dtype: np.dtype[Any]) -> Values:
    if not isinstance(alpha, (int, float, numbers.Complex)) or (alpha.imag and dtype.kind != "c"):
        kind = "a number" if dtype.kind == "c" else f"a real number, as x is {dtype}"
        raise InputError(f"alpha={alpha!r} must be {kind}")
    return {"alpha": alpha.real, "alpha_imag": alpha.imag}


_STRIDED = Operation("transpose_pad", ("src", "dst"), _arrangement, sees_out=True)
_LISTED = Operation(
    "transpose_pad", ("src", "offsets", "dst"), lambda src, offsets, *fields: dict(fields)
)
