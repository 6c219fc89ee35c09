"""The installed CLBlast, through its C API."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
import pyopencl as cl

from tuner.definition import Device, Shape

_CROSS_CORRELATION, _CONVOLUTION = 151, 152
_ROW_MAJOR = 101
_AS_IS, _TRANSPOSED, _CONJUGATED = 111, 112, 113
_PREFIXES = {"fp16": "H", "fp32": "S", "fp64": "D", "complex64": "C", "complex128": "Z"}


@cache
def library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libclblast.so.1")
    except OSError:
        return None


def runs(shape: Shape, device: Device) -> bool:
    return library() is not None and (shape.precision != "fp16" or device.has("cl_khr_fp16"))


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


def im2col(queue: cl.CommandQueue, shape: Shape, x: Any, col: Any) -> None:
    _call("im2col", shape, queue, *_geometry(shape), *_buffers(x, col))


def col2im(queue: cl.CommandQueue, shape: Shape, col: Any, x: Any) -> None:
    _call("col2im", shape, queue, *_geometry(shape), *_buffers(col, x))


def transpose(queue: cl.CommandQueue, shape: Shape, alpha: complex, src: Any, dst: Any) -> None:
    """One whole matrix. CLBlast's API cannot pad: the rest of a larger `dst` stays as it is."""
    _call(
        "omatcopy",
        shape,
        queue,
        _ROW_MAJOR,
        _CONJUGATED if shape.conjugate else _TRANSPOSED,
        *_sizes(shape.rows, shape.cols),
        _scalar(shape, alpha),
        *_matrix(src, shape.src_ld or shape.cols),
        *_matrix(dst, shape.dst_ld or shape.dst_cols or shape.rows),
    )


class _Complex64(ctypes.Structure):
    _fields_ = (("real", ctypes.c_float), ("imag", ctypes.c_float))


class _Complex128(ctypes.Structure):
    _fields_ = (("real", ctypes.c_double), ("imag", ctypes.c_double))


def _scalar(shape: Shape, number: complex) -> object:
    value = number.real
    if shape.dtype.kind == "c":
        return (_Complex64 if shape.precision == "complex64" else _Complex128)(value, number.imag)
    if shape.precision == "fp16":
        return ctypes.c_uint16(int(np.float16(value).view(np.uint16)))
    return ctypes.c_double(value) if shape.precision == "fp64" else ctypes.c_float(value)


def _matrix(array: Any, leading_dimension: int) -> list[object]:
    return [*_buffers(array), *_sizes(leading_dimension)]


def _call(routine: str, shape: Shape, queue: cl.CommandQueue, *arguments: object) -> None:
    name = f"CLBlast{_PREFIXES[shape.precision]}{routine}"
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
