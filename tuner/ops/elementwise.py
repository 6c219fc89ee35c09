"""Element-wise operators, on ordinary arrays and on packed tensors."""

import math
from itertools import groupby
from typing import Any, TypeVar

import numpy as np
import pyopencl as cl
from pyopencl.array import Array as DeviceArray

from tuner.definition.kernel import Values
from tuner.definition.registry import find_kernel
from tuner.errors import InputError
from tuner.ops.packed import Packed, read_layout, read_pad
from tuner.runtime.operation import (
    NO_QUEUE,
    USUAL,
    Arrangement,
    DatabaseName,
    Events,
    Operation,
    Settings,
)

Tensor = TypeVar("Tensor")
"""A NumPy array, a pyopencl array or a `Packed`."""
_Form = tuple[str, int, int]
"""A tensor's layout, and its left and right padding."""
_PLAIN: _Form = ("nchw", 0, 0)
_SCALAR: _Form = ("scalar", 0, 0)


def binary(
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
    a: Any, b: Any, op: str, out: Any, relu: bool, layout: Any, pad: Any, settings: Settings
) -> Any:
    queue = settings[0]
    if _are_plain(a, b, out, layout, pad) and a.shape == b.shape:
        return _PLAIN_BINARY((a, b), (op, relu), out, settings)
    a, b = _operand(a, "a"), _operand(b, "b")
    are_arrays = not (isinstance(a, Packed | int | float) or isinstance(b, Packed | int | float))
    # A single number never gives the result more axes.
    if are_arrays and a.shape != b.shape and not (_is_number(a) or _is_number(b)):
        _result_form(a, None, layout, pad)  # refuses a layout or a pad
        return _PLAIN_BINARY((a, b), (op, relu), out, settings)
    is_swapped = _precedence(b) > _precedence(a)
    main, other = (b, a) if is_swapped else (a, b)
    if not isinstance(main, Packed | DeviceArray):
        main = np.asarray(main)
    if _is_number(other):
        other, other_form = _filled(other, 1, main, queue), _SCALAR
    elif isinstance(other, Packed) != isinstance(main, Packed):
        raise InputError("one input is packed and one is not; pack both with Packed.from_nchw")
    elif other.shape != main.shape:
        raise InputError(f"a has shape {a.shape} and b {b.shape}; packed tensors need one shape")
    else:
        other_form = _form(other)
    sizes = main.shape if len(main.shape) == 4 else (1, 1, 1, math.prod(main.shape))
    inputs = [_data(main, sizes), other if other_form == _SCALAR else _data(other, sizes)]
    forms = [_form(main), other_form]
    if is_swapped:
        inputs.reverse()
        forms.reverse()
    form = _result_form(main, out, layout, pad)
    options = (sizes, *forms, form, op, relu)
    result = _BINARY(tuple(inputs), options, _target(out, sizes), settings)
    return _result(result, main, form, out)


def prelu(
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


def _prelu(x: Any, slope: Any, out: Any, layout: Any, pad: Any, settings: Settings) -> Any:
    queue = settings[0]
    if _are_plain(x, slope, out, layout, pad) and slope.shape == x.shape[1:2]:
        return _PLAIN_PRELU((x, slope), (), out, settings)
    x, slope = _operand(x, "x"), _operand(slope, "slope")
    if not isinstance(x, Packed | DeviceArray):
        x = np.asarray(x)
    sizes = x.shape
    if _is_number(slope) and not isinstance(x, Packed):
        sizes, slope = (1, 1, 1, x.size), _filled(slope, 1, x, queue)
    elif _is_number(slope) and not isinstance(slope, DeviceArray):
        slope = _filled(slope, x.channels, x, queue)
    elif len(sizes) < 2 or isinstance(slope, Packed) or slope.shape != sizes[1:2]:
        raise InputError(
            f"x has shape {sizes} and slope {slope.shape}; prelu needs (n, c, ...) and (c,)"
        )
    elif len(sizes) != 4:
        sizes = (*sizes[:2], 1, math.prod(sizes[2:]))
    form = _result_form(x, out, layout, pad)
    inputs, options = (_data(x, sizes), slope), (sizes, _form(x), form)
    return _result(_PRELU(inputs, options, _target(out, sizes), settings), x, form, out)


def _are_plain(main: Any, other: Any, out: Any, layout: Any, pad: Any) -> bool:
    """Whether the call needs no views. Making one takes pyopencl as long as ten launches."""
    return (
        isinstance(main, DeviceArray)
        and isinstance(other, DeviceArray)
        and other.size > 1
        and layout is None
        and pad is None
        and (out is None or (isinstance(out, DeviceArray) and out.shape == main.shape))
    )


def _operand(given: Any, name: str) -> Any:
    if isinstance(given, Packed | DeviceArray | int | float):
        return given
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise InputError(f"{name} has rows of different lengths; pass an array") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {array.dtype}; pass real numbers")
    return array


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
        return _data(number, (1,))
    data = like.data if isinstance(like, Packed) else like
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


def _data(tensor: Any, sizes: tuple[int, ...]) -> Any:
    if isinstance(tensor, Packed):
        return tensor.data
    if tensor.shape == sizes:
        return tensor
    if isinstance(tensor, DeviceArray) and not tensor.flags.c_contiguous:
        raise InputError("an array is not contiguous in C order; pass a copy that is")
    return tensor.reshape(sizes)


def _result_form(main: Any, out: Any, layout: str | None, pad: Any) -> _Form:
    is_packed = isinstance(main, Packed)
    if (layout is not None or pad is not None) and (out is not None or not is_packed):
        raise InputError("layout and pad describe a new result of packed inputs; leave them out")
    if out is not None:
        kind = Packed if is_packed else (np.ndarray, DeviceArray)
        if not isinstance(out, kind) or out.shape != main.shape:
            wanted = "a Packed tensor" if is_packed else "an array"
            raise InputError(f"out must be {wanted} of shape {main.shape}, as the input is")
        return _form(out)
    if layout is None and pad is None:
        return _form(main)
    layout = main.layout if layout is None else read_layout(layout)
    return (layout, *read_pad((0, 0) if pad is None else pad, layout))


def _target(out: Any, sizes: tuple[int, ...]) -> Any:
    if isinstance(out, np.ndarray) and out.shape != sizes and not out.flags.c_contiguous:
        raise InputError("out is not contiguous in C order; pass an array that is")
    return None if out is None else _data(out, sizes)


def _result(data: Any, main: Any, form: _Form, out: Any) -> Any:
    if out is not None:
        return out
    return _data(data, main.shape) if form == _PLAIN else Packed(data, main.channels, form[1:])


def _fields(sizes: tuple[int, ...], **forms: _Form) -> dict[str, Any]:
    if 0 in sizes:
        raise InputError("the input is empty; pass at least one element")
    fields: dict[str, Any] = dict(zip("nchw", sizes, strict=True))
    for name, (layout, left, right) in forms.items():
        fields |= {f"{name}_layout": layout, f"{name}_left": left, f"{name}_right": right}
    return fields


def _binary_arrangement(data_a: Any, data_b: Any, *options: Any) -> Arrangement:
    sizes, a, b, out, op, relu = options
    fields = _fields(sizes, a=a, b=b, out=out) | {"op": op, "relu": relu}
    kernel = find_kernel("binary")
    wanted = kernel.arrays(kernel.shape(fields))
    for name, array in (("a", data_a), ("b", data_b)):
        if array.shape != tuple(wanted[name].shape):
            raise InputError(f"{name} has shape {array.shape}; its form needs {wanted[name].shape}")
    alike = [name for name, form in (("a", a), ("b", b)) if form == out]
    return Arrangement(fields, tuple(wanted["out"].shape), may_be_out=alike)


def _prelu_shape(_x: Any, _slope: Any, sizes: tuple[int, ...], x: _Form, out: _Form) -> Values:
    return _fields(sizes, x=x, out=out)


def _plain_binary_arrangement(a: Any, b: Any, op: str, relu: bool) -> Arrangement:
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


def _plain_prelu_arrangement(x: Any, slope: Any) -> Arrangement:
    sizes = x.shape if x.ndim == 4 else (*x.shape[:2], 1, math.prod(x.shape[2:]))
    return Arrangement(_prelu_shape(x, slope, sizes, _PLAIN, _PLAIN), x.shape)


_PLAIN_BINARY = Operation("binary", ("a", "b", "out"), _plain_binary_arrangement)
_PLAIN_PRELU = Operation("prelu", ("x", "slope", "out"), _plain_prelu_arrangement)
_BINARY = Operation("binary", ("a", "b", "out"), _binary_arrangement)
_PRELU = Operation("prelu", ("x", "slope", "out"), _prelu_shape)
