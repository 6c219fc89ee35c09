"""The product by tiles in local memory, for GPUs: see kernels/gemm/gemm_tiled.cl."""

from collections.abc import Iterator

from tuner.definition import (
    Algorithm,
    Argument,
    Config,
    Device,
    Plan,
    Rule,
    Scratch,
    Shape,
    Step,
    load_source,
)

from ..shared import tiles
from ..shared.common import round_up, scratch_fits, with_offset
from ..shared.matrices import matrix
from ..shared.tile_starts import adapted_tiles, ranked_tiles
from ..shared.tiles import Loads, Product
from .operands import (
    PACKING,
    Operand,
    access_width,
    layout_defines,
    operands,
    products,
    result_args,
)
from .skinny import outruns_tiles

# A packed copy pays once each of its elements is used this often,
_WORTH_PACKING = 3072
# and its launch once each compute unit has this many multiply-adds to do.
_WORTH_A_LAUNCH = 100_000_000
_DEEP = 256


def _product(shape: Shape) -> Product:
    return Product(shape.m, shape.n, shape.k, products(shape))


def _padded(c: Config, shape: Shape, operand: Operand) -> tuple[int, int]:
    tile = c.WGD if operand.name == "a" else c.WGD_N
    return round_up(shape.k, c.WGD_K), round_up(operand.lines, tile)


def _packed_elements(c: Config, shape: Shape, operand: Operand) -> int:
    depth, lines = _padded(c, shape, operand)
    return operand.copies * depth * lines


def _copies_fit(c: Config, shape: Shape, device: Device) -> bool:
    return all(
        scratch_fits(device, _packed_elements(c, shape, each), shape.dtype.itemsize)
        for each in operands(shape)
        if each.is_packed(c)
    )


def _loads(c: Config, shape: Shape, operand: Operand) -> Loads:
    vector, pad = (c.VWMD, c.PADA) if operand.name == "a" else (c.VWND, c.PADB)
    row_alignment = vector if pad else 4  # in local memory, where a load is stored whole
    if operand.is_packed(c):
        return Loads(row_alignment)
    most = 4 if operand.along_k else row_alignment
    return Loads(access_width(shape, operand.stored, most), operand.along_k)


def _plan(c: Config, shape: Shape, device: Device) -> Plan:
    product, (a, b) = _product(shape), operands(shape)
    source, loads = load_source("gemm_tiled.cl"), (_loads(c, shape, a), _loads(c, shape, b))
    values = layout_defines(shape) | {"C_WIDTH": access_width(shape, matrix(shape, "c"), c.VWND)}
    options = tiles.options(c, shape, product, *loads, values)

    steps = []
    args: list[Argument] = []
    for each in (a, b):
        packed = None
        if each.is_packed(c):
            size = _packed_elements(c, shape, each) * shape.dtype.itemsize
            packed = Scratch(f"packed_{each.name}", size)
            grid = tiles.pack_grid(c, *_padded(c, shape, each), each.copies)
            entry, pack_args = f"gemm_pack_{each.name}", (*with_offset(each.name), packed)
            steps.append(Step(source, entry, pack_args, *grid, options, each.is_prepared(shape)))
        args += each.args(packed)
    partial, result = tiles.partial_sums(c, shape, product), result_args(shape)
    args += [partial] if c.SPLIT > 1 else result
    steps.append(Step(source, "gemm_product", args, *tiles.product_grid(c, product), options))
    if c.SPLIT > 1:
        sizes = tiles.reduce_grid(c, product)
        steps.append(Step(source, "gemm_reduce", (partial, *result), *sizes, options))
    return Plan(steps)


def _is_worth_packing(shape: Shape, device: Device, operand: Operand) -> bool:
    results = products(shape) * shape.m * shape.n
    if operand.is_prepared(shape):  # packing is then free
        return True
    return bool(
        (operand.along_k or access_width(shape, operand.stored, 4) == 1)
        and results >= _WORTH_PACKING * operand.copies * operand.lines
        and results * shape.k >= _WORTH_A_LAUNCH * device.compute_units
    )


def _handling(shape: Shape, pack_a: bool, pack_b: bool) -> dict[str, int]:
    """An operand that is transposed on its way into local memory needs padding there."""
    a, b = operands(shape)
    return {
        "PACK_A": int(pack_a),
        "PACK_B": int(pack_b),
        "PADA": int(a.along_k and not pack_a),
        "PADB": int(b.along_k and not pack_b),
    }


def _starts(shape: Shape, device: Device) -> Iterator[dict[str, int]]:
    ranked = ranked_tiles(_product(shape), shape, device)
    pack_a, pack_b = (_is_worth_packing(shape, device, each) for each in operands(shape))
    deep, other = (16, 8) if shape.k >= _DEEP else (8, 16)
    likeliest = _handling(shape, pack_a, pack_b) | {"WGD_K": deep}
    variants: list[tuple[dict[str, int], int]] = [
        ({}, 8),
        (_handling(shape, not pack_a, pack_b), 2),
        ({"WGD_K": other}, 6),
        ({"VWND": 2}, 4),
        ({"VWMD": 2}, 4),
        (_handling(shape, pack_a, not pack_b), 1),
    ]
    for change, count in variants:
        yield from (tile | likeliest | change for tile in ranked[:count])
    # A split costs a launch, and the ranking can only guess what that takes.
    yield from (tile | likeliest | {"SPLIT": 1} for tile in ranked[:8] if tile["SPLIT"] == 2)


def _adapt(c: Config, shape: Shape, device: Device) -> list[dict[str, int]]:
    """Whether packing pays depends on the sizes, and the padding on the operands' layout."""
    handling = _handling(shape, *(_is_worth_packing(shape, device, o) for o in operands(shape)))
    return [tile | handling for tile in adapted_tiles(c, _product(shape), shape, device)]


TILED = Algorithm(
    name="tiled",
    parameters=[*PACKING, *tiles.parameters(_product)],
    rules=[
        *tiles.rules(_product),
        Rule("copies", _copies_fit, "the packed operands fit in device memory"),
    ],
    plan=_plan,
    starts=_starts,
    adapt=_adapt,
    offered=tiles.offered,
    suits=lambda shape, device: not device.is_cpu and not outruns_tiles(shape),
)
