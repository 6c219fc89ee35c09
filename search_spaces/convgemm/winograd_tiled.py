"""Winograd's method around a tiled product, for GPUs: see convgemm_winograd_tiled.cl."""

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
    load_source,
    surely,
)

from ..shared import tiles
from ..shared.common import ceil_div, real_bytes, round_up, scratch_fits
from ..shared.tile_starts import adapted_tiles, ranked_tiles
from ..shared.tiles import Loads, Product
from ..shared.windows import is_nhwc, out_plane
from . import winograd_tiling as winograd
from .winograd_tiling import SMALLEST, Tiling, Transformed

_STAGED_FILTERS = 32
_WARP = 32
_GUARD_BYTES = 16  # of local memory, for each item
# Moving one transformed value to memory and back takes as long as this many multiply-adds.
_TRAFFIC_COST = 50
# With fewer channels or filters, or fewer outputs for each filter, the transforms eat the gain.
_LEAST_DEPTH = 32
_LEAST_PIXELS = 128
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


def _stage_fits(c: Config, shape: Shape, device: Device) -> bool:
    outputs = c.STAGE_OUTPUT * c.TRANSFORM_ITEMS * c.TILE_H * c.TILE_W
    guard = c.TRANSFORM_ITEMS * _GUARD_BYTES
    return bool(outputs * real_bytes(shape) + guard < device.local_mem_bytes)


def _plan(c: Config, shape: Shape, device: Device) -> Plan:
    tiling, elements, items = Tiling.of(c), _elements(c, shape), c.TRANSFORM_ITEMS
    columns = round_up(winograd.tile_count(tiling, shape), c.WGD_N)
    panels = Product(shape.k, tiling.points * columns, shape.c)
    constants = winograd.constants(tiling, shape) | {
        **winograd.widths(tiling, shape),
        # The larger operand is the one that should pass through the cache only once.
        "POINTS_FIRST": not surely(elements["patches"] <= 2 * elements["windows"]),
    }
    source = load_source("convgemm_winograd_tiled.cl")
    options = tiles.options(c, shape, panels, Loads(c.VWMD), Loads(c.VWND), constants)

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
    grid, output = tiles.product_grid(c, panels), (sums, *winograd.last_args(shape))
    output_items = round_up(shape.k, items // _WARP) * columns
    return Plan(
        [
            *winograd.input_steps(shape, source, options, items, *inputs),
            Step(source, "winograd_product", (windows, patches, sums), *grid, options),
            Step(source, "winograd_output", output, [output_items], [items], options),
        ]
    )


def _ranked_tilings(shape: Shape) -> list[Tiling]:
    def cost(tiling: Tiling) -> int:
        columns = round_up(winograd.tile_count(tiling, shape), tiles.TILES_N[0])
        weights = shape.c * shape.k
        moved = columns * (shape.c + shape.k) + weights // (1 + shape.prepared)
        return int(tiling.points * (columns * weights + _TRAFFIC_COST * moved))

    # Of two that cost the same, the one 4 wide has the wider loads and stores.
    return sorted(winograd.tilings(shape), key=lambda tiling: (cost(tiling), tiling.width != 4))


def _transform_values(tiling: Tiling, shape: Shape) -> dict[str, int]:
    is_narrow = winograd.widths(tiling, shape)["Y_WIDTH"] * 2 < tiling.width
    return tiling.values | {"STAGE_OUTPUT": int(is_narrow)}


def _starts(shape: Shape, device: Device) -> Iterator[dict[str, int]]:
    """The ranking ignores the registers that tiles of 6 need, so one start has smaller tiles."""
    first, *rest = _ranked_tilings(shape)
    rivals = dict.fromkeys([*[each for each in rest if max(each) < 6][:1], *rest[:1]])
    best, *others = (
        [
            tile | _transform_values(tiling, shape) | {"WGD_K": 16}
            for tile in ranked_tiles(_product(shape, tiling), shape, device)
        ]
        for tiling in (first, *rivals)
    )
    yield from best[:2]
    yield from (ranked[0] for ranked in others if ranked)
    yield from best[2:4]
    yield from (tile | {"STAGE_OUTPUT": 1 - tile["STAGE_OUTPUT"]} for tile in best[:1])
    yield from (tile | {"WGD_K": 8} for tile in best[:2])
    # Narrower local reads leave the compiler more freedom in placing registers.
    yield from (tile | {"VWND": 2} for tile in best[:1])
    yield from best[4:5]
    yield from others[0][1:2] if max(first) == 6 else best[5:6]


def _adapt(c: Config, shape: Shape, device: Device) -> Iterator[dict[str, int]]:
    """The tiling follows the image; the product's tile stays if it suits that tiling."""
    ranked = _ranked_tilings(shape)
    tiling = Tiling.of(c) if Tiling.of(c) in ranked[:2] else ranked[0]
    for tile in adapted_tiles(c, _product(shape, tiling), shape, device):
        yield tile | _transform_values(tiling, shape)
    yield from _starts(shape, device)


def _offered(shape: Shape, device: Device) -> bool:
    return (
        not is_nhwc(shape)
        and winograd.applies(shape)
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
        Parameter("STAGE_OUTPUT", (0, 1), 0, "1 stores the outputs through local memory"),
        *tiles.parameters(_product),
    ],
    rules=[
        *(rule for rule in tiles.rules(_product) if rule.name != "partial_sums"),
        winograd.ACCURACY,
        Rule("staged_output", _stage_fits, "a work-group's outputs fit in local memory"),
        Rule("transformed", _fits, "the transformed weights, image and sums fit in memory"),
    ],
    plan=_plan,
    starts=_starts,
    adapt=_adapt,
    offered=_offered,
    suits=_suits,
)
