"""The matrix product on buffers: C = alpha op(A) op(B) + beta C, singly or in strided batches."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from tuner.definition import Array, Field, Kernel, Shape, Values, Work

from ..shared import epilogue, matrices
from ..shared.common import pick, trial_offsets
from .hopper import HOPPER
from .matrix import MATRIX
from .panel import PANEL
from .skinny import SKINNY
from .tiled import TILED
from .vector import VECTOR

__all__ = ["HOPPER", "KERNEL", "MATRIX", "PANEL", "TILED", "VECTOR"]  # other families borrow them

_SIZES = (*"mnk", "lda", "ldb", "ldc", *(field.name for field in matrices.BATCH_FIELDS))


def _addends(shape: Shape) -> dict[str, Array]:
    batches = [count for count in (shape.outer, shape.batch) if count > 1]
    return epilogue.arrays(shape, shape.n, (*batches, shape.m, shape.n))


@lru_cache(maxsize=4)  # a program's first call of a shape asks several times
def _arrays(shape: Shape) -> dict[str, Array]:
    return matrices.arrays(shape) | _addends(shape)


def _inputs(shape: Shape, rng: np.random.Generator) -> Values:
    return {**trial_offsets(shape, [*"abc", *_addends(shape)]), **matrices.inputs(shape, rng)}


def _reference(shape: Shape, values: Values) -> Values:
    return matrices.reference(
        shape, values, lambda sums: epilogue.finished(shape, values, sums, -1)
    )


def _work(shape: Shape) -> Work:
    work = matrices.work(shape)
    return replace(work, bytes=work.bytes + sum(each.bytes for each in _addends(shape).values()))


def _awkward_shape(rng: np.random.Generator) -> Values:
    values = matrices.awkward_shape(rng, batches=True)
    return values | epilogue.awkward(rng) | {"prepared": pick(rng, 0, 0, 1)}


KERNEL = Kernel(
    name="gemm",
    summary="matrix product with transposes, strided batches, bias, residual and activation",
    algorithms=(TILED, PANEL, VECTOR, SKINNY, MATRIX, HOPPER),
    fields=(
        *matrices.FIELDS,
        *matrices.BATCH_FIELDS,
        Field("prepared", 0, choices=(0, 1)),
        *epilogue.FIELDS,
    ),
    arrays=_arrays,
    inputs=_inputs,
    reference=_reference,
    tolerance=lambda shape: epilogue.tolerance(shape, matrices.tolerance(shape)),
    work=_work,
    check_shape=matrices.check_shape,
    default_shapes=matrices.default_shapes,
    awkward_shape=_awkward_shape,
    precisions=("fp32", "tf32", "fp16", "fp64", "bf16", "bf16x3"),
    any_shape=True,
    any_device=True,
    extreme_values=True,
    run_time_sizes=_SIZES,
    minor_fields=epilogue.MINOR_FIELDS,
)
