"""Promising tiles for a product on a device, ranked by a rough model. The search corrects it."""

from collections.abc import Iterable

from tuner.definition import Config, Device, Shape

from .common import ceil_div, real_bytes, round_up, sizes_to_cover
from .tiles import TILES_M, TILES_N, Product, splits

# WGD, WGD_N, MDIMCD, NDIMCD
_TILES = (
    (128, 128, 16, 16),
    (128, 128, 8, 16),
    (64, 256, 8, 32),
    (64, 256, 4, 32),
    (64, 128, 8, 16),
    (128, 64, 16, 8),
    (64, 128, 4, 16),
    (128, 64, 8, 8),
    (64, 64, 8, 8),
    (32, 256, 4, 32),
    (32, 128, 4, 16),
    (64, 64, 8, 16),
    (32, 128, 4, 32),
    (64, 64, 16, 16),
    (32, 64, 8, 16),
    (16, 128, 4, 32),
    (64, 32, 16, 8),
    (32, 32, 8, 8),
    (16, 64, 4, 16),
    (16, 32, 4, 8),
)
# Costs, in multiply-adds of one compute unit.
_PARTIAL_SUM_COST = 40
_LAUNCH_COST = 400_000
_ITEMS_TO_HIDE_LATENCY = 256
# Another shape's winner is kept unless its predicted time exceeds the best by this factor.
_BENEFIT_OF_DOUBT = 1.05
_NAMES = ("WGD", "WGD_N", "MDIMCD", "NDIMCD")
Tile = tuple[int, int, int, int]


def ranked_tiles(product: Product, shape: Shape, device: Device) -> list[dict[str, int]]:
    """Each tile that suits the product's size, with its best split; the quickest first."""
    return [_values(tile, split) for _, split, tile in _ranked(_TILES, product, shape, device)]


def adapted_tiles(
    c: Config, product: Product, shape: Shape, device: Device
) -> list[dict[str, int]]:
    """Changes to a borrowed tile: its split first, and its size if that leaves the device idle."""
    tile = (c.WGD, c.WGD_N, c.MDIMCD, c.NDIMCD)
    best = _ranked(_TILES, product, shape, device)[:8]
    changes = []
    for cost, split, _ in _ranked([tile], product, shape, device):
        limit = _BENEFIT_OF_DOUBT * best[0][0] if best else cost
        if _cost(product, device, tile, c.SPLIT) <= limit:
            changes.append({"SPLIT": c.SPLIT})
        if cost <= limit:
            changes.append({"SPLIT": split})
    tied_to_tile = {"MDIMAD": 0, "NDIMBD": 0, "LANES_N": 8, "MAX_REGISTERS": 0}
    return changes + [_values(other, split) | tied_to_tile for _, split, other in best]


def _values(tile: Tile, split: int) -> dict[str, int]:
    return dict(zip(_NAMES, tile, strict=True), SPLIT=split)


def _ranked(
    tiles: Iterable[Tile], product: Product, shape: Shape, device: Device
) -> list[tuple[float, int, Tile]]:
    most_m = sizes_to_cover(TILES_M, product.m)[-1]
    most_n = sizes_to_cover(TILES_N, product.n)[-1]
    # Little local memory marks a mobile GPU, which has few registers too.
    most_sums = (512 if device.local_mem_bytes > 32768 else 128) // real_bytes(shape)
    offered = splits(product, device)
    return sorted(
        min((_cost(product, device, tile, split), split, tile) for split in offered)
        for tile in tiles
        if tile[0] <= most_m and tile[1] <= most_n
        if tile[0] * tile[1] <= most_sums * tile[2] * tile[3]
    )


def _cost(product: Product, device: Device, tile: Tile, split: int) -> float:
    tile_m, tile_n, items_m, items_n = tile
    waves = ceil_div(product.batch * product.tiles(tile_m, tile_n) * split, device.compute_units)
    sums_per_item = tile_m * tile_n // (items_m * items_n)
    if sums_per_item > 64:  # few items fit the registers, so a part-filled unit is slow
        waves = round_up(waves, _ITEMS_TO_HIDE_LATENCY // (items_m * items_n))
    # Filling the pipeline and storing the sums: the fewer groups fit a unit, the less is hidden.
    steps = product.k / split + 16 + sums_per_item / 6
    loads = (items_m / tile_m + items_n / tile_n) + 5 * (1 / tile_m + 1 / tile_n)
    idleness = max(1.0, _ITEMS_TO_HIDE_LATENCY / (waves * items_m * items_n)) ** 0.5
    cost = waves * tile_m * tile_n * steps * (1 + loads) * idleness
    if items_m * items_n > 128:  # more items wait at each barrier
        cost *= 1.05
    if split > 1:
        sums = product.batch * product.m * product.n * split
        cost += _LAUNCH_COST + _PARTIAL_SUM_COST * sums / device.compute_units
    return float(cost)
