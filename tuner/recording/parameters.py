"""The parameters that every recorded kernel gets, in one table.

A parameter at its first value changes nothing, and a stored configuration that lacks it has that
value. So a new row makes no winner stale.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

from tuner.definition.parameters import Config, Parameter, Rule
from tuner.definition.shape import Shape
from tuner.devices.device import Device
from tuner.source.includes import load_source

_SIDES = (1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
_MOST_ITEMS = 512
_MOST_WORK = 8
_MOST_INTERLEAVED = 16


class Scope(NamedTuple):
    """What may be done to one launch on one device."""

    size: Sequence[int]
    has_group: bool
    wraps: bool
    regroups: bool
    merges: bool
    folds: bool
    restricts: bool
    widens: bool
    has_loops: bool
    keeps_rounding: bool
    """Under fast-math options, the compiler may round otherwise once it learns anything new."""
    is_nvidia: bool


@dataclass
class Draft:
    """What the parameters ask for."""

    prelude: str = ""
    options: list[str] = field(default_factory=list)
    group: list[int] = field(default_factory=lambda: [0, 1])
    """A first side of 0 keeps the program's."""
    work: list[int] = field(default_factory=lambda: [1, 1])
    folds: int = 0
    restricts: int = 0
    requires_group: int = 0
    swaps: int = 0
    interleaves: int = 0
    unroll: int = 0


class Automatic(NamedTuple):
    name: str
    values: Sequence[int]
    meaning: str
    is_offered: Callable[[Scope, int], object]
    apply: Callable[[Draft, int], object]
    may_round: bool = False


def _sets(member: str) -> Callable[[Draft, int], None]:
    return lambda draft, value: setattr(draft, member, value)


def _axis(name: str, axis: int, values: Sequence[int], meaning: str) -> Automatic:
    is_work = name == "WORK"

    def is_offered(scope: Scope, value: int) -> bool:
        size = (*scope.size, 1)[axis]
        return (scope.merges if is_work else scope.regroups) and value < 2 * size

    def apply(draft: Draft, value: int) -> None:
        (draft.work if is_work else draft.group)[axis] = value

    return Automatic(f"{name}_{'XY'[axis]}", values, meaning, is_offered, apply, is_work)


def _widen(draft: Draft, value: int) -> None:
    draft.prelude += load_source("recording/wide_products.h")


AUTOMATIC = [
    _axis("GROUP", 0, (0, *_SIDES), "0 is the program's"),
    _axis("GROUP", 1, _SIDES, ""),
    _axis("WORK", 0, (1, 2, 4, 8), "items done by one"),
    _axis("WORK", 1, (1, 2, 4, 8), ""),
    Automatic(
        "FOLD",
        (0, 1),
        "1 compiles in the integers that never changed",
        lambda scope, _: scope.folds,
        _sets("folds"),
        may_round=True,
    ),
    Automatic(
        "RESTRICT",
        (0, 1),
        "1 says which buffers are apart",
        lambda scope, _: scope.restricts,
        _sets("restricts"),
        may_round=True,
    ),
    Automatic("WIDEN", (0, 1), "1 gives mad24 and mul24 32 bits", lambda s, _: s.widens, _widen),
    Automatic(
        "REQUIRE_GROUP",
        (0, 1),
        "1 compiles its size in",
        lambda scope, _: scope.wraps and (scope.regroups or not scope.keeps_rounding),
        _sets("requires_group"),
    ),
    Automatic(
        "MAX_REGISTERS",
        (0, 32, 64, 128),
        "NVIDIA's limit on registers; 0 leaves it to the compiler",
        lambda scope, _: scope.is_nvidia,
        lambda draft, value: draft.options.append(f"-cl-nv-maxrregcount={value}"),
    ),
    Automatic(
        "SWAP",
        (0, 1),
        "1 makes neighbours of the items along y",
        lambda scope, _: scope.merges and (*scope.size, 1)[1] > 1,
        _sets("swaps"),
    ),
    Automatic(
        "INTERLEAVE",
        (0, 1),
        "1 runs the loops of merged items together",
        lambda scope, _: scope.merges and scope.has_loops,
        _sets("interleaves"),
        may_round=True,
    ),
    Automatic(
        "UNROLL",
        (0, 8, 32),
        "of the innermost loops; 0 leaves it to the compiler",
        lambda scope, _: scope.merges and scope.has_loops,
        _sets("unroll"),
        may_round=True,
    ),
]


def automatic_parameters(scope_of: Callable[[Shape, Device], Scope]) -> list[Parameter]:
    def parameter(row: Automatic) -> Parameter:
        def values(shape: Shape, device: Device) -> list[int]:
            scope, (usual, *others) = scope_of(shape, device), row.values
            if row.may_round and scope.keeps_rounding:
                return [usual]
            return [usual, *(value for value in others if row.is_offered(scope, value))]

        return Parameter(row.name, values, row.values[0], row.meaning, is_optional=True)

    return list(map(parameter, AUTOMATIC))


def draft_of(params: dict[str, Any]) -> Draft:
    draft = Draft()
    for row in AUTOMATIC:
        if (value := params.get(row.name, row.values[0])) != row.values[0]:
            row.apply(draft, value)
    return draft


def automatic_rules(scope_of: Callable[[Shape, Device], Scope]) -> list[Rule]:
    def group_fits(c: Config, shape: Shape, device: Device) -> bool:
        sides = (c.GROUP_Y, c.GROUP_X) if c.SWAP else (c.GROUP_X, c.GROUP_Y)
        return not c.GROUP_X or (c.GROUP_X * c.GROUP_Y <= _MOST_ITEMS and device.fits_group(*sides))

    def is_regrouped(c: Config, shape: Shape, device: Device) -> bool:
        return bool(c.GROUP_X or c.GROUP_Y * c.WORK_X * c.WORK_Y + c.SWAP + c.UNROLL == 1)

    def work_fits(c: Config, shape: Shape, device: Device) -> bool:
        work = c.WORK_X * c.WORK_Y
        return bool(1 < work <= _MOST_INTERLEAVED if c.INTERLEAVE else work <= _MOST_WORK)

    def group_is_known(c: Config, shape: Shape, device: Device) -> bool:
        return bool(c.GROUP_X or not c.REQUIRE_GROUP or scope_of(shape, device).has_group)

    return [
        Rule("work_group", group_fits, "a new work-group fits the device"),
        Rule(
            "regrouped", is_regrouped, "items are merged, swapped or unrolled only in a new group"
        ),
        Rule("work", work_fits, "at most 8 items in one, or from 2 to 16 if they are interleaved"),
        Rule("required", group_is_known, "only a known work-group size can be required"),
    ]


def starts(scope: Scope, device: Device) -> Iterator[dict[str, int]]:
    """What each suggests is dropped where it is not offered."""
    known = {"FOLD": 1, "RESTRICT": 1, "WIDEN": 1}
    singles = [{"WIDEN": 1}, {"FOLD": 1, "WIDEN": 1}, {"RESTRICT": 1}, {"FOLD": 1}]
    yield from ({}, known | {"REQUIRE_GROUP": int(scope.has_group)})
    is_flat = (*scope.size, 1)[1] == 1
    wide, square = (256, 1), (64, 1) if is_flat else (32, 8)
    tried: list[tuple[tuple[int, int], tuple[int, int], dict[str, int]]] = []
    if scope.has_loops and scope.merges:
        tile, rows = ((4, 1), (2, 1)) if is_flat else ((4, 4), (1, 8))
        tried += [(square, rows, {"INTERLEAVE": 1}), (square, tile, {"INTERLEAVE": 1})]
        tried.append(((32, 1) if is_flat else square, (1, 1), {"UNROLL": 32}))
    # On a CPU, more knowledge often leads the compiler's vectoriser astray.
    plain = {"FOLD": 0, "RESTRICT": 0} if device.is_cpu else {}
    tried += [(wide, (1, 1), plain), (wide, (1, 4), {}), (square, (1, 1), {})]
    tried += [(square, (2, 2), plain), ((4, 32), (1, 1), {"SWAP": 1})]
    tried += [(group, work, {}) for work in ((4, 1), (2, 2), (1, 8)) for group in (square, wide)]
    names = ("GROUP_X", "GROUP_Y", "WORK_X", "WORK_Y", "REQUIRE_GROUP")
    regrouped = [
        known | dict(zip(names, (*group, *work, 1), strict=True)) | more
        for group, work, more in tried
        if scope.regroups
    ]
    order = (
        (singles[:2], regrouped[:3], singles[2:], regrouped[3:])
        if device.is_cpu
        else (regrouped, singles)
    )
    yield from chain(*order)
