"""out = x >= 0 ? x : slope[c] * x, on NCHW, C4 and C16 tensors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition import Kernel, Shape

from .shared.common import ALIGNED, trial_offsets
from .shared.elementwise import layouts
from .shared.elementwise.operands import Operands
from .shared.elementwise.subgroup import subgroup_algorithm
from .shared.elementwise.vector import vector_algorithm

_NAMES = ("x", "out")


def _operands(shape: Shape) -> Operands:
    x, out = (layouts.tensor(shape, name) for name in _NAMES)
    return Operands(shape, {"x": x, "slope": layouts.Tensor(shape, "slopes"), "out": out}, "prelu")


def _reference(shape: Shape, values: Any) -> dict[str, NDArray[Any]]:
    x = layouts.tensor(shape, "x").unpack(values["x"])
    result = np.where(x >= 0, x, x * values["slope"])
    return {"out": layouts.tensor(shape, "out").pack(result)}


KERNEL = Kernel(
    name="prelu",
    summary="ReLU with a slope for each channel, on NCHW, C4 and C16 tensors",
    algorithms=(vector_algorithm(_operands), subgroup_algorithm(_operands)),
    fields=(
        *layouts.SIZE_FIELDS,
        *layouts.layout_fields("x"),
        *layouts.layout_fields("out"),
        ALIGNED,
    ),
    arrays=lambda shape: _operands(shape).arrays,
    inputs=lambda shape, rng: trial_offsets(shape, ("x", "slope", "out")),
    reference=_reference,
    work=lambda shape: _operands(shape).work,
    check_shape=lambda shape: layouts.check_layouts(shape, _NAMES),
    default_shapes=lambda device: [
        {**layouts.default_sizes(device), "layout": layout} for layout in ("nchw", "c16")
    ],
    awkward_shape=lambda rng: layouts.awkward_layouts(rng, _NAMES),
    precisions=("fp32", "fp16", "fp64"),
    any_shape=True,
    any_device=True,
    extreme_values=True,
)
