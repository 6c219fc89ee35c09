"""Two-dimensional convolution: y[n][k][oh][ow] from x[n][c][h][w] and w[k][c][r][s].

With `layout=nhwc`, the channels (and y's filters) are the last axis instead.
"""

from functools import lru_cache

import numpy as np

from tuner.definition import (
    Array,
    Device,
    Field,
    InputError,
    Kernel,
    Shape,
    Tolerance,
    Values,
    Work,
)

from ..shared import epilogue
from ..shared.common import ALIGNED, pick, trial_offsets
from ..shared.matrices import sum_tolerance
from ..shared.patches import patch_algorithm
from ..shared.windows import (
    END_PAD_FIELDS,
    LAYOUT,
    WINDOW_FIELDS,
    awkward_window,
    axes,
    check_window,
    is_nhwc,
    laid_out,
)
from .depthwise import DEPTHWISE, awkward_groups
from .hopper import HOPPER
from .layout import channels, layer
from .matrix import MATRIX
from .nhwc import NHWC
from .reference import convolve
from .tiled import TILED
from .vector import PANEL, VECTOR
from .winograd import WINOGRAD, awkward_winograd

PATCH = patch_algorithm("convgemm_patch.cl", layer)
_MODES = (Field("groups", 1), Field("prepared", 0, choices=(0, 1)), ALIGNED)


@lru_cache(maxsize=4)  # a program's first call of a shape asks several times
def _arrays(shape: Shape) -> dict[str, Array]:
    y = laid_out(shape, shape.n, shape.k, *(axis.out for axis in axes(shape)))
    return {
        "x": Array(laid_out(shape, shape.n, shape.c, shape.h, shape.w), shape.dtype),
        "w": Array(laid_out(shape, shape.k, channels(shape), shape.r, shape.s), shape.dtype),
        "y": Array(y, shape.dtype, "output"),
        **epilogue.arrays(shape, shape.k, y),
    }


def _reference(shape: Shape, values: Values) -> Values:
    if not is_nhwc(shape):
        return {
            "y": epilogue.finished(shape, values, convolve(shape, values["x"], values["w"]), -3)
        }
    sums = convolve(shape, *(np.moveaxis(values[name], -1, 1) for name in "xw"))
    return {"y": epilogue.finished(shape, values, np.moveaxis(sums, 1, -1).copy(), -1)}


def _tolerance(shape: Shape) -> Tolerance:
    taps = min(shape.r, shape.h) * min(shape.s, shape.w)
    return epilogue.tolerance(shape, sum_tolerance(shape, channels(shape) * taps))


def _work(shape: Shape) -> Work:
    arrays = _arrays(shape)
    flops = 2 * arrays["y"].count * (shape.c // shape.groups) * shape.r * shape.s
    return Work(flops, sum(array.bytes for array in arrays.values()))


def _check_shape(shape: Shape) -> None:
    if shape.c % shape.groups or shape.k % shape.groups:
        raise InputError(
            f"groups={shape.groups} does not divide both c={shape.c} and k={shape.k}; c counts "
            "the channels of all groups"
        )
    check_window(shape)


def _default_shapes(device: Device) -> list[dict[str, int]]:
    batch = 32 if not device.is_cpu and device.compute_units >= 32 else 1
    return [{"n": batch, "c": 64, "h": 56, "w": 56, "k": 64, "r": 3, "s": 3, "pad": 1}]


def _awkward_shape(rng: np.random.Generator) -> Values:
    window = awkward_winograd(rng) if rng.random() < 0.25 else awkward_window(rng)
    values = window | {
        "n": pick(rng, 1, 1, 2, 3),
        "c": pick(rng, 1, 2, 3, 7, 8, 16, 17, 33),
        "k": pick(rng, 1, 2, 5, 15, 16, 17, 32, 33, 65, 129),
        "aligned": pick(rng, 0, 1, 1),
        "prepared": pick(rng, 0, 0, 1),
    }
    if rng.random() < 0.2:  # no less padding in all, so that the window still fits
        for end, start in (("pad_bottom", "pad_h"), ("pad_right", "pad_w")):
            total = 2 * values.get(start, 0) + pick(rng, 0, 1)
            values[end] = int(rng.integers(total + 1))
            values[start] = total - values[end]
    layout = {"layout": "nhwc"} if rng.random() < 0.35 else {}
    return awkward_groups(rng, values) | epilogue.awkward(rng) | layout


KERNEL = Kernel(
    name="convgemm",
    summary="2-D convolution (NCHW or NHWC) with groups, bias, residual and activation",
    algorithms=(*DEPTHWISE, TILED, PANEL, VECTOR, *NHWC, MATRIX, HOPPER, PATCH, *WINOGRAD),
    fields=(
        *(Field(name) for name in "nchwk"),
        *WINDOW_FIELDS,
        *_MODES,
        *END_PAD_FIELDS,
        LAYOUT,
        *epilogue.FIELDS,
    ),
    arrays=_arrays,
    inputs=lambda shape, rng: trial_offsets(shape, [*"xwy", *epilogue.addends(shape)]),
    reference=_reference,
    tolerance=_tolerance,
    work=_work,
    check_shape=_check_shape,
    default_shapes=_default_shapes,
    awkward_shape=_awkward_shape,
    precisions=("fp32", "tf32", "fp16", "fp64", "bf16", "bf16x3"),
    any_shape=True,
    any_device=True,
    extreme_values=True,
    run_time_sizes=("n", "h", "w"),
    minor_fields=epilogue.MINOR_FIELDS,
)
