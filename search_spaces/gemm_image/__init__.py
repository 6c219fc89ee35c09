"""C = alpha op(A) op(B) + beta C through images and subgroups: see kernels/gemm/gemm_image.cl."""

import numpy as np

from tuner.definition import Algorithm, Field, Kernel, Shape, Values

from ..shared import matrices
from ..shared.common import pick
from .plan import plan
from .space import PARAMETERS, RULES, starts


def _inputs(shape: Shape, rng: np.random.Generator) -> Values:
    return {**matrices.inputs(shape, rng), **({"alpha": np.float32(1)} if shape.alpha_one else {})}


KERNEL = Kernel(
    name="gemm_image",
    summary="matrix product through images, with subgroup shuffles and block reads",
    algorithms=[
        Algorithm(
            PARAMETERS,
            plan,
            RULES,
            offered=lambda shape, device: device.has("images"),
            starts=starts,
        )
    ],
    fields=(*matrices.FIELDS, Field("alpha_one", 1, choices=(0, 1))),
    arrays=matrices.arrays,
    inputs=_inputs,
    reference=matrices.reference,
    tolerance=matrices.tolerance,
    work=matrices.work,
    check_shape=matrices.check_shape,
    default_shapes=matrices.default_shapes,
    awkward_shape=lambda rng: matrices.awkward_shape(rng) | {"alpha_one": pick(rng, 0, 1)},
    precisions=("fp32", "fp16"),
    any_shape=True,
    any_device=True,
    extreme_values=True,
)
