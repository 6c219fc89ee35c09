"""The product by register blocks, for CPUs: see kernels/gemm/gemm_vector.cl."""

from collections.abc import Iterator

from tuner.definition import (
    Algorithm,
    Argument,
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

from ..shared import blocks
from ..shared.common import (
    ceil_div,
    precision_define,
    real_bytes,
    round_up,
    scratch_fits,
    with_offset,
)
from .operands import PACKING, Operand, layout_defines, operands, products, result_args
from .skinny import outruns_tiles

# A packed copy pays once each of its elements is used this often.
_WORTH_PACKING = 32


def _panel(c: Config, operand: Operand) -> int:
    return int(c.ROWS if operand.name == "a" else c.VECTORS * c.VWND)


def _packed_size(shape: Shape, operand: Operand, panel: int) -> tuple[int, int]:
    """Its elements, and the bytes of each."""
    item_bytes = shape.dtype.itemsize if operand.name == "a" else real_bytes(shape)
    return operand.copies * shape.k * round_up(operand.lines, panel), item_bytes


def _copies_fit(c: Config, shape: Shape, device: Device) -> bool:
    return all(
        scratch_fits(device, *_packed_size(shape, each, _panel(c, each)))
        for each in operands(shape)
        if each.is_packed(c)
    )


def _b_is_readable(c: Config, shape: Shape, device: Device) -> bool:
    has_vectors = not shape.trans_b and shape.dtype.itemsize == real_bytes(shape)
    return bool(c.PACK_B or (has_vectors and shape.n >= c.VECTORS * c.VWND))


def _offered(shape: Shape, device: Device) -> bool:
    return scratch_fits(device, *_packed_size(shape, operands(shape)[1], blocks.MAX_COLUMNS))


def _plan(c: Config, shape: Shape, device: Device) -> Plan:
    sizes = {
        "SIZE_M": shape.m,
        "SIZE_N": shape.n,
        "SIZE_K": shape.k,
        "PACK_DEPTH": blocks.PACK_DEPTH,
    }
    source = load_source("gemm_vector.cl")
    options = defines({**c} | sizes | precision_define(shape) | layout_defines(shape))
    steps, count = [], 1
    args: list[Argument] = []
    for each in operands(shape):
        packed, panels = None, ceil_div(each.lines, _panel(c, each))
        if each.is_packed(c):
            elements, item_bytes = _packed_size(shape, each, _panel(c, each))
            packed = Scratch(f"packed_{each.name}", elements * item_bytes)
            grid = (panels * ceil_div(shape.k, blocks.PACK_DEPTH), each.copies), (1, 1)
            entry, pack_args = f"gemm_pack_{each.name}", (*with_offset(each.name), packed)
            steps.append(Step(source, entry, pack_args, *grid, options, each.is_prepared(shape)))
        args += each.args(packed)
        count *= panels
    args += result_args(shape)
    product = Step(source, "gemm_product", args, (count, products(shape)), (c.GROUP, 1), options)
    return Plan([*steps, product])


def _starts(shape: Shape, device: Device) -> Iterator[dict[str, int]]:
    pack_a = int(shape.trans_a and shape.n >= 4 * _WORTH_PACKING)
    pack_b = int(shape.prepared or shape.m >= _WORTH_PACKING)
    ranked = [
        block | {"PACK_A": pack_a, "PACK_B": pack_b}
        for block in blocks.ranked_blocks(shape.m, shape.n, shape, device)
    ]
    yield from ranked[:6]
    for change in ({"PACK_B": 1 - pack_b}, {"PACK_A": 1 - pack_a}, {"ROWS_FIRST": 0}, {"KWID": 1}):
        yield from (block | change for block in ranked[:2])
    yield from (block | {"PACK_B": 1} for block in ranked[6:10])


def _adapt(c: Config, shape: Shape, device: Device) -> list[dict[str, int]]:
    """Whether packing pays depends on the sizes, and so does the block that wastes least."""
    starts = list(_starts(shape, device))
    packing = {name: starts[0][name] for name in ("PACK_A", "PACK_B")}
    kept = [packing, packing | {"PACK_B": 1}] if not blocks.adapted_blocks(c, starts)[0] else []
    return [*kept, *starts]


VECTOR = Algorithm(
    name="vector",
    parameters=[
        *blocks.parameters(lambda shape: shape.m),
        *PACKING,
        Parameter("ROWS_FIRST", (0, 1), 1, "neighbouring items share B (1) or A (0)"),
        Parameter("KWID", (1, 2, 4), 2, "unrolled steps of K"),
    ],
    rules=[
        *blocks.rules(lambda shape: shape.m),
        Rule(
            "unpacked_b", _b_is_readable, "B is packed unless its rows hold whole blocks of reals"
        ),
        Rule("copies", _copies_fit, "the packed operands fit in device memory"),
    ],
    plan=_plan,
    starts=_starts,
    adapt=_adapt,
    offered=_offered,
    suits=lambda shape, device: device.is_cpu and not outruns_tiles(shape),
)
