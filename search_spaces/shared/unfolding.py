"""What im2col and col2im share: the same shapes, and the same two ways to walk their output."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner.definition import (
    Algorithm,
    Config,
    Device,
    Field,
    Parameter,
    Plan,
    Rule,
    Shape,
    Step,
    defines,
    load_source,
)

from .common import (
    ALIGNED,
    RELAX_WORKGROUP_SIZE,
    aligned_width,
    ceil_div,
    pick,
    precision_define,
    real_bytes,
    sizes_to_cover,
    with_offset,
)
from .windows import WINDOW_FIELDS, awkward_window, axes, window_defines

FIELDS = (*(Field(name) for name in "chw"), *WINDOW_FIELDS, ALIGNED)
_GROUP_FITS = Rule(
    "group_fits",
    lambda c, s, d: d.fits_group(c.COPY_DIMX, c.COPY_DIMY),
    "the device can launch the work-group",
)
_USUAL_GROUP = 256
Index = tuple[slice | int, ...]


def image_shape(shape: Shape) -> tuple[int, ...]:
    return shape.c, shape.h, shape.w


def column_shape(shape: Shape) -> tuple[int, ...]:
    return shape.c, shape.r, shape.s, *(axis.out for axis in axes(shape))


def tap_slices(shape: Shape) -> Iterator[tuple[Index, Index]]:
    """For each tap, the part of the columns that lies inside the image, and that of the image."""
    down, across = axes(shape)
    for r, s in itertools.product(range(shape.r), range(shape.s)):
        to_rows, from_rows = down.overlap(r, 0, down.out)
        to_columns, from_columns = across.overlap(s, 0, across.out)
        tap = (shape.r - 1 - r, shape.s - 1 - s) if shape.flip else (r, s)
        yield (slice(None), *tap, to_rows, to_columns), (slice(None), from_rows, from_columns)


def default_shapes(device: Device) -> list[dict[str, int]]:
    side = 256 if not device.is_cpu and device.compute_units >= 32 else 112
    return [{"c": 64, "h": side, "w": side, "r": 3, "s": 3, "pad": 1}]


def awkward_shape(rng: np.random.Generator) -> dict[str, int]:
    values = awkward_window(rng) | {"c": pick(rng, 1, 2, 3, 9), "aligned": pick(rng, 0, 1, 1)}
    for size in "hw":
        if rng.random() < 0.3:  # with and without a common divisor
            steps = {f"stride_{size}": pick(rng, 2, 3, 4, 5, 6)}
            values |= steps | {f"dilation_{size}": pick(rng, 1, 2, 3, 4, 6)}
            values[size] += 24
    values["w"] += pick(rng, 0, 0, 0, 16, 45, 1024)
    return values


@dataclass(frozen=True)
class Direction:
    """`written` gives the sizes of the output, which ends in planes of rows and columns."""

    name: str
    arrays: tuple[str, str]
    written: Callable[[Shape], tuple[int, ...]]
    constants: Callable[[Shape], Mapping[str, int]]

    def plane(self, shape: Shape) -> int:
        rows, columns = self.written(shape)[-2:]
        return rows * columns

    def plan(self, file: str, c: Config, shape: Shape, *grid: int) -> Plan:
        values = {**c, **self.constants(shape)} | precision_define(shape) | window_defines(shape)
        args = [arg for name in self.arrays for arg in with_offset(name)]
        group = (c.COPY_DIMX, c.COPY_DIMY)
        return Plan([Step(load_source(file), self.name, args, grid, group, defines(values))])


def by_planes(
    direction: Direction,
    planes: Callable[[Config, Shape], int],
    starts: Sequence[Mapping[str, int]],
    *extra: Parameter,
) -> Algorithm:
    """For GPUs: see kernels/movement/window_copy.h."""

    def widths(shape: Shape, device: Device) -> list[int]:
        return [w for w in (1, 2, 4) if w <= aligned_width(shape, 4, direction.plane(shape))]

    def plan(c: Config, shape: Shape, device: Device) -> Plan:
        items = ceil_div(direction.plane(shape), c.COPY_VW * c.COPY_WPT)
        return direction.plan(f"{direction.name}_planes.cl", c, shape, items, planes(c, shape))

    def fitted_starts(shape: Shape, device: Device) -> Iterator[dict[str, int]]:
        for most in (_USUAL_GROUP, _USUAL_GROUP // 2, 32, 1):
            for start in starts:
                width = min(start["COPY_VW"], widths(shape, device)[-1])
                items = ceil_div(direction.plane(shape), width * start["COPY_WPT"])
                along = min(most, 1 << (items - 1).bit_length())
                yield {**start, "COPY_DIMX": along, "COPY_DIMY": most // along}
            if device.fits_group(most):
                return

    def along(shape: Shape, device: Device) -> list[int]:
        return sizes_to_cover((1, 8, 16, 32, 64, 128, 256, 512), direction.plane(shape))

    return Algorithm(
        name="planes",
        parameters=[
            Parameter("COPY_DIMX", along, 1, "work-items along a plane"),
            Parameter("COPY_DIMY", (1, 2, 4, 8, 16, 32), 1, "work-items across planes"),
            Parameter("COPY_WPT", (1, 2, 4, 8), 1, "vectors that an item writes in a plane"),
            Parameter("COPY_VW", widths, 1, "elements in one store"),
            *extra,
            RELAX_WORKGROUP_SIZE,
        ],
        rules=[_GROUP_FITS],
        plan=plan,
        starts=fitted_starts,
        suits=lambda shape, device: not device.is_cpu,
    )


def by_rows(direction: Direction) -> Algorithm:
    """For CPUs: see kernels/movement/window_rows.cl."""

    def plan(c: Config, shape: Shape, device: Device) -> Plan:
        *planes, rows, _ = direction.written(shape)
        grid = ceil_div(rows, c.COPY_WPT), int(np.prod(planes))
        return direction.plan("window_rows.cl", c, shape, *grid)

    def rows(shape: Shape, device: Device) -> list[int]:
        return sizes_to_cover((1, 4, 16, 64, 256), direction.written(shape)[-2])

    def starts(shape: Shape, device: Device) -> list[dict[str, Any]]:
        native = device.vector_bytes // real_bytes(shape)
        width = min(native, axes(shape)[1].out // 4)
        return [{"COPY_VW": w, "COPY_WPT": n} for n in (64, 16) for w in (width, width // 2)]

    return Algorithm(
        name="rows",
        parameters=[
            Parameter("COPY_DIMX", (1, 2, 4), 1, "work-items along the rows"),
            Parameter("COPY_DIMY", (1, 2, 4), 1, "work-items across planes"),
            Parameter("COPY_WPT", rows, 64, "rows for each item"),
            Parameter("COPY_VW", (2, 4, 8, 16), 8, "elements in one load or store"),
            RELAX_WORKGROUP_SIZE,
        ],
        rules=[_GROUP_FITS],
        plan=plan,
        starts=starts,
        suits=lambda shape, device: device.is_cpu,
    )
