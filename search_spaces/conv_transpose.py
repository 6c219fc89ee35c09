"""Transposed convolution, as ONNX's ConvTranspose: y[n][k][oh][ow] from x[n][c][h][w] and
w[c][k / groups][r][s]. See kernels/conv/conv_transpose.cl."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tuner.definition import (
    Algorithm,
    Array,
    Config,
    Device,
    Field,
    InputError,
    Kernel,
    Parameter,
    Plan,
    Rule,
    Scratch,
    Shape,
    Step,
    Tolerance,
    Values,
    Work,
    defines,
    load_source,
)

from . import gemm
from .shared import epilogue
from .shared.common import (
    ALIGNED,
    MAX_ELEMENTS,
    ceil_div,
    pick,
    precision_define,
    scratch_fits,
    trial_offsets,
    with_offset,
)
from .shared.matrices import sum_tolerance
from .shared.through_gemm import product_shape, through_gemm
from .shared.windows import END_PAD_FIELDS, WINDOW_FIELDS, Axis

_FEW_CHANNELS = 4


def _axes(shape: Shape) -> list[Axis]:
    """Those of the convolution that this one is the transpose of, so `size` is the output's."""
    found = []
    for size, taps, end in (("h", "r", "bottom"), ("w", "s", "right")):
        stride, pad, dilation = (shape[f"{name}_{size}"] for name in ("stride", "pad", "dilation"))
        end_pad = pad if shape[f"pad_{end}"] < 0 else shape[f"pad_{end}"]
        end_pad -= shape[f"output_padding_{size}"]
        out = (shape[size] - 1) * stride + ((shape[taps] - 1) * dilation + 1 - pad - end_pad)
        found.append(Axis(out, shape[taps], stride, pad, dilation, end_pad))
    return found


def _arrays(shape: Shape) -> dict[str, Array]:
    y = (shape.n, shape.k, *(axis.size for axis in _axes(shape)))
    return {
        "x": Array((shape.n, shape.c, shape.h, shape.w), shape.dtype),
        "w": Array((shape.c, shape.k // shape.groups, shape.r, shape.s), shape.dtype),
        "y": Array(y, shape.dtype, "output"),
        **epilogue.arrays(shape, shape.k, y),
    }


def _reference(shape: Shape, values: Values) -> Values:
    down, across = _axes(shape)
    x = values["x"].astype(np.float64).reshape(shape.n, shape.groups, -1, shape.h * shape.w)
    w = values["w"].astype(np.float64).reshape(shape.groups, x.shape[2], -1, shape.r, shape.s)
    y = np.zeros((shape.n, shape.k, down.size, across.size))
    for r, s in itertools.product(range(shape.r), range(shape.s)):
        weights = np.ascontiguousarray(w[..., r, s].swapaxes(1, 2))
        sums = (weights @ x).reshape(shape.n, shape.k, shape.h, shape.w)
        (rows, to_rows), (columns, to_columns) = (
            down.overlap(r, 0, shape.h),
            across.overlap(s, 0, shape.w),
        )
        y[..., to_rows, to_columns] += sums[..., rows, columns]
    return {"y": epilogue.finished(shape, values, y, -3)}


def _tolerance(shape: Shape) -> Tolerance:
    down, across = (ceil_div(axis.taps, axis.stride) for axis in _axes(shape))
    terms = shape.c // shape.groups * min(down, shape.h) * min(across, shape.w)
    return epilogue.tolerance(shape, sum_tolerance(shape, terms))


def _column_count(shape: Shape) -> int:
    count: int = shape.n * shape.h * shape.w * (shape.k * shape.r * shape.s)
    return count


def _work(shape: Shape) -> Work:
    moved = sum(array.bytes for array in _arrays(shape).values())
    return Work(2 * _column_count(shape) * (shape.c // shape.groups), moved)


def _check_shape(shape: Shape) -> None:
    if shape.c % shape.groups or shape.k % shape.groups:
        raise InputError(
            f"groups={shape.groups} does not divide both c={shape.c} and k={shape.k}; they count "
            "the channels of all groups"
        )
    for axis, name in zip(_axes(shape), ("height", "width"), strict=True):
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
    return values | epilogue.awkward(rng)


def _gather(shape: Shape, direct: bool, run: int, group: int) -> Step:
    values = {"DIRECT": direct, "RUN": run, "BATCH": shape.n, "GROUPS": shape.groups}
    values |= {"CHANNELS": shape.c // shape.groups, "FILTERS": shape.k // shape.groups}
    down, across = _axes(shape)
    for name, axis in (("H", down), ("W", across)):
        values |= {f"IN_{name}": shape[name.lower()], f"OUT_{name}": axis.size}
        values |= {
            f"{each.upper()}_{name}": getattr(axis, each)
            for each in ("taps", "stride", "pad", "dilation")
        }
    options = defines(values | precision_define(shape) | epilogue.macros(shape))
    columns = [] if direct else [_columns(shape)]
    args = (
        *with_offset("x"),
        *with_offset("w"),
        *columns,
        *with_offset("y"),
        *epilogue.args(shape),
    )
    items = shape.n * shape.k * down.size * ceil_div(across.size, run)
    return Step(load_source("conv_transpose.cl"), "conv_transpose", args, [items], [group], options)


def _launch(device: Device) -> dict[str, int]:
    if device.is_cpu:
        return {"RUN": 256, "GROUP": 1}
    return {"RUN": 1, "GROUP": min(128, device.max_work_group_size)}


def _direct_plan(c: Config, shape: Shape, device: Device) -> Plan:
    return Plan([_gather(shape, True, c.RUN, c.GROUP)])


def _is_shallow(shape: Shape) -> bool:
    return bool(shape.c // shape.groups <= _FEW_CHANNELS)


DIRECT = Algorithm(
    name="direct",
    parameters=[
        Parameter("RUN", (1, 4, 16, 64, 256), 1, "neighbouring outputs of an item"),
        Parameter("GROUP", (1, 8, 32, 64, 128, 256), 1, "items of a work-group"),
    ],
    rules=[Rule("work_group", lambda c, s, d: d.fits_group(c.GROUP), "GROUP fits the device")],
    plan=_direct_plan,
    starts=lambda shape, device: [_launch(device)],
    suits=lambda shape, device: _is_shallow(shape),
)


def _columns(shape: Shape) -> Scratch:
    return Scratch("columns", _column_count(shape) * shape.dtype.itemsize)


def _as_gemm(shape: Shape) -> Shape:
    """For each image and group: the transposed weights times the pixels."""
    sizes = {"m": shape.k // shape.groups * shape.r * shape.s, "n": shape.h * shape.w}
    sizes |= {"k": shape.c // shape.groups, "trans_a": 1}
    if shape.groups == 1:
        return product_shape(shape, **sizes, batch=shape.n, stride_a=0)
    return product_shape(shape, **sizes, batch=shape.groups, outer=shape.n, outer_stride_a=0)


def _gathered_last(product: Sequence[Step], shape: Shape, device: Device) -> list[Step]:
    return [*product, _gather(shape, False, *_launch(device).values())]


def _by_columns(algorithm: Algorithm) -> Algorithm:
    lent = through_gemm(
        algorithm,
        _as_gemm,
        lambda shape: {"a": "w", "b": "x", "c": _columns(shape)},
        _gathered_last,
        lambda shape, device: scratch_fits(device, _column_count(shape), shape.dtype.itemsize),
    )
    return replace(lent, suits=lambda s, device: not _is_shallow(s) and lent.suits(s, device))


KERNEL = Kernel(
    name="conv_transpose",
    summary="2-D transposed convolution (NCHW) with groups, bias, residual and activation",
    algorithms=(DIRECT, *map(_by_columns, (gemm.TILED, gemm.VECTOR, gemm.MATRIX, gemm.HOPPER))),
    fields=(
        *(Field(name) for name in "nchwk"),
        *(field for field in WINDOW_FIELDS if field.name != "flip"),
        *END_PAD_FIELDS,
        *(Field(f"output_padding_{axis}", 0, minimum=0, group="output_padding") for axis in "hw"),
        Field("groups", 1),
        ALIGNED,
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
