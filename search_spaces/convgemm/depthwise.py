"""Depthwise convolution, where each filter sees one channel: see convgemm_depthwise.cl."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from tuner.definition import (
    Algorithm,
    Config,
    Device,
    Parameter,
    Plan,
    Rule,
    Shape,
    Step,
    defines,
    load_source,
    surely,
)

from ..shared.common import (
    ALIGNMENT_BYTES,
    RELAX_WORKGROUP_SIZE,
    aligned_width,
    ceil_div,
    pick,
    real_bytes,
    round_up,
    sizes_to_cover,
    with_offset,
)
from ..shared.windows import Axis, axes, is_nhwc, out_plane
from .depthwise_vector import DEPTHWISE_VECTOR
from .layout import filters, is_depthwise, macros, output_args

_GROUP_SIZES = (32, 64, 128, 256)
_WARP = 32
_LONGEST_SIDE = 16
_MAX_REGISTERS = 200
_MAX_UNROLLED = 1024
_MAX_COPIED = 64
_ITEMS_TO_HIDE_LATENCY = 512
Start = dict[str, int | str]


def awkward_groups(rng: np.random.Generator, values: dict[str, int]) -> dict[str, int]:
    """Leaves most shapes as they are, and makes the others grouped or depthwise."""
    draw = rng.random()
    if draw < 0.6:
        return values
    if draw < 0.75:
        groups = pick(rng, 2, 3, 5)
        return values | {"groups": groups} | {name: groups * min(values[name], 33) for name in "ck"}
    groups = max(2, values["c"])
    return values | {"groups": groups, "c": groups, "k": groups * pick(rng, 1, 1, 1, 2, 3)}


def _sides(axis: Axis) -> list[int]:
    """Powers of two, and whatever divides the plane with nothing left over."""
    even = (side for side in range(1, _LONGEST_SIDE + 1) if axis.out % side == 0)
    return sorted({*sizes_to_cover((1, 2, 4, 8), axis.out), *even})


def _blocks(c: Config, shape: Shape) -> int:
    """The items that work on one input plane."""
    down, across = axes(shape)
    return filters(shape) * ceil_div(down.out, c.ROWS) * ceil_div(across.out, c.COLUMNS)


def _unrolled_taps(c: Config, shape: Shape) -> tuple[int, int]:
    return shape.r if c.UNROLL_TAPS == 2 else 1, shape.s if c.UNROLL_TAPS else 1


def _block_fits(c: Config, shape: Shape, device: Device) -> bool:
    taps, sums = _unrolled_taps(c, shape), c.ROWS * c.COLUMNS
    window = math.prod(
        (side - 1) * axis.stride + (count - 1) * axis.dilation + 1
        for axis, side, count in zip(axes(shape), (c.ROWS, c.COLUMNS), taps, strict=True)
    )
    registers = (window + math.prod(taps) + sums) * real_bytes(shape) // 4
    return bool(registers <= _MAX_REGISTERS and sums * math.prod(taps) <= _MAX_UNROLLED)


def _staged_sizes(shape: Shape) -> tuple[int, int, int]:
    """The pixels, weights and outputs that go with one input plane."""
    return shape.h * shape.w, filters(shape) * shape.r * shape.s, filters(shape) * out_plane(shape)


def _planes(c: Config, shape: Shape) -> int:
    """The planes of a work-group, rounded down to fill whole vectors where that is possible."""
    most = int(c.GROUP // _blocks(c, shape))
    pixels, _, outputs = _staged_sizes(shape)
    return most - most % (4 // math.gcd(4, pixels, outputs)) or most


def _staged_items(c: Config, shape: Shape) -> int:
    return int(min(c.GROUP, round_up(_planes(c, shape) * _blocks(c, shape), _WARP)))


def _planes_fit(c: Config, shape: Shape, device: Device) -> bool:
    if c.METHOD == "direct":
        return True
    sizes = [round_up(_planes(c, shape) * size, 4) for size in _staged_sizes(shape)]
    fits = 0 < sum(sizes) * real_bytes(shape) < device.local_mem_bytes
    return fits and sizes[0] + sizes[1] <= _MAX_COPIED * _staged_items(c, shape)


def _block_widths(c: Config, shape: Shape) -> dict[str, int]:
    def width(*multiples: int) -> int:
        # Local memory is aligned whatever the caller's arrays are, but a residual is not in it.
        if c.METHOD == "staged" and (shape.aligned or not shape.residual):
            return math.gcd(ALIGNMENT_BYTES // real_bytes(shape), *multiples)
        return aligned_width(shape, 4, *multiples)

    across = axes(shape)[1]
    step = 0 if surely(across.out <= c.COLUMNS) else c.COLUMNS * across.stride
    tap_step = 0 if c.UNROLL_TAPS or shape.s == 1 else across.dilation
    return {
        "READ_WIDTH": width(shape.w, step, tap_step),
        "WRITE_WIDTH": width(across.out, c.COLUMNS),
    }


def _plan(c: Config, shape: Shape, device: Device) -> Plan:
    values = {**c} | macros(shape) | _block_widths(c, shape)
    items, all_planes = values.pop("GROUP"), shape.n * shape.c
    count = all_planes * _blocks(c, shape)
    if c.METHOD == "staged":
        planes, items = _planes(c, shape), _staged_items(c, shape)
        count = ceil_div(all_planes, planes) * items
        pixels, _, outputs = _staged_sizes(shape)
        values["PLANES"] = planes
        for name, size in (("X_WIDTH", pixels), ("Y_WIDTH", outputs)):
            values[name] = aligned_width(shape, 4, planes * size, all_planes * size)
    source, options = load_source("convgemm_depthwise.cl"), defines(values | {"ITEMS": items})
    args = (*with_offset("x"), *with_offset("w"), *output_args(shape))
    return Plan([Step(source, "convgemm_depthwise", args, [count], [items], options)])


def _ranked(method: str, shape: Shape, device: Device) -> list[Start]:
    """One method's valid blocks, by their distance from the block that should be best."""
    down, across = axes(shape)
    if method == "direct":
        # Neighbouring items read neighbouring vectors, and four rows share most of their loads.
        rows, columns = 4, max(1, aligned_width(shape, 4, shape.w) // across.stride)
    else:
        # With whole rows, items lie evenly spaced over the banks and need no test at the sides.
        rows, columns = 1, min(across.out, _LONGEST_SIDE)
    enough = _ITEMS_TO_HIDE_LATENCY * device.compute_units

    def distance(c: Config) -> float:
        items = shape.n * shape.c * _blocks(c, shape)
        waste = items * c.ROWS * c.COLUMNS / (shape.n * shape.k * out_plane(shape))
        is_ragged = across.out % c.COLUMNS > 0 or (method == "direct" and c.COLUMNS % columns > 0)
        return float(
            abs(math.log2(c.ROWS / rows)) * (1 if method == "direct" else 0.7)
            + 1.5 * abs(math.log2(c.COLUMNS / columns))
            + 2 * is_ragged
            + 3 * math.log2(waste)
            + 2 * math.log2(max(1, enough / items))
            + 4 * (2 - c.UNROLL_TAPS)
            + abs(math.log2(c.GROUP / 128)) * 1.1
        )

    candidates = (
        Config({"METHOD": method, "ROWS": r, "COLUMNS": s, "UNROLL_TAPS": unroll, "GROUP": group})
        for r, s, unroll, group in itertools.product(
            _sides(down), _sides(across), (2, 1, 0), _group_sizes(shape, device)
        )
    )
    valid = (
        c
        for c in sorted(candidates, key=distance)
        if _block_fits(c, shape, device) and _planes_fit(c, shape, device)
    )
    return [{**c} for c in itertools.islice(valid, 8)]


def _group_sizes(shape: Shape, device: Device) -> list[int]:
    """A work-group has one item only if the device allows no more."""
    return [group for group in _GROUP_SIZES if device.fits_group(group)] or [1]


def _likeliest_method(shape: Shape) -> str:
    """Short rows that are not whole vectors are poorly coalesced unless they are staged."""
    return "staged" if shape.w % 4 and shape.w < _WARP else "direct"


def _starts(shape: Shape, device: Device) -> list[Start]:
    methods = sorted(("direct", "staged"), key=lambda method: method != _likeliest_method(shape))
    first, second = (_ranked(method, shape, device) for method in methods)
    return [*first[:3], *second[:2], *first[3:], *second[2:4]]


def _adapt(c: Config, shape: Shape, device: Device) -> Iterator[Start]:
    """A borrowed block stays if it is among the promising ones for this plane."""
    starts = _starts(shape, device)
    names = ("METHOD", "ROWS", "COLUMNS", "UNROLL_TAPS")
    if any(all(start[name] == c[name] for name in names) for start in starts):
        yield {}
    yield from starts


_FOR_GPUS = Algorithm(
    name="depthwise",
    parameters=[
        Parameter("METHOD", ("direct", "staged"), "direct", "staged goes through local memory"),
        Parameter("ROWS", lambda s, d: _sides(axes(s)[0]), 2, "rows of a block"),
        Parameter("COLUMNS", lambda s, d: _sides(axes(s)[1]), 4, "columns of a block"),
        Parameter("UNROLL_TAPS", (0, 1, 2), 2, "unrolls nothing (0), a row (1) or the window (2)"),
        Parameter("GROUP", _group_sizes, 128, "items of a work-group"),
        RELAX_WORKGROUP_SIZE,
    ],
    rules=[
        Rule("registers", _block_fits, "a block's sums, window and weights fit in registers"),
        Rule(
            "staging",
            _planes_fit,
            f"a staged plane fits local memory, with an item for each block and at most "
            f"{_MAX_COPIED} values for an item to load",
        ),
    ],
    plan=_plan,
    starts=_starts,
    adapt=_adapt,
    offered=lambda shape, device: is_depthwise(shape) and not is_nhwc(shape),
    suits=lambda shape, device: not device.is_cpu,
)
DEPTHWISE = (_FOR_GPUS, DEPTHWISE_VECTOR)
