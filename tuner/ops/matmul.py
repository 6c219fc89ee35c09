"""The matrix product."""

from numbers import Real
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array as DeviceArray

from tuner.definition.kernel import Values
from tuner.errors import InputError
from tuner.runtime.operation import ArrayT, DatabaseName, Events, Operation


def gemm(
    a: ArrayT,
    b: ArrayT,
    out: ArrayT | None = None,
    *,
    trans_a: bool = False,
    trans_b: bool = False,
    alpha: float = 1.0,
    beta: float = 0.0,
    precision: str | None = None,
    portable: bool = False,
    max_error: float | None = None,
    queue: cl.CommandQueue | None = None,
    wait_for: Events = None,
    db: DatabaseName = None,
) -> ArrayT:
    """`alpha * a @ b + beta * out`; `trans_a` and `trans_b` transpose an input first.

    A 3-D input is a batch of matrices; a single matrix beside it is used for the whole batch.
    """
    factors = checked_factors(alpha, beta, out)
    left, left_flipped, left_ndim = as_stored(a)
    right, right_flipped, right_ndim = as_stored(b)
    options = (bool(trans_a) != left_flipped, bool(trans_b) != right_flipped, not beta)
    is_batch_of_one = left.ndim == right.ndim == 2 and 3 in (left_ndim, right_ndim)
    target: Any = out
    if is_batch_of_one and getattr(out, "shape", ())[:-2] == (1,):
        target = target[0]
    made = _GEMM(
        (left, right),
        options,
        target,
        queue,
        wait_for,
        db,
        factors,
        (precision, portable, max_error),
    )
    if out is not None:
        return out
    result: ArrayT = made.reshape(1, *made.shape) if is_batch_of_one else made
    return result


def checked_factors(alpha: Any, beta: Any, out: Any) -> Values:
    for name, value in (("alpha", alpha), ("beta", beta)):
        if not isinstance(value, (float, int, Real)):
            raise InputError(f"{name} is of type {type(value).__name__}; pass a real number")
    if beta and out is None:
        raise InputError(f"beta={beta} scales what out holds; pass out=, or leave beta at 0")
    return {"alpha": alpha, "beta": beta}


def as_stored(given: Any) -> tuple[Any, bool, int]:
    """The array as it lies in memory, whether that is its transpose, and the given dimensions."""
    array: Any = given if isinstance(given, DeviceArray) else np.asarray(given)
    ndim = len(array.shape)
    if ndim == 3 and array.shape[0] == 1:
        array = array[0]
    if ndim in (2, 3) and array.strides[-2] == array.dtype.itemsize < array.strides[-1]:
        return array.transpose((1, 0) if array.ndim == 2 else (0, 2, 1)), True, ndim
    return array, False, ndim


def gemm_shape(a: Any, b: Any, trans_a: bool, trans_b: bool, beta_zero: bool) -> Values:
    if a.ndim not in (2, 3) or b.ndim not in (2, 3):
        raise InputError(
            f"a is {a.ndim}-D and b {b.ndim}-D; gemm needs matrices (2-D) or batches of them (3-D)"
        )
    m, k = a.shape[-2:][:: -1 if trans_a else 1]
    rows, n = b.shape[-2:][:: -1 if trans_b else 1]
    if k != rows:
        raise InputError(
            f"cannot multiply {m} x {k} by {rows} x {n}; the inner sizes must agree, so check "
            "trans_a and trans_b"
        )
    values = {"m": m, "n": n, "k": k, "trans_a": trans_a, "trans_b": trans_b}
    batches = {*a.shape[:-2], *b.shape[:-2]}
    if len(batches) > 1:
        raise InputError(f"a holds {len(a)} matrices and b {len(b)}; use equal batches")
    if batches:
        shared = {f"stride_{name}": 0 for name, array in (("a", a), ("b", b)) if array.ndim == 2}
        values |= {"batch": batches.pop(), **shared}
    return values | {"beta_zero": beta_zero}


_GEMM = Operation("gemm", ("a", "b", "c"), gemm_shape)
