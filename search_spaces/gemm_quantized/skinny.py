"""A few rows times quantised weights, for GPUs: see kernels/gemm/quantized_skinny.cl."""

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
    are_aligned,
    ceil_div,
    sizes_to_cover,
    with_offset,
)
from .operands import macros, result_args, weight_args

MOST_ROWS = 16
_ROWS = (1, 2, 4, 8)
_LANES = (1, 8, 16, 32, 64, 128, 256)
_ITEMS_A_UNIT = 768


def _words(shape: Shape, device: Device) -> list[int]:
    return [words for words in (1, 2, 4) if 32 * words <= shape.block * shape.bits]


def _plan(c: Config, shape: Shape, device: Device) -> Plan:
    options = defines({**c, "A_WHOLE": are_aligned(shape, shape.k)} | macros(shape))
    groups = ceil_div(shape.m, c.ROWS) * ceil_div(shape.n, c.LINES * c.COLUMNS)
    args, items = (*with_offset("a"), *weight_args(shape), *result_args(shape)), c.LANES * c.LINES
    source = load_source("quantized_skinny.cl")
    return Plan([Step(source, "quantized_skinny", args, [groups * items], [items], options)])


def _starts(shape: Shape, device: Device) -> Iterator[dict[str, int]]:
    """As few lanes as fill the device, since their sums must be added up."""
    group = min(128, device.max_work_group_size)
    for rows in sizes_to_cover(_ROWS, shape.m)[::-1][:2]:
        for words in _words(shape, device)[::-1][:2]:
            steps = ceil_div(shape.k * shape.bits, 32 * words)
            for columns in (4, 2, 8) if rows < 8 else (2, 4):
                sets = ceil_div(shape.m, rows) * ceil_div(shape.n, columns)
                wanted = max(32, _ITEMS_A_UNIT * device.compute_units // sets)
                for most in (wanted, 2 * wanted):
                    lanes = sizes_to_cover(_LANES, min(most, steps, device.max_work_group_size))[-1]
                    tile = {"ROWS": rows, "COLUMNS": columns, "WORDS": words, "LANES": lanes}
                    yield tile | {"LINES": min(16, max(1, group // lanes))}


SKINNY = Algorithm(
    name="skinny",
    parameters=[
        Parameter("ROWS", lambda s, d: sizes_to_cover(_ROWS, s.m), meaning="rows of an item"),
        Parameter("COLUMNS", (1, 2, 4, 8), 4, "columns of an item"),
        Parameter("WORDS", _words, meaning="32-bit words of a column that it takes at a step"),
        Parameter("LANES", _LANES, 32, "items that share a sum"),
        Parameter("LINES", (1, 2, 4, 8, 16), 1, "such sets in a work-group"),
        Parameter("KWID", (1, 2, 4), 2, "unrolled steps of K"),
        RELAX_WORKGROUP_SIZE,
    ],
    rules=[
        Rule(
            "work_group",
            lambda c, s, d: c.LANES * c.LINES <= 256 and d.fits_group(c.LANES * c.LINES),
            "at most 256 items, within the device's limit",
        ),
        Rule("registers", lambda c, s, d: c.ROWS * c.COLUMNS <= 32, "the sums fit in registers"),
        Rule(
            "local_memory",
            lambda c, s, d: d.local_mem_bytes >= 4 * c.LANES * (c.ROWS * c.COLUMNS * c.LINES + 1),
            "each item's sums fit in local memory",
        ),
    ],
    plan=_plan,
    starts=_starts,
    adapt=lambda c, shape, device: _starts(shape, device),
    offered=lambda shape, device: shape.m <= MOST_ROWS,
    suits=lambda shape, device: not device.is_cpu,
)
