"""The parameters of gemm_image, their rules, and where the search starts."""

from collections.abc import Iterator

from tuner.definition import Config, Device, Parameter, Rule, Shape

from ..shared import subgroups
from ..shared.common import RELAX_WORKGROUP_SIZE
from .plan import B_FORMS, a_along_k, b_along_k, group_tile, largest_block

_MAX_COLUMNS = 8
_MAX_SUMS = 128
_MAX_A_VALUES = 64
_MAX_UNROLLED = 2048
_MAX_ITEMS = 512

PARAMETERS = (
    *subgroups.PARAMETERS,
    Parameter("TILE_M", (4, 8, 16, 32, 64), 8, "rows of a subgroup's tile"),
    Parameter("TILE_N", (4, 8, 16, 32, 64, 128, 256), 16, "columns of a subgroup's tile"),
    Parameter("TILE_K", (4, 8, 16, 32, 64), 16, "depth of one step"),
    Parameter("GROUP_M", (1, 2, 4, 8, 16), 1, "subgroups in a work-group along m"),
    Parameter("GROUP_N", (1, 2, 4), 1, "subgroups in a work-group along n"),
    Parameter(
        "B_FORM",
        lambda shape, device: B_FORMS if shape.trans_b else B_FORMS[:2],
        meaning="B is an image of scalars, one of 4-vectors, or stays in its buffer",
    ),
    Parameter("TURN_A", (0, 1), meaning="1 transposes A on the way to its image"),
    Parameter("TURN_B", (0, 1), meaning="1 transposes B on the way to its image"),
    RELAX_WORKGROUP_SIZE,
)


def _columns(c: Config) -> int:
    return int(c.TILE_N // c.SUBGROUP_SIZE)


def _a_values(c: Config) -> int:
    return int(c.TILE_M * c.TILE_K // c.SUBGROUP_SIZE)


def _items(c: Config) -> int:
    return int(c.GROUP_M * c.GROUP_N * c.SUBGROUP_SIZE)


def _group_fits(c: Config, shape: Shape, device: Device) -> bool:
    return _items(c) <= _MAX_ITEMS and device.fits_group(c.GROUP_N * c.SUBGROUP_SIZE, c.GROUP_M)


def _slots_fit(c: Config, shape: Shape, device: Device) -> bool:
    return subgroups.local_bytes(c, _items(c), _a_values(c)) <= device.local_mem_bytes


RULES = (
    *subgroups.RULES,
    Rule(
        "columns a lane",
        lambda c, shape, device: 1 <= _columns(c) <= _MAX_COLUMNS,
        f"TILE_N must be 1 to {_MAX_COLUMNS} times SUBGROUP_SIZE",
    ),
    Rule(
        "whole strips of A",
        lambda c, shape, device: (c.TILE_K if a_along_k(c, shape) else c.TILE_M) >= c.SUBGROUP_SIZE,
        "the tile's side along a row of A's image must be at least SUBGROUP_SIZE",
    ),
    Rule(
        "whole vectors of B",
        lambda c, shape, device: c.B_FORM != "vector" or b_along_k(c, shape) or _columns(c) >= 4,
        "vectors along n need TILE_N of at least 4 times SUBGROUP_SIZE",
    ),
    Rule(
        "buffer as it is",
        lambda c, shape, device: c.B_FORM != "buffer" or not c.TURN_B,
        "B cannot be transposed without a copy",
    ),
    Rule(
        "registers",
        lambda c, shape, device: (
            c.TILE_M * _columns(c) <= _MAX_SUMS and _a_values(c) <= _MAX_A_VALUES
        ),
        f"a lane holds at most {_MAX_SUMS} sums and {_MAX_A_VALUES} values of A",
    ),
    Rule(
        "code size",
        lambda c, shape, device: c.TILE_M * _columns(c) * c.TILE_K <= _MAX_UNROLLED,
        f"a step unrolls to at most {_MAX_UNROLLED} products",
    ),
    Rule("work-group", _group_fits, f"at most {_MAX_ITEMS} items, and within the device's limits"),
    Rule("local memory", _slots_fit, "the values that lanes share must fit local memory"),
    Rule(
        "image size",
        lambda c, shape, device: max(group_tile(c).values()) <= largest_block(device),
        "a work-group's tile must fit the largest image",
    ),
)

# Lanes, rows, columns a lane, depth, subgroups a work-group, whether A's image runs along k,
# and B's form.
_Start = tuple[int, int, int, int, int, bool, str]
_GPU: list[_Start] = [
    (16, 16, 4, 16, 8, True, "vector"),
    (16, 8, 4, 16, 8, True, "vector"),
    (8, 8, 8, 8, 16, True, "vector"),
    (32, 8, 8, 32, 4, True, "vector"),
    (4, 8, 8, 8, 16, True, "vector"),
    (16, 16, 2, 16, 4, True, "scalar"),
    (16, 16, 8, 8, 8, False, "vector"),
    (32, 32, 4, 8, 4, False, "vector"),
]
_CPU: list[_Start] = [
    (16, 32, 2, 16, 1, True, "scalar"),
    (16, 32, 4, 16, 1, True, "scalar"),
    (16, 16, 4, 16, 1, True, "scalar"),
    (16, 64, 2, 16, 1, True, "scalar"),
    (16, 32, 4, 8, 1, False, "vector"),
    (32, 32, 2, 8, 1, False, "scalar"),
    (8, 32, 4, 8, 1, True, "scalar"),
]
# OpenCV's fixed choice, then the least that a device can be asked for.
_LAST: list[_Start] = [(8, 32, 1, 8, 1, True, "scalar"), (4, 4, 1, 4, 1, True, "scalar")]


def starts(shape: Shape, device: Device) -> Iterator[dict[str, int | str]]:
    ranked = _CPU if device.is_cpu else _GPU
    for lanes, rows, columns, depth, count, along_k, form in ranked + _LAST:
        yield {
            "SUBGROUP_BODY": subgroups.default_body(device),
            "SUBGROUP_SIZE": lanes,
            "TILE_M": rows,
            "TILE_N": lanes * columns,
            "TILE_K": depth,
            "GROUP_M": count,
            "B_FORM": form,
            "TURN_A": int(along_k == bool(shape.trans_a)),
            "TURN_B": shape.trans_b,
        }
