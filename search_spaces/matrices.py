"""What the definitions of C = alpha op(A) op(B) + beta C share. Matrices are row-major.

op(A) is m x k and op(B) is k x n. A family that has batches adds `BATCH_FIELDS` to `FIELDS`.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from tuner.definition import (
    Array,
    Device,
    Field,
    InputError,
    Scalar,
    Shape,
    Tolerance,
    Values,
    Work,
)

from .common import ALIGNED, pick, real_bytes, trial_offsets

# A stride of 0 means what it does in BLAS: the whole batch shares one matrix.
_BACK_TO_BACK = -1
_LONG_SUM = 2**16
_TRIAL_ALPHA, _TRIAL_BETA = 0.75, -1.25

FIELDS = (
    *(Field(name) for name in "mnk"),
    *(Field(f"trans_{name}", 0, choices=(0, 1)) for name in "ab"),
    *(Field(f"ld{name}", 0, minimum=0) for name in "abc"),
    Field("beta_zero", 1, choices=(0, 1)),
    ALIGNED,
)
BATCH_FIELDS = (
    Field("batch", 1),
    *(Field(f"stride_{name}", _BACK_TO_BACK, minimum=_BACK_TO_BACK) for name in "abc"),
)


@dataclass(frozen=True)
class Matrix:
    """A batch of matrices as they are stored. `ld` and `stride` are in elements, and resolved."""

    rows: int
    columns: int
    ld: int
    batch: int
    stride: int

    @property
    def span(self) -> int:
        """From one matrix's first element to its last: the last row has no padding."""
        return (self.rows - 1) * self.ld + self.columns

    @property
    def is_tight(self) -> bool:
        return self.ld == self.columns and self.stride in (0, self.span)

    @property
    def array_shape(self) -> tuple[int, ...]:
        """Flat, if there are gaps."""
        if not self.is_tight:
            return ((self.batch - 1) * self.stride + self.span,)
        return (self.batch, self.rows, self.columns) if self.stride else (self.rows, self.columns)

    def view(self, array: NDArray[Any]) -> NDArray[Any]:
        steps = [step * array.itemsize for step in (self.stride, self.ld, 1)]
        return as_strided(array, (self.batch, self.rows, self.columns), steps)


def matrix(shape: Shape, name: str) -> Matrix:
    rows, columns = {
        "a": (shape.k, shape.m) if shape.trans_a else (shape.m, shape.k),
        "b": (shape.n, shape.k) if shape.trans_b else (shape.k, shape.n),
        "c": (shape.m, shape.n),
    }[name]
    ld, batch = getattr(shape, f"ld{name}") or columns, getattr(shape, "batch", 1)
    stride = getattr(shape, f"stride_{name}") if batch > 1 else 0
    return Matrix(rows, columns, ld, batch, rows * ld if stride == _BACK_TO_BACK else stride)


def check_shape(shape: Shape) -> None:
    for name in "abc":
        stored = matrix(shape, name)
        if stored.ld < stored.columns:
            raise InputError(
                f"ld{name}={stored.ld} is less than the {stored.columns} columns that {name} is "
                "stored with (row-major); raise it or leave it out"
            )
    c = matrix(shape, "c")
    side_by_side = c.stride >= c.columns and (c.batch - 1) * c.stride + c.columns <= c.ld
    if c.batch > 1 and c.stride < c.span and not side_by_side:
        raise InputError(
            f"stride_c={c.stride} makes the results overlap; use at least {c.span} or leave it out"
        )


def arrays(shape: Shape) -> dict[str, Array]:
    a, b, c = (matrix(shape, name).array_shape for name in "abc")
    return {
        "a": Array(a, shape.dtype),
        "b": Array(b, shape.dtype),
        "c": Array(c, shape.dtype, "output" if shape.beta_zero else "inout"),
    }


def factors(shape: Shape) -> tuple[Scalar, Scalar]:
    """The kernel arguments alpha and beta, of the type `real`."""
    dtype = f"float{8 * real_bytes(shape)}"
    return Scalar("alpha", dtype), Scalar("beta", dtype)


def inputs(shape: Shape, rng: np.random.Generator) -> Values:
    real = np.dtype(factors(shape)[0].dtype).type
    beta = 0 if shape.beta_zero else _TRIAL_BETA
    return {**trial_offsets(shape, "abc"), "alpha": real(_TRIAL_ALPHA), "beta": real(beta)}


def reference(shape: Shape, values: Values) -> Values:
    """In float64. The gaps in c are masked, since they must stay untouched."""
    a, b = (matrix(shape, name).view(values[name].astype(np.float64)) for name in "ab")
    a, b = a.swapaxes(1, 2) if shape.trans_a else a, b.swapaxes(1, 2) if shape.trans_b else b
    product, c = a @ b, matrix(shape, "c")
    product *= float(values["alpha"])
    if not shape.beta_zero:
        product += float(values["beta"]) * c.view(values["c"].astype(np.float64))
    if c.is_tight:
        return {"c": product.reshape(c.array_shape)}
    result, gaps = np.zeros(c.array_shape), np.ones(c.array_shape, bool)
    c.view(result)[...], c.view(gaps)[...] = product, False
    return {"c": np.ma.masked_array(result, gaps)}


def tolerance(shape: Shape) -> Tolerance:
    return sum_tolerance(shape, shape.k)


def sum_tolerance(shape: Shape, terms: int) -> Tolerance:
    """For results that are sums of this many products."""
    # Rounding grows with the root of a sum's length, and in the end passes the usual limit.
    long = shape.precision == "fp32" and terms > _LONG_SUM
    limit = 2e-5 * math.sqrt(terms / _LONG_SUM) if long else None
    # A product of two numbers uniform in (-1, 1) has a deviation of one third.
    return Tolerance(limit, typical=math.sqrt(terms) / 3)


def work(shape: Shape) -> Work:
    a, b, c = (
        each.rows * each.columns * (each.batch if each.stride else 1)
        for each in (matrix(shape, name) for name in "abc")
    )
    return Work(2 * c * shape.k, (a + b + c * (2 - shape.beta_zero)) * shape.dtype.itemsize)


def default_shapes(device: Device) -> list[dict[str, int]]:
    is_large = not device.is_cpu and device.compute_units >= 32
    return [dict.fromkeys("mnk", 2048 if is_large else 512)]


def awkward_shape(rng: np.random.Generator, *, batches: bool = False) -> dict[str, int]:
    values = {name: pick(rng, 1, 2, 4, 7, 8, 17, 31, 32, 33, 36, 64, 65, 129) for name in "mnk"}
    values |= {name: pick(rng, 0, 1) for name in ("trans_a", "trans_b", "beta_zero")}
    values["aligned"] = pick(rng, 0, 1, 1)
    if batches:
        values["batch"] = pick(rng, 1, 1, 2, 3)
    for name in "abc":
        tight = matrix(Shape(FIELDS + BATCH_FIELDS, values, "fp32"), name)
        ld = pick(rng, 0, 0, 0, tight.columns + 1, 4 * math.ceil(tight.columns / 4 + 1))
        values[f"ld{name}"] = ld
        if tight.batch > 1:
            size = tight.rows * (ld or tight.columns)
            shared = size if name == "c" else 0
            values[f"stride_{name}"] = pick(rng, _BACK_TO_BACK, shared, size + 1, size + 8)
    return values
