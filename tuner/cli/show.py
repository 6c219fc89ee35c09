"""`tune show`: the stored winners, and what a lookup answers."""

from collections import Counter
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tuner.cli.options import (
    CacheOption,
    DbOption,
    DeviceFilter,
    JsonOption,
    KernelFilter,
    ObjectiveOption,
    PrecisionOption,
    ShapeOption,
)
from tuner.cli.output import pairs, print_json, print_json_results, print_results, printable
from tuner.errors import InputError, unknown
from tuner.locations import database_path

if TYPE_CHECKING:
    from tuner.definition.kernel import Kernel


def show(
    kernel: KernelFilter = None,
    device: DeviceFilter = None,
    shape: ShapeOption = None,
    precision: PrecisionOption = None,
    cache: CacheOption = None,
    objective: ObjectiveOption = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Say what a lookup answers, and why.")
    ] = False,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the stored winners and imported results.

    With --shape or --explain, say what a lookup answers.
    """
    path = database_path(db)
    if shape or explain:
        show_lookups(
            kernel,
            shape,
            precision,
            device,
            path,
            explain,
            as_json,
            cache=cache,
            objective=objective,
        )
        return
    from tuner.definition.constraints import Constraints
    from tuner.definition.shape import PRECISIONS
    from tuner.formats.results import imported_json, result_json
    from tuner.runtime.listing import nothing_stored, read_listing, stored_trials
    from tuner.store.records import IMPORTED, Variant

    if precision is not None and precision.lower() not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    listing, basis = read_listing(path, kernel, device), Constraints(False, None, cache, objective)
    own = (result_json(record, listing.trials(record), stale) for record, stale in listing.judged())
    imported = (imported_json(*each) for each in stored_trials(path, kernel, device, IMPORTED))
    results = (
        each
        for each in chain(own, imported)
        if each and (precision is None or each["precision"] == precision.lower())
        if cache is None or Variant.parse(each["variant"]).cache == basis.cache
        if objective is None or Variant.parse(each["variant"]).objective == basis.objective
    )
    if as_json:
        print_json_results(results)
    elif not print_results(results):
        thing = "such record" if precision or cache or objective else "record"
        print(nothing_stored(thing, path, kernel, device))


def show_lookups(
    name: str | None,
    shapes: list[str] | None,
    precision: str | None,
    device: str | None,
    path: Path,
    explain: bool,
    as_json: bool,
    **basis: Any,
) -> None:
    from tuner.definition.constraints import Constraints
    from tuner.definition.shape import parse_pairs
    from tuner.formats.results import result_json
    from tuner.runtime.listing import named_device
    from tuner.runtime.lookup import lookup
    from tuner.store.reader import Reader
    from tuner.store.records import Key, Variant

    target = named_device(device, path)
    lookups: list[dict[str, Any]] = []
    texts: list[str | None] = [*shapes] if shapes else [None]

    def parts(kernel: "Kernel", text: str | None) -> list[str | None]:
        """A range has no one winner, so each of its stored parts is looked up."""
        shape = kernel.shape(parse_pairs(text), precision) if text and ".." in text else None
        if shape is None or not shape.ranges:
            return [text]
        variant = Variant.of(Constraints(**basis).for_kernel(kernel), "range")
        key = Key(kernel.name, shape.precision, shape.canonical, target, variant)
        with Reader(path) as reader:
            found = [each.key for each in reader.parts(key, wholly=False)]
        found.sort(key=lambda each: list(each.ranges.values()))
        return [pairs(each.shape, ",") for each in found] or [text]

    for given in texts:
        kernels = _kernels(name, given, precision, path)
        for kernel, text in ((k, t) for k in kernels for t in parts(k, given)):
            choice = lookup(kernel, text, precision=precision, device=target, db=path, **basis)
            shape = None if text is None else kernel.shape(parse_pairs(text), precision).canonical
            answer: dict[str, Any] = {"kernel": kernel.name, "device": target.name, "shape": shape}
            answer |= {"match": choice.match, "params": choice.params, "record": None}
            if choice.record:
                with Reader(path) as reader:
                    counts = Counter[str](
                        trial.status for trial in reader.trials(choice.record.key.of_trials)
                    )
                answer["record"] = result_json(choice.record, counts, choice.match == "stale")
            lookups.append(answer | {"reasons": choice.reasons})
    if as_json:
        print_json({"results": lookups})
        return
    for each in lookups:
        which = "any shape" if each["shape"] is None else pairs(each["shape"], ",")
        print(printable(f"{each['kernel']} {which} on {target.label}: {each['match']}"))
        for line in (pairs(each["params"]), *(each["reasons"] if explain else ())):
            print(printable(f"  {line}"))


def _kernels(
    name: str | None, shape: str | None, precision: str | None, path: Path
) -> list["Kernel"]:
    """With no name, each built-in kernel that takes the shape and the precision."""
    from tuner.definition.registry import builtin_kernels
    from tuner.definition.shape import parse_pairs
    from tuner.runtime.definitions import find_definition

    if name is not None:
        return [find_definition(name, path)]
    given, kernels = None if shape is None else parse_pairs(shape), []
    for kernel in builtin_kernels():
        with suppress(InputError):
            if given is not None:
                kernel.shape(given, precision)
            if precision is None or precision.lower() in kernel.precisions:
                kernels.append(kernel)
    if not kernels:
        raise InputError("no built-in kernel takes this shape and precision; name the kernel")
    return kernels
