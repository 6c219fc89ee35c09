"""The padding transpose."""

import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from pyopencl.array import Array as DeviceArray
from pyopencl.array import to_device

from tuner.definition.kernel import Values
from tuner.definition.shape import Field
from tuner.errors import InputError
from tuner.runtime.bound import Recording
from tuner.runtime.operation import (
    ALIGNMENT,
    NO_QUEUE,
    USUAL,
    ArrayT,
    DatabaseName,
    Events,
    Operation,
    check_writable,
)


def transpose(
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
    src: Any = x
    if shape is None and _is_plain(src) and (out is None or _is_plain(out)):
        options = (getattr(out, "shape", src.shape[::-1]), triangle, conjugate)
        settings = queue, wait_for, db, USUAL
        plain: ArrayT = _PLAIN((src,), options, out, settings, _factors(alpha, src.dtype))
        return plain
    is_listed = isinstance(x, list | tuple) and any(isinstance(each, DeviceArray) for each in x)
    if not is_listed and not isinstance(src, DeviceArray):
        src = np.asarray(src, order="C")
    source = _listed("x", src) if is_listed else _strided("x", src)
    scalars = _factors(alpha, source.buffer.dtype)
    wanted = source.shape[::-1] if shape is None else _two_sizes(shape)
    dst: Any = out
    if is_listed:
        target = _listed("out", dst)
    elif out is None:
        target = _Matrices(None, wanted, source.batch)
    else:
        if not isinstance(out, DeviceArray):
            check_writable(out)
            dst = np.asarray(out, order="C")
        target = _strided("out", dst)
    if target.batch != source.batch or (shape is not None and target.shape != wanted):
        raise InputError(
            f"out has shape {(*target.batch, *target.shape)}; this call needs "
            f"{(*source.batch, *(target.shape if shape is None else wanted))}"
        )
    fields = (*_fields(source, target), ("triangle", triangle), ("conjugate", conjugate))
    operation, inputs = _STRIDED, [source.buffer]
    if is_listed:
        queue = queue or source.buffer.queue or target.buffer.queue
        if queue is None:
            raise InputError(NO_QUEUE)
        offsets = np.array([source.starts, target.starts], np.int32).T.copy()
        operation, inputs = _LISTED, [source.buffer, to_device(queue, offsets)]
    result = operation(tuple(inputs), fields, target.buffer, (queue, wait_for, db, USUAL), scalars)
    if isinstance(wait_for, Recording):  # a bound call must track the caller's own arrays
        wait_for.inputs += src if is_listed else [src]
        if out is not None:
            wait_for.outputs += dst if is_listed else [dst]
    if out is None:
        sizes = (*source.batch, *wanted)
        fresh: ArrayT = result if result.shape == sizes else result.reshape(sizes)
        return fresh
    views: Sequence[Any] = dst if is_listed else [out]
    for view in views:
        if isinstance(view, DeviceArray):
            view.events[:] = result.events
        elif view is not dst:
            view[...] = dst
    return out


def _is_plain(array: Any) -> bool:
    """One whole matrix on the device. This usual call takes a faster path."""
    if not (isinstance(array, DeviceArray) and len(array.shape) == 2 and array.size > 0):
        return False
    item = array.dtype.itemsize
    return array.strides == (array.shape[1] * item, item)


def _plain_shape(src: Any, wanted: tuple[int, ...], triangle: str, conjugate: bool) -> Values:
    fields = _fields(_strided("x", src), _Matrices(None, wanted, ()))
    return dict(fields, triangle=triangle, conjugate=conjugate)


class _Matrices(NamedTuple):
    """One side of a call. Steps are in elements, and 0 where there is no gap."""

    buffer: Any
    shape: tuple[int, ...]
    batch: tuple[int, ...]
    ld: int = 0
    stride: int = 0
    starts: tuple[int, ...] = ()


def _strided(name: str, array: Any) -> _Matrices:
    if array.ndim not in (2, 3) or not array.size:
        raise InputError(
            f"{name} has shape {array.shape}; transpose needs (rows, cols) or (n, rows, cols), "
            "none of them 0"
        )
    shape, batch = array.shape[-2:], array.shape[:-2]
    if array.flags.c_contiguous:
        sizes = shape if batch in ((), (1,)) else (array.size,)
        return _Matrices(array if array.shape == sizes else array.reshape(sizes), shape, batch)
    ld, stride, span = _steps(name, array)
    buffer = _view(array, array.offset, span, shape, array.events)
    return _Matrices(buffer, shape, batch, ld, stride)


def _listed(name: str, views: Any) -> _Matrices:
    is_list = isinstance(views, list | tuple) and all(isinstance(v, DeviceArray) for v in views)
    kinds = {(v.base_data, v.shape, v.strides, v.dtype) for v in views} if is_list else set()
    if len(kinds) != 1 or views[0].ndim != 2 or not views[0].size:
        raise InputError(
            f"with a list of matrices, {name} must list views of one device array, all with the "
            "same shape (rows, cols) and strides"
        )
    first, item = views[0], views[0].dtype.itemsize
    ld, _, span = _steps(name, first)
    origin = min(view.offset for view in views)
    starts = tuple((view.offset - origin) // item for view in views)
    if name == "out" and _overlap(starts, first.shape, ld or first.shape[1]):
        raise InputError("the matrices of out overlap; give each a place of its own")
    events = [event for view in views for event in view.events]
    buffer = _view(first, origin, max(starts) + span, first.shape, events)
    return _Matrices(buffer, first.shape, (len(views),), ld, 0, starts)


def _overlap(starts: Sequence[int], shape: Sequence[int], ld: int) -> bool:
    rows, cols = shape
    ordered = np.sort(starts)
    if (np.diff(ordered) >= (rows - 1) * ld + cols).all():
        return False
    return bool((np.diff(np.sort(ordered[:, None] + np.arange(rows) * ld, axis=None)) < cols).any())


def _steps(name: str, view: DeviceArray) -> tuple[int, int, int]:
    """The leading dimension, the step between matrices, and the elements that the view spans."""
    count, rows, cols = (1, *view.shape)[-3:]
    stride, ld, step = (bytes_ / view.dtype.itemsize for bytes_ in (0, *view.strides)[-3:])
    ld = ld if rows > 1 else cols
    stride = stride if count > 1 else 1
    if (cols > 1 and step != 1) or ld < cols or stride < 1 or ld % 1 or stride % 1:
        raise InputError(f"{name} must have contiguous rows, in rising order; pass a copy that has")
    span = int((count - 1) * stride + (rows - 1) * ld + cols)
    return 0 if ld == cols else int(ld), int(stride) if count > 1 else 0, span


def _view(array: Any, offset: int, span: int, matrix: tuple[int, ...], events: Any) -> DeviceArray:
    sizes = matrix if span == matrix[0] * matrix[1] else (span,)
    place = {"data": array.base_data, "offset": offset, "events": list(events)}
    return DeviceArray(array.queue or array.context, sizes, array.dtype, **place)


def _fields(src: _Matrices, dst: _Matrices) -> tuple[tuple[str, Any], ...]:
    rows, cols = src.shape
    fields = {"rows": rows, "cols": cols, "batch": src.batch[0] if src.batch else 1}
    # What is implied is left out, so that the call finds the record of the plain shape.
    for name, size, implied in zip(("dst_rows", "dst_cols"), dst.shape, (cols, rows), strict=True):
        fields[name] = 0 if size == implied else size
    for name, side in (("src", src), ("dst", dst)):
        fields |= {f"{name}_ld": side.ld, f"{name}_stride": side.stride}
        if side.starts:
            fields |= {"listed": 1, f"{name}_size": side.buffer.size}
            if any(start * side.buffer.dtype.itemsize % ALIGNMENT for start in side.starts):
                fields["aligned"] = 0
    return tuple(fields.items())


def _two_sizes(shape: Any) -> tuple[int, ...]:
    if np.shape(shape) != (2,):
        raise InputError(f"shape={shape} must be two numbers (rows, columns)")
    return tuple(int(Field("shape").read(size)) for size in shape)


def _factors(alpha: Any, dtype: np.dtype[Any]) -> Values:
    if not isinstance(alpha, (int, float, numbers.Complex)) or (alpha.imag and dtype.kind != "c"):
        kind = "a number" if dtype.kind == "c" else f"a real number, as x is {dtype}"
        raise InputError(f"alpha={alpha!r} must be {kind}")
    return {"alpha": alpha.real, "alpha_imag": alpha.imag}


_PLAIN = Operation("transpose_pad", ("src", "dst"), _plain_shape)
_STRIDED = Operation("transpose_pad", ("src", "dst"), lambda src, *fields: dict(fields))
_LISTED = Operation(
    "transpose_pad", ("src", "offsets", "dst"), lambda src, offsets, *fields: dict(fields)
)
