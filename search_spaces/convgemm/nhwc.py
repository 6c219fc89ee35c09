"""The algorithms that only channels-last has: see kernels/conv/convgemm_nhwc_*.cl."""

from collections.abc import Iterator

from tuner.definition import (
    Algorithm,
    Argument,
    Config,
    Constant,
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

from ..shared import blocks, tiles
from ..shared.common import (
    RELAX_WORKGROUP_SIZE,
    aligned_width,
    ceil_div,
    real_bytes,
    round_up,
    scratch_fits,
    sizes_to_cover,
    with_offset,
)
from ..shared.tile_starts import adapted_tiles, ranked_tiles
from ..shared.tiles import Loads, Product
from ..shared.windows import axes, is_nhwc, out_plane
from .layout import channels, filters, is_depthwise, macros, output_args

# A packed copy of the weights pays once each is used this often.
_WORTH_PACKING = 3072
_ITEMS_TO_HIDE_LATENCY = 512
_MAX_HELD_BYTES = 800


def _product(shape: Shape) -> Product:
    depth = channels(shape) * shape.r * shape.s
    return Product(shape.n * out_plane(shape), filters(shape), depth, shape.groups)


def _tiled_packed(c: Config, shape: Shape) -> int:
    product = _product(shape)
    return product.batch * round_up(product.k, c.WGD_K) * round_up(product.n, c.WGD_N)


def _tiled_plan(c: Config, shape: Shape, device: Device) -> Plan:
    product, source = _product(shape), load_source("convgemm_nhwc_tiled.cl")
    image = Loads(aligned_width(shape, 4, channels(shape)), along_k=True)
    weights = Loads(c.VWND) if c.PACK_B else Loads(aligned_width(shape, 4, product.k), along_k=True)
    values = macros(shape) | {"Y_WIDTH": aligned_width(shape, c.VWND, filters(shape))}
    options = tiles.options(c, shape, product, image, weights, values)
    steps, w, y = [], with_offset("w"), output_args(shape)
    packed = Scratch("packed_weights", _tiled_packed(c, shape) * shape.dtype.itemsize)
    if c.PACK_B:
        grid = tiles.pack_grid(c, product.k, round_up(product.n, c.WGD_N), product.batch)
        steps += [Step(source, "convgemm_pack", (*w, packed), *grid, options, bool(shape.prepared))]
    partial = tiles.partial_sums(c, shape, product)
    args: list[Argument] = [*with_offset("x")]
    args += (packed, Constant("int32", [0])) if c.PACK_B else w
    grid, result = tiles.product_grid(c, product), (partial,) if c.SPLIT > 1 else y
    steps += [Step(source, "convgemm_product", (*args, *result), *grid, options)]
    if c.SPLIT > 1:
        grid = tiles.reduce_grid(c, product)
        steps += [Step(source, "convgemm_reduce", (partial, *y), *grid, options)]
    return Plan(steps)


def _handling(shape: Shape, *, other: bool = False) -> dict[str, int]:
    packs = bool(shape.prepared or _product(shape).m >= _WORTH_PACKING) != other
    return {"PACK_B": int(packs), "PADA": 1, "PADB": int(not packs)}


def _tiled_starts(shape: Shape, device: Device) -> Iterator[dict[str, int]]:
    ranked = ranked_tiles(_product(shape), shape, device)
    yield from (tile | _handling(shape) | {"WGD_K": 16} for tile in ranked[:8])
    yield from (tile | _handling(shape) | {"WGD_K": 8} for tile in ranked[:4])
    yield from (tile | _handling(shape, other=True) | {"WGD_K": 16} for tile in ranked[:2])


_TILED = Algorithm(
    name="tiled_nhwc",
    parameters=[
        Parameter("PACK_B", (0, 1), 0, "1 repacks the weights first"),
        *tiles.parameters(_product),
    ],
    rules=[
        *tiles.rules(_product),
        Rule(
            "copies",
            lambda c, s, d: not c.PACK_B or scratch_fits(d, _tiled_packed(c, s), s.dtype.itemsize),
            "the packed weights fit in device memory",
        ),
    ],
    plan=_tiled_plan,
    starts=_tiled_starts,
    adapt=lambda c, s, d: (tile | _handling(s) for tile in adapted_tiles(c, _product(s), s, d)),
    offered=lambda shape, device: is_nhwc(shape) and tiles.offered(shape, device),
    suits=lambda shape, device: not device.is_cpu and not is_depthwise(shape),
)


def _panel_elements(shape: Shape, columns: int) -> int:
    product = _product(shape)
    return product.batch * round_up(product.n, columns) * product.k


def _vector_plan(c: Config, shape: Shape, device: Device) -> Plan:
    product, columns = _product(shape), c.VECTORS * c.VWND
    source = load_source("convgemm_nhwc_vector.cl")
    options = defines({**c, "PACK_DEPTH": blocks.PACK_DEPTH} | macros(shape))
    copies = (
        Scratch("packed_weights", _panel_elements(shape, columns) * real_bytes(shape)),
        Scratch("zeros", channels(shape) * shape.dtype.itemsize),
    )
    panels = ceil_div(product.n, columns)
    packing = (panels * ceil_div(product.k, blocks.PACK_DEPTH), product.batch), (1, 1), options
    launch = (panels * ceil_div(product.m, c.ROWS), product.batch), (c.GROUP, 1), options
    return Plan(
        [
            Step(
                source,
                "convgemm_pack",
                (*with_offset("w"), *copies),
                *packing,
                once=bool(shape.prepared),
            ),
            Step(source, "convgemm", (*with_offset("x"), *copies, *output_args(shape)), *launch),
        ]
    )


def _vector_starts(shape: Shape, device: Device) -> Iterator[dict[str, int]]:
    product = _product(shape)
    ranked = blocks.ranked_blocks(product.m, product.n, shape, device)
    # Neighbouring items should share the larger operand, which then passes the cache only once.
    order = int(product.n * product.k > shape.n * shape.h * shape.w * channels(shape))
    yield from (block | {"PIXELS_FIRST": order} for block in ranked[:6])
    for change in ({"PIXELS_FIRST": 1 - order}, {"PIXELS_FIRST": order, "KWID": 1}):
        yield from (block | change for block in ranked[:2])


_VECTOR = Algorithm(
    name="vector_nhwc",
    parameters=[
        *blocks.parameters(lambda shape: _product(shape).m),
        Parameter("PIXELS_FIRST", (0, 1), 1, "neighbouring items share filters (1) or pixels"),
        Parameter("KWID", (1, 2, 4), 2, "unrolled channels"),
    ],
    rules=blocks.rules(lambda shape: _product(shape).m),
    plan=_vector_plan,
    starts=_vector_starts,
    adapt=lambda c, shape, device: blocks.adapted_blocks(c, list(_vector_starts(shape, device))),
    offered=lambda shape, device: (
        is_nhwc(shape)
        and scratch_fits(device, _panel_elements(shape, 1) + _padding(shape), real_bytes(shape))
    ),
    suits=lambda shape, device: device.is_cpu and not is_depthwise(shape),
)


def _padding(shape: Shape) -> int:
    """The most elements that rounding the filters up to whole panels can add."""
    return int(shape.c * shape.r * shape.s * blocks.MAX_COLUMNS)


def _depthwise_widths(shape: Shape, device: Device) -> list[int]:
    widths = (1, 2, 4, 8, 16) if device.is_cpu else (1, 2, 4)
    return [width for width in widths if shape.k % width == 0][-3:]


def _depthwise_items(c: Config, shape: Shape) -> int:
    down, across = axes(shape)
    strips: int = shape.n * ceil_div(down.out, c.BAND) * ceil_div(across.out, c.COLUMNS)
    return strips * int(shape.k // c.VWND)


def _depthwise_plan(c: Config, shape: Shape, device: Device) -> Plan:
    aligned = aligned_width(shape, c.VWND) == c.VWND
    options = defines({**c, "ALIGNED": aligned} | macros(shape))
    args = (*with_offset("x"), *with_offset("w"), *output_args(shape))
    source, items = load_source("convgemm_nhwc_depthwise.cl"), _depthwise_items(c, shape)
    return Plan([Step(source, "convgemm_depthwise", args, [items], [c.GROUP], options)])


def _depthwise_starts(shape: Shape, device: Device) -> list[dict[str, int]]:
    """Wide vectors and large blocks first, as long as they leave the device enough items."""
    enough = device.compute_units * (8 if device.is_cpu else _ITEMS_TO_HIDE_LATENCY)
    starts = [
        {"VWND": width, "COLUMNS": columns, "BAND": band, "GROUP": 1 if device.is_cpu else 128}
        for width in _depthwise_widths(shape, device)[:-3:-1]
        for columns, band in ((4, 4), (2, 4), (4, 2), (2, 2), (4, 1), (2, 1), (1, 1))
    ]
    return sorted(starts, key=lambda start: -min(enough, _depthwise_items(Config(start), shape)))


def _block_fits(c: Config, shape: Shape, device: Device) -> bool:
    taps = shape.r * shape.s
    vectors = 2 * c.COLUMNS + (taps if taps <= 49 else 1)
    return bool(device.is_cpu or vectors * c.VWND * real_bytes(shape) <= _MAX_HELD_BYTES)


_DEPTHWISE = Algorithm(
    name="depthwise_nhwc",
    parameters=[
        Parameter("VWND", _depthwise_widths, meaning="filters in a vector"),
        Parameter(
            "COLUMNS",
            lambda s, d: sizes_to_cover((1, 2, 4, 7, 8), axes(s)[1].out),
            meaning="outputs of a row that share their loads",
        ),
        Parameter(
            "BAND",
            lambda s, d: sizes_to_cover((1, 2, 4, 7, 16), axes(s)[0].out),
            meaning="rows that an item takes in turn",
        ),
        Parameter(
            "GROUP",
            lambda s, d: [size for size in (1, 32, 64, 128, 256) if d.fits_group(size)],
            meaning="items of a work-group",
        ),
        RELAX_WORKGROUP_SIZE,
    ],
    rules=[Rule("registers", _block_fits, "on a GPU, the sums and weights fit in registers")],
    plan=_depthwise_plan,
    starts=_depthwise_starts,
    adapt=lambda c, shape, device: _depthwise_starts(shape, device),
    offered=lambda shape, device: is_nhwc(shape) and is_depthwise(shape),
)
NHWC = (_DEPTHWISE, _TILED, _VECTOR)
