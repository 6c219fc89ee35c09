"""The product of a few rows and a matrix: see kernels/gemm/gemm_skinny.cl."""

import math
from collections.abc import Iterator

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
)

from ..shared.common import (
    RELAX_WORKGROUP_SIZE,
    ceil_div,
    precision_define,
    real_bytes,
    sizes_to_cover,
    with_offset,
)
from .operands import access_width, layout_defines, operands, products, result_args

_MOST_ROWS = 16
_ROWS = (1, 2, 4, 8)
_CPU_REGISTERS = 30  # the most vectors that an item may hold
_GPU_SUMS = 64  # the most sums that an item may hold


def outruns_tiles(shape: Shape) -> bool:
    """Tiles would first have to transpose B, which takes longer than this whole product."""
    return bool(shape.trans_b and not shape.prepared and shape.m <= _ROWS[-1])


def _width(shape: Shape, device: Device) -> int:
    return min(16, max(4, device.vector_bytes // real_bytes(shape))) if device.is_cpu else 4


def _sum_width(shape: Shape, device: Device) -> int:
    return 1 if shape.trans_b and not device.is_cpu else _width(shape, device)


def _tile_columns(c: Config, shape: Shape, device: Device) -> int:
    return int(c.LINES * c.VECTORS * (1 if shape.trans_b else _width(shape, device)))


def _sums_fit(c: Config, shape: Shape, device: Device) -> bool:
    if device.is_cpu:
        return bool((c.ROWS + 1) * c.VECTORS <= _CPU_REGISTERS)
    return bool(c.ROWS * c.VECTORS * _sum_width(shape, device) <= _GPU_SUMS)


def _parts_fit(c: Config, shape: Shape, device: Device) -> bool:
    count = c.LANES * (c.ROWS * _tile_columns(c, shape, device) + 1)
    return bool(count * real_bytes(shape) <= device.local_mem_bytes)


def _plan(c: Config, shape: Shape, device: Device) -> Plan:
    width = _width(shape, device)
    values = {**c, "SIZE_M": shape.m, "SIZE_N": shape.n, "SIZE_K": shape.k}
    values |= {"VWND": width, "SUM_WIDTH": _sum_width(shape, device), "B_ALONG_K": shape.trans_b}
    for each in operands(shape):
        is_along = each.along_k or each.name == "b"
        is_whole = is_along and not device.is_cpu and access_width(shape, each.stored, 4) == width
        values[f"{each.name.upper()}_WHOLE"] = is_whole
    options = defines(values | precision_define(shape) | layout_defines(shape))
    groups = ceil_div(shape.m, c.ROWS) * ceil_div(shape.n, _tile_columns(c, shape, device))
    args, items = (*with_offset("a"), *with_offset("b"), *result_args(shape)), c.LANES * c.LINES
    grid = (groups * items, products(shape)), (items, 1)
    return Plan([Step(load_source("gemm_skinny.cl"), "gemm_skinny", args, *grid, options)])


def _starts(shape: Shape, device: Device) -> Iterator[dict[str, int]]:
    tallest = sizes_to_cover(_ROWS, shape.m)[::-1]
    if device.is_cpu:
        sets = [(1, 1)]
    else:  # a warp reads neighbours, and many loads are on their way
        sets = (
            [(32, 4), (32, 8), (64, 2), (128, 1)] if shape.trans_b else [(32, 8), (16, 16), (16, 8)]
        )
    counts = (4, 3, 2, 6, 8, 1) if device.is_cpu else (2, 4, 1) if shape.trans_b else (1,)
    most = 16 if device.is_cpu and device.vector_bytes < 64 else math.inf  # vector registers
    for rows in tallest[:2]:
        for vectors in sorted(counts, key=lambda vectors: rows * vectors > most):
            for lanes, lines in sets:
                yield {"ROWS": rows, "VECTORS": vectors, "LANES": lanes, "LINES": lines}


SKINNY = Algorithm(
    name="skinny",
    parameters=[
        Parameter("ROWS", lambda s, d: sizes_to_cover(_ROWS, s.m), meaning="rows of an item"),
        Parameter("VECTORS", (1, 2, 3, 4, 6, 8), 1, "vectors of B that it takes at each step"),
        Parameter("LANES", (1, 8, 16, 32, 64, 128), 1, "items that share a sum"),
        Parameter("LINES", (1, 2, 4, 8, 16, 32), 1, "such sets in a work-group"),
        Parameter("KWID", (1, 2, 4, 8), 2, "unrolled steps of K"),
        RELAX_WORKGROUP_SIZE,
    ],
    rules=[
        Rule(
            "work_group",
            lambda c, s, d: c.LANES * c.LINES <= 256 and d.fits_group(c.LANES * c.LINES),
            "at most 256 items, within the device's limit",
        ),
        Rule("registers", _sums_fit, "the sums fit in registers"),
        Rule("local_memory", _parts_fit, "each item's sums fit in local memory"),
    ],
    plan=_plan,
    starts=_starts,
    adapt=lambda c, shape, device: _starts(shape, device),
    offered=lambda shape, device: shape.m <= _MOST_ROWS,
)
