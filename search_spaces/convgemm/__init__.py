"""Two-dimensional convolution: y[n][k][oh][ow] from x[n][c][h][w] and w[k][c][r][s]."""

import numpy as np

from tuner.definition import Array, Device, Field, InputError, Kernel, Shape, Tolerance, Work

from ..common import ALIGNED, pick, trial_offsets
from ..matrices import sum_tolerance
from ..windows import WINDOW_FIELDS, awkward_window, axes, check_window
from .depthwise import DEPTHWISE, awkward_groups
from .matrix import MATRIX
from .reference import convolve
from .tiled import TILED
from .vector import VECTOR
from .winograd import WINOGRAD, awkward_winograd

_MODES = (Field("groups", 1), Field("prepared", 0, choices=(0, 1)), ALIGNED)


def _arrays(shape: Shape) -> dict[str, Array]:
    down, across = axes(shape)
    return {
        "x": Array((shape.n, shape.c, shape.h, shape.w), shape.dtype),
        "w": Array((shape.k, shape.c // shape.groups, shape.r, shape.s), shape.dtype),
        "y": Array((shape.n, shape.k, down.out, across.out), shape.dtype, "output"),
    }


def _tolerance(shape: Shape) -> Tolerance:
    taps = min(shape.r, shape.h) * min(shape.s, shape.w)
    return sum_tolerance(shape, shape.c // shape.groups * taps)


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


def _awkward_shape(rng: np.random.Generator) -> dict[str, int]:
    window = awkward_winograd(rng) if rng.random() < 0.25 else awkward_window(rng)
    values = window | {
        "n": pick(rng, 1, 1, 2, 3),
        "c": pick(rng, 1, 2, 3, 7, 8, 16, 17, 33),
        "k": pick(rng, 1, 2, 5, 15, 16, 17, 32, 33, 65, 129),
        "aligned": pick(rng, 0, 1, 1),
        "prepared": pick(rng, 0, 0, 1),
    }
    return awkward_groups(rng, values)


KERNEL = Kernel(
    name="convgemm",
    summary="2-D convolution (NCHW) with padding, stride, dilation, groups and flip",
    algorithms=(*DEPTHWISE, TILED, VECTOR, MATRIX, *WINOGRAD),
    fields=(*(Field(name) for name in "nchwk"), *WINDOW_FIELDS, *_MODES),
    arrays=_arrays,
    inputs=lambda shape, rng: trial_offsets(shape, "xwy"),
    reference=lambda shape, values: {"y": convolve(shape, values["x"], values["w"])},
    tolerance=_tolerance,
    work=_work,
    check_shape=_check_shape,
    default_shapes=_default_shapes,
    awkward_shape=_awkward_shape,
    precisions=("fp32", "tf32", "fp16", "fp64"),
    any_shape=True,
)
