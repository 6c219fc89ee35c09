"""The parameters and rules of the products on Hopper's matrix units."""

from tuner.definition import Config, Device, Parameter, Rule, Shape

from .common import scratch_fits
from .hopper_tiling import (
    LEAST_HELPERS,
    MOST_LINES,
    Family,
    Tiling,
    group_items,
    registers,
    sum_registers,
    tile_rows,
)
from .warps import has_units

TILE_COLUMNS = tuple(range(16, 257, 16))
TILE_PARAMETERS = (
    Parameter("TEAMS", (1, 2, 3), 1, "teams of 128 items that multiply"),
    Parameter("BLOCKS", (1, 2), 1, "blocks of 64 rows that a team takes"),
    Parameter("TILE_N", TILE_COLUMNS, 64, "columns of a tile"),
    Parameter("RESIDENT", (1, 2), 1, "work-groups on each compute unit"),
)
SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 32)
SHARES = (1, 2, 3, 4, 6, 8)
HELPERS = (LEAST_HELPERS, 7)
_LEAST_SLOTS = 2
_BESIDE_AN_INSTRUCTION = 32  # registers. The assembler wants these and its sums at launch.
_MOST_SHARED_CUTS = 1 << 14  # beyond this, a work-group's place among them would overflow


def is_hopper(device: Device) -> bool:
    return has_units(device) and device.architecture == "SM9.0"


def packings(shape: Shape, device: Device) -> tuple[int, ...]:
    """Packing only saves converting in the main loop, which 16-bit operands never need."""
    return (0, 1) if shape.precision in ("fp32", "tf32") else (0,)


def parameters(family: Family) -> list[Parameter]:
    """Those beside `FORMAT`."""
    split = Parameter("SPLIT", SPLITS, 1, "work-groups that share each sum, in a second launch")
    helpers = Parameter("HELPERS", HELPERS, LEAST_HELPERS, "warps that feed and convert operands")
    return [
        *TILE_PARAMETERS,
        helpers if family.source else split,
        Parameter("SHARE", SHARES, 1, "most that share a sum of the last wave", is_optional=True),
        *(
            Parameter(f"PACK_{name}", packings, 0, f"1 packs {name} even where it need not")
            for name in ("B" if family.source else "AB")
        ),
        *family.parameters,
    ]


TILE_RULES = [
    Rule("rows", lambda c, s, d: tile_rows(c) <= MOST_LINES, "one copy moves at most 256 lines"),
    Rule(
        "work_group",
        lambda c, s, d: sum_registers(c) <= registers(c).team and d.fits_group(group_items(c)),
        "the teams fit the device, and their sums its registers",
    ),
]


def tiling_rules(family: Family) -> list[Rule]:
    """Those that follow `TILE_RULES`, and depend on the problem."""
    checks = (
        ("split", _split_helps, "a sum is split only if the tiles are few"),
        ("share", _share_helps, "sums are shared only in a part-filled wave"),
        (
            "sum_length",
            _is_cut_well,
            "each part of a sum has work, and is short enough for the units' rounding towards zero",
        ),
        ("memory", _fits, "two rounds, the helping warps and the scratch buffers all fit"),
    )
    return [
        *family.rules,
        *(
            Rule(
                name,
                lambda c, s, d, holds=holds: holds(family.tiling(c, s), d),  # type: ignore[misc]
                reason,
                for_speed=holds in (_split_helps, _share_helps),
            )
            for name, holds, reason in checks
        ),
    ]


def workers(c: Config, device: Device) -> int:
    return int(c.RESIDENT * device.compute_units)


def _split_helps(tiling: Tiling, device: Device) -> bool:
    is_sparse = tiling.tiles * tiling.split <= 16 * device.compute_units
    is_few = is_sparse and tiling.tiles < 2 * device.compute_units
    return tiling.split == 1 or is_few or not _is_short(tiling, 1)


def _share_helps(tiling: Tiling, device: Device) -> bool:
    if tiling.share == 1:
        return True
    count = workers(tiling.c, device)
    left, fewer = tiling.tiles % count, SHARES[SHARES.index(tiling.share) - 1]
    return bool(0 < left * fewer < count and fewer < tiling.cuts and tiling.tiles < 8 * count)


def _is_cut_well(tiling: Tiling, device: Device) -> bool:
    if tiling.share > 1 and (tiling.split > 1 or tiling.cuts > _MOST_SHARED_CUTS):
        return False
    return bool(tiling.split == 1 or tiling.cuts >= tiling.split) and _is_short(
        tiling, tiling.split
    )


def _is_short(tiling: Tiling, split: int) -> bool:
    form = tiling.form
    return form.parts > 1 or bool(4 * tiling.rounds <= split * form.longest_sum)


def _fits(tiling: Tiling, device: Device) -> bool:
    words = [tiling.packed_words(side) for side in tiling.sides if side.is_packed]
    words.append(tiling.partial_sums(workers(tiling.c, device)))
    launch, team, helper = tiling.registers
    # The plain body keeps one fed buffer in the local memory that the device reports.
    buffer = tiling.feed.buffer_bytes if tiling.feed and not is_hopper(device) else 0
    # Two resident work-groups that convert in a ring of two have made an H100 and an H200 fault.
    is_crowded = tiling.converters > 0 and tiling.c.RESIDENT > 1
    return (
        tiling.slots >= _LEAST_SLOTS + is_crowded
        and helper <= launch
        and tiling.needed_registers <= team
        and tiling.sides[1].tile_lines // 2 + _BESIDE_AN_INSTRUCTION <= launch
        and buffer <= device.local_mem_bytes
        and device.fits_group(tiling.items)
        and all(scratch_fits(device, 2 * each, 2) for each in words)
    )
