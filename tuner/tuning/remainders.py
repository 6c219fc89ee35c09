"""The sizes of a range at which a plan with run-time sizes can go wrong.

A plan's formulas show its tiles, since it divides a size by each. They also show where its
launches change. The choice is seeded, so tuning and the gate arrive at the same sizes.
"""

import bisect
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping

import numpy as np

from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.sizes import evaluate, operations
from tuner.tuning.partition import Box, Sizes

WIDEST_VECTOR = 16
_MOST_REMAINDERS = 1024
_JOINT_REMAINDERS = 4  # each pair of fields gets every combination of remainders by this
_DRAWS = 4096
_LONG_RUN = 256


class Tiling:
    """What a plan's ranged fields are divided by, and compared with."""

    def __init__(self, plan: Plan, params: Params, box: Box) -> None:
        assert plan.sizing is not None
        expressions = [*(each.expression for each in plan.sizing.formulas), *plan.sizing.conditions]
        found = dict.fromkeys(each for text in expressions for each in operations(text))
        self._divisions = [(a, int(b)) for a, sign, b in found if sign in "/%" and b.isdecimal()]
        self._comparisons = [f"{a} {b} <" for a, sign, b in found if sign in "<="]
        self._fields = list(box)
        # A loop inside the kernel shows in no formula, but it steps by a parameter or a group.
        steps = (plan.largest_group, *(each for each in params.values() if isinstance(each, int)))
        loop_step = max(step for step in (1, *steps) if step <= _MOST_REMAINDERS)
        self.periods = {name: self._period(name, box[name].low, loop_step) for name in box}
        """For each field, after how many sizes its remainders repeat."""

    def remainders(self, box: Box, is_allowed: Callable[[Sizes], bool]) -> list[Sizes]:
        """Sizes near the lowest corner that leave every remainder of the tiles and vectors."""
        periods = {name: min(each, _MOST_REMAINDERS) for name, each in self.periods.items()}
        candidates = _run(box, periods)
        if len(box) > 1 or periods != self.periods:
            candidates += _draws(box, self.periods)
        seen: set[Hashable] = set()
        chosen: list[Sizes] = []
        for sizes in candidates:
            left = set(self._left_by(sizes))
            if not left <= seen and is_allowed(sizes):
                seen |= left
                chosen.append(sizes)
        return chosen

    def long_run(self, box: Box) -> list[Sizes]:
        """For tiles that the plan does not show, and tails that follow a whole tile."""
        lengths = {}
        for name, period in self.periods.items():
            tiles = 2 if box[name].low < period else 1
            lengths[name] = max(_LONG_RUN, tiles * min(period, _MOST_REMAINDERS))
        return _run(box, lengths)

    def changes(self, box: Box) -> list[Sizes]:
        """The sizes around each point where a comparison flips, or a very large tile is full."""
        steps = range(max(high - low for low, high in box.values()) + 1)

        def at(step: int) -> Sizes:
            last = max(1, steps[-1])
            return {name: low + (high - low) * step // last for name, (low, high) in box.items()}

        def first_change(expression: str) -> int:
            first = evaluate(expression, at(0))
            return bisect.bisect(steps, False, key=lambda s: evaluate(expression, at(s)) != first)

        found = [first_change(each) for each in self._comparisons if self._fields_of(each)]
        for dividend, tile in self._divisions:
            if any(self.periods[name] > _MOST_REMAINDERS for name in self._fields_of(dividend)):
                found.append(first_change(f"{dividend} {tile} /"))
        near = {step + offset for step in found if step in steps for offset in (-1, 0, 1)}
        return [at(step) for step in sorted(near) if step in steps]

    def _fields_of(self, expression: str) -> list[str]:
        return [name for name in self._fields if name in expression.split(" ")]

    def _period(self, name: str, start: int, loop_step: int) -> int:
        if not any(name in self._fields_of(dividend) for dividend, _ in self._divisions):
            return _with_vectors(loop_step)
        own = [each for each in self._divisions if self._fields_of(each[0]) == [name]]

        def left_by(size: int) -> list[int]:
            return [evaluate(dividend, {name: size}) % tile for dividend, tile in own]

        # The divisions come inner first, and each can lengthen the period by at most its tile.
        period = 1
        for count, (_, tile) in enumerate(own, 1):
            first = left_by(start)[:count]
            factors = (factor for factor in range(1, _MOST_REMAINDERS) if tile % factor == 0)
            repeats = (f for f in factors if left_by(start + f * period)[:count] == first)
            period *= next(repeats, tile)
        return _with_vectors(period)

    def _left_by(self, sizes: Sizes) -> Iterator[Hashable]:
        for name, size in sizes.items():
            yield name, size % min(self.periods[name], _MOST_REMAINDERS)
        for pair in itertools.combinations(sizes, 2):
            yield pair, *(sizes[name] % _JOINT_REMAINDERS for name in pair)
        for dividend, tile in self._divisions:
            remainder = evaluate(dividend, sizes) % tile
            yield dividend, tile, remainder * min(tile, _MOST_REMAINDERS) // tile


def lowest_and_odd(box: Box) -> list[Sizes]:
    """The lowest corner, which is mostly just past a round size, and odd sizes inside the box."""
    rng = np.random.default_rng(0)
    lowest = {name: low for name, (low, _) in box.items()}
    inside = {n: min(high, int(rng.integers(low, high + 1)) | 1) for n, (low, high) in box.items()}
    return [lowest] if inside == lowest else [lowest, inside]


def large_sizes(box: Box) -> list[Sizes]:
    """A vector's remainders just below the top corner, and again all over the box."""
    rng, found = np.random.default_rng(0), []
    for below in range(1, WIDEST_VECTOR):
        found.append({name: max(low, high - below) for name, (low, high) in box.items()})
    for remainder in range(WIDEST_VECTOR):
        sizes = {}
        for name, (low, high) in box.items():
            size = int(rng.integers(low, high + 1))
            sizes[name] = min(high, size + (remainder - size) % WIDEST_VECTOR)
        found.append(sizes)
    return found


def _with_vectors(period: int) -> int:
    """The least multiple that is at least as long as a vector."""
    return period * math.ceil(WIDEST_VECTOR / period)


def _run(box: Box, lengths: Mapping[str, int]) -> list[Sizes]:
    """Each field takes this many consecutive sizes. They step together, in different orders."""
    rng = np.random.default_rng(0)
    runs = [range(low, min(high + 1, low + lengths[name])) for name, (low, high) in box.items()]
    columns = [itertools.cycle(rng.permutation(run).tolist()) for run in runs]
    rows = itertools.islice(zip(*columns, strict=True), max(map(len, runs)))
    return [dict(zip(box, row, strict=True)) for row in sorted(rows, key=math.prod)]


def _draws(box: Box, lengths: Mapping[str, int]) -> list[Sizes]:
    """At random from the same runs, the smallest first."""
    rng = np.random.default_rng(0)
    columns = [
        rng.integers(low, min(high + 1, low + lengths[name]), _DRAWS).tolist()
        for name, (low, high) in box.items()
    ]
    rows = dict.fromkeys(zip(*columns, strict=True))
    return [dict(zip(box, row, strict=True)) for row in sorted(rows, key=math.prod)]
