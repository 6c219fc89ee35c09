"""Element-wise operators, on ordinary arrays and on packed tensors."""

import math
from itertools import groupby
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array as DeviceArray

from tuner.definition.registry import find_kernel
from tuner.errors import InputError
from tuner.ops.packed import Packed, read_layout, read_pad
from tuner.runtime.operation import (
    NO_QUEUE,
    USUAL,
    Arrangement,
    CallOptions,
    DatabaseName,
    Events,
    Operation,
)

_Form = tuple[str, int, int]
"""A tensor's layout, and its left and right padding."""
_PLAIN: _Form = ("nchw", 0, 0)
_SCALAR: _Form = ("scalar", 0, 0)
_ARRAYS = DeviceArray, np.ndarray
_OPERANDS = DeviceArray, Packed, int, float


def binary[Tensor](
    a: Tensor | float,
    b: Tensor | float,
    op: str = "add",
    out: Tensor | None = None,
    *,
    relu: bool = False,
    layout: str | None = None,
    pad: tuple[int, int] | None = None,
    queue: cl.CommandQueue | None = None,
    wait_for: Events = None,
    db: DatabaseName = None,
) -> Tensor:
    """`a op b` for two arrays, which broadcast, or two `Packed` tensors of one shape.

    Either may be one number. `out` may be `a` or `b` itself.

    `op` is add, sub, mul, div, min, max, pow, squared_difference or mod, or one of lt, le, gt,
    ge, eq and ne, which give int32. A packed result has the form of `out`, else `layout` and
    `pad`, else that of the first tensor.
    """
    result: Tensor = _binary(a, b, op, out, relu, layout, pad, (queue, wait_for, db, USUAL))
    return result


def _binary(
    a: Any, b: Any, op: str, out: Any, relu: bool, layout: Any, pad: Any, settings: CallOptions
) -> Any:
    a, b = _operand(a, "a"), _operand(b, "b")
    if isinstance(a, _ARRAYS) and isinstance(b, _ARRAYS) and a.size != 1 and b.size != 1:
        _result_form(a, out if a.shape == b.shape else None, layout, pad)  # only as a check
        return _BROADCAST((a, b), (op, relu), out, settings)
    is_swapped = _precedence(b) > _precedence(a)
    main, other = (b, a) if is_swapped else (a, b)
    main = _as_tensor(main)
    if _is_number(other):
        other, other_form = _filled(other, 1, main, settings[0]), _SCALAR
    elif isinstance(other, Packed) != isinstance(main, Packed):
        raise InputError("one input is packed and one is not; pack both with Packed.from_nchw")
    elif other.shape != main.shape:
        raise InputError(f"a has shape {a.shape} and b {b.shape}; packed tensors need one shape")
    else:
        other_form = _form(other)
    inputs, forms = (_data(main), _data(other)), (_form(main), other_form)
    if is_swapped:
        inputs, forms = inputs[::-1], forms[::-1]
    form = _result_form(main, out, layout, pad)
    result = _BINARY(inputs, (main.shape, *forms, form, op, relu), _data(out), settings)
    return _result(result, main, form, out)


def prelu[Tensor](
    x: Tensor,
    slope: object,
    out: Tensor | None = None,
    *,
    layout: str | None = None,
    pad: tuple[int, int] | None = None,
    queue: cl.CommandQueue | None = None,
    wait_for: Events = None,
    db: DatabaseName = None,
) -> Tensor:
    """`x` where it is not negative, else `slope[c] * x`; `x` is (n, c, ...) or `Packed`.

    `slope` is one number for each channel, or one for all. The result's form is as for `binary`.
    """
    result: Tensor = _prelu(x, slope, out, layout, pad, (queue, wait_for, db, USUAL))
    return result


def _prelu(x: Any, slope: Any, out: Any, layout: Any, pad: Any, settings: CallOptions) -> Any:
    x, slope = _as_tensor(_operand(x, "x")), _operand(slope, "slope")
    is_packed = isinstance(x, Packed)
    is_shared = _is_number(slope) and not (is_packed and isinstance(slope, DeviceArray))
    if is_shared:
        slope = _filled(slope, x.channels if is_packed else 1, x, settings[0])
    elif len(x.shape) < 2 or isinstance(slope, Packed) or slope.shape != x.shape[1:2]:
        raise InputError(
            f"x has shape {x.shape} and slope {slope.shape}; prelu needs (n, c, ...) and (c,)"
        )
    form = _result_form(x, out, layout, pad)
    options = x.shape, is_shared and not is_packed, _form(x), form
    return _result(_PRELU((_data(x), slope), options, _data(out), settings), x, form, out)


def _operand(given: Any, name: str) -> Any:
    if isinstance(given, _OPERANDS):
        return given
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InputError(f"{name} has rows of different lengths; pass an array") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {array.dtype}; pass real numbers")
    return array


def _as_tensor(operand: Any) -> Any:
    return operand if isinstance(operand, (DeviceArray, Packed)) else np.asarray(operand)


def _is_number(operand: Any) -> bool:
    return not isinstance(operand, Packed) and getattr(operand, "size", 1) == 1


def _precedence(operand: Any) -> tuple[bool, bool, int, bool]:
    """The operand that ranks higher sets the result's shape, type and place."""
    if not _is_number(operand):
        return True, False, 0, False
    on_device, is_float = isinstance(operand, DeviceArray), isinstance(operand, float)
    return False, on_device, getattr(operand, "ndim", -1), is_float


def _filled(number: Any, count: int, like: Any, queue: cl.CommandQueue | None) -> Any:
    """The number in the type of `like`, and in the same place."""
    if isinstance(number, DeviceArray):
        return number
    data = _data(like)
    number = number.item() if isinstance(number, np.ndarray) else number
    if data.dtype == np.int32 and not (-(2**31) <= number < 2**31 and number == int(number)):
        raise InputError(f"{number} is no int32, as the array is; convert the array with astype")
    values = np.full(count, number, data.dtype)
    if not isinstance(data, DeviceArray):
        return values
    if (queue := queue or data.queue) is None:
        raise InputError(NO_QUEUE)
    # Filled as it is created, since a copy would wait for all that the queue holds.
    flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
    buffer = cl.Buffer(queue.context, flags, hostbuf=values)
    return DeviceArray(queue, values.shape, values.dtype, data=buffer)


def _form(tensor: Any) -> _Form:
    return (tensor.layout, *tensor.pad) if isinstance(tensor, Packed) else _PLAIN


def _data(tensor: Any) -> Any:
    return tensor.data if isinstance(tensor, Packed) else tensor


def _result_form(main: Any, out: Any, layout: str | None, pad: Any) -> _Form:
    is_packed = isinstance(main, Packed)
    if (layout is not None or pad is not None) and (out is not None or not is_packed):
        raise InputError("layout and pad describe a new result of packed inputs; leave them out")
    if out is not None:
        kind = Packed if is_packed else _ARRAYS
        if not isinstance(out, kind) or out.shape != main.shape:
            wanted = "a Packed tensor" if is_packed else "an array"
            raise InputError(f"out must be {wanted} of shape {main.shape}, as the input is")
        return _form(out)
    if layout is None and pad is None:
        return _form(main)
    layout = main.layout if layout is None else read_layout(layout)
    return (layout, *read_pad((0, 0) if pad is None else pad, layout))


def _result(data: Any, main: Any, form: _Form, out: Any) -> Any:
    if out is not None:
        return out
    return data if form == _PLAIN else Packed(data, main.channels, form[1:])


def _fields(sizes: tuple[int, ...], **forms: _Form) -> dict[str, Any]:
    if 0 in sizes:
        raise InputError("the input is empty; pass at least one element")
    fields: dict[str, Any] = dict(zip("nchw", sizes, strict=True))
    for name, (layout, left, right) in forms.items():
        fields |= {f"{name}_layout": layout, f"{name}_left": left, f"{name}_right": right}
    return fields


def _arranged(family: str, fields: dict[str, Any], shape: tuple[int, ...]) -> Arrangement:
    """A plain result keeps the input's `shape`."""
    if fields["out_layout"] != _PLAIN[0]:
        kernel = find_kernel(family)
        shape = tuple(kernel.arrays(kernel.shape(fields))["out"].shape)
    return Arrangement(fields, shape)


def _binary_arrangement(_a: Any, _b: Any, *options: Any) -> Arrangement:
    shape, a, b, out, op, relu = options
    sizes = shape if len(shape) == 4 else (1, 1, 1, math.prod(shape))
    fields = _fields(sizes, a=a, b=b, out=out) | {"op": op, "relu": relu}
    alike = [name for name, form in (("a", a), ("b", b)) if form == out]
    return _arranged("binary", fields, shape)._replace(may_be_out=alike)


def _prelu_arrangement(_x: Any, _slope: Any, *options: Any) -> Arrangement:
    shape, is_one_channel, x, out = options
    axes = (1, 1, math.prod(shape)) if is_one_channel else shape
    sizes = axes if len(axes) == 4 else (*axes[:2], 1, math.prod(axes[2:]))
    return _arranged("prelu", _fields(sizes, x=x, out=out), shape)


def _broadcast_arrangement(a: Any, b: Any, op: str, relu: bool) -> Arrangement:
    try:
        result = np.broadcast_shapes(a.shape, b.shape)
    except ValueError:
        raise InputError(
            f"a has shape {a.shape} and b {b.shape}; binary needs shapes that broadcast"
        ) from None
    # Neighbouring axes along which the same input is repeated count as one.
    padded = ((1,) * (len(result) - each.ndim) + each.shape for each in (a, b))
    axes = [
        (size, (x == 1, y == 1)) for size, x, y in zip(result, *padded, strict=True) if size != 1
    ]
    runs = [(math.prod(s for s, _ in run), kind) for kind, run in groupby(axes, lambda e: e[1])]
    if len(runs) > 4:
        raise InputError(
            f"{a.shape} and {b.shape} broadcast in over four runs of axes; reshape one"
        )
    runs = [(1, (False, False))] * (4 - len(runs)) + runs
    repeats = {
        f"{name}_repeats": "".join(n for n, (_, k) in zip("nchw", runs, strict=True) if k[at])
        for at, name in enumerate("ab")
    }
    sizes = result if len(result) == 4 and not any(repeats.values()) else [size for size, _ in runs]
    fields = _fields(tuple(sizes), a=_PLAIN, b=_PLAIN, out=_PLAIN) | {"op": op, "relu": relu}
    fields |= {name: axes for name, axes in repeats.items() if axes}
    return Arrangement(fields, result, may_be_out=("a", "b"))


_BROADCAST = Operation("binary", ("a", "b", "out"), _broadcast_arrangement)
_BINARY = Operation("binary", ("a", "b", "out"), _binary_arrangement)
_PRELU = Operation("prelu", ("x", "slope", "out"), _prelu_arrangement)
