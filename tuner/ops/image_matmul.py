"""The matrix product through images."""

from typing import Any

import pyopencl as cl

from tuner.definition.kernel import Values
from tuner.errors import InputError
from tuner.ops.matmul import as_stored, checked_factors, gemm_shape
from tuner.runtime.operation import ArrayT, DatabaseName, Events, Operation


def gemm_image(
    a: ArrayT,
    b: ArrayT,
    out: ArrayT | None = None,
    *,
    trans_a: bool = False,
    trans_b: bool = False,
    alpha: float = 1.0,
    beta: float = 0.0,
    queue: cl.CommandQueue | None = None,
    wait_for: Events = None,
    db: DatabaseName = None,
) -> ArrayT:
    """`alpha * a @ b + beta * out` for two matrices, which are copied to images on the way.

    `trans_a` and `trans_b` transpose an input first.
    """
    factors = checked_factors(alpha, beta, out)
    left, left_flipped, left_ndim = as_stored(a)
    right, right_flipped, right_ndim = as_stored(b)
    if left_ndim != 2 or right_ndim != 2:
        raise InputError(
            f"a is {left_ndim}-D and b {right_ndim}-D; gemm_image needs two matrices (2-D), "
            "and gemm takes batches"
        )
    options = (bool(trans_a) != left_flipped, bool(trans_b) != right_flipped, not beta, alpha == 1)
    result: ArrayT = _GEMM_IMAGE((left, right), options, out, queue, wait_for, db, factors)
    return result


def _shape(
    a: Any, b: Any, trans_a: bool, trans_b: bool, beta_zero: bool, alpha_one: bool
) -> Values:
    return {**gemm_shape(a, b, trans_a, trans_b, beta_zero), "alpha_one": bool(alpha_one)}


_GEMM_IMAGE = Operation("gemm_image", ("a", "b", "c"), _shape)
