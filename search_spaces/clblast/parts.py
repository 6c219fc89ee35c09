"""What the eight definitions share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tuner.clblast.calls import Setting
from tuner.clblast.definition import LibraryKernel
from tuner.clblast.families import FAMILIES, PREFIX, STOCK, Overrides, overrides_of
from tuner.definition import Algorithm, Argument, Config, Device, Parameter, Plan, Rule, Shape


@dataclass(frozen=True)
class Tuned:
    """The settings of one form of a kernel: each parameter's values and meaning."""

    parameters: Mapping[str, tuple[Sequence[int], str]]
    rules: Sequence[Rule] = ()
    starts: Callable[[Shape, Device], Iterable[Mapping[str, int]]] = lambda shape, device: ()
    name: str = ""


def library_kernel(
    name: str,
    forms: Sequence[Tuned],
    arguments: Callable[[Shape], Sequence[Argument]],
    forced: Callable[[Shape], Overrides] = lambda shape: {},
    **members: Any,
) -> LibraryKernel:
    """`forced` steers the call to the kernel, in the stock setting too; it is never exported."""
    family = FAMILIES[name]

    def plan(overrides: Overrides, shape: Shape) -> Plan:
        setting = Setting(family.routine, shape.precision, overrides | forced(shape))
        return setting.plan(arguments(shape))

    def tuned(form: Tuned) -> Algorithm:
        parameters = [
            Parameter(each, values, family.safe.get(each), meaning)
            for each, (values, meaning) in form.parameters.items()
        ]
        return Algorithm(
            parameters,
            lambda c, shape, device: plan(overrides_of(family, {**c}), shape),
            form.rules,
            form.name,
            starts=form.starts,
        )

    stock = Algorithm((), lambda c, shape, device: plan({}, shape), name=STOCK)
    algorithms = (stock, *map(tuned, forms))
    return LibraryKernel(PREFIX + name, algorithms, precisions=("fp32", "fp64"), **members)


def powers(first: int, last: int) -> tuple[int, ...]:
    return tuple(1 << bit for bit in range(first.bit_length() - 1, last.bit_length()))


def group_fits(across: str, down: str) -> Rule:
    return Rule(
        "work-group",
        lambda c, s, d: d.fits_group(c[across], c[down]),
        f"{across} x {down} items must fit the device",
    )


def local_memory_fits(elements: Callable[[Config], int]) -> Rule:
    return Rule(
        "local memory",
        lambda c, s, d: elements(c) * s.dtype.itemsize <= d.local_mem_bytes,
        "the tiles must fit the device's local memory",
    )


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
