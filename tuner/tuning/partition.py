"""Where to measure in a range of sizes, and how to cut it into parts that each get one winner."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tuner.definition.shape import Range
from tuner.selection.covering import cover
from tuner.selection.tree import grow, leaves

Box = Mapping[str, Range]
Sizes = dict[str, int]
_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47)
# Sizes grow with the cube of their position. That lies between even steps, which would neglect
# the small sizes, and even ratios, which would neglect the large ones.
_POWER = 3
_FINEST_STEP = 1 / 48
_MOST_WINNERS = 8
# The least drops in loss that count. A loss of 0.02 is 1% of one size's time.
_WORTH_A_CUT = 0.06
_WORTH_A_WINNER_AT_EACH_SIZE = 0.01  # each winner costs a program a compilation


def probes(box: Box, count: int) -> list[Sizes]:
    """The top corner, and then sizes that fill the box ever more finely: Halton's sequence."""
    found = {tuple(each.high for each in box.values()): None}
    for index in range(1, 8 * count):
        if len(found) >= count:
            break
        positions = (_radical_inverse(index, base) for base in itertools.cycle(_PRIMES))
        found[tuple(map(_size_at, box.values(), positions))] = None
    return [dict(zip(box, sizes, strict=True)) for sizes in found]


def distance(box: Box, one: Sizes, other: Sizes) -> float:
    """1 is from one end of a range to the other."""
    return max(abs(_position(box[n], one[n]) - _position(box[n], other[n])) for n in box)


@dataclass(frozen=True)
class Part:
    box: Box
    probes: Sequence[int]
    """The rows of the table that lie in it."""
    losses: NDArray[np.float64]
    """For each candidate, summed over those."""


def partition(
    box: Box, sizes: Sequence[Sizes], ratios: NDArray[np.float64], most: int
) -> list[Part]:
    """The leaves of a selector's tree. Each ends at a size that was measured.

    `ratios` has a row for each of `sizes`: each candidate's time over the best there.
    """
    losses = ratios**2 - 1  # one size that loses much is worse than several that lose little
    winners = cover(losses, _MOST_WINNERS, _WORTH_A_WINNER_AT_EACH_SIZE * len(sizes))
    points = np.array([[each[name] for name in box] for each in sizes])
    tree = grow(points, losses[:, winners], _WORTH_A_CUT, most, lambda field, low, high: low)
    # The other candidates stay in reserve, in case a winner's rules refuse a size of its part.
    reserve = np.where(np.isin(range(losses.shape[1]), winners), 0, losses.sum())
    parts = (
        Part(
            dict(zip(box, itertools.starmap(Range, ends), strict=True)),
            rows,
            losses[rows].sum(axis=0) + reserve,
        )
        for ends, rows in leaves(tree, list(box.values()))
    )
    return _joined(sorted(parts, key=lambda each: list(each.box.values())))


def _joined(parts: Sequence[Part]) -> list[Part]:
    """Joins neighbours that have the same winner, which later cuts can leave behind."""
    joined = [parts[0]]
    for part in parts[1:]:
        last = joined[-1]
        apart = [name for name, span in part.box.items() if span != last.box[name]]
        first, second = last.box[apart[0]], part.box[apart[0]]
        touches = len(apart) == 1 and first.high + 1 == second.low
        if touches and last.losses.argmin() == part.losses.argmin():
            box = {**part.box, apart[0]: Range(first.low, second.high)}
            joined[-1] = Part(box, [*last.probes, *part.probes], last.losses + part.losses)
        else:
            joined.append(part)
    return joined


def _radical_inverse(index: int, base: int) -> float:
    """Its digits, mirrored behind the point."""
    return (index % base + _radical_inverse(index // base, base)) / base if index else 0.0


def _size_at(span: Range, position: float) -> int:
    """Rounds to a multiple of a power of two, as a part should not end just past a whole tile."""
    length = span.high - span.low
    step = _POWER * length * position ** (_POWER - 1) * _FINEST_STEP
    unit = 1 << max(0, round(math.log2(step))) if step else 1
    size = round((span.low + length * position**_POWER) / unit) * unit
    return min(span.high, max(span.low, size))


def _position(span: Range, size: int) -> float:
    return float(((size - span.low) / max(1, span.high - span.low)) ** (1 / _POWER))
