"""The adjoint of im2col: adds col[c][r][s][oh][ow] back onto the image x[c][h][w]."""

import math

import numpy as np

from tuner.definition import Array, Kernel, Shape, Tolerance, Values, Work

from .shared import unfolding
from .shared.common import trial_offsets
from .shared.unfolding import column_shape, image_shape
from .shared.windows import axes, check_window


def _constants(shape: Shape) -> dict[str, int]:
    """What kernels/movement/col2im_planes.cl needs to find the taps that reach a pixel."""
    values = {"FOLD": 1}
    for name, axis in zip("HW", axes(shape), strict=True):
        common = math.gcd(axis.stride, axis.dilation)
        inverse = pow(axis.dilation // common, -1, axis.stride // common)
        values |= {f"GCD_{name}": common, f"INVERSE_{name}": inverse}
    return values


_DIRECTION = unfolding.Direction("col2im", ("col", "x"), image_shape, _constants)
_PLANES = unfolding.by_planes(
    _DIRECTION,
    lambda c, shape: shape.c,
    [{"COPY_VW": width, "COPY_WPT": turns} for width, turns in ((1, 2), (1, 1), (2, 1), (1, 4))],
)


def _arrays(shape: Shape) -> dict[str, Array]:
    return {
        "col": Array(column_shape(shape), shape.dtype),
        "x": Array(image_shape(shape), shape.dtype, "inout"),
    }


def _reference(shape: Shape, values: Values) -> Values:
    x = values["x"].astype(np.float64)
    for in_columns, in_image in unfolding.tap_slices(shape):
        x[in_image] += values["col"][in_columns]
    return {"x": x}


def _work(shape: Shape) -> Work:
    arrays = _arrays(shape)
    return Work(bytes=arrays["col"].bytes + 2 * arrays["x"].bytes)


KERNEL = Kernel(
    name="col2im",
    summary="adds columns back onto an image: the adjoint of im2col",
    algorithms=(_PLANES, unfolding.by_rows(_DIRECTION)),
    fields=unfolding.FIELDS,
    arrays=_arrays,
    inputs=lambda shape, rng: trial_offsets(shape, _DIRECTION.arrays),
    reference=_reference,
    tolerance=lambda shape: Tolerance(typical=1 / math.sqrt(3)),  # that of the image itself
    work=_work,
    check_shape=check_window,
    default_shapes=unfolding.default_shapes,
    awkward_shape=unfolding.awkward_shape,
    precisions=("fp32", "fp16", "fp64"),
    any_shape=True,
    any_device=True,
    extreme_values=True,
)
