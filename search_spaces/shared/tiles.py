"""Parameters, rules and launch sizes for kernels built on kernels/common/tile_product.h."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from tuner.definition import Config, Device, Parameter, Rule, Scratch, Shape, defines, surely

from .common import (
    RELAX_WORKGROUP_SIZE,
    ceil_div,
    precision_define,
    real_bytes,
    register_option,
    round_up,
    scratch_fits,
    sizes_to_cover,
)

TILES_M = (16, 32, 64, 128, 256)
TILES_N = (32, 64, 128, 256, 512)
DEPTHS = (4, 8, 16, 32)
SPLITS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 24, 32)
WHOLE_TILE = 32
MIN_ITEMS = 32
MAX_ITEMS = 256
_MIN_LOCAL_BYTES = 16384
_MAX_HELD = 40
_AUTOMATIC = 0
_PACK_BLOCK = 32


@dataclass(frozen=True)
class Product:
    """`batch` products of an m x k and a k x n matrix."""

    m: int
    n: int
    k: int
    batch: int = 1

    def tiles(self, tile_m: int, tile_n: int) -> int:
        return ceil_div(self.m, tile_m) * ceil_div(self.n, tile_n)


@dataclass(frozen=True)
class Loads:
    """How an operand is read: `width` elements at once, along K or else along M or N."""

    width: int
    along_k: bool = False


def offered(shape: Shape, device: Device) -> bool:
    return device.fits_group(MIN_ITEMS) and device.local_mem_bytes >= _MIN_LOCAL_BYTES


def splits(product: Product, device: Device) -> list[int]:
    """A split pays only where the tiles alone leave compute units idle at the end."""
    crowded = product.batch * product.tiles(128, 128) > 8 * device.compute_units
    return [split for split in SPLITS if split == 1 or (not crowded and 16 * split <= product.k)]


def parameters(
    product: Callable[[Shape], Product],
    depths: Callable[[Shape], Sequence[int]] = lambda shape: DEPTHS,
) -> list[Parameter]:
    loaders = (_AUTOMATIC, 8, 16, 32, 64, 128)
    return [
        Parameter("WGD", lambda s, d: sizes_to_cover(TILES_M, product(s).m), 16, "tile along M"),
        Parameter("WGD_N", lambda s, d: sizes_to_cover(TILES_N, product(s).n), 32, "tile along N"),
        Parameter("WGD_K", lambda s, d: depths(s), 8, "tile along K"),
        Parameter("MDIMCD", (2, 4, 8, 16, 32), 4, "work-group along M"),
        Parameter("NDIMCD", (4, 8, 16, 32, 64), 8, "work-group along N"),
        Parameter("MDIMAD", loaders[:-1], 0, "items along M while loading A; 0 fits the tile"),
        Parameter("NDIMBD", loaders, 0, "items along N while loading B; 0 fits the tile"),
        Parameter("VWMD", (1, 2, 4), 4, "vector width along M"),
        Parameter("VWND", (1, 2, 4), 4, "vector width along N"),
        Parameter("KWID", (1, 2, 4, 8, WHOLE_TILE), WHOLE_TILE, "unrolled steps of K; 32 is all"),
        Parameter("PADA", (0, 1), 0, "vectors of padding in A's local rows"),
        Parameter("PADB", (0, 1), 0, "vectors of padding in B's local rows"),
        Parameter("LANES_N", (4, 8, 16, 32), 8, "neighbouring items along N"),
        Parameter("SPLIT", lambda s, d: splits(product(s), d), 1, "work-groups that share a sum"),
        Parameter(
            "MAX_REGISTERS",
            lambda s, d: (0, 96, 128, 168, 255) if d.implementation == "NVIDIA" else (0,),
            meaning="NVIDIA's limit on registers; 0 leaves it to the compiler",
        ),
        RELAX_WORKGROUP_SIZE,
    ]


def rules(product: Callable[[Shape], Product]) -> list[Rule]:
    def partial_sums_fit(c: Config, s: Shape, d: Device) -> bool:
        return c.SPLIT == 1 or scratch_fits(d, _partial_sums(c, product(s)), real_bytes(s))

    return [
        Rule(
            "work_group",
            lambda c, s, d: MIN_ITEMS <= items(c) <= MAX_ITEMS and d.fits_group(items(c)),
            f"MDIMCD x NDIMCD is {MIN_ITEMS} to {MAX_ITEMS} items, within the device's limit",
        ),
        Rule(
            "rows_per_item",
            lambda c, s, d: c.VWMD <= c.WGD // c.MDIMCD <= 16,
            "an item has whole vectors along M, and at most 16 rows",
        ),
        Rule(
            "columns_per_item",
            lambda c, s, d: c.VWND <= c.WGD_N // c.NDIMCD <= 16,
            "an item has whole vectors along N, and at most 16 columns",
        ),
        Rule(
            "sums_per_item",
            lambda c, s, d: 8 <= _sums(c) <= 512 // real_bytes(s),
            "under 8 sums an item reuse too little, and over 512 bytes of them spill",
        ),
        Rule(
            "unroll",
            lambda c, s, d: c.KWID == WHOLE_TILE or (c.KWID < c.WGD_K and c.WGD_K % c.KWID == 0),
            "KWID divides WGD_K",
        ),
        Rule("lanes", lambda c, s, d: c.LANES_N <= c.NDIMCD, "LANES_N is at most NDIMCD"),
        Rule(
            "loading_a",
            lambda c, s, d: _loader_fits(c.MDIMAD, c.WGD // c.VWMD, c),
            "MDIMAD leaves no item idle",
        ),
        Rule(
            "loading_b",
            lambda c, s, d: _loader_fits(c.NDIMBD, c.WGD_N, c),
            "NDIMBD leaves no item idle",
        ),
        Rule(
            "prefetch",
            lambda c, s, d: _MAX_HELD * items(c) >= (c.WGD + c.WGD_N) * c.WGD_K,
            f"an item holds at most {_MAX_HELD} values of the next tiles",
        ),
        Rule(
            "local_memory",
            lambda c, s, d: _local_elements(c) * real_bytes(s) < d.local_mem_bytes,
            "two tiles of A and two of B fit in local memory",
        ),
        Rule(
            "register_limit",
            lambda c, s, d: (
                not c.MAX_REGISTERS or _sums(c) * real_bytes(s) // 4 + 40 <= c.MAX_REGISTERS
            ),
            "MAX_REGISTERS leaves 40 registers beside the sums",
        ),
        Rule(
            "split",
            lambda c, s, d: ceil_div(product(s).k, c.WGD_K) >= c.SPLIT,
            "each part of a split sum has a tile",
        ),
        Rule("partial_sums", partial_sums_fit, "the parts of a split sum fit in device memory"),
    ]


def items(c: Config) -> int:
    return int(c.MDIMCD * c.NDIMCD)


def options(
    c: Config, shape: Shape, product: Product, a: Loads, b: Loads, others: Mapping[str, object]
) -> tuple[str, ...]:
    """Build options for every parameter of `c`, for what the header needs, and for `others`."""
    values = {**c, **others} | precision_define(shape)
    registers = values.pop("MAX_REGISTERS")
    values |= {
        "WHOLE_K": surely(product.k % c.WGD_K == 0),
        "SIZE_M": product.m,
        "SIZE_N": product.n,
        "SIZE_K": product.k,
        "A_WIDTH": a.width,
        "A_ALONG_K": a.along_k,
        "B_WIDTH": b.width,
        "B_ALONG_K": b.along_k,
        "MDIMAD": c.MDIMAD or _best_loader(c, c.WGD, a),
        "NDIMBD": c.NDIMBD or _best_loader(c, c.WGD_N, b),
    }
    return defines(values) + register_option(registers)


def product_grid(c: Config, product: Product) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The global and local size for `tile_product`; the batch runs along the last axis."""
    return (product.tiles(c.WGD, c.WGD_N) * items(c), c.SPLIT, product.batch), (items(c), 1, 1)


def pack_grid(
    c: Config, depth: int, lines: int, copies: int
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """For tile_packing.h; `lines` is a whole number of tiles."""
    blocks = ceil_div(round_up(depth, c.WGD_K), _PACK_BLOCK) * ceil_div(lines, _PACK_BLOCK)
    return (blocks * items(c), 1, copies), (items(c), 1, 1)


def reduce_grid(c: Config, product: Product) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return (product.m * ceil_div(product.n, c.VWND), 1, product.batch), (items(c), 1, 1)


def partial_sums(c: Config, shape: Shape, product: Product) -> Scratch:
    return Scratch("partial_sums", _partial_sums(c, product) * real_bytes(shape))


def _partial_sums(c: Config, product: Product) -> int:
    return product.batch * int(c.SPLIT) * product.m * round_up(product.n, c.WGD_N)


def _sums(c: Config) -> int:
    return int(c.WGD * c.WGD_N // items(c))


def _local_elements(c: Config) -> int:
    pitches = (c.WGD + 4 * c.PADA, c.WGD_N + 4 * c.PADB)
    return int(2 * c.WGD_K * sum(pitches))


def _loader_fits(across: int, extent: int, c: Config) -> bool:
    return across == _AUTOMATIC or items(c) / c.WGD_K <= across <= min(extent, items(c))


def _best_loader(c: Config, extent: int, loads: Loads) -> int:
    """The items across a tile that need the fewest loads, and of those the best coalesced."""
    lines = extent if loads.along_k else extent // loads.width
    depth = c.WGD_K // loads.width if loads.along_k else c.WGD_K
    choices = [1 << power for power in range(items(c).bit_length())]
    return min(
        choices if loads.along_k else reversed(choices),
        key=lambda across: ceil_div(lines, across) * ceil_div(depth, items(c) // across),
    )
