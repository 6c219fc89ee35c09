"""How a product is cut up for Hopper's matrix units, and what its work-groups need."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from tuner.definition import Argument, Config, Device, Parameter, Rule, Shape

from .common import are_aligned, ceil_div, scratch_fits
from .warps import FORMATS, REGISTER_FILE, Format

TILE_COLUMNS = tuple(range(16, 257, 16))
TILE_PARAMETERS = (
    Parameter("TEAMS", (1, 2, 3), 1, "teams of 128 items that multiply"),
    Parameter("BLOCKS", (1, 2), 1, "blocks of 64 rows that a team takes"),
    Parameter("TILE_N", TILE_COLUMNS, 64, "columns of a tile"),
    Parameter("RESIDENT", (1, 2), 1, "work-groups on each compute unit"),
)
SPLIT = Parameter("SPLIT", (1, 2, 3, 4, 8), 1, "work-groups that share a sum")
MOST_LINES = 256
_LEAST_SLOTS = 2
_MOST_SLOTS = 12
_MOST_STRIPS = 4
_CONVERTERS = 3  # warps that convert operands
# A compute unit's local memory, and what each work-group needs for the driver, maps and barriers.
_LOCAL_BYTES = 226 << 10
_RESERVED_BYTES = 2 << 10
# A team's results leave through strips, or else through padded rows.
_STRIP_BYTES = 8 << 10
_ROWS_BYTES = 10 << 10
_OTHER_REGISTERS = 40

Start = dict[str, int | float | str]


class Side(NamedTuple):
    """An operand: the caller's array `name`, with `lines` in all that each run along K."""

    name: str
    lines: int
    tile_lines: int
    is_packed: bool
    is_whole: bool
    is_across: bool = False
    is_prepared: bool = False
    turns: int = 1
    halo: int = 0


@dataclass(frozen=True)
class Tiling:
    """A problem cut into `tiles`, whose sums each run through `passes` lines of `depth`."""

    c: Config
    sides: tuple[Side, Side]
    tiles: int
    depth: int
    passes: int
    width: int
    """Neighbouring results that can be stored at once."""
    result_bytes: int
    has_boxes: bool
    """Whether the copy engine can store the results, 16 rows at a time."""

    @cached_property
    def form(self) -> Format:
        return FORMATS[self.c.FORMAT]

    @property
    def line_rounds(self) -> int:
        return ceil_div(self.depth, 16 * self.form.unit)

    @property
    def rounds(self) -> int:
        return self.passes * self.line_rounds

    @property
    def partial_sums(self) -> int:
        c = self.c
        return int(c.SPLIT * tile_rows(c) * c.TILE_N) * self.tiles if c.SPLIT > 1 else 1

    def packed_words(self, side: Side) -> int:
        return side.lines * self.line_rounds * 32 * self.form.parts

    def converts(self, side: Side) -> bool:
        form = self.form
        return form.unit == 2 and not side.is_packed and (form.parts > 1 or side.is_across)

    @cached_property
    def converters(self) -> int:
        return _CONVERTERS if any(map(self.converts, self.sides)) else 0

    @property
    def items(self) -> int:
        return _items(self.c) + 32 * self.converters

    @property
    def register_limit(self) -> int:
        return _register_limit(self.c, self.items)

    @cached_property
    def slots(self) -> int:
        room = self._room - self.c.TEAMS * (_STRIP_BYTES if self._has_strips else _ROWS_BYTES)
        return next((n for n in range(_MOST_SLOTS, 0, -1) if self._ring_bytes(n) <= room), 0)

    @property
    def strips(self) -> int:
        """They take the local memory that the ring leaves."""
        if not self._has_strips:
            return 0
        room = self._room - self._ring_bytes(self.slots)
        return int(min(_MOST_STRIPS, room // (self.c.TEAMS * _STRIP_BYTES)))

    @property
    def _has_strips(self) -> bool:
        c = self.c
        return bool(self.has_boxes and c.SPLIT == 1 and c.TILE_N * self.result_bytes % 128 == 0)

    @property
    def _room(self) -> int:
        return int(_LOCAL_BYTES // self.c.RESIDENT - _RESERVED_BYTES)

    def _ring_bytes(self, slots: int) -> int:
        lines = ((ceil_div(slots - 1, s.turns) + 1) * (s.tile_lines + s.halo) for s in self.sides)
        return 128 * self.form.parts * sum(lines)


@dataclass(frozen=True)
class Family:
    """What a kernel file adds to the product."""

    file: str
    tiling: Callable[[Config, Shape], Tiling]
    macros: Callable[[Config, Shape], Mapping[str, Any]]
    result: Callable[[Shape], Sequence[Argument]]
    takes: Callable[[Shape], bool] = lambda shape: True
    suits: Callable[[Shape], bool] = lambda shape: True
    parameters: Sequence[Parameter] = ()
    rules: Sequence[Rule] = ()
    own_values: Callable[[Config, Shape], Sequence[Start]] = lambda c, shape: [{}]
    """The best values of `parameters` for the others in `c`."""


def tile_rows(c: Config) -> int:
    return int(64 * c.BLOCKS * c.TEAMS)


def is_packed(c: Config, side: str, is_readable: object) -> bool:
    """`is_readable` says if the copy engine can read side A or B as it lies."""
    return bool(c[f"PACK_{side}"] or c.FORMAT == "bf16x3" or not is_readable)


def packings(shape: Shape, device: Device) -> tuple[int, ...]:
    """Packing only saves converting in the main loop, which 16-bit operands never need."""
    return (0, 1) if shape.precision in ("fp32", "tf32") else (0,)


def are_plain_rows(shape: Shape, columns: int) -> bool:
    """Whether the result's rows are aligned at both ends, and have no residual."""
    return are_aligned(shape, columns) and not shape.residual


def _items(c: Config) -> int:
    return int(128 * c.TEAMS + 32)


def _register_limit(c: Config, items: int) -> int:
    """Warps are shared among four schedulers, each with a quarter of the registers."""
    return min(255, REGISTER_FILE // (128 * ceil_div(c.RESIDENT * items, 128)) // 8 * 8)


def _group_fits(c: Config, items: int, device: Device) -> bool:
    sums = c.BLOCKS * c.TILE_N // 2 * FORMATS[c.FORMAT].parts
    return bool(sums + _OTHER_REGISTERS <= _register_limit(c, items)) and device.fits_group(items)


TILE_RULES = [
    Rule("rows", lambda c, s, d: tile_rows(c) <= MOST_LINES, "one copy moves at most 256 lines"),
    Rule(
        "work_group",
        lambda c, s, d: _group_fits(c, _items(c), d),
        "the teams fit the device, and their sums its registers",
    ),
]


def tiling_rules(family: Family) -> list[Rule]:
    """Those that follow `TILE_RULES`, and depend on the problem."""

    def fits(c: Config, shape: Shape, device: Device) -> bool:
        tiling = family.tiling(c, shape)
        words = [tiling.packed_words(side) for side in tiling.sides if side.is_packed]
        return (
            tiling.slots >= _LEAST_SLOTS
            and _group_fits(c, tiling.items, device)
            and all(scratch_fits(device, 2 * each, 2) for each in (*words, tiling.partial_sums))
        )

    def is_cut_well(c: Config, shape: Shape, device: Device) -> bool:
        tiling = family.tiling(c, shape)
        turns = max(side.turns for side in tiling.sides)
        return bool(c.SPLIT == 1 or tiling.rounds >= c.SPLIT * turns) and _is_short(tiling, c.SPLIT)

    def split_helps(c: Config, shape: Shape, device: Device) -> bool:
        if c.SPLIT == 1:
            return True
        tiling = family.tiling(c, shape)
        return tiling.tiles < 2 * device.compute_units or not _is_short(tiling, 1)

    return [
        *family.rules,
        Rule("split", split_helps, "a sum is split only if the tiles are few", for_speed=True),
        Rule(
            "sum_length",
            is_cut_well,
            "each part of a sum has work, and is short enough for the units' rounding towards zero",
        ),
        Rule("memory", fits, "two rounds, the converting warps and the scratch buffers all fit"),
    ]


def _is_short(tiling: Tiling, split: int) -> bool:
    form = tiling.form
    return form.parts > 1 or bool(4 * tiling.rounds <= split * form.longest_sum)
