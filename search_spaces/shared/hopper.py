"""Parameters, rules and launches for kernels built on kernels/common/hopper_product.h."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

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
    prelude,
)

from .common import ceil_div, precision_define, register_option, round_up, scratch_fits, with_offset
from .warps import FORMATS, REGISTER_FILE, Format, format_parameter, formats, offered

TILE_COLUMNS = tuple(range(16, 257, 16))
_TEAMS, _BLOCKS, _RESIDENT, _SPLITS = (1, 2, 3), (1, 2), (1, 2), (1, 2, 3, 4, 8)
_MOST_LINES, _LEAST_SLOTS, _MOST_SLOTS = 256, 2, 12
_PACK_ITEMS = 256
# What a compute unit has for work-groups; each needs some for the driver, its maps and barriers.
_LOCAL_BYTES, _RESERVED_BYTES, _STRIP_BYTES = 226 << 10, 2 << 10, 10 << 10
_OTHER_REGISTERS = 40
# Clock cycles, and the bytes that one compute unit moves in one.
_LATENCY, _TILE_OVERHEAD, _LAUNCH = 1400, 900, 5000
_CACHE_BYTES, _STORED_BYTES, _MEMORY_BYTES = 36, 20, 12
_STARTS = 16

Start = dict[str, int | str]


@dataclass(frozen=True)
class Side:
    """An operand: the caller's array `name`, with `lines` in all that each run along K."""

    name: str
    lines: int
    is_readable: bool
    """Whether the copy engine can read it as it lies, if its type suits."""
    is_whole: bool
    is_across: bool = False
    is_prepared: bool = False

    def is_packed(self, form: Format) -> bool:
        return form.parts > 1 or not self.is_readable


@dataclass(frozen=True)
class Tiling:
    """A problem cut into `tiles`, whose sums each run through `passes` lines of `depth`."""

    sides: tuple[Side, Side]
    tiles: int
    depth: int
    passes: int
    width: int
    """Neighbouring results that can be stored at once."""

    def line_rounds(self, form: Format) -> int:
        return ceil_div(self.depth, 16 * form.unit)

    def rounds(self, form: Format) -> int:
        return self.passes * self.line_rounds(form)

    def packed_words(self, side: Side, form: Format) -> int:
        return side.lines * self.line_rounds(form) * 32 * form.parts


@dataclass(frozen=True)
class Family:
    """What a kernel file adds to the product."""

    file: str
    tiling: Callable[[Config, Shape], Tiling]
    macros: Callable[[Shape], Mapping[str, Any]]
    result: Callable[[Shape], Sequence[Argument]]
    takes: Callable[[Shape], bool] = lambda shape: True
    suits: Callable[[Shape], bool] = lambda shape: True
    parameters: Sequence[Parameter] = ()
    rules: Sequence[Rule] = ()
    own_values: Callable[[Config, Shape], Start] = lambda c, shape: {}
    """The best values of `parameters` for the others in `c`."""


def is_hopper(device: Device) -> bool:
    return device.has("ptx") and device.architecture == "SM9.0"


def tile_rows(c: Config) -> int:
    return int(64 * c.BLOCKS * c.TEAMS)


def hopper_algorithm(family: Family) -> Algorithm:
    def starts(shape: Shape, device: Device) -> Iterator[Start]:
        quickest, *others = formats(shape)
        yield from _ranked(family, quickest, shape, device)
        for name in others:
            yield from _ranked(family, name, shape, device)[:2]

    return Algorithm(
        name="hopper",
        parameters=[
            format_parameter(),
            Parameter("TEAMS", _TEAMS, 1, "teams of 128 items that multiply"),
            Parameter("BLOCKS", _BLOCKS, 1, "blocks of 64 rows that a team takes"),
            Parameter("TILE_N", TILE_COLUMNS, 64, "columns of a tile"),
            Parameter("RESIDENT", _RESIDENT, 1, "work-groups on each compute unit"),
            Parameter("SPLIT", _SPLITS, 1, "work-groups that share a sum"),
            *family.parameters,
        ],
        rules=[*_TILE_RULES, *family.rules, *_problem_rules(family)],
        plan=lambda c, shape, device: _plan(family, c, shape, device),
        starts=starts,
        adapt=lambda c, shape, device: _ranked(family, c.FORMAT, shape, device),
        offered=lambda shape, device: family.takes(shape) and offered(shape, device),
        suits=lambda shape, device: is_hopper(device) and family.suits(shape),
        portable=False,
    )


def _items(c: Config) -> int:
    return int(128 * c.TEAMS + 32)


def _slots(c: Config) -> int:
    room = _LOCAL_BYTES // c.RESIDENT - _RESERVED_BYTES - c.TEAMS * _STRIP_BYTES
    return int(
        min(_MOST_SLOTS, room // (128 * FORMATS[c.FORMAT].parts * (tile_rows(c) + c.TILE_N)))
    )


def _register_limit(c: Config) -> int:
    """A quarter of the registers serves each fourth warp."""
    return min(255, REGISTER_FILE // (128 * ceil_div(c.RESIDENT * _items(c), 128)) // 8 * 8)


def _sums_fit(c: Config, shape: Shape, device: Device) -> bool:
    sums = c.BLOCKS * c.TILE_N // 2 * FORMATS[c.FORMAT].parts
    return bool(sums + _OTHER_REGISTERS <= _register_limit(c))


_TILE_RULES = [
    Rule("work_group", lambda c, s, d: d.fits_group(_items(c)), "the teams fit the device"),
    Rule("rows", lambda c, s, d: tile_rows(c) <= _MOST_LINES, "one copy moves at most 256 lines"),
    Rule("registers", _sums_fit, "the sums fit in registers"),
    Rule("ring", lambda c, s, d: _slots(c) >= _LEAST_SLOTS, "two rounds fit in local memory"),
]


def _problem_rules(family: Family) -> list[Rule]:
    def is_short(c: Config, shape: Shape, device: Device) -> bool:
        form = FORMATS[c.FORMAT]
        steps = 4 * family.tiling(c, shape).rounds(form)
        return form.parts > 1 or bool(steps <= c.SPLIT * form.longest_sum)

    def split_helps(c: Config, shape: Shape, device: Device) -> bool:
        tiling, form = family.tiling(c, shape), FORMATS[c.FORMAT]
        is_needed = form.parts == 1 and 4 * tiling.rounds(form) > form.longest_sum
        return bool(c.SPLIT == 1 or tiling.tiles < 2 * device.compute_units or is_needed)

    def parts_have_work(c: Config, shape: Shape, device: Device) -> bool:
        return bool(c.SPLIT == 1 or family.tiling(c, shape).rounds(FORMATS[c.FORMAT]) >= c.SPLIT)

    def copies_fit(c: Config, shape: Shape, device: Device) -> bool:
        tiling, form = family.tiling(c, shape), FORMATS[c.FORMAT]
        words = [tiling.packed_words(side, form) for side in tiling.sides if side.is_packed(form)]
        halves = (2 * each for each in (*words, _partial_sums(c, tiling)))
        return all(scratch_fits(device, each, 2) for each in halves)

    return [
        Rule("sum_length", is_short, "a sum is short enough for the units' rounding towards zero"),
        Rule("parts", parts_have_work, "each part of a split sum has a round"),
        Rule("split", split_helps, "a sum is split only if the tiles are few", for_speed=True),
        Rule("copies", copies_fit, "the packed operands and partial sums fit in device memory"),
    ]


def _partial_sums(c: Config, tiling: Tiling) -> int:
    return int(c.SPLIT * tile_rows(c) * c.TILE_N) * tiling.tiles if c.SPLIT > 1 else 1


def _plan(family: Family, c: Config, shape: Shape, device: Device) -> Plan:
    tiling, form = family.tiling(c, shape), FORMATS[c.FORMAT]
    sides = dict(zip("ab", tiling.sides, strict=True))
    packed = {name: side for name, side in sides.items() if side.is_packed(form)}
    together = len(packed) == 2 and not any(side.is_prepared for side in tiling.sides)
    values = {**c, **family.macros(shape)} | precision_define(shape)
    values |= {"SLOTS": _slots(c), "C_WIDTH": tiling.width, "PACK_TOGETHER": together}
    for name, side in sides.items():
        values[f"PACK_{name.upper()}"] = name in packed
        values[f"{name.upper()}_WHOLE"] = side.is_whole
        values[f"{name.upper()}_ACROSS"] = side.is_across and name not in packed
    values["PTX"] = is_hopper(device)
    options = defines(values)
    if is_hopper(device):
        options += defines({"PTX_TARGET": "sm_90a"}) + register_option(_register_limit(c))
    source = prelude(_sum_operands(c.TILE_N // 2)) + load_source(family.file)

    def step(entry: str, args: Iterable[Argument], items: int, once: bool = False) -> Step:
        return Step(source, f"hopper_{entry}", [*args], [items], [_PACK_ITEMS], options, once)

    copies = {
        n: Scratch(f"packed_{n}", 4 * tiling.packed_words(s, form)) for n, s in packed.items()
    }
    steps = []
    for names in ["ab"] if together else packed:
        args = (arg for n in names for arg in (*with_offset(sides[n].name), copies[n]))
        runs = (round_up(sides[n].lines, 16) * 8 * tiling.line_rounds(form) for n in names)
        items = sum(round_up(each, _PACK_ITEMS) for each in runs)
        steps.append(step(f"pack_{names}", args, items, sides[names[0]].is_prepared))

    groups, partial = c.RESIDENT * device.compute_units, _partial_sums(c, tiling)
    operands: list[Argument] = []
    for name, side in sides.items():
        operands += (
            (copies[name], Constant("int32", [0])) if name in packed else with_offset(side.name)
        )
    result = Scratch("partial_sums", 4 * partial), *family.result(shape)
    operands += Scratch("tensor_maps", 256 * groups + 128), *result
    steps.append(
        Step(source, "hopper_product", operands, [groups * _items(c)], [_items(c)], options)
    )
    if c.SPLIT > 1:
        steps.append(step("reduce", result, partial // (c.SPLIT * tiling.width)))
    return Plan(steps, ("ptx",) if is_hopper(device) else ())


def _sum_operands(count: int) -> dict[str, str]:
    slots = ", ".join(f"%{at}" for at in range(count))
    return {
        "SUM_OPERANDS(sums)": ", ".join(f'"+f"(sums[{at}])' for at in range(count)),
        "SUM_SLOTS": f'"{{{slots}}}, %{count}, %{count + 1}"',
        "KEEP_SLOT": f'"%{count + 2}"',
    }


def _ranked(family: Family, name: str, shape: Shape, device: Device) -> list[Start]:
    """By a rough model, which the search corrects."""
    rules, found = [*family.rules, *_problem_rules(family)], []
    for teams, blocks, columns, resident in itertools.product(
        _TEAMS, _BLOCKS, TILE_COLUMNS, _RESIDENT
    ):
        tile: Start = {"FORMAT": name, "TEAMS": teams, "BLOCKS": blocks, "TILE_N": columns}
        tile["RESIDENT"] = resident
        if all(rule.holds(Config(tile), shape, device) for rule in _TILE_RULES):
            tile |= family.own_values(Config(tile), shape)
            for c in (Config(tile | {"SPLIT": split}) for split in _SPLITS):
                if all(rule.holds(c, shape, device) for rule in rules):
                    found.append((_cycles(c, family.tiling(c, shape), shape, device), {**c}))
    return [start for _, start in sorted(found, key=lambda each: each[0])[:_STARTS]]


def _cycles(c: Config, tiling: Tiling, shape: Shape, device: Device) -> float:
    form, rows, units = FORMATS[c.FORMAT], tile_rows(c), device.compute_units
    turns = ceil_div(tiling.tiles * c.SPLIT, units)
    together = min(c.RESIDENT, turns)
    # A narrow instruction waits for its operands, and a lone team for its own results.
    multiplying = form.products * rows / 16 * max(c.TILE_N / 2, 16 + c.TILE_N / 4)
    multiplying *= 1.3 if form.parts > 1 and c.TEAMS * together == 1 else 1
    lines = sum(map(min, (rows, c.TILE_N), (side.lines for side in tiling.sides)))
    copying = 128 * form.parts * lines / _CACHE_BYTES
    waiting = _LATENCY / (together * (_slots(c) - 2 + form.parts / 2))
    summing = (multiplying**4 + copying**4 + waiting**4) ** 0.25
    summing *= ceil_div(tiling.rounds(form), c.SPLIT)
    stored = rows * c.TILE_N * (4 if c.SPLIT > 1 else shape.dtype.itemsize)
    storing = _TILE_OVERHEAD + stored / _STORED_BYTES
    # One work-group stores its sums while the other multiplies.
    each = summing + storing if together == 1 else max(summing, storing) + min(summing, storing) / 3
    copied = [s for s in tiling.sides if s.is_packed(form) and not s.is_prepared]
    moved = sum(8 * tiling.packed_words(s, form) for s in copied) + 2 * _partial_sums(c, tiling)
    launches = bool(copied) + (c.SPLIT > 1)
    return float(turns * each + launches * _LAUNCH + moved / (_MEMORY_BYTES * units))
