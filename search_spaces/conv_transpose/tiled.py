"""The phases as one tiled product, for GPUs: see kernels/conv/conv_transpose_tiled.cl."""

from collections.abc import Iterator
from functools import lru_cache

from tuner.definition import Algorithm, Config, Device, Plan, Scratch, Shape, Step, load_source

from ..shared import epilogue, tiles
from ..shared.common import with_offset
from ..shared.tile_starts import adapted_tiles, ranked_tiles
from ..shared.tiles import Loads, Product
from ..shared.windows import is_nhwc
from .gathering import is_shallow
from .layout import phase_layer


@lru_cache(maxsize=16)  # most rules and parameters ask
def _product(shape: Shape) -> Product:
    layer = phase_layer(shape)
    lines = layer.filters, shape.n * layer.down.out * layer.across.out
    m, n = lines[::-1] if is_nhwc(shape) else lines
    return Product(m, n, layer.channels * layer.down.taps * layer.across.taps, shape.groups)


def _plan(c: Config, shape: Shape, device: Device) -> Plan:
    product, source = _product(shape), load_source("conv_transpose_tiled.cl")
    loads = Loads(1, along_k=is_nhwc(shape)), Loads(1)
    options = tiles.options(c, shape, product, *loads, phase_layer(shape).defines(shape))
    partial = tiles.partial_sums(c, shape, product) if c.SPLIT > 1 else Scratch("partial_sums", 4)
    args = (*with_offset("x"), *with_offset("w"), partial, *with_offset("y"), *epilogue.args(shape))
    steps = [Step(source, "conv_transpose_product", args, *tiles.product_grid(c, product), options)]
    if c.SPLIT > 1:
        grid = tiles.reduce_grid(c, product)
        steps.append(Step(source, "conv_transpose_reduce", args, *grid, options))
    return Plan(steps)


def _starts(shape: Shape, device: Device) -> Iterator[dict[str, int]]:
    ranked = ranked_tiles(_product(shape), shape, device)
    for depth, count in ((16, 6), (8, 4)):
        yield from (tile | {"WGD_K": depth, "PADA": int(is_nhwc(shape))} for tile in ranked[:count])


TILED = Algorithm(
    name="tiled",
    parameters=tiles.parameters(_product),
    rules=tiles.rules(_product),
    plan=_plan,
    starts=_starts,
    adapt=lambda c, s, device: adapted_tiles(c, _product(s), s, device),
    offered=tiles.offered,
    suits=lambda shape, device: not device.is_cpu and not is_shallow(shape),
)
