"""The matrix product on buffers: C = alpha op(A) op(B) + beta C, singly or in strided batches."""

from functools import partial

from tuner.definition import Kernel

from .. import matrices
from .matrix import MATRIX
from .tiled import TILED
from .vector import VECTOR

KERNEL = Kernel(
    name="gemm",
    summary="matrix product with transposes, leading dimensions and strided batches",
    algorithms=(TILED, VECTOR, MATRIX),
    fields=(*matrices.FIELDS, *matrices.BATCH_FIELDS),
    arrays=matrices.arrays,
    inputs=matrices.inputs,
    reference=matrices.reference,
    tolerance=matrices.tolerance,
    work=matrices.work,
    check_shape=matrices.check_shape,
    default_shapes=matrices.default_shapes,
    awkward_shape=partial(matrices.awkward_shape, batches=True),
    precisions=("fp32", "tf32", "fp16", "fp64"),
    any_shape=True,
)
