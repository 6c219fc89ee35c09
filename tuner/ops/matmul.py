"""The matrix product, on buffers and through images."""

from numbers import Real
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array as DeviceArray

from tuner.definition.kernel import Values
from tuner.errors import InputError
from tuner.ops.epilogue import ADDENDS, check_addends, epilogue_fields
from tuner.ops.strides import new_stack, product_fields, result_axes, stack_of
from tuner.runtime.operation import (
    USUAL,
    Arrangement,
    DatabaseName,
    Events,
    Operation,
    Prepared,
)


def gemm[ArrayT](
    a: ArrayT,
    b: ArrayT | Prepared,
    out: ArrayT | None = None,
    *,
    trans_a: bool = False,
    trans_b: bool = False,
    alpha: float = 1.0,
    beta: float = 0.0,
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
    """`activation(alpha * a @ b + beta * out + bias + residual)`.

    `trans_a` and `trans_b` transpose an input first. Leading axes are batches, which broadcast as
    in NumPy. `b` may come from `prepare`. `bias` has one element for each column of the result, and
    `residual` has the result's shape. `activation` is relu, relu6, gelu, silu or sigmoid.
    """
    factors = _factors(alpha, beta, out)
    if residual is not None and residual is out:  # that is what beta does
        factors, residual = {"alpha": alpha, "beta": beta + 1}, None
    if not isinstance(a, DeviceArray):
        a, trans_a = _as_stored(a, trans_a)
        b, trans_b = _as_stored(b, trans_b)
    options = trans_a, trans_b, not factors["beta"], activation
    settings = queue, wait_for, db, (precision, portable, max_error, cache, objective)
    result: ArrayT = _GEMM((a, b, bias, residual), options, out, settings, factors)
    return result


def _factors(alpha: Any, beta: Any, out: Any) -> Values:
    if type(alpha) is not float or type(beta) is not float:
        for name, value in (("alpha", alpha), ("beta", beta)):
            if not isinstance(value, Real):
                raise InputError(f"{name} is of type {type(value).__name__}; pass a real number")
    if beta and out is None:
        raise InputError(f"beta={beta} scales what out holds; pass out=, or leave beta at 0")
    return {"alpha": alpha, "beta": beta}


def _as_stored(given: Any, transpose: bool) -> tuple[Any, bool]:
    """Undoes a transposed view on the host and flips the flag, which saves a copy."""
    if given is None or isinstance(given, Prepared | DeviceArray):
        return given, transpose
    array = np.asarray(given)
    if array.ndim >= 2 and array.strides[-2] == array.dtype.itemsize < array.strides[-1]:
        return array.swapaxes(-1, -2), not transpose
    return array, transpose


def _product(a: Any, b: Any, out: Any, trans_a: bool, trans_b: bool, others: Values) -> Arrangement:
    if a.ndim < 2 or b.ndim < 2:
        raise InputError(
            f"a is {a.ndim}-D and b {b.ndim}-D; gemm needs matrices (2-D) or batches of them"
        )
    left, right = stack_of("a", a, bool(trans_a)), stack_of("b", b, bool(trans_b))
    axes = result_axes(left, right)
    result = stack_of("out", out) if out is not None and out.shape == axes else new_stack(axes)
    if result.is_transposed:
        if axes[-1] > 1:
            raise InputError("out is not contiguous along its rows; pass an array that is")
        # Both orders are the same for one column.
        result = result._replace(is_transposed=False, ld=1)
    first, *rest = ({**each, **others} for each in product_fields(left, right, result))
    return Arrangement(first, axes, strided=("a", "b", "c"), other_fields=next(iter(rest), None))


def gemm_arrangement(
    a: Any, b: Any, bias: Any, residual: Any, out: Any, *options: Any
) -> Arrangement:
    trans_a, trans_b, beta_zero, activation = options
    modes = {"beta_zero": beta_zero, **epilogue_fields(bias, residual, activation)}
    arrangement = _product(a, b, out, trans_a, trans_b, modes)
    check_addends(bias, residual, arrangement.result)
    return arrangement


_GEMM = Operation(
    "gemm", ("a", "b", *ADDENDS, "c"), gemm_arrangement, sees_out=True, optional=ADDENDS
)


def gemm_image[ArrayT](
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
    factors = _factors(alpha, beta, out)
    (a, trans_a), (b, trans_b) = _as_stored(a, trans_a), _as_stored(b, trans_b)
    options = trans_a, trans_b, not beta, bool(alpha == 1)
    result: ArrayT = _GEMM_IMAGE((a, b), options, out, (queue, wait_for, db, USUAL), factors)
    return result


def _image_arrangement(a: Any, b: Any, out: Any, *options: Any) -> Arrangement:
    if a.ndim != 2 or b.ndim != 2:
        raise InputError(
            f"a is {a.ndim}-D and b {b.ndim}-D; gemm_image needs two matrices (2-D), "
            "and gemm takes batches"
        )
    trans_a, trans_b, beta_zero, alpha_one = options
    return _product(a, b, out, trans_a, trans_b, {"beta_zero": beta_zero, "alpha_one": alpha_one})


_GEMM_IMAGE = Operation("gemm_image", ("a", "b", "c"), _image_arrangement, sees_out=True)
