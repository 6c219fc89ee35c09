"""Reads kernel arguments as a pyopencl program holds them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition.plan import Constant, Local
from tuner.errors import InputError


@dataclass(frozen=True)
class AsImage:
    """Passes an array of (height, width) or (height, width, 4) as an `image2d_t`."""

    array: NDArray[Any]


def array_of(arg: object) -> NDArray[Any] | None:
    """The content of an argument that is a buffer or an image."""
    array = arg.array if isinstance(arg, AsImage) else arg
    if not isinstance(array, np.ndarray) or (array.dtype.names and not array.ndim):
        return None
    array = components(array)
    return array if array.size and array.dtype.kind in "fciub" else None


def components(value: Any) -> Any:
    """An array of OpenCL vectors as one of their components; of other structures, as bytes."""
    if not isinstance(value, np.ndarray) or not value.dtype.names or value.dtype.hasobject:
        return value
    types = {value.dtype[name].base for name in value.dtype.names}
    part = types.pop() if len(types) == 1 else np.dtype(np.uint8)
    data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).view(part)
    return data.reshape(*value.shape, -1)


def by_value(index: int, arg: Any) -> Constant | Local:
    if isinstance(arg, Constant):
        return arg
    if isinstance(arg, Local):
        return Local(int(arg.bytes))
    if type(arg).__name__ == "LocalMemory":  # pyopencl's
        return Local(int(arg.size))
    if isinstance(arg, np.number):
        parts = np.array([arg]).view(arg.real.dtype)
    elif isinstance(arg, np.void | np.ndarray) and arg.dtype.names and not arg.ndim:
        parts = components(np.asarray(arg))
    else:
        raise InputError(
            f"args[{index}] is {type(arg).__name__}, whose size in OpenCL is unknown; pass a NumPy "
            "array of numbers, a NumPy scalar such as np.int32(n), cltypes.make_int4(...), "
            "LocalMemory(bytes) or AsImage(array)"
        )
    return Constant(parts.dtype.name, parts.tolist())
