"""The matrix product with block-quantised weights, and their conversion from ggml's blocks."""

import math
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import DTypeLike, NDArray

from tuner.errors import InputError, unknown
from tuner.ops.epilogue import ADDENDS, check_addends, epilogue_fields
from tuner.runtime.operation import ALIGNMENT, Arrangement, DatabaseName, Events, Operation

_GGML_BITS = {"q4_0": 4, "q8_0": 8}
_GGML_BLOCK = 32


def gemm_quantized[ArrayT](
    a: ArrayT,
    weights: ArrayT,
    scales: ArrayT,
    *,
    bits: int = 4,
    zero_points: ArrayT | None = None,
    out: ArrayT | None = None,
    bias: ArrayT | None = None,
    residual: ArrayT | None = None,
    activation: str | None = None,
    precision: str | None = None,
    portable: bool = False,
    max_error: float | None = None,
    cache: str | None = None,
    objective: str | None = None,
    queue: cl.CommandQueue | None = None,
    wait_for: Events = None,
    db: DatabaseName = None,
) -> ArrayT:
    """`activation(a @ ((weights - zero_points) * scales).T + bias + residual)`, as MatMulNBits.

    `a` is (..., k). `weights` is uint8 of shape (n, blocks, bytes), with the low bits first.
    `scales` is (n, blocks), of `a`'s type. `zero_points` are packed as the weights are, or have the
    type and shape of `scales`. Without them, the zero point is 2 ** (bits - 1).
    """
    inputs = a, weights, scales, zero_points, bias, residual
    settings = queue, wait_for, db, (precision, portable, max_error, cache, objective)
    result: ArrayT = _QUANTIZED(inputs, (bits, activation), out, settings)
    return result


def quantized_arrangement(
    a: Any, weights: Any, scales: Any, zeros: Any, bias: Any, residual: Any, *options: Any
) -> Arrangement:
    bits, activation = options
    if bits not in (4, 8):
        raise unknown("value of bits", bits, (4, 8))
    if weights.ndim != 3 or not a.ndim:
        raise InputError(
            f"a has shape {a.shape} and weights {weights.shape}; gemm_quantized needs (..., k) and "
            "(n, blocks, bytes of a block)"
        )
    n, blocks, block_bytes = weights.shape
    k, block = a.shape[-1], block_bytes * 8 // bits
    if not (blocks - 1) * block < k <= blocks * block:
        raise InputError(
            f"a has {k} columns, and weights {blocks} blocks of {block} for bits={bits}; check bits"
        )
    if getattr(weights, "offset", 0) % ALIGNMENT:
        raise InputError(f"weights must start at a multiple of {ALIGNMENT} bytes; pass a copy")
    kind = "none" if zeros is None else "packed" if zeros.dtype == np.uint8 else "float"
    per_column = math.ceil(blocks * bits / 8) if kind == "packed" else blocks
    for name, array, count in (("scales", scales, blocks), ("zero_points", zeros, per_column)):
        if array is not None and array.shape not in ((n, count), (n, count, 1), (n * count,)):
            raise InputError(f"{name} has shape {array.shape}; these weights need {(n, count)}")
    result = (*a.shape[:-1], n)
    check_addends(bias, residual, result)
    fields = {"m": math.prod(a.shape[:-1]), "n": n, "k": k, "bits": bits, "block": block}
    epilogue = epilogue_fields(bias, residual, activation)
    return Arrangement({**fields, "zeros": kind, **epilogue}, result)


_QUANTIZED = Operation(
    "gemm_quantized",
    ("a", "weights", "scales", "zero_points", *ADDENDS, "c"),
    quantized_arrangement,
    optional=("zero_points", *ADDENDS),
)


def from_ggml(
    data: Any, kind: str, k: int, *, dtype: DTypeLike = np.float32
) -> tuple[NDArray[np.uint8], NDArray[Any]]:
    """The `weights` and `scales` for `gemm_quantized`, from a ggml tensor with rows of `k` weights.

    `data` holds the tensor's bytes. `kind` is Q4_0, for `bits=4`, or Q8_0, for `bits=8`. `dtype` is
    the type of the activations. No weight changes, except that bfloat16 rounds the scales.
    """
    if (bits := _GGML_BITS.get(str(kind).lower())) is None:
        raise unknown("kind", kind, map(str.upper, _GGML_BITS))
    if k < 1 or k % _GGML_BLOCK:
        raise InputError(f"k={k} is no multiple of {_GGML_BLOCK}, as the rows of {kind} are")
    block = np.dtype([("scale", "<f2"), ("codes", "u1", _GGML_BLOCK * bits // 8)])
    raw = np.frombuffer(np.ascontiguousarray(data) if isinstance(data, np.ndarray) else data, "u1")
    if not raw.size or raw.size % (row := k // _GGML_BLOCK * block.itemsize):
        raise InputError(
            f"{raw.size:,} bytes are no whole rows of {k} weights in {kind}; check k and the kind"
        )
    blocks = raw.view(block).reshape(raw.size // row, -1)
    codes, scales = blocks["codes"], blocks["scale"].astype(dtype)
    if bits == 8:
        return codes ^ np.uint8(128), scales
    # Byte j of a block holds the weights j and j + 16.
    in_order = np.concatenate([codes & 15, codes >> 4], axis=-1)
    return in_order[..., 0::2] | in_order[..., 1::2] << 4, scales
