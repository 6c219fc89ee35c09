"""What the definitions of C = alpha op(A) op(B) + beta C share. Matrices are row-major.

op(A) is m x k and op(B) is k x n. A family that has batches adds `BATCH_FIELDS` to `FIELDS`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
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
    surely,
)

from .common import ALIGNED, pick, real_bytes, trial_offsets

# A stride of 0 means what it does in BLAS: the whole batch shares one matrix.
_BACK_TO_BACK = -1
_LONG_SUM = 2**16
_TRIAL_ALPHA = 0.75
_TRIAL_BETA = -1.25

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
    Field("outer", 1),
    *(Field(f"outer_stride_{name}", _BACK_TO_BACK, minimum=_BACK_TO_BACK) for name in "abc"),
)


@dataclass(frozen=True)
class Matrix:
    """`outer` batches of matrices as they are stored. Strides are in elements, and resolved."""

    rows: int
    columns: int
    ld: int
    batch: int
    stride: int
    outer: int
    outer_stride: int

    @property
    def products(self) -> int:
        return self.outer * self.batch

    @property
    def is_shared(self) -> bool:
        """Whether every product has the same matrix."""
        return not (self.stride or self.outer_stride)

    @cached_property
    def axes(self) -> list[tuple[int, int]]:
        """The length and step of each axis that is stored, outermost first."""
        batches = (self.outer, self.outer_stride), (self.batch, self.stride)
        return [*(axis for axis in batches if axis[1]), (self.rows, self.ld), (self.columns, 1)]

    @property
    def is_tight(self) -> bool:
        return all(step == count * inner for (_, step), (count, inner) in pairwise(self.axes))

    @property
    def array_shape(self) -> tuple[int, ...]:
        """Flat, if there are gaps. The last row has no padding."""
        return tuple(count for count, _ in self.axes) if self.is_tight else (_span(self.axes),)

    def view(self, array: NDArray[Any]) -> NDArray[Any]:
        steps = [step * array.itemsize for step in (self.outer_stride, self.stride, self.ld, 1)]
        return as_strided(array, (self.outer, self.batch, self.rows, self.columns), steps)


def _span(axes: Sequence[tuple[int, int]]) -> int:
    return 1 + sum((count - 1) * step for count, step in axes)


@lru_cache(maxsize=16)
def matrix(shape: Shape, name: str) -> Matrix:
    rows, columns = {
        "a": (shape.k, shape.m) if shape.trans_a else (shape.m, shape.k),
        "b": (shape.n, shape.k) if shape.trans_b else (shape.k, shape.n),
        "c": (shape.m, shape.n),
    }[name]
    ld = shape[f"ld{name}"] or columns
    batches, inner = [], rows * ld
    for count_field, prefix in (("batch", "stride"), ("outer", "outer_stride")):
        count = getattr(shape, count_field, 1)
        stride = 0 if surely(count == 1) else shape[f"{prefix}_{name}"]
        stride = inner if surely(stride == _BACK_TO_BACK) else stride
        batches += [count, stride]
        inner = count * stride if stride else inner
    return Matrix(rows, columns, ld, *batches)


def check_shape(shape: Shape) -> None:
    for name in "abc":
        stored = matrix(shape, name)
        if stored.ld < stored.columns:
            raise InputError(
                f"ld{name}={stored.ld} is less than the {stored.columns} columns that {name} is "
                "stored with (row-major); raise it or leave it out"
            )
    c = matrix(shape, "c")
    batches = {"stride_c": (c.batch, c.stride), "outer_stride_c": (c.outer, c.outer_stride)}
    axes = c.axes[-2:]
    for name, axis in (each for each in batches.items() if each[1][0] > 1):
        # In order of stride, each axis must step past all the elements of the earlier ones.
        nested = sorted((each for each in (*axes, axis) if each[0] > 1), key=lambda each: each[1])
        if any(step < _span(nested[:at]) for at, (_, step) in enumerate(nested)):
            raise InputError(
                f"{name}={axis[1]} makes the results overlap; use at least {_span(axes)} or leave "
                "it out"
            )
        axes.append(axis)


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


def reference(
    shape: Shape, values: Values, finish: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray
) -> Values:
    """In float64. The gaps in c are masked, since they must stay untouched."""
    wide = np.promote_types(shape.dtype, np.float64)
    a, b = (matrix(shape, name).view(values[name].astype(wide)) for name in "ab")
    a, b = a.swapaxes(2, 3) if shape.trans_a else a, b.swapaxes(2, 3) if shape.trans_b else b
    product, c = a @ b, matrix(shape, "c")
    product *= float(values["alpha"])
    if not shape.beta_zero:
        product += float(values["beta"]) * c.view(values["c"].astype(wide))
    product = finish(product)
    if c.is_tight:
        return {"c": product.reshape(c.array_shape)}
    result, gaps = np.zeros(c.array_shape, wide), np.ones(c.array_shape, bool)
    c.view(result)[...], c.view(gaps)[...] = product, False
    return {"c": np.ma.masked_array(result, gaps)}


def tolerance(shape: Shape) -> Tolerance:
    return sum_tolerance(shape, shape.k)


def sum_tolerance(shape: Shape, terms: int) -> Tolerance:
    """For results that are sums of this many products."""
    # Rounding grows with the root of a sum's length, and in the end passes the usual limit.
    long = shape.precision in ("fp32", "bf16x3") and terms > _LONG_SUM
    limit = 2e-5 * math.sqrt(terms / _LONG_SUM) if long else None
    # A product of two numbers uniform in (-1, 1) has a deviation of one third.
    return Tolerance(limit, typical=math.sqrt(terms) / 3)


def work(shape: Shape) -> Work:
    a, b, c = (math.prod(count for count, _ in matrix(shape, name).axes) for name in "abc")
    flops = 8 if shape.dtype.kind == "c" else 2
    return Work(flops * c * shape.k, (a + b + c * (2 - shape.beta_zero)) * shape.dtype.itemsize)


def default_shapes(device: Device) -> list[dict[str, int]]:
    is_large = not device.is_cpu and device.compute_units >= 32
    return [dict.fromkeys("mnk", 2048 if is_large else 512)]


def awkward_shape(rng: np.random.Generator, *, batches: bool = False) -> dict[str, int]:
    values = {name: pick(rng, 1, 2, 4, 7, 8, 17, 31, 32, 33, 36, 64, 65, 129) for name in "mnk"}
    values |= {name: pick(rng, 0, 1) for name in ("trans_a", "trans_b", "beta_zero")}
    values["aligned"] = pick(rng, 0, 1, 1)
    if batches:
        values["batch"], values["outer"] = pick(rng, 1, 1, 2, 3), pick(rng, 1, 1, 1, 2)
    for name in "abc":
        tight = matrix(Shape(FIELDS + BATCH_FIELDS, values, "fp32"), name)
        ld = pick(rng, 0, 0, 0, tight.columns + 1, 4 * math.ceil(tight.columns / 4 + 1))
        values[f"ld{name}"] = ld
        if tight.outer > 1 and name != "c":
            values[f"outer_stride_{name}"] = pick(rng, _BACK_TO_BACK, 0, 4, 9)
        if tight.batch > 1:
            size = tight.rows * (ld or tight.columns)
            shared = size if name == "c" else 0
            values[f"stride_{name}"] = pick(rng, _BACK_TO_BACK, shared, size + 1, size + 8)
    return values
