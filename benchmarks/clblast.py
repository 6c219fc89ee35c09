"""The installed CLBlast, on pyopencl arrays."""

from functools import cache
from typing import Any

import numpy as np
import pyopencl as cl

from tuner.clblast import library as api
from tuner.definition import Device, InputError, Shape


@cache
def library() -> api.Library | None:
    try:
        return api.Library(api.library_path())
    except InputError:
        return None


def runs(shape: Shape, device: Device) -> bool:
    return library() is not None and (shape.precision != "fp16" or device.has("cl_khr_fp16"))


def convgemm(queue: cl.CommandQueue, shape: Shape, x: Any, w: Any, y: Any) -> None:
    _call("convgemm", shape, queue, *_geometry(shape), shape.k, shape.n, *_buffers(x, w, y))


def gemm(queue: cl.CommandQueue, shape: Shape, a: Any, b: Any, c: Any) -> None:
    """c = op(a) op(b), all row-major with tight leading dimensions."""
    m, n, k = shape.m, shape.n, shape.k
    flags = (api.TRANSPOSED if flag else api.AS_IS for flag in (shape.trans_a, shape.trans_b))
    layout = map(np.int32, (api.ROW_MAJOR, *flags))
    lda, ldb = m if shape.trans_a else k, k if shape.trans_b else n
    factors = (1.0, *_buffers(a), lda, *_buffers(b), ldb)
    _call("gemm", shape, queue, *layout, m, n, k, *factors, 0.0, *_buffers(c), n)


def im2col(queue: cl.CommandQueue, shape: Shape, x: Any, col: Any) -> None:
    _call("im2col", shape, queue, *_geometry(shape), *_buffers(x, col))


def col2im(queue: cl.CommandQueue, shape: Shape, col: Any, x: Any) -> None:
    _call("col2im", shape, queue, *_geometry(shape), *_buffers(col, x))


def transpose(queue: cl.CommandQueue, shape: Shape, alpha: complex, src: Any, dst: Any) -> None:
    """One whole matrix. CLBlast's API cannot pad: the rest of a larger `dst` stays as it is."""
    layout = map(np.int32, (api.ROW_MAJOR, api.CONJUGATED if shape.conjugate else api.TRANSPOSED))
    source = (*_buffers(src), shape.src_ld or shape.cols)
    target = (*_buffers(dst), shape.dst_ld or shape.dst_cols or shape.rows)
    sizes = shape.rows, shape.cols
    _call("omatcopy", shape, queue, *layout, *sizes, complex(alpha), *source, *target)


def _call(routine: str, shape: Shape, queue: cl.CommandQueue, *arguments: object) -> None:
    loaded = library()
    assert loaded is not None
    loaded.call(routine, shape.precision, queue, arguments)


def _geometry(shape: Shape) -> list[object]:
    steps = [
        shape.values[f"{name}_{axis}"] for name in ("pad", "stride", "dilation") for axis in "hw"
    ]
    mode = np.int32(api.CONVOLUTION if shape.flip else api.CROSS_CORRELATION)
    return [mode, shape.c, shape.h, shape.w, shape.r, shape.s, *steps]


def _buffers(*arrays: Any) -> list[object]:
    places = ((array.base_data, array.offset // array.dtype.itemsize) for array in arrays)
    return [argument for place in places for argument in place]
