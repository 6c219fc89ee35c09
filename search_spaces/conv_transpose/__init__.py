"""Transposed convolution, as ONNX's ConvTranspose: y[n][k][oh][ow] from x[n][c][h][w] and
w[c][k / groups][r][s].

With `layout=nhwc`, the second axis of each array is the last instead.
"""

import itertools

import numpy as np

from tuner.definition import Array, Field, InputError, Kernel, Shape, Tolerance, Values, Work

from .. import gemm
from ..shared import epilogue
from ..shared.common import ALIGNED, MAX_ELEMENTS, ceil_div, pick, trial_offsets
from ..shared.matrices import sum_tolerance
from ..shared.patches import patch_algorithm
from ..shared.windows import END_PAD_FIELDS, LAYOUT, WINDOW_FIELDS, is_nhwc, laid_out
from .gathering import BY_COLUMNS, DIRECT, column_count
from .layout import axes, phase_layer
from .tiled import TILED


def _arrays(shape: Shape) -> dict[str, Array]:
    y = laid_out(shape, shape.n, shape.k, *(axis.size for axis in axes(shape)))
    return {
        "x": Array(laid_out(shape, shape.n, shape.c, shape.h, shape.w), shape.dtype),
        "w": Array(
            laid_out(shape, shape.c, shape.k // shape.groups, shape.r, shape.s), shape.dtype
        ),
        "y": Array(y, shape.dtype, "output"),
        **epilogue.arrays(shape, shape.k, y),
    }


def _reference(shape: Shape, values: Values) -> Values:
    down, across = axes(shape)
    x, w = (np.moveaxis(values[name], -1 if is_nhwc(shape) else 1, 1) for name in "xw")
    x = x.astype(np.float64).reshape(shape.n, shape.groups, -1, shape.h * shape.w)
    w = w.astype(np.float64).reshape(shape.groups, x.shape[2], -1, shape.r, shape.s)
    y = np.zeros((shape.n, shape.k, down.size, across.size))
    for r, s in itertools.product(range(shape.r), range(shape.s)):
        weights = np.ascontiguousarray(w[..., r, s].swapaxes(1, 2))
        sums = (weights @ x).reshape(shape.n, shape.k, shape.h, shape.w)
        (rows, to_rows), (columns, to_columns) = (
            down.overlap(r, 0, shape.h),
            across.overlap(s, 0, shape.w),
        )
        y[..., to_rows, to_columns] += sums[..., rows, columns]
    if is_nhwc(shape):
        return {"y": epilogue.finished(shape, values, np.moveaxis(y, 1, -1).copy(), -1)}
    return {"y": epilogue.finished(shape, values, y, -3)}


def _tolerance(shape: Shape) -> Tolerance:
    down, across = (ceil_div(axis.taps, axis.stride) for axis in axes(shape))
    terms = shape.c // shape.groups * min(down, shape.h) * min(across, shape.w)
    return epilogue.tolerance(shape, sum_tolerance(shape, terms))


def _work(shape: Shape) -> Work:
    moved = sum(array.bytes for array in _arrays(shape).values())
    return Work(2 * column_count(shape) * (shape.c // shape.groups), moved)


def _check_shape(shape: Shape) -> None:
    if shape.c % shape.groups or shape.k % shape.groups:
        raise InputError(
            f"groups={shape.groups} does not divide both c={shape.c} and k={shape.k}; they count "
            "the channels of all groups"
        )
    for axis, name in zip(axes(shape), ("height", "width"), strict=True):
        if axis.size < 1:
            raise InputError(f"the padding leaves the output a {name} of {axis.size}; pad less")
        if axis.size + axis.pad + axis.reach + axis.stride > MAX_ELEMENTS:
            raise InputError(f"the output's {name} is too large for 32-bit indices; split it")


def _awkward_shape(rng: np.random.Generator) -> Values:
    groups = pick(rng, 1, 1, 2, 3)
    values = {"n": pick(rng, 1, 1, 2, 3), "groups": groups, "aligned": pick(rng, 0, 1, 1)}
    values |= {name: groups * pick(rng, 1, 2, 5, 8, 17) for name in "ck"}
    for size, taps, end in (("h", "r", "bottom"), ("w", "s", "right")):
        values |= {size: pick(rng, 1, 2, 4, 7, 13), taps: pick(rng, 1, 2, 3, 4)}
        stride, dilation = pick(rng, 1, 2, 2, 3, 5), pick(rng, 1, 1, 2)
        room = (values[size] - 1) * stride + (values[taps] - 1) * dilation
        values |= {f"stride_{size}": stride, f"dilation_{size}": dilation}
        values |= {
            name: min(room // 2, pick(rng, 0, 1, 2)) for name in (f"pad_{size}", f"pad_{end}")
        }
        values[f"output_padding_{size}"] = int(rng.integers(stride))
    return values | epilogue.awkward(rng) | ({"layout": "nhwc"} if rng.random() < 0.4 else {})


KERNEL = Kernel(
    name="conv_transpose",
    summary="2-D transposed convolution (NCHW or NHWC) with groups, bias, residual and activation",
    algorithms=(
        DIRECT,
        *BY_COLUMNS,
        TILED,
        patch_algorithm("conv_transpose_patch.cl", phase_layer),
    ),
    fields=(
        *(Field(name) for name in "nchwk"),
        *(field for field in WINDOW_FIELDS if field.name != "flip"),
        *END_PAD_FIELDS,
        *(Field(f"output_padding_{axis}", 0, minimum=0, group="output_padding") for axis in "hw"),
        Field("groups", 1),
        ALIGNED,
        LAYOUT,
        *epilogue.FIELDS,
    ),
    arrays=_arrays,
    inputs=lambda shape, rng: trial_offsets(shape, [*"xwy", *epilogue.addends(shape)]),
    reference=_reference,
    tolerance=_tolerance,
    work=_work,
    check_shape=_check_shape,
    default_shapes=lambda device: [
        {"n": 1, "c": 128, "h": 32, "w": 32, "k": 64, "r": 4, "s": 4, "stride": 2, "pad": 1}
    ],
    awkward_shape=_awkward_shape,
    precisions=gemm.KERNEL.precisions,
    any_shape=True,
    any_device=True,
    extreme_values=True,
    run_time_sizes=("n", "h", "w"),
    minor_fields=epilogue.MINOR_FIELDS,
)
