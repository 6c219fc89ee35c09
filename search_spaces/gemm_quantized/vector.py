"""Rows times quantised weights, for CPUs: see kernels/gemm/quantized_vector.cl."""

from collections.abc import Iterator

from tuner.definition import (
    Algorithm,
    Config,
    Device,
    Parameter,
    Plan,
    Rule,
    Scratch,
    Shape,
    Step,
    defines,
    load_source,
)

from ..shared.common import ceil_div, round_up, scratch_fits, sizes_to_cover, with_offset
from .operands import macros, result_args, weight_args

_ROWS = (1, 2, 3, 4, 6, 8)
_COLUMNS = (1, 2, 3, 4)
_LONGEST_STEP = 128


def _plan(c: Config, shape: Shape, device: Device) -> Plan:
    width = min(16, max(4, device.vector_bytes // 4))
    step, rows = width * 32 // shape.bits, round_up(shape.m, c.ROWS)
    options = defines(
        {**c, "VWND": width, "STEP_BLOCKS": max(1, step // shape.block)} | macros(shape)
    )
    source = load_source("quantized_vector.cl")
    reordered = Scratch("reordered", 4 * rows * round_up(shape.k, step))
    items = ceil_div(shape.m, c.ROWS) * ceil_div(shape.n, c.COLUMNS * c.RUN)
    args = (reordered, *with_offset("a"), *weight_args(shape), *result_args(shape))
    return Plan(
        [
            Step(source, "quantized_reorder", (*with_offset("a"), reordered), [rows], [1], options),
            Step(source, "quantized_vector", args, [items], [1], options),
        ]
    )


def _registers(rows: int, columns: int) -> int:
    return (rows + 3) * columns + 2


def _starts(shape: Shape, device: Device) -> Iterator[dict[str, int]]:
    """By the instructions for each result, of which three go to decoding a weight."""
    most = 16 if device.vector_bytes == 32 else 32
    heights = sizes_to_cover(_ROWS, shape.m)
    blocks = [(r, c) for r in heights for c in _COLUMNS if _registers(r, c) <= most]
    blocks.sort(key=lambda b: ceil_div(shape.m, b[0]) * (3 + b[0] * (1 + 1 / b[1])))
    for ahead in (1024, 0):
        yield from ({"ROWS": r, "COLUMNS": c, "AHEAD": ahead} for r, c in blocks[:4])


def _distances(shape: Shape, device: Device) -> tuple[int, ...]:
    """OpenCL's own prefetch does nothing, and only some runtimes take Clang's."""
    return (0, 256, 512, 1024, 2048, 4096) if device.implementation in ("Intel", "PoCL") else (0,)


def _offered(shape: Shape, device: Device) -> bool:
    elements = (shape.m + _ROWS[-1]) * round_up(shape.k, _LONGEST_STEP)
    return device.is_cpu and scratch_fits(device, elements, 4)


VECTOR = Algorithm(
    name="vector",
    parameters=[
        Parameter("ROWS", lambda s, d: sizes_to_cover(_ROWS, s.m), meaning="rows summed at once"),
        Parameter("COLUMNS", _COLUMNS, 2, "columns summed at once"),
        Parameter("RUN", (4, 16, 64), 16, "columns that an item takes in turn, for each of those"),
        Parameter("AHEAD", _distances, 0, "bytes ahead that are prefetched"),
    ],
    rules=[
        Rule(
            "registers",
            lambda c, s, d: _registers(c.ROWS, c.COLUMNS) <= 32,
            "the sums and one step's weights fit in 32 vector registers",
        )
    ],
    plan=_plan,
    starts=_starts,
    adapt=lambda c, shape, device: _starts(shape, device),
    offered=_offered,
)
