"""The `panel` algorithm, for CPU kernels built on kernels/common/panel_product.h."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tuner.definition import Algorithm, Config, Device, Parameter, Plan, Rule, Shape, defines

from . import blocks
from .common import RELAX_WORKGROUP_SIZE, ceil_div, precision_define, real_bytes, sizes_to_cover
from .tiles import Product

_DEPTHS = (64, 128, 256, 512)
_HEIGHTS = (48, 96, 192, 384, 768)
_PANELS = (1, 2, 4, 8)
_MOST_PRIVATE_BYTES = 256 << 10
_NEAR_CACHE_BYTES = 24 << 10  # what a panel may take of the smallest first cache
_FILLING_ROWS = 12  # filling a panel takes about as long as multiplying it by this many rows
_REREAD_COST = 0.04  # of A's coming from a far cache for every panel


def grid(c: Config, product: Product) -> tuple[tuple[int, int], tuple[int, int]]:
    parts = ceil_div(ceil_div(product.m, c.ROWS), ceil_div(c.ITEM_M, c.ROWS))
    return (parts * ceil_div(product.n, c.PANELS * c.VECTORS * c.VWND), product.batch), (1, 1)


def options(c: Config, shape: Shape, others: Mapping[str, Any]) -> tuple[str, ...]:
    return defines({**c, **others} | precision_define(shape))


def panel_algorithm(
    product: Callable[[Shape], Product],
    plan: Callable[[Config, Shape, Device], Plan],
    suits: Callable[[Shape], bool],
    takes: Callable[[Shape, Device], bool] = lambda shape, device: True,
) -> Algorithm:
    def is_small(c: Config, shape: Shape, device: Device) -> bool:
        rows = c.PANELS * (c.ITEM_M + c.ROWS) + c.PANEL_K
        return bool(rows * c.VECTORS * c.VWND * real_bytes(shape) <= _MOST_PRIVATE_BYTES)

    def starts(shape: Shape, device: Device) -> Iterator[dict[str, int]]:
        return _starts(product(shape), shape, device)

    return Algorithm(
        name="panel",
        parameters=[
            *blocks.block_parameters(lambda shape: product(shape).m),
            Parameter(
                "PANEL_K",
                lambda s, d: sizes_to_cover(_DEPTHS, product(s).k),
                256,
                "steps of K in a panel",
            ),
            Parameter(
                "ITEM_M",
                lambda s, d: sizes_to_cover(_HEIGHTS, product(s).m),
                192,
                "most rows of an item",
            ),
            Parameter("PANELS", _PANELS, 1, "neighbouring panels of an item"),
            Parameter("KWID", (1, 2, 4), 4, "unrolled steps of K"),
            RELAX_WORKGROUP_SIZE,
        ],
        rules=[
            *blocks.block_rules(lambda shape: product(shape).m),
            Rule("squares", lambda c, s, d: c.VECTORS * c.VWND % 4 == 0, "columns come in fours"),
            Rule("private_memory", is_small, "a panel and an item's sums fit in 256 KB"),
        ],
        plan=plan,
        starts=starts,
        adapt=lambda c, shape, device: starts(shape, device),
        offered=lambda shape, device: device.is_cpu and takes(shape, device),
        suits=lambda shape, device: suits(shape),
    )


def _starts(product: Product, shape: Shape, device: Device) -> Iterator[dict[str, int]]:
    """Tall and wide items fill and read least, as long as they share out evenly among the cores."""

    def cost(start: dict[str, int]) -> float:
        c, cores = Config(start), device.compute_units
        (items, _), _ = grid(c, product)
        parts = ceil_div(product.m, c.ITEM_M)
        rows = ceil_div(product.m, parts * c.ROWS) * c.ROWS + _FILLING_ROWS
        # A core that falls behind leaves the others idle for about half an item.
        turns = ceil_div(items * product.batch, cores) + 0.25
        return float(turns * rows * c.PANELS * (1 + _REREAD_COST / c.PANELS))

    def best(block: dict[str, int]) -> list[dict[str, int]]:
        step = block["VECTORS"] * block["VWND"] * real_bytes(shape)
        depth = max((each for each in _DEPTHS if each * step <= _NEAR_CACHE_BYTES), default=64)
        sizes = itertools.product(sizes_to_cover(_HEIGHTS, product.m), _PANELS)
        fitting = ((m, n) for m, n in sizes if (m * n + 2 * depth) * step <= _MOST_PRIVATE_BYTES)
        return sorted(
            (block | {"PANEL_K": depth, "ITEM_M": m, "PANELS": n} for m, n in fitting), key=cost
        )

    ranked = [
        best(block) for block in blocks.ranked_blocks(product.m, product.n, shape, device)[:3]
    ]
    yield from (each[0] for each in ranked)
    yield from (each[0] | {"PANEL_K": 2 * each[0]["PANEL_K"]} for each in ranked[:2])
    yield from (start for each in ranked[:2] for start in each[1:3])
