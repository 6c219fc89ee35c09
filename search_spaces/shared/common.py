"""What every family needs: the counterpart of common.h, offsets and awkward sizes."""

from collections.abc import Iterable, Sequence

import numpy as np

from tuner.definition import Buffer, Device, Field, Parameter, Scalar, Shape, surely

# Tiles reach a little past the last element, and their indices must not overflow either.
MAX_ELEMENTS = 2**31 - 2**24
ALIGNMENT_BYTES = 16

ALIGNED = Field("aligned", 1, choices=(0, 1))
RELAX_WORKGROUP_SIZE = Parameter(
    "RELAX_WORKGROUP_SIZE", (0, 1), meaning="1 leaves out reqd_work_group_size"
)


def ceil_div(count: int, size: int) -> int:
    return (count + (size - 1)) // size


def round_up(count: int, size: int) -> int:
    return ceil_div(count, size) * size


def sizes_to_cover(sizes: Sequence[int], extent: int) -> list[int]:
    """The sizes, up to the first that covers the extent: larger ones only add waste."""
    enough = next((size for size in sizes if size >= extent), sizes[-1])
    return [size for size in sizes if size <= enough]


def real_bytes(shape: Shape) -> int:
    """The size of the type that arithmetic is done in."""
    return max(4, shape.dtype.itemsize)


def precision_define(shape: Shape) -> dict[str, int]:
    bits = {"PRECISION": 8 * shape.dtype.itemsize}
    return bits | {"BFLOAT16": 1} if shape.precision == "bf16" else bits


def register_option(limit: int) -> tuple[str, ...]:
    """NVIDIA's build option for `MAX_REGISTERS`; 0 leaves it out."""
    return (f"-cl-nv-maxrregcount={limit}",) if limit else ()


def aligned_width(shape: Shape, most: int, *multiples: int) -> int:
    """The widest aligned access, up to `most`, to a caller's array at these multiples."""
    most = min(most, ALIGNMENT_BYTES // shape.dtype.itemsize if shape.aligned else 1)
    return next(w for w in (4, 2, 1) if w <= most and all(surely(m % w == 0) for m in multiples))


def are_aligned(shape: Shape, *counts: int) -> bool:
    """Whether a caller's array is aligned at every multiple of these counts of elements."""
    sizes = (count * shape.dtype.itemsize for count in counts)
    return bool(shape.aligned) and all(surely(size % ALIGNMENT_BYTES == 0) for size in sizes)


def with_offset(name: str) -> tuple[Buffer, Scalar]:
    return Buffer(name), Scalar(f"{name}_offset")


def trial_offsets(shape: Shape, names: Iterable[str]) -> dict[str, np.int32]:
    """Offsets that differ from each other and are as awkward as the shape allows."""
    return {
        f"{name}_offset": np.int32(64 * (index + 1) if shape.aligned else 2 * index + 1)
        for index, name in enumerate(names)
    }


def scratch_fits(device: Device, elements: int, item_bytes: int) -> bool:
    limit = min(device.max_alloc_bytes, device.global_mem_bytes // 4)
    return elements <= min(MAX_ELEMENTS, limit // item_bytes)


def pick(rng: np.random.Generator, *values: int) -> int:
    return values[rng.integers(len(values))]
