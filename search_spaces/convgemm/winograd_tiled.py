"""Winograd's method around a tiled product, for GPUs: see kernels/convgemm_winograd_tiled.cl."""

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

from .. import tiles
from ..common import aligned_width, ceil_div, real_bytes, round_up, scratch_fits, with_offset
from ..tile_starts import adapted_tiles, ranked_tiles
from ..tiles import Loads, Product
from ..windows import axes, out_plane
from . import winograd_tiling as winograd
from .winograd_tiling import SMALLEST, Tiling, Transformed

_STAGED_FILTERS = 32
# Moving one transformed value to memory and back takes as long as this many multiply-adds.
_TRAFFIC_COST = 50
# With fewer channels or filters, or fewer outputs for each filter, the transforms eat the gain.
_LEAST_DEPTH, _LEAST_PIXELS = 32, 128
_LEAST_MEMORY = Config({"WGD": 16, "WGD_N": 32, "WGD_K": 8, "SPLIT": 1} | SMALLEST.values)


def _product(shape: Shape, tiling: Tiling = SMALLEST) -> Product:
    """The smallest tiling has the most columns, so its parameters' values serve every tiling."""
    return Product(shape.k, winograd.tile_count(tiling, shape), shape.c, tiling.points)


def _elements(c: Config, shape: Shape) -> dict[str, int]:
    product = _product(shape, Tiling.of(c))
    depth, columns = round_up(shape.c, c.WGD_K), product.batch * round_up(product.n, c.WGD_N)
    return {
        "windows": product.batch * depth * round_up(shape.k, c.WGD),
        "patches": depth * columns,
        "sums": c.SPLIT * shape.k * columns,
    }


def _fits(c: Config, shape: Shape, device: Device) -> bool:
    return scratch_fits(device, sum(_elements(c, shape).values()), real_bytes(shape))


def _plan(c: Config, shape: Shape, device: Device) -> Plan:
    tiling, elements, items = Tiling.of(c), _elements(c, shape), c.TRANSFORM_ITEMS
    columns, across = round_up(winograd.tile_count(tiling, shape), c.WGD_N), axes(shape)[1]
    panels = Product(shape.k, tiling.points * columns, shape.c)
    widest = tiling.width if across.dilation == 1 else 1
    constants = winograd.constants(tiling, shape) | {
        "X_WIDTH": aligned_width(shape, widest, across.size),
        "Y_WIDTH": aligned_width(shape, widest, across.out),
        # The larger operand is the one that should pass through the cache only once.
        "POINTS_FIRST": elements["patches"] > 2 * elements["windows"],
    }
    source = load_source("convgemm_winograd_tiled.cl")
    options = tiles.options(c, shape, panels, Loads(c.VWMD), Loads(c.VWND)) + defines(constants)

    windows, patches, sums = (
        Scratch(f"winograd_{name}", count * real_bytes(shape)) for name, count in elements.items()
    )
    depth = round_up(shape.c, c.WGD_K)
    window_groups = ceil_div(round_up(shape.k, c.WGD), _STAGED_FILTERS)
    window_groups *= ceil_div(depth, items // _STAGED_FILTERS)
    inputs = (
        Transformed(windows, window_groups),
        Transformed(patches, ceil_div(depth * columns, items)),
    )
    grid, output = tiles.product_grid(c, panels), (sums, *with_offset("y"))
    return Plan(
        [
            *winograd.input_steps(shape, source, options, items, *inputs),
            Step(source, "winograd_product", (windows, patches, sums), *grid, options),
            Step(source, "winograd_output", output, [shape.k * columns], [items], options),
        ]
    )


def _ranked_tilings(shape: Shape) -> list[Tiling]:
    def cost(tiling: Tiling) -> int:
        columns = round_up(winograd.tile_count(tiling, shape), tiles.TILES_N[0])
        weights = shape.c * shape.k
        moved = columns * (shape.c + shape.k) + weights // (1 + shape.prepared)
        return int(tiling.points * (columns * weights + _TRAFFIC_COST * moved))

    # Of two that cost the same, the wider has the wider loads and stores.
    return sorted(winograd.tilings(shape), key=lambda tiling: (cost(tiling), -tiling.width))


def _starts(shape: Shape, device: Device) -> Iterator[dict[str, int]]:
    best, *others = (
        [
            tile | tiling.values | {"WGD_K": 16}
            for tile in ranked_tiles(_product(shape, tiling), shape, device)
        ]
        for tiling in _ranked_tilings(shape)
    )
    yield from best[:4]
    yield from (tile | {"WGD_K": 8} for tile in best[:3])
    yield from best[4:7]
    yield from (ranked[0] for ranked in others[:1] if ranked)
    yield from (tile | {"TRANSFORM_ITEMS": 256} for tile in best[:1])


def _adapt(c: Config, shape: Shape, device: Device) -> Iterator[dict[str, int]]:
    """The tiling follows the image; the product's tile stays if it suits that tiling."""
    tiling = _ranked_tilings(shape)[0]
    for tile in adapted_tiles(c, _product(shape, tiling), shape, device):
        yield tile | tiling.values
    yield from _starts(shape, device)


def _offered(shape: Shape, device: Device) -> bool:
    return (
        winograd.applies(shape)
        and tiles.offered(shape, device)
        and _fits(_LEAST_MEMORY, shape, device)
    )


def _suits(shape: Shape, device: Device) -> bool:
    is_deep = min(shape.c, shape.k) >= _LEAST_DEPTH
    return not device.is_cpu and is_deep and shape.n * out_plane(shape) >= _LEAST_PIXELS


def _transform_items(shape: Shape, device: Device) -> list[int]:
    """Each item stages one window in local memory."""
    room = device.local_mem_bytes // (10 * real_bytes(shape))
    return [items for items in (32, 64, 128, 256) if device.fits_group(items) and items <= room]


WINOGRAD_TILED = Algorithm(
    name="winograd",
    parameters=[
        *winograd.PARAMETERS,
        Parameter("TRANSFORM_ITEMS", _transform_items, 128, "work-group of the transforms"),
        *tiles.parameters(_product),
    ],
    rules=[
        *(rule for rule in tiles.rules(_product) if rule.name != "partial_sums"),
        Rule("transformed", _fits, "the transformed weights, image and sums fit in memory"),
    ],
    plan=_plan,
    starts=_starts,
    adapt=_adapt,
    offered=_offered,
    suits=_suits,
)
