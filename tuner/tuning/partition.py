"""Where to measure in a range of sizes, and how to cut it into parts that each get one winner."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tuner.definition.shape import Range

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
    """`ratios` has a row for each of `sizes`: each candidate's time over the best there.

    It makes the cut that gains most, again and again. A part ends at a size that was measured.
    """
    losses = ratios**2 - 1  # one size that loses much is worse than several that lose little
    winners = _winners(losses)

    def loss(part: Part) -> float:
        return float(part.losses[winners].min())

    def part(bounds: Box, rows: Sequence[int]) -> Part:
        return Part(bounds, rows, losses[list(rows)].sum(axis=0))

    def cuts(whole: Part) -> Iterator[tuple[float, Part, Part, Part]]:
        for name, (low, high) in whole.box.items():
            for at in sorted({sizes[row][name] for row in whole.probes})[:-1]:
                below = [row for row in whole.probes if sizes[row][name] <= at]
                above = [row for row in whole.probes if sizes[row][name] > at]
                first = part({**whole.box, name: Range(low, at)}, below)
                second = part({**whole.box, name: Range(at + 1, high)}, above)
                yield loss(whole) - loss(first) - loss(second), whole, first, second

    parts = [part(box, range(len(sizes)))]
    while len(parts) < most:
        best = max((cut for each in parts for cut in cuts(each)), key=lambda c: c[0], default=None)
        if best is None or best[0] < _WORTH_A_CUT:
            break
        parts = [*(each for each in parts if each is not best[1]), *best[2:]]
    # The other candidates stay in reserve, in case a winner's rules refuse a size of its part.
    reserve = np.where(np.isin(range(losses.shape[1]), winners), 0, losses.sum())
    parts = [replace(each, losses=each.losses + reserve) for each in parts]
    return _joined(sorted(parts, key=lambda each: list(each.box.values())))


def _winners(losses: NDArray[np.float64]) -> list[int]:
    """A few candidates that together are good at every size, the most useful first."""
    chosen = [int(losses.sum(axis=0).argmin())]
    while len(chosen) < _MOST_WINNERS:
        so_far = losses[:, chosen].min(axis=1, keepdims=True)
        gains = (so_far - np.minimum(so_far, losses)).mean(axis=0)
        if gains.max() < _WORTH_A_WINNER_AT_EACH_SIZE:
            break
        chosen.append(int(gains.argmax()))
    return chosen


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
