"""A few rows on NVIDIA's matrix units: see kernels/gemm/quantized_matrix.cl."""

import itertools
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
    surely,
)

from ..shared import warps
from ..shared.common import are_aligned, ceil_div, register_option, sizes_to_cover, with_offset
from ..shared.warps import FORMATS, WarpProduct
from .operands import CHUNK_BITS, macros, result_args, weight_args

_ROWS = (16, 32, 48, 64)
_COLUMNS = (8, 16, 24, 32, 48, 64)
_WARPS_A_UNIT = 16  # that keep enough loads on their way


def _plan(c: Config, shape: Shape, device: Device) -> Plan:
    has_units, values = warps.has_units(device), {**c} | macros(shape)
    limit = values.pop("MAX_REGISTERS")
    values |= {"FORMAT": shape.precision, "PTX": has_units, "WARPS_M": 1, "STAGED": 1}
    values |= {"C_WIDTH": 1, "C_ALONG_M": 0, "A_COPIES": 1, "B_COPIES": 1}
    items = 32 * c.WARPS_N * c.WARPS_K
    groups = ceil_div(shape.m, c.WARP_M) * ceil_div(shape.n, c.WARP_N * c.WARPS_N)
    args = (*with_offset("a"), *weight_args(shape), *result_args(shape))
    launch = [groups * items], [items], defines(values) + register_option(limit)
    step = Step(load_source("quantized_matrix.cl"), "quantized_matrix", args, *launch)
    return Plan([step], ("ptx",) if has_units else ())


def _fits(c: Config, shape: Shape, device: Device) -> bool:
    count, form = c.WARPS_N * c.WARPS_K, FORMATS[shape.precision]
    strips = warps.strip_bytes(WarpProduct(1, 1, 1, 1), form, c.WARP_N * c.WARPS_N, 1, c.WARPS_K)
    needed = c.WARP_M * c.WARP_N // 32 + 3 * c.WARP_N // 2 + c.WARP_M + 16
    most = min(c.MAX_REGISTERS or warps.MAX_REGISTERS, warps.register_limit(count))
    is_small = strips <= warps.spare_local_bytes(shape.precision, count, device) and needed <= most
    return bool(is_small and count <= warps.MAX_WARPS and device.fits_group(32 * count))


def _starts(shape: Shape, device: Device) -> Iterator[dict[str, int]]:
    """Wide tiles read A least often, and warps that divide K evenly waste no round."""
    rows, rounds = (
        sizes_to_cover(_ROWS, shape.m)[-1],
        ceil_div(shape.k * shape.bits, 4 * CHUNK_BITS),
    )

    def cost(tile: tuple[int, int]) -> float:
        columns, sharing = tile
        groups = ceil_div(
            ceil_div(shape.m, rows) * ceil_div(shape.n, columns), device.compute_units
        )
        work = groups * sharing * (ceil_div(rounds, sharing) + 1) * (columns + min(shape.m, rows))
        return float(work * max(1, _WARPS_A_UNIT / (groups * sharing)))

    for columns, sharing in sorted(itertools.product(_COLUMNS, warps.WARPS_K), key=cost)[:20]:
        yield {"WARP_M": rows, "WARP_N": columns, "WARPS_K": sharing}


def _offered(shape: Shape, device: Device) -> bool:
    has_chunks = shape.block * shape.bits >= CHUNK_BITS and surely(
        shape.k * shape.bits % CHUNK_BITS == 0
    )
    return shape.precision in ("fp16", "bf16") and has_chunks and are_aligned(shape, shape.k)


MATRIX = Algorithm(
    name="matrix",
    parameters=[
        Parameter("WARP_M", lambda s, d: sizes_to_cover(_ROWS, s.m), 16, "warp's rows"),
        Parameter("WARP_N", _COLUMNS, 16, "warp's columns"),
        Parameter("WARPS_N", (1, 2, 4), 1, "warps along N"),
        Parameter("WARPS_K", warps.WARPS_K, 1, "warps that share a sum"),
        Parameter("RUN", (1, 2, 4), 2, "unrolled rounds"),
        warps.register_parameter(64, 80, 96, 128),
    ],
    rules=[Rule("work_group", _fits, "the warps, their registers and their sums fit the device")],
    plan=_plan,
    starts=_starts,
    adapt=lambda c, shape, device: _starts(shape, device),
    offered=_offered,
    suits=lambda shape, device: warps.has_units(device) and shape.m <= _ROWS[-1],
    portable=False,
)
