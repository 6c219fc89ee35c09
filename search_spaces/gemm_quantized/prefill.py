"""Many rows times quantised weights: dequantised tile by tile, or whole before a plain product."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tuner.definition import (
    Algorithm,
    Config,
    Device,
    Plan,
    Scratch,
    Shape,
    Step,
    defines,
    load_source,
)

from .. import gemm
from ..shared import epilogue, tiles
from ..shared.common import aligned_width, ceil_div, scratch_fits, with_offset
from ..shared.through_gemm import product_shape, through_gemm
from ..shared.tile_starts import adapted_tiles, ranked_tiles
from ..shared.tiles import Loads, Product
from .hopper import HOPPER
from .operands import macros, result_args, weight_args
from .skinny import MOST_ROWS

_TRANSPOSING = {"PADA": 1, "PADB": 1}


def _product(shape: Shape) -> Product:
    return Product(shape.m, shape.n, shape.k)


def _tiled_plan(c: Config, shape: Shape, device: Device) -> Plan:
    product, source = _product(shape), load_source("quantized_tiled.cl")
    loads = Loads(aligned_width(shape, 4, shape.k), along_k=True), Loads(4, along_k=True)
    options = tiles.options(c, shape, product, *loads, macros(shape))
    partial, result = tiles.partial_sums(c, shape, product), result_args(shape)
    args = (*with_offset("a"), *weight_args(shape), *([partial] if c.SPLIT > 1 else result))
    steps = [Step(source, "quantized_product", args, *tiles.product_grid(c, product), options)]
    if c.SPLIT > 1:
        grid = tiles.reduce_grid(c, product)
        steps.append(Step(source, "quantized_reduce", (partial, *result), *grid, options))
    return Plan(steps)


def _tiled_starts(shape: Shape, device: Device) -> Iterator[dict[str, int]]:
    ranked = ranked_tiles(_product(shape), shape, device)
    for depth, count in ((16, 8), (32, 4), (8, 4)):
        yield from (tile | _TRANSPOSING | {"WGD_K": depth} for tile in ranked[:count])


TILED = Algorithm(
    name="tiled",
    parameters=tiles.parameters(_product),
    rules=tiles.rules(_product),
    plan=_tiled_plan,
    starts=_tiled_starts,
    adapt=lambda c, s, device: adapted_tiles(c, _product(s), s, device),
    offered=tiles.offered,
    suits=lambda shape, device: not device.is_cpu and shape.m > MOST_ROWS // 2,
)


def _expanded(shape: Shape) -> Scratch:
    return Scratch("expanded", shape.n * shape.k * shape.dtype.itemsize)


def _as_gemm(shape: Shape) -> Shape:
    names = ("m", "n", "k", *(field.name for field in epilogue.FIELDS))
    return product_shape(shape, trans_b=1, **{name: shape[name] for name in names})


def _expanded_first(product: Sequence[Step], shape: Shape, device: Device) -> list[Step]:
    run, group = (1024, 1) if device.is_cpu else (4, min(128, device.max_work_group_size))
    grid = [shape.n * ceil_div(shape.k, run)], [group]
    args, options = (*weight_args(shape), _expanded(shape)), defines({"RUN": run} | macros(shape))
    source = load_source("quantized_expand.cl")
    return [Step(source, "quantized_expand", args, *grid, options), *product]


def _expanding(algorithm: Algorithm) -> Algorithm:
    lent = through_gemm(
        algorithm,
        _as_gemm,
        lambda shape: {"b": _expanded(shape)},
        _expanded_first,
        lambda shape, device: scratch_fits(device, shape.n * shape.k, shape.dtype.itemsize),
    )

    def suits(shape: Shape, device: Device) -> bool:
        """Only where no kernel dequantises on its way."""
        has_better = device.is_cpu or (
            HOPPER.offered(shape, device) and HOPPER.suits(shape, device)
        )
        return shape.m > MOST_ROWS and not has_better and lent.suits(shape, device)

    return replace(lent, suits=suits)


EXPANDING = tuple(map(_expanding, (gemm.VECTOR, gemm.MATRIX, gemm.HOPPER)))
