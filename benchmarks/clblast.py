"""The installed CLBlast, through its C API."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
import pyopencl as cl

from tuner.definition import Shape

_CROSS_CORRELATION, _CONVOLUTION = 151, 152
_ROW_MAJOR = 101
_AS_IS, _TRANSPOSED, _CONJUGATED = 111, 112, 113


@cache
def library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libclblast.so.1")
    except OSError:
        return None


def convgemm(queue: cl.CommandQueue, shape: Shape, x: Any, w: Any, y: Any) -> None:
    arguments = (*_geometry(shape), *_sizes(shape.k, shape.n), *_buffers(x, w, y))
    _call("convgemm", shape, queue, *arguments)


def gemm(queue: cl.CommandQueue, shape: Shape, a: Any, b: Any, c: Any) -> None:
    """c = op(a) op(b), all row-major with tight leading dimensions."""
    m, n, k = shape.m, shape.n, shape.k
    _call(
        "gemm",
        shape,
        queue,
        _ROW_MAJOR,
        _TRANSPOSED if shape.trans_a else _AS_IS,
        _TRANSPOSED if shape.trans_b else _AS_IS,
        *_sizes(m, n, k),
        _scalar(shape, 1),
        *_matrix(a, m if shape.trans_a else k),
        *_matrix(b, k if shape.trans_b else n),
        _scalar(shape, 0),
        *_matrix(c, n),
    )


def _scalar(shape: Shape, value: float) -> object:
    if shape.precision == "fp16":
        return ctypes.c_uint16(int(np.float16(value).view(np.uint16)))
    return ctypes.c_double(value) if shape.precision == "fp64" else ctypes.c_float(value)


def _matrix(array: Any, leading_dimension: int) -> list[object]:
    return [*_buffers(array), *_sizes(leading_dimension)]


def _call(routine: str, shape: Shape, queue: cl.CommandQueue, *arguments: object) -> None:
    name = f"CLBlast{ {'fp16': 'H', 'fp32': 'S', 'fp64': 'D'}[shape.precision] }{routine}"
    handle = ctypes.c_void_p(queue.int_ptr)
    if status := getattr(library(), name)(*arguments, ctypes.byref(handle), None):
        raise RuntimeError(f"{name} returned status {status}")


def _geometry(shape: Shape) -> list[object]:
    steps = [
        shape.values[f"{name}_{axis}"] for name in ("pad", "stride", "dilation") for axis in "hw"
    ]
    mode = _CONVOLUTION if shape.flip else _CROSS_CORRELATION
    return [mode, *_sizes(shape.c, shape.h, shape.w, shape.r, shape.s, *map(int, steps))]


def _sizes(*values: int) -> list[ctypes.c_size_t]:
    return [ctypes.c_size_t(value) for value in values]


def _buffers(*arrays: Any) -> list[object]:
    return [
        argument
        for array in arrays
        for argument in (
            ctypes.c_void_p(array.base_data.int_ptr),
            ctypes.c_size_t(array.offset // array.dtype.itemsize),
        )
    ]
