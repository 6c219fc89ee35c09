"""Promising tiles for the matrix units, ranked by a rough model. The search corrects it."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition import Config, Device, Shape

from . import warps
from .warps import FORMATS, Format, WarpProduct

# Costs fitted to 1,200 timings on an H100, in cycles of a compute unit with four matrix units.
_INSTRUCTION = 8.0
_LATENCY = 330.0
_TILE_OVERHEAD = 1300.0
_LAUNCH = 6000.0
# What a compute unit moves in one cycle.
_NEAR_CACHE_BYTES = 94
_FAR_CACHE_BYTES = 78
_MEMORY_BYTES = 11
_SUMS_STORED = 9
_UNPACKED_LOADS = 2.2  # the cost of a load, relative to one of a packed operand
_CARRYING = 1.2  # the slowdown where long sums are split for accuracy
# Another shape's winner is kept unless its predicted time exceeds the best by this factor.
_BENEFIT_OF_DOUBT = 1.1
_NAMES = ("WARP_M", "WARP_N", "WARPS_M", "WARPS_N", "WARPS_K", "RUN", "PACK_A", "PACK_B")
_PACKINGS = ((1, 1), (1, 0), (0, 0), (0, 1))
_TILINGS = 18  # starts in all
_OF_ONE_SIZE = 6  # starts that may share a warp tile

Start = dict[str, int | str]
Columns = Mapping[str, NDArray[Any]]


def starts(product: WarpProduct, shape: Shape, device: Device) -> Iterator[Start]:
    """The model cannot tell the pipelines apart, so the best tilings try the others too."""
    quickest, *others = warps.formats(shape)
    for rank, tiling in enumerate(_ranked(product, quickest, device)):
        yield tiling
        if rank in (2, 3, 4, 5):
            yield _ranked(product, quickest, device)[rank - 2] | {"PIPELINE": "copy"}
        if rank == 6:
            yield from _for_rings(product, quickest, device)
    for name in others:
        yield from _ranked(product, name, device)[:2]


def adapt(c: Config, product: WarpProduct, device: Device) -> Iterator[Start]:
    """Keeps the format, so that the error stays the same."""
    form, best = FORMATS[c.FORMAT], _ranked(product, c.FORMAT, device)

    def cost(values: Any) -> float:
        one = {name: np.array([values[name]]) for name in _NAMES}
        return float(_costs(one, product, form, device)[0])

    if best and cost(c) <= _BENEFIT_OF_DOUBT * cost(best[0]) and (c.PACK_A or product.taps == 1):
        yield {}
    yield from best
    yield dict(zip(_NAMES, (16, 8, 1, 1, 1, 1, 1, 1), strict=True))  # for the smallest products


@lru_cache(maxsize=64)
def _ranked(product: WarpProduct, name: str, device: Device) -> list[Start]:
    """Lists only one arrangement of warps for each tiling. The search tries the others."""
    form = FORMATS[name]
    tilings = _fitting(product, form, device)
    plain: Start = {"FORMAT": name, "PIPELINE": "swap", "STAGED": 1, "MAX_REGISTERS": 0}
    chosen: dict[tuple[int, ...], Start] = {}
    sizes: Counter[tuple[int, ...]] = Counter()
    for index in np.argsort(_costs(tilings, product, form, device), kind="stable"):
        tiling = {each: int(tilings[each][index]) for each in _NAMES}
        kind = tuple(tiling[each] for each in _NAMES if each not in ("WARPS_M", "WARPS_N"))
        if kind not in chosen and sizes[kind[:2]] < _OF_ONE_SIZE:
            sizes[kind[:2]] += 1
            chosen[kind] = plain | tiling
        if len(chosen) == _TILINGS:
            break
    return list(chosen.values())


def _for_rings(product: WarpProduct, name: str, device: Device) -> Iterator[Start]:
    """A ring helps only if its warps share operands, so these tilings do not split the sum."""
    form = FORMATS[name]
    tilings = _fitting(product, form, device)
    plain = (tilings["WARPS_K"] == 1) & (tilings["RUN"] == 1) & (tilings["PACK_B"] == 1)
    plain &= tilings["PACK_A"] == 1
    lines = tilings["WARP_M"] * tilings["WARPS_M"] + tilings["WARP_N"] * tilings["WARPS_N"]
    plain &= 4 * warps.slot_bytes(form, lines) <= device.local_mem_bytes
    plain &= tilings["WARPS_M"] * tilings["WARPS_N"] == 4
    tilings = {each: column[plain] for each, column in tilings.items()}
    for index in np.argsort(_costs(tilings, product, form, device), kind="stable")[:3]:
        yield {"FORMAT": name, "PIPELINE": "ring"} | {n: int(tilings[n][index]) for n in _NAMES}


@cache
def _all_tilings(form: Format) -> Columns:
    counts = itertools.product(warps.WARP_COUNTS, warps.WARP_COUNTS, warps.WARPS_K)
    groups = [each for each in counts if each[0] * each[1] * each[2] in (2, 4, 6, 8, 12, 16)]
    choices = warps.WARP_ROWS, warps.WARP_COLUMNS, groups, (1, 2), _PACKINGS
    rows = [(m, n, *g, run, *packs) for m, n, g, run, packs in itertools.product(*choices)]
    columns = np.array(rows).T
    m, n, down, across, deep, run, *_ = columns
    fits = warps.registers(form, m, n, run) + 4 <= warps.register_limit(down * across * deep)
    return dict(zip(_NAMES, columns[:, fits].copy(), strict=True))


def _fitting(product: WarpProduct, form: Format, device: Device) -> Columns:
    t = _all_tilings(form)
    m, n, down, across, deep, run, pack_a, pack_b = (t[name] for name in _NAMES)
    count = down * across * deep
    fits = (m - 16 < product.m) & (m * (down - 1) < product.m)
    fits &= (n - 8 < product.n) & (n * (across - 1) < product.n)
    fits &= (deep * run <= product.steps(form)) & (32 * count <= device.max_work_group_size)
    fits &= warps.strip_bytes(product, form, n * across, down, deep) <= device.local_mem_bytes
    fits &= (pack_b == 1) | (not product.must_pack_b)
    fits &= (pack_a >= pack_b) | (product.prepared == "b")
    return {name: column[fits] for name, column in t.items()}


def _costs(t: Columns, product: WarpProduct, form: Format, device: Device) -> NDArray[Any]:
    m, n, down, across, deep, run, pack_a, pack_b = (t[name] for name in _NAMES)
    count, line = down * across * deep, 32 * form.parts * run
    rounds = -(-product.steps(form) // (deep * run))
    tiles = product.batch * -(-product.m // (m * down)) * -(-product.n // (n * across))
    turns = -(-tiles // device.compute_units)
    held = np.minimum(256, (warps.registers(form, m, n, run) + 11) // 8 * 8)
    resident = np.clip(4 * (warps.REGISTER_FILE // 128 // held) // count, 1, turns)

    instructions = m * n / 128 * form.products * form.sum_words * run
    arithmetic = instructions * _INSTRUCTION * np.where(form.carries(rounds * run), _CARRYING, 1)
    loads = m * np.where(pack_a, 1, _UNPACKED_LOADS) + n * np.where(pack_b, 1, _UNPACKED_LOADS)
    near = loads * line * count / _NEAR_CACHE_BYTES
    far = (m * down + n * across / product.taps**0.75) * line * deep / _FAR_CACHE_BYTES

    def wave(groups: NDArray[Any]) -> NDArray[Any]:
        busy = (arithmetic * -(-count * groups // 4)) ** 3 + (near**3 + far**3) * groups**3
        # One work-group stores its sums while another multiplies.
        ends = _TILE_OVERHEAD + groups**0.8 * count * m * n / _SUMS_STORED
        return np.asarray(np.where(groups > 0, rounds * np.cbrt(busy + _LATENCY**3) + ends, 0))

    pack_a, pack_b = pack_a * (product.prepared != "a"), pack_b * (product.prepared != "b")
    lines = pack_a * product.m * product.taps * product.a_copies
    lines = lines + pack_b * product.positions * product.b_copies
    packed = lines * (product.depth * 16.0 * form.parts / form.unit)
    packing = (pack_a | pack_b) * _LAUNCH + packed / (_MEMORY_BYTES * device.compute_units)
    return np.asarray(turns // resident * wave(resident) + wave(turns % resident) + packing)
