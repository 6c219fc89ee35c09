"""Tiles in local memory for GPUs, squares in registers for CPUs: see transpose.h."""

from collections.abc import Mapping

from tuner.definition import (
    Algorithm,
    Buffer,
    Config,
    Device,
    Parameter,
    Plan,
    Rule,
    Scalar,
    Shape,
    Step,
    defines,
    load_source,
)

from ..shared.common import (
    RELAX_WORKGROUP_SIZE,
    aligned_width,
    ceil_div,
    sizes_to_cover,
    with_offset,
)
from .layout import Side, sides

_ALONG_DST = Parameter("ALONG_DST", (0, 1), 1, "consecutive tiles follow rows of dst (1) or src")


def _parts(shape: Shape) -> int:
    return 2 if shape.dtype.kind == "c" else 1


def _real_bytes(shape: Shape) -> int:
    return max(4, shape.dtype.itemsize // _parts(shape))


def _tile_count(shape: Shape, edge: int) -> int:
    dst = sides(shape)[1]
    return int(shape.batch * ceil_div(dst.rows, edge) * ceil_div(dst.cols, edge))


def _plan(file: str, values: Mapping[str, int], shape: Shape, items: int, group: int) -> Plan:
    src, dst = sides(shape)
    constants = {
        "PRECISION": 8 * shape.dtype.itemsize // _parts(shape),
        "PARTS": _parts(shape),
        "ROWS": src.rows,
        "COLS": src.cols,
        "DST_ROWS": dst.rows,
        "DST_COLS": dst.cols,
        "BATCH": shape.batch,
        "LISTED": shape.listed,
        "CONJUGATE": shape.conjugate,
        "UPPER": shape.triangle == "upper",
        "LOWER": shape.triangle == "lower",
    }
    for name, side in (("SRC", src), ("DST", dst)):
        constants |= {f"{name}_LD": side.ld, f"{name}_STRIDE": side.stride}
    factors = [Scalar(name, f"float{8 * _real_bytes(shape)}") for name in ("alpha", "alpha_imag")]
    offsets = [Buffer("offsets")] if shape.listed else []
    args: list[Buffer | Scalar] = [*with_offset("src"), *with_offset("dst"), *factors, *offsets]
    options = defines({**values, **constants})
    return Plan([Step(load_source(file), "transpose_pad", args, [items], [group], options)])


def _width(shape: Shape, side: Side, most: int) -> int:
    return aligned_width(shape, most, side.cols, side.ld, side.stride)


def _widths(shape: Shape, device: Device) -> list[int]:
    widest = max(_width(shape, side, 4) for side in sides(shape))
    return [width for width in (1, 2, 4) if width <= widest]


def _tiled_plan(c: Config, shape: Shape, device: Device) -> Plan:
    src, dst = sides(shape)
    stores = c.PADTRA_VW if shape.triangle == "full" else 1
    reals = {
        "SRC_REALS": _width(shape, src, c.PADTRA_VW) * _parts(shape),
        "DST_REALS": _width(shape, dst, stores) * _parts(shape),
    }
    group = c.PADTRA_TILE**2
    items = _tile_count(shape, c.PADTRA_TILE * c.PADTRA_WPT) * group
    return _plan("transpose_tiled.cl", {**c, **reals}, shape, items, group)


def _tile_fits(c: Config, shape: Shape, device: Device) -> bool:
    edge: int = c.PADTRA_TILE * c.PADTRA_WPT
    element = _parts(shape) * _real_bytes(shape)
    return bool(edge * (edge + c.PADTRA_PAD) * element <= device.local_mem_bytes)


def _tiled_starts(shape: Shape, device: Device) -> list[dict[str, int]]:
    dst = sides(shape)[1]

    def suits(edge: int) -> bool:
        """Enough tiles to fill the device, and none of them mostly empty."""
        count = _tile_count(shape, edge)
        is_full = count * edge**2 <= 2 * shape.batch * dst.rows * dst.cols
        return is_full and count >= 2 * device.compute_units

    tiles = [(16, 4), (32, 2), (16, 2), (8, 4), (8, 2)]
    return [
        {"PADTRA_TILE": tile, "PADTRA_WPT": each, "PADTRA_VW": width, "ALONG_DST": along}
        for tile, each in [pair for pair in tiles if suits(pair[0] * pair[1])][:3] or tiles[-1:]
        for width in (4, 1)
        for along in (1, 0)
    ]


TILED = Algorithm(
    name="tiled",
    parameters=[
        Parameter("PADTRA_TILE", (1, 4, 8, 16, 32), 8, "the work-group is this, squared"),
        Parameter("PADTRA_WPT", (1, 2, 4, 8), 2, "an item moves this many elements, squared"),
        Parameter("PADTRA_PAD", (0, 1), 1, "spare elements in each row of local memory"),
        Parameter("PADTRA_VW", _widths, 1, "elements in one load or store"),
        _ALONG_DST,
        RELAX_WORKGROUP_SIZE,
    ],
    rules=[
        Rule(
            "group_fits",
            lambda c, s, d: d.fits_group(c.PADTRA_TILE**2),
            "the device can launch the work-group",
        ),
        Rule(
            "whole_vectors",
            lambda c, s, d: min(c.PADTRA_WPT**2, c.PADTRA_TILE * c.PADTRA_WPT) >= c.PADTRA_VW,
            "an item's share and a tile's row both hold whole vectors",
        ),
        Rule("tile_fits", _tile_fits, "the tile fits in local memory"),
    ],
    plan=_tiled_plan,
    starts=_tiled_starts,
    suits=lambda shape, device: not device.is_cpu,
)


def _edges(shape: Shape, device: Device) -> list[int]:
    dst = sides(shape)[1]
    return sizes_to_cover((16, 32, 64, 128, 256), max(dst.rows, dst.cols))


def _blocks_starts(shape: Shape, device: Device) -> list[dict[str, int]]:
    dst = sides(shape)[1]
    width = min(device.vector_bytes // _real_bytes(shape), min(dst.rows, dst.cols) * _parts(shape))
    return [
        {"PADTRA_WPT": edge, "PADTRA_VW": width, "ALONG_DST": along}
        for edge in (64, 128, 32)
        for along in (1, 0)
    ]


BLOCKS = Algorithm(
    name="blocks",
    parameters=[
        Parameter("PADTRA_WPT", _edges, 64, "the edge of an item's tile"),
        Parameter("PADTRA_VW", (4, 8, 16), 8, "real numbers in one vector"),
        Parameter("GROUP", (1, 4, 16), 1, "items in a work-group"),
        _ALONG_DST,
        RELAX_WORKGROUP_SIZE,
    ],
    rules=[
        Rule(
            "group_fits",
            lambda c, s, d: d.fits_group(c.GROUP),
            "the device can launch the work-group",
        )
    ],
    plan=lambda c, shape, device: _plan(
        "transpose_blocks.cl", {**c}, shape, _tile_count(shape, c.PADTRA_WPT), c.GROUP
    ),
    starts=_blocks_starts,
    suits=lambda shape, device: device.is_cpu,
)
