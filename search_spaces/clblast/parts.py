"""What the definitions share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

from tuner.clblast.calls import Setting
from tuner.clblast.definition import ClblastKernel
from tuner.clblast.families import FAMILIES, PREFIX, STOCK, Overrides, overrides_of
from tuner.clblast.library import has_routine
from tuner.definition import (
    Algorithm,
    Argument,
    Config,
    Device,
    Field,
    Kernel,
    Parameter,
    Plan,
    Rule,
    Shape,
)

from ..shared.common import pick
from . import siblings, vectors

_PRECISIONS = ("fp32", "fp64", "fp16", "complex64", "complex128")


@dataclass(frozen=True)
class Tuned:
    """The settings of one form of a kernel: each parameter's values and meaning."""

    parameters: Mapping[str, tuple[Sequence[int], str]]
    rules: Sequence[Rule] = ()
    starts: Callable[[Shape, Device], Iterable[Mapping[str, int]]] = lambda shape, device: ()
    name: str = ""
    is_searched: bool = True
    """False leaves it to `--set`."""


def library_kernel(
    name: str,
    forms: Sequence[Tuned],
    arguments: Callable[[Shape], Sequence[Argument]],
    forced: Callable[[Shape], Overrides] = lambda shape: {},
    **members: Any,
) -> ClblastKernel:
    """`forced` steers the call to the kernel, in the stock setting too; it is never exported."""
    family = FAMILIES[name]

    def algorithms(plan: Callable[[Overrides, Shape], Plan]) -> list[Algorithm]:
        stock = Algorithm((), lambda c, shape, device: plan({}, shape), name=STOCK)
        tuned = (
            Algorithm(
                [
                    Parameter(n, v, family.safe.get(n), why)
                    for n, (v, why) in form.parameters.items()
                ],
                lambda c, shape, device: plan(overrides_of(family, {**c}), shape),
                form.rules,
                form.name,
                suits=lambda shape, device, is_searched=form.is_searched: is_searched,  # type: ignore[misc]
                starts=form.starts,
            )
            for form in forms
        )
        return [stock, *tuned]

    def own(overrides: Overrides, shape: Shape) -> Plan:
        setting = Setting(family.routine, shape.precision, overrides | forced(shape))
        return setting.plan(arguments(shape))

    readers = vectors if vectors.reads(family) else siblings

    def sibling(overrides: Overrides, shape: Shape) -> Plan:
        setting = Setting(shape.routine, shape.precision, overrides | readers.forced(shape))
        return setting.plan(readers.arguments(shape))

    others = Kernel(name, algorithms(sibling), precisions=_PRECISIONS, **readers.PROBLEM)
    members["siblings"] = [(others, case) for case in readers.cases(family)]
    precisions = [each for each in _PRECISIONS if has_routine(family.routine, each)]
    return ClblastKernel(PREFIX + name, algorithms(own), precisions=precisions, **members)


def vector_kernel(
    name: str, summary: str, forms: Sequence[Tuned], size: Mapping[str, int], **layout: int
) -> ClblastKernel:
    """`size` is that of CLBlast's own tuner, and `layout` steers the call to the kernel."""

    def call_of(s: Shape) -> vectors.Call:
        return vectors.Call(FAMILIES[name].routine, s.dtype, getattr(s, "m", 1), s.n, **layout)

    large = (1 << 20, (1 << 20) + 12) if size["n"] > 1 << 20 else (1536, 1031)
    return library_kernel(
        name,
        forms,
        lambda shape: call_of(shape).arguments(),
        summary=summary,
        fields=tuple(map(Field, size)),
        default_shapes=lambda device: [size],
        awkward_shape=lambda rng: {
            each: pick(rng, 1, 7, 32, 33, 64, 130, 256, 384) for each in size
        },
        large_shapes=lambda device: [dict.fromkeys(size, each) for each in large],
        **vectors.problem(call_of),
    )


def after(own: Tuned, **earlier: Tuned) -> list[Tuned]:
    """`own` beside each choice of the earlier families, whose values `--set` is to fix."""
    choices = (each for count in range(len(earlier)) for each in combinations(earlier, count + 1))
    return [
        Tuned(
            {
                n: v
                for form in (*map(earlier.__getitem__, names), own)
                for n, v in form.parameters.items()
            },
            [
                *own.rules,
                *(replace(r, name=f"{n} {r.name}") for n in names for r in earlier[n].rules),
            ],
            own.starts,
            "_".join(["after", *names]),
            is_searched=False,
        )
        for names in choices
    ]


def powers(first: int, last: int) -> tuple[int, ...]:
    return tuple(1 << bit for bit in range(first.bit_length() - 1, last.bit_length()))


def group_fits(*sides: str) -> Rule:
    return Rule(
        "work-group",
        lambda c, s, d: d.fits_group(*(c[side] for side in sides)),
        f"{' x '.join(sides)} items must fit the device",
    )


def local_memory_fits(elements: Callable[[Config], int]) -> Rule:
    return Rule(
        "local memory",
        lambda c, s, d: elements(c) * s.dtype.itemsize <= d.local_mem_bytes,
        "the tiles must fit the device's local memory",
    )


def whole_tiles(field: str, tile: Callable[[Config], int]) -> Rule:
    reason = "CLBlast would run another kernel instead"
    return Rule(f"whole tiles in {field}", lambda c, s, d: getattr(s, field) % tile(c) == 0, reason)


def divides(whole: str, *factors: str) -> Rule:
    def holds(c: Config, shape: Shape, device: Device) -> bool:
        return bool(c[whole] % (c[factors[0]] * (c[factors[1]] if factors[1:] else 1)) == 0)

    return Rule(f"{'*'.join(factors)} divides {whole}", holds, "items share a tile evenly")


def loads_evenly(depth: str, across: str, down: str, loaders: str) -> Rule:
    def holds(c: Config, shape: Shape, device: Device) -> bool:
        rows, rest = divmod(c[across] * c[down], c[loaders])
        return bool(rest == 0 and c[depth] % rows == 0)

    return Rule(f"{loaders} loads", holds, f"{across}*{down}/{loaders} must divide {depth}")


def few_sums(count: Callable[[Config], int], unrolling: str) -> Rule:
    def holds(c: Config, shape: Shape, device: Device) -> bool:
        return count(c) <= 128 and count(c) * c[unrolling] <= (64 if device.is_cpu else 1024)

    return Rule(
        "registers", holds, f"more sums an item, or {unrolling} steps of them, compile slowly"
    )
