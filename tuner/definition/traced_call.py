"""Makes the arguments of a `from_source` kernel follow run-time sizes.

`args` builds NumPy values, which cannot hold a symbol. So it is called at a few small shapes, and
each number is matched with a multiple of a product of sizes, plus a constant.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from tuner.definition.arguments import Call, ConfigDict, configured
from tuner.definition.plan import Argument, Constant
from tuner.definition.shape import Field, Shape
from tuner.definition.sizes import FixedSizeError, Size

_PRIMES = (5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43)
_PROBES = 4
_MOST_FACTORS = 3


class TracedCall:
    def __init__(self, call: Call, fields: Sequence[Field]) -> None:
        self._call, self._fields = call, fields

    def slots(self, values: ConfigDict, shape: Shape) -> list[Argument]:
        sizes = {name: size for name, size in shape.values.items() if isinstance(size, Size)}
        example = {name: size.example for name, size in sizes.items()}
        slots = self._call.arguments(shape.with_sizes(example) if sizes else shape)
        if sizes:
            points = [example, *(_probe(list(sizes), turn) for turn in range(_PROBES))]
            shapes = (
                Shape(self._fields, shape.values | each, shape.precision) for each in points[1:]
            )
            columns = zip(slots, *map(self._call.arguments, shapes), strict=True)
            slots = [_followed(at, seen, points, sizes) for at, seen in enumerate(columns)]
        return [
            configured(index, slot(values, shape)) if callable(slot) else slot
            for index, slot in enumerate(slots)
        ]


def _probe(names: Sequence[str], turn: int) -> dict[str, int]:
    return {
        name: _PRIMES[(3 * turn + at * (turn + 1)) % len(_PRIMES)] for at, name in enumerate(names)
    }


def _followed(
    index: int, seen: Sequence[Any], points: Sequence[Mapping[str, int]], sizes: Mapping[str, Size]
) -> Any:
    """The argument that was `seen` at the points, for any sizes."""
    first = seen[0]
    if callable(first) or all(repr(each) == repr(first) for each in seen):
        return first
    if all(isinstance(each, Constant) and "int" in each.dtype for each in seen):
        columns = zip(*(each.values for each in seen), strict=True)
        numbers = [_formula(column, points, sizes) for column in columns]
        if all(each is not None for each in numbers):
            return Constant(first.dtype, numbers)
    raise FixedSizeError(
        f"args[{index}] changes with the sizes, and is no whole multiple of their product plus a "
        'constant; compute it in the kernel, or pass lambda p, s: Constant("int32", [FORMULA])'
    )


def _formula(
    numbers: Sequence[int], points: Sequence[Mapping[str, int]], sizes: Mapping[str, Size]
) -> Any:
    if len(set(numbers)) == 1:
        return numbers[0]
    for count in range(1, _MOST_FACTORS + 1):
        for names in itertools.combinations_with_replacement(sizes, count):
            products = [math.prod(point[name] for name in names) for point in points]
            factor = (numbers[1] - numbers[2]) // ((products[1] - products[2]) or 1)
            offsets = {n - factor * product for n, product in zip(numbers, products, strict=True)}
            if len(offsets) == 1:
                factors: list[Any] = [sizes[name] for name in names]
                return math.prod(factors) * factor + offsets.pop()
    return None
