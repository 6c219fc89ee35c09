"""Ranks the tilings for Hopper's matrix units by a rough model, which the search corrects."""

import itertools
from collections.abc import Iterable, Iterator

from tuner.definition import Config, Device, Shape

from .common import ceil_div
from .hopper_space import (
    HELPERS,
    SHARES,
    SPLITS,
    TILE_PARAMETERS,
    TILE_RULES,
    packings,
    tiling_rules,
    workers,
)
from .hopper_tiling import Family, Start, Tiling, tile_rows

_STARTS = 16
_PROMISING = 24  # tilings that are also tried with packing
# Costs fitted on an H100.
_LATENCY = 2018  # cycles until a copy arrives
_ROUND = 115  # fixed cycles of each round
_LAUNCH = 7776  # cycles of each further launch
_HANDOVER = 1500  # cycles until one work-group has another's sums
_NARROWEST = 31  # the least cost of an instruction, in columns
_CONVERTED_LINE = 8  # cycles to convert one line
_DRAIN = 150  # cycles for which a team that is fed leaves the units idle in each round
_LONE_READING = 1.5  # the time of a team's reading, over the time in which it issues instructions
# The bytes that one compute unit moves in a cycle.
_CACHE_BYTES = 83
_STORED_BYTES = 12  # of results that the items store
_SENT_BYTES = 14  # of results that the copy engine stores
_SHARED_BYTES = 30  # of sums that work-groups hand over
_MEMORY_BYTES = 10


def ranked(family: Family, name: str, shape: Shape, device: Device) -> list[Start]:
    """The best tilings of one format. Only the promising tiles are tried with packing."""

    def best(starts: Iterable[Start], count: int) -> list[Start]:
        tilings = (family.tiling(Config(start), shape) for start in starts)
        order = sorted(tilings, key=lambda each: cycles(each, device))
        valid = (t.c for t in order if all(rule.holds(t.c, shape, device) for rule in rules))
        return [{**c} for c in itertools.islice(valid, count)]

    def packed(start: Start) -> Iterator[Start]:
        sides = zip(("PACK_A", "PACK_B"), family.tiling(Config(start), shape).sides, strict=True)
        names = [name for name, side in sides if name in start and not side.is_packed]
        for values in itertools.product(choices, repeat=len(names)):
            yield start | dict(zip(names, values, strict=True))

    rules, choices = tiling_rules(family), packings(shape, device)
    promising = best(_plain(family, name, shape, device), _PROMISING)
    return best((each for start in promising for each in packed(start)), _STARTS)


def _plain(family: Family, name: str, shape: Shape, device: Device) -> Iterator[Start]:
    """Every tile, with the cuts of its sums that fill the device."""
    choices = {each.name: each.values_for(shape, device) for each in TILE_PARAMETERS}
    # Converting warps would take the place of feeding ones.
    usual: list[Start] = [{"SPLIT": 1, "PACK_A": 0, "PACK_B": 0}]
    if family.source:
        usual = [{"HELPERS": each, "PACK_B": packings(shape, device)[-1]} for each in HELPERS]
    for values in itertools.product(*choices.values()):
        tile: Start = {"FORMAT": name, **dict(zip(choices, values, strict=True)), "SHARE": 1}
        if not all(rule.holds(Config(tile), shape, device) for rule in TILE_RULES):
            continue
        for own in family.own_values(Config(tile), shape):
            tiling = family.tiling(Config(tile | own | usual[0]), shape)
            for cut, more in itertools.product(_cuts(tiling, device), usual):
                yield tile | own | more | cut


def _cuts(tiling: Tiling, device: Device) -> Iterator[dict[str, int]]:
    count = workers(tiling.c, device)
    yield {}
    if left := tiling.tiles % count:
        yield from ({"SHARE": each} for each in _around(SHARES, count / left))
    if not tiling.feed:
        least = 4 * tiling.rounds / tiling.form.longest_sum if tiling.form.parts == 1 else 0
        yield from ({"SPLIT": each} for each in _around(SPLITS, max(least, count / tiling.tiles)))


def _around(counts: tuple[int, ...], wanted: float) -> set[int]:
    """The neighbours of `wanted`, other than 1."""
    below = max((each for each in counts if each <= wanted), default=1)
    return {below, min((each for each in counts if each >= wanted), default=1)} - {1}


def cycles(tiling: Tiling, device: Device) -> float:
    c, units, results = tiling.c, device.compute_units, tile_rows(tiling.c) * tiling.c.TILE_N
    tasks, handing = ceil_div(tiling.tiles * tiling.split, units), 0.0
    rounds = tasks * ceil_div(tiling.rounds, tiling.split)
    count = workers(c, device)
    if tiling.share > 1 and (left := tiling.tiles % count):
        sharers = min(count, left * min(tiling.share, tiling.cuts))
        stretch = ceil_div(left * tiling.cuts, sharers) * tiling.rounds // tiling.cuts
        tasks = tiling.tiles // count * c.RESIDENT
        rounds = tasks * tiling.rounds + ceil_div(sharers, units) * stretch
        tasks += ceil_div(sharers, units)
        handing = ceil_div(sharers, left) * (_HANDOVER + 4 * results / _SHARED_BYTES)
    is_sent = tiling.strips > 0 or (tiling.feed and tiling.feed.stores_along_m and tiling.width > 1)
    each_result = tiling.result_bytes / _SENT_BYTES if is_sent else 4 / _STORED_BYTES
    packed = [side for side in tiling.sides if side.is_packed and not side.is_prepared]
    moved = sum(4 * tiling.packed_words(side) * (1 + 1 / tiling.form.parts) for side in packed)
    moved += 2 * tiling.partial_sums(count) * (tiling.split > 1)
    launches = bool(packed) + (tiling.split > 1)
    summing = rounds * _round_cycles(tiling, min(c.RESIDENT, tasks))
    storing = tasks * results * each_result + handing
    return float(summing + storing + launches * _LAUNCH + moved / (_MEMORY_BYTES * units))


def _round_cycles(tiling: Tiling, resident: int) -> float:
    """Whatever is slowest decides, and the others add a little."""
    c, form, feed = tiling.c, tiling.form, tiling.feed
    copying = converting = 0.0
    for side in tiling.sides[bool(feed) :]:
        lines = (min(side.tile_lines, side.lines) + side.halo) / side.turns
        copying += 128 * lines * (form.parts if side.is_packed else 1) / _CACHE_BYTES
        if tiling.converts(side):
            lines = (side.tile_lines + side.halo) / side.turns
            converting += _CONVERTED_LINE * lines * 3 / tiling.converters
    limits = [converting, _LATENCY / (resident * max(1, tiling.slots - 1))]
    if feed:
        turns, steps = tiling.sides[0].turns, feed.steps * c.BLOCKS
        own = form.products * steps * max(tiling.sides[1].tile_lines / 2, _NARROWEST / 2)
        reading = steps * feed.step_cycles + _ROUND / 3
        alone = own + _DRAIN + _LONE_READING * reading
        feeding = feed.warp_cycles / (turns * tiling.feeders * resident)
        copying += feed.buffer_bytes / (turns * _CACHE_BYTES)
        limits += [c.TEAMS * own, c.TEAMS * reading, alone / resident, feeding]
    else:
        # A narrow instruction waits for its operands.
        columns = max(c.TILE_N / 2, _NARROWEST + c.TILE_N / 4)
        limits.append(_ROUND + form.products * tile_rows(c) / 16 * columns)
    return float(sum(each**4 for each in (*limits, copying)) ** 0.25)
