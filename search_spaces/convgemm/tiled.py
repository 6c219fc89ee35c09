"""Convolution as a tiled matrix product, for GPUs: see kernels/conv/convgemm_tiled.cl."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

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
    load_source,
)

from ..shared import tiles
from ..shared.common import aligned_width, round_up, scratch_fits, with_offset
from ..shared.tile_starts import adapted_tiles, ranked_tiles
from ..shared.tiles import Loads, Product
from ..shared.windows import is_nhwc, is_pointwise, out_plane
from .layout import channels, is_depthwise, macros, output_args

# Below this many multiply-adds for each compute unit, a second launch costs more than it saves.
_WORTH_PACKING = 8_000_000
# For a shorter sum than this, neither packing nor a deep tile helps.
_DEEP = 256


@lru_cache(maxsize=16)  # most rules and parameters ask
def _product(shape: Shape) -> Product:
    depth = channels(shape) * shape.r * shape.s
    return Product(shape.k // shape.groups, shape.n * out_plane(shape), depth, shape.groups)


def _window_depths(shape: Shape) -> list[int]:
    """Tiles of whole windows, or else of whole rows, make the taps compile-time constants."""
    taps = shape.r * shape.s
    unit = taps if taps <= tiles.WHOLE_TILE else shape.s
    return [unit * count for count in (1, 2, 3) if 4 <= unit * count <= tiles.WHOLE_TILE]


def _depths(shape: Shape) -> list[int]:
    return sorted({*tiles.DEPTHS, *_window_depths(shape)})


def _methods(shape: Shape, device: Device) -> list[str]:
    return ["single", "packed", *(["taps"] if shape.r * shape.s > 1 else []), "im2col"]


def _padded_depth(c: Config, shape: Shape) -> int:
    if c.METHOD == "taps":
        return int(round_up(channels(shape), c.WGD_K) * shape.r * shape.s)
    return round_up(_product(shape).k, c.WGD_K)


def _packed_elements(c: Config, shape: Shape) -> int:
    product = _product(shape)
    return product.batch * _padded_depth(c, shape) * round_up(product.m, c.WGD)


def _unfolded_elements(c: Config, shape: Shape) -> int:
    product = _product(shape)
    return product.batch * _padded_depth(c, shape) * round_up(product.n, c.WGD_N)


def _copies_fit(c: Config, shape: Shape, device: Device) -> bool:
    size = shape.dtype.itemsize
    return (c.METHOD == "single" or scratch_fits(device, _packed_elements(c, shape), size)) and (
        c.METHOD != "im2col" or scratch_fits(device, _unfolded_elements(c, shape), size)
    )


def _loads(c: Config, shape: Shape) -> tuple[Loads, Loads]:
    weights = Loads(c.VWMD)
    if c.METHOD == "single":
        weights = Loads(aligned_width(shape, 4, _product(shape).k, c.WGD_K), along_k=True)
    if c.METHOD == "im2col":
        return weights, Loads(c.VWND)
    return weights, Loads(
        aligned_width(shape, c.VWND, out_plane(shape)) if is_pointwise(shape) else 1
    )


def _plan(c: Config, shape: Shape, device: Device) -> Plan:
    product = _product(shape)
    if c.METHOD == "taps":
        product = replace(product, k=_padded_depth(c, shape))
    source, group, size = load_source("convgemm_tiled.cl"), tiles.items(c), shape.dtype.itemsize
    y_width = aligned_width(shape, c.VWND, out_plane(shape))
    options = tiles.options(
        c, shape, product, *_loads(c, shape), macros(shape) | {"Y_WIDTH": y_width}
    )

    x, w, y = with_offset("x"), with_offset("w"), output_args(shape)
    packed = Scratch("packed_weights", _packed_elements(c, shape) * size)
    columns = Scratch("columns", _unfolded_elements(c, shape) * size)
    partial = tiles.partial_sums(c, shape, product)
    steps = []
    if c.METHOD != "single":
        launch = *tiles.pack_grid(c, product.k, round_up(product.m, c.WGD), product.batch), options
        steps += [Step(source, "convgemm_pack", (*w, packed), *launch, once=bool(shape.prepared))]
    if c.METHOD == "im2col":
        count = _unfolded_elements(c, shape) // (c.WGD_K * product.batch)
        launch = (count, 1, product.batch), (group, 1, 1), options
        steps += [Step(source, "convgemm_unfold", (*x, columns), *launch)]
    operands = {"single": (x[0], w[0], x[1], w[1]), "im2col": (columns, packed)}
    args = (*operands.get(c.METHOD, (x[0], packed, x[1])), *((partial,) if c.SPLIT > 1 else y))
    steps += [Step(source, "convgemm_product", args, *tiles.product_grid(c, product), options)]
    if c.SPLIT > 1:
        grid = tiles.reduce_grid(c, product)
        steps += [Step(source, "convgemm_reduce", (partial, *y), *grid, options)]
    return Plan(steps)


def _orders(shape: Shape, device: Device) -> list[dict[str, int | str]]:
    """Methods with the tile depths that suit them, likeliest first."""
    product, taps = _product(shape), shape.r * shape.s
    orders: list[tuple[str, int]]
    if taps == 1:
        deep, other = (16, 8) if product.k >= _DEEP else (8, 16)
        orders = [("single", deep), ("packed", deep), ("single", other), ("packed", other)]
    else:
        whole = _window_depths(shape)[:2] or [8]
        orders = [("packed", whole[0]), ("packed", whole[-1]), ("single", whole[0])]
        if round_up(channels(shape), 8) <= 1.1 * channels(shape):
            orders.insert(1, ("taps", 8))
    work = product.batch * product.m * product.n * product.k
    if shape.prepared:  # packing is then free
        orders.sort(key=lambda order: order[0] == "single")
    elif product.k < _DEEP or work < _WORTH_PACKING * device.compute_units:
        orders.sort(key=lambda order: order[0] != "single")
        if product.k >= _DEEP:  # few work-groups cannot hide the loads, so take fewer steps
            orders.insert(1, ("single", (_window_depths(shape)[:2] or [tiles.WHOLE_TILE])[-1]))
    return [
        {"METHOD": method, "WGD_K": depth, "PADA": int(method == "single")}
        for method, depth in dict.fromkeys(orders)
    ]


def _starts(shape: Shape, device: Device) -> Iterator[dict[str, int | str]]:
    ranked, orders = ranked_tiles(_product(shape), shape, device), _orders(shape, device)
    for order, count in zip(orders, (8, 4, 3, 3), strict=False):
        yield from ({**tile, **order} for tile in ranked[:count])
    # Narrower local reads leave the compiler more freedom in placing registers.
    yield from ({**tile, **orders[0], "VWND": 2} for tile in ranked[:3])


def _adapt(c: Config, shape: Shape, device: Device) -> Iterator[dict[str, int | str]]:
    """A borrowed method stays if its depth suits this window, and packing pays as it did there."""
    orders = _orders(shape, device)
    packs_alike = (c.METHOD == "single") == (orders[0]["METHOD"] == "single")
    suits = any((order["METHOD"], order["WGD_K"]) == (c.METHOD, c.WGD_K) for order in orders)
    likeliest = orders[0] | {"KWID": tiles.WHOLE_TILE}
    for tile in adapted_tiles(c, _product(shape), shape, device):
        if packs_alike and suits:
            yield {**tile}
        yield {**tile, **likeliest}
    yield from _starts(shape, device)


TILED = Algorithm(
    name="tiled",
    parameters=[
        Parameter("METHOD", _methods, "single", "how weights and image reach the product"),
        *tiles.parameters(_product, _depths),
    ],
    rules=[
        *tiles.rules(_product),
        Rule(
            "channel_padding",
            lambda c, s, d: (
                c.METHOD != "taps" or round_up(channels(s), c.WGD_K) <= 1.5 * channels(s)
            ),
            "padding the channels to whole tiles adds at most half",
        ),
        Rule("copies", _copies_fit, "the packed weights and the unfolded image fit in memory"),
    ],
    plan=_plan,
    starts=_starts,
    adapt=_adapt,
    offered=lambda shape, device: not is_nhwc(shape) and tiles.offered(shape, device),
    suits=lambda shape, device: not device.is_cpu and not is_depthwise(shape),
)
