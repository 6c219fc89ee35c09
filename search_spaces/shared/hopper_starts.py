"""Ranks the tilings for Hopper's matrix units by a rough model, which the search corrects."""

import itertools
from collections.abc import Iterator

from tuner.definition import Config, Device, Shape

from .common import ceil_div
from .hopper_tiling import (
    SPLIT,
    TILE_PARAMETERS,
    TILE_RULES,
    Family,
    Start,
    Tiling,
    packings,
    tile_rows,
    tiling_rules,
)

_STARTS = 16
_PROMISING = 24  # tilings that are also tried with packing
# Costs fitted on an H100.
_LATENCY = 2018  # cycles until a copy arrives
_ROUND = 115  # fixed cycles of each round
_LAUNCH = 7776  # cycles of each further launch
_NARROWEST = 31  # the least cost of an instruction, in columns
_CONVERTED_LINE = 8  # cycles to convert one line
# The bytes that one compute unit moves in a cycle.
_CACHE_BYTES = 83
_STORED_BYTES = 12  # of results that the items store
_SENT_BYTES = 14  # of results that the copy engine stores
_MEMORY_BYTES = 10


def ranked(family: Family, name: str, shape: Shape, device: Device) -> list[Start]:
    """The best tilings of one format. Only the promising tiles are tried with packing."""

    def best(starts: Iterator[Start], count: int) -> list[Start]:
        tilings = (family.tiling(Config(start), shape) for start in starts)
        order = sorted(tilings, key=lambda each: _cycles(each, device))
        valid = (t.c for t in order if all(rule.holds(t.c, shape, device) for rule in rules))
        return [{**c} for c in itertools.islice(valid, count)]

    def packed(start: Start) -> Iterator[Start]:
        sides = family.tiling(Config(start), shape).sides
        for a, b in itertools.product(*((0,) if s.is_packed else choices for s in sides)):
            yield start | {"PACK_A": a, "PACK_B": b}

    rules, choices = tiling_rules(family), packings(shape, device)
    promising = best(_unpacked(family, name, shape, device), _PROMISING)
    return best((each for start in promising for each in packed(start)), _STARTS)


def _unpacked(family: Family, name: str, shape: Shape, device: Device) -> Iterator[Start]:
    choices = {each.name: each.values_for(shape, device) for each in TILE_PARAMETERS}
    splits = SPLIT.values_for(shape, device)
    for values in itertools.product(*choices.values()):
        tile: Start = {"FORMAT": name, **dict(zip(choices, values, strict=True))}
        tile |= {"PACK_A": 0, "PACK_B": 0}
        if all(rule.holds(Config(tile), shape, device) for rule in TILE_RULES):
            for own, split in itertools.product(family.own_values(Config(tile), shape), splits):
                yield tile | own | {"SPLIT": split}


def _cycles(tiling: Tiling, device: Device) -> float:
    c, form, units = tiling.c, tiling.form, device.compute_units
    tasks = ceil_div(tiling.tiles * c.SPLIT, units)
    # A narrow instruction waits for its operands.
    columns = max(c.TILE_N / 2, _NARROWEST + c.TILE_N / 4)
    multiplying = _ROUND + form.products * tile_rows(c) / 16 * columns
    copying = converting = 0.0
    for side in tiling.sides:
        lines = (min(side.tile_lines, side.lines) + side.halo) / side.turns
        copying += 128 * lines * (form.parts if side.is_packed else 1) / _CACHE_BYTES
        if tiling.converts(side):
            converting += _CONVERTED_LINE * (side.tile_lines + side.halo) / side.turns
    waiting = _LATENCY / (min(c.RESIDENT, tasks) * max(1, tiling.slots - 1))
    limits = multiplying, copying, converting, waiting
    summing = sum(each**4 for each in limits) ** 0.25 * ceil_div(tiling.rounds, c.SPLIT)
    each_result = tiling.result_bytes / _SENT_BYTES if tiling.strips > 0 else 4 / _STORED_BYTES
    packed = [side for side in tiling.sides if side.is_packed and not side.is_prepared]
    moved = sum(4 * tiling.packed_words(side) * (1 + 1 / form.parts) for side in packed)
    moved += 2 * tiling.partial_sums
    launches = bool(packed) + (c.SPLIT > 1)
    task = summing + tile_rows(c) * c.TILE_N * each_result
    return float(tasks * task + launches * _LAUNCH + moved / (_MEMORY_BYTES * units))
