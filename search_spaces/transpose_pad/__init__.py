"""dst = alpha * transpose(src), padded with zeros or cropped to the size of dst."""

import numpy as np

from tuner.definition import EXACT, Array, Device, Kernel, Shape, Work

from ..shared.common import pick
from .algorithms import BLOCKS, TILED
from .layout import FIELDS, check_layout, sides
from .reference import inputs, transposed, writes_everything


def _arrays(shape: Shape) -> dict[str, Array]:
    src, dst = sides(shape)
    return {
        "src": Array(src.sizes, shape.dtype),
        **({"offsets": Array((shape.batch, 2), np.int32)} if shape.listed else {}),
        "dst": Array(dst.sizes, shape.dtype, "output" if writes_everything(shape) else "inout"),
    }


def _work(shape: Shape) -> Work:
    src, dst = sides(shape)
    read = _in_triangle(shape, min(dst.rows, src.cols), min(dst.cols, src.rows))
    written = _in_triangle(shape, dst.rows, dst.cols)
    return Work(bytes=shape.batch * (read + written) * shape.dtype.itemsize)


def _in_triangle(shape: Shape, rows: int, cols: int) -> int:
    if shape.triangle == "full":
        return rows * cols
    diagonal = min(rows, cols)
    return diagonal * (cols if shape.triangle == "upper" else rows) - diagonal * (diagonal - 1) // 2


def _default_shapes(device: Device) -> list[dict[str, int]]:
    side = 8192 if not device.is_cpu and device.compute_units >= 32 else 2048
    return [{"rows": side, "cols": side}]


def _awkward_shape(rng: np.random.Generator) -> dict[str, int | str]:
    # Vectors need every size to be a multiple of their width, which chance would seldom give.
    unit = pick(rng, 1, 1, 4)
    rows, cols = (pick(rng, 1, 2, 7, 16, 17, 31, 33, 64, 67) for _ in range(2))
    rows, cols = -(-rows // unit) * unit, -(-cols // unit) * unit
    dst_rows, dst_cols = (max(unit, n + unit * pick(rng, 0, 0, -5, -1, 1, 9)) for n in (cols, rows))
    batch, listed = pick(rng, 1, 1, 2, 3), pick(rng, 0, 0, 1)
    values: dict[str, int | str] = {"rows": rows, "cols": cols, "batch": batch, "listed": listed}
    for name, height, width in (("src", rows, cols), ("dst", dst_rows, dst_cols)):
        values[f"{name}_ld"] = ld = width + unit * pick(rng, 0, 0, 1, 3)
        stride = height * ld + unit * pick(rng, 0, 1, 5)
        values |= {f"{name}_size": batch * stride} if listed else {f"{name}_stride": stride}
    return values | {
        "dst_rows": dst_rows,
        "dst_cols": dst_cols,
        "triangle": ("full", "upper", "lower")[pick(rng, 0, 0, 1, 2)],
        "conjugate": pick(rng, 0, 1),
        "aligned": pick(rng, 0, 1, 1),
    }


KERNEL = Kernel(
    name="transpose_pad",
    summary="scaled transpose that pads with zeros or crops, single or batched",
    algorithms=(TILED, BLOCKS),
    fields=FIELDS,
    arrays=_arrays,
    inputs=inputs,
    reference=transposed,
    tolerance=lambda shape: EXACT,
    work=_work,
    check_shape=check_layout,
    default_shapes=_default_shapes,
    awkward_shape=_awkward_shape,
    precisions=("fp32", "fp16", "fp64", "complex64", "complex128"),
    any_shape=True,
    any_device=True,
    extreme_values=True,
)
