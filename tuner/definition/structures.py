"""Arrays of structures and of OpenCL vectors, as arrays of their numbers."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition.kernel import Array
from tuner.errors import InputError

Data = NDArray[Any]

_LANE = re.compile(r"s[0-9a-f]+|padding[0-9]")  # as pyopencl names them


def components(value: Any) -> Any:
    """Structures of one type of number as that type, on a last axis; any others as bytes."""
    if not isinstance(value, np.ndarray) or not value.dtype.names or value.dtype.hasobject:
        return value
    part = _component_type(value.dtype)
    data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).view(part)
    return data.reshape(*value.shape, value.dtype.itemsize // part.itemsize)


def as_three_vectors(array: Data) -> Data:
    """Views plain numbers as 3-vectors, in which every fourth number is padding."""
    if array.dtype.kind not in "fiu" or array.size % 4:
        return array
    vector = np.dtype([(lane, array.dtype) for lane in ("s0", "s1", "s2", "padding0")])
    return np.ascontiguousarray(array).reshape(-1).view(vector)


def is_whole_vector(dtype: np.dtype[Any]) -> bool:
    """True for float4, say, but not for float3, whose fourth lane is padding."""
    return bool(dtype.names) and _lanes(dtype) == list(dtype.names or ())


def fields_of(array: Data, name: str = "") -> dict[str, Data]:
    """Each field under its dotted name, with no padding. A vector's lanes are one field."""
    if not array.dtype.names:
        return {} if array.dtype.type is np.void else {name: array}
    if lanes := _lanes(array.dtype):
        stack: Any = np.ma.stack if np.ma.isMaskedArray(array) else np.stack
        return {name: stack([array[lane] for lane in lanes], axis=-1)}
    parts = (fields_of(array[field], f"{name}.{field}") for field in array.dtype.names)
    return {label: values for part in parts for label, values in part.items()}


def expected_fields(expected: Data, array: Array, name: str) -> dict[str, Data]:
    """A reference under the names of the output's fields, whose types it need not have."""
    dtype = np.dtype(array.dtype)
    widths = {field: each.size for field, each in fields_of(np.empty(1, dtype), name).items()}
    found = list(fields_of(expected).values())
    if dtype.names and not expected.dtype.names:
        part = _component_type(dtype)
        if expected.size * part.itemsize == array.bytes:  # laid out as `components` gives them
            data, mask = (
                fields_of(np.ascontiguousarray(each, part).reshape(-1).view(dtype)).values()
                for each in (np.ma.getdata(expected), np.ma.getmaskarray(expected))
            )
            found = [np.ma.masked_array(d, m != 0) for d, m in zip(data, mask, strict=True)]
    if len(found) != len(widths):
        raise InputError(f"the reference for {name} needs the fields {', '.join(widths)}")
    for (field, width), values in zip(widths.items(), found, strict=True):
        if values.size != width * array.count:
            raise InputError(
                f"the reference for {field} has {values.size} elements, and the array "
                f"{width * array.count}; make them the same size"
            )
    return dict(zip(widths, found, strict=True))


def _lanes(dtype: np.dtype[Any]) -> list[str]:
    names = dtype.names or ()
    is_vector = all(map(_LANE.fullmatch, names)) and len({dtype[name] for name in names}) == 1
    return [name for name in names if is_vector and name.startswith("s")]


def _component_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    types = {dtype[name].base for name in dtype.names or ()}
    return types.pop() if len(types) == 1 and not dtype[0].base.names else np.dtype(np.uint8)
