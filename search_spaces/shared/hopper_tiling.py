"""How a product is cut up for Hopper's matrix units, and what its work-groups need."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from tuner.definition import Argument, Config, Parameter, Rule, Shape

from .common import are_aligned, ceil_div
from .warps import FORMATS, MAX_REGISTERS, REGISTER_FILE, Format

MOST_LINES = 256
LEAST_HELPERS = 3
_MOST_SLOTS = 12
_MOST_STRIPS = 4
_CONVERTERS = 3  # warps that convert operands
# A compute unit's local memory, and what each work-group needs for the driver, maps and barriers.
_LOCAL_BYTES = 226 << 10
_RESERVED_BYTES = 2 << 10
# A team's results leave through strips, or else through padded rows, or straight from registers.
_STRIP_BYTES = 8 << 10
_ROWS_BYTES = 10 << 10
_DIRECT_BYTES = 512
# The registers of an item that copies, of one that converts, and of a team's beside its sums.
_COPYING_REGISTERS, _CONVERTING_REGISTERS, _OTHER_REGISTERS = 40, 64, 32
_MOST_REGISTERS = 232  # that a team asks for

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


class Feed(NamedTuple):
    """How warps bring A to local memory: see kernels/hopper/hopper_feeding.h."""

    buffer_bytes: int
    registers: int
    """Those of a feeding item."""
    warp_cycles: float
    """About what one warp would take to fill a buffer."""
    step_cycles: float
    """About what a warp takes to read and decode one step of 16 rows."""
    stores_along_m: bool
    held_words: int = 0
    """What an item keeps of each block, besides the rows that are being multiplied."""
    steps: int = 4
    sections: int = 1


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
    feed: Feed | None = None

    @cached_property
    def form(self) -> Format:
        return FORMATS[self.c.FORMAT]

    @property
    def split(self) -> int:
        return 1 if self.feed else int(self.c.SPLIT)

    @property
    def share(self) -> int:
        return int(self.c.SHARE)

    @property
    def line_rounds(self) -> int:
        return ceil_div(self.depth, 16 * self.form.unit)

    @property
    def rounds(self) -> int:
        return self.passes * self.line_rounds

    @property
    def cuts(self) -> int:
        """The parts into which a sum could be cut."""
        return self.rounds // max(side.turns for side in self.sides)

    def partial_sums(self, workers: int) -> int:
        """In floats. Work-groups that share tiles also have a flag for each warp."""
        tile = int(tile_rows(self.c) * self.c.TILE_N)
        if self.share > 1:
            return workers * (tile + 8 * int(self.c.TEAMS))
        return self.split * tile * self.tiles if self.split > 1 else 1

    def packed_words(self, side: Side) -> int:
        return side.lines * self.line_rounds * 32 * self.form.parts

    def converts(self, side: Side) -> bool:
        form, is_copied = self.form, not (self.feed and side is self.sides[0])
        is_plain = is_copied and form.unit == 2 and not side.is_packed
        return is_plain and (form.parts > 1 or side.is_across)

    @property
    def helpers(self) -> int:
        return int(self.c.HELPERS) if self.feed else LEAST_HELPERS

    @cached_property
    def converters(self) -> int:
        most = min(_CONVERTERS, self.helpers - bool(self.feed))
        return most if any(map(self.converts, self.sides)) else 0

    @property
    def feeders(self) -> int:
        return self.helpers - self.converters if self.feed else 0

    @property
    def items(self) -> int:
        return group_items(self.c, self.helpers)

    @cached_property
    def registers(self) -> "Registers":
        converting = _CONVERTING_REGISTERS if self.converters else _COPYING_REGISTERS
        return registers(
            self.c, self.helpers, max(converting, self.feed.registers if self.feed else 0)
        )

    @property
    def needed_registers(self) -> int:
        feed = self.feed
        rows = 4 * feed.steps * self.form.parts + feed.held_words if feed else 0
        return sum_registers(self.c) + int(self.c.BLOCKS) * rows

    @cached_property
    def slots(self) -> int:
        direct = self.feed and self.feed.stores_along_m
        outgoing = _STRIP_BYTES if self._has_strips else _DIRECT_BYTES if direct else _ROWS_BYTES
        room = self._room - self.c.TEAMS * outgoing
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
        is_whole = self.c.TILE_N * self.result_bytes % 128 == 0
        return bool(self.has_boxes and self.split == 1 and is_whole)

    @property
    def _room(self) -> int:
        return int(_LOCAL_BYTES // self.c.RESIDENT - _RESERVED_BYTES)

    def _ring_bytes(self, slots: int) -> int:
        a, b = (128 * self.form.parts * (side.tile_lines + side.halo) for side in self.sides)
        sizes = zip(self.sides, (self.feed.buffer_bytes if self.feed else a, b), strict=True)
        return sum((ceil_div(slots - 1, side.turns) + 1) * size for side, size in sizes)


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
    source: Callable[[Shape], Sequence[Argument]] | None = None
    """If it feeds A, the arguments that it does so from."""
    name: str = "hopper"


class Registers(NamedTuple):
    """Of an item at launch, and then of one in a team and of one in a helping warp."""

    launch: int
    team: int
    helper: int


def registers(c: Config, helpers: int = LEAST_HELPERS, need: int = _COPYING_REGISTERS) -> Registers:
    items = group_items(c, helpers)
    launch = min(MAX_REGISTERS, REGISTER_FILE // (c.RESIDENT * items) // 8 * 8)
    team = (launch * items - need * 32 * (helpers + 1)) // (128 * c.TEAMS) // 8 * 8
    return Registers(launch, max(launch, min(_MOST_REGISTERS, team)), need)


def sum_registers(c: Config) -> int:
    return int(c.BLOCKS * c.TILE_N // 2 * FORMATS[c.FORMAT].parts + _OTHER_REGISTERS)


def group_items(c: Config, helpers: int = LEAST_HELPERS) -> int:
    return int(128 * c.TEAMS + 32 * (1 + helpers))


def tile_rows(c: Config) -> int:
    return int(64 * c.BLOCKS * c.TEAMS)


def is_packed(c: Config, side: str, is_readable: object) -> bool:
    """`is_readable` says if the copy engine can read side A or B as it lies."""
    return bool(c[f"PACK_{side}"] or c.FORMAT == "bf16x3" or not is_readable)


def are_plain_rows(shape: Shape, columns: int) -> bool:
    """Whether the result's rows are aligned at both ends, and have no residual."""
    return are_aligned(shape, columns) and not shape.residual
