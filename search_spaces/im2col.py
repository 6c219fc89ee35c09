"""Unfolds the windows of an image x[c][h][w] into col[c][r][s][oh][ow]."""

import numpy as np

from tuner.definition import EXACT, Array, Kernel, Parameter, Shape, Values, Work

from .shared import unfolding
from .shared.common import trial_offsets
from .shared.unfolding import column_shape, image_shape
from .shared.windows import check_window

_DIRECTION = unfolding.Direction("im2col", ("x", "col"), column_shape, lambda shape: {"FOLD": 0})
_PLANES = unfolding.by_planes(
    _DIRECTION,
    lambda c, shape: shape.c * (1 if c.WHOLE_WINDOW else shape.r * shape.s),
    [
        {"WHOLE_WINDOW": whole, "COPY_VW": 4, "COPY_WPT": turns}
        for whole, turns in ((0, 4), (1, 1), (0, 2), (1, 2))
    ],
    Parameter("WHOLE_WINDOW", (0, 1), 1, "an item writes every tap (1) or one"),
)


def _arrays(shape: Shape) -> dict[str, Array]:
    return {
        "x": Array(image_shape(shape), shape.dtype),
        "col": Array(column_shape(shape), shape.dtype, "output"),
    }


def _reference(shape: Shape, values: Values) -> Values:
    col = np.zeros(column_shape(shape), shape.dtype)
    for in_columns, in_image in unfolding.tap_slices(shape):
        col[in_columns] = values["x"][in_image]
    return {"col": col}


KERNEL = Kernel(
    name="im2col",
    summary="unfolds an image's windows into columns",
    algorithms=(_PLANES, unfolding.by_rows(_DIRECTION)),
    fields=unfolding.FIELDS,
    arrays=_arrays,
    inputs=lambda shape, rng: trial_offsets(shape, _DIRECTION.arrays),
    reference=_reference,
    tolerance=lambda shape: EXACT,
    work=lambda shape: Work(bytes=sum(array.bytes for array in _arrays(shape).values())),
    check_shape=check_window,
    default_shapes=unfolding.default_shapes,
    awkward_shape=unfolding.awkward_shape,
    precisions=("fp32", "fp16", "fp64"),
    any_shape=True,
    any_device=True,
    extreme_values=True,
)
