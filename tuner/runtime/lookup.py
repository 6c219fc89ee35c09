"""`tuner.lookup` and `tuner.candidates`: the best known parameters for a shape and a device."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

import pyopencl as cl

from tuner.definition.constraints import UNCONSTRAINED, Constraints
from tuner.definition.kernel import Kernel, Values
from tuner.definition.label import claims_of, label_of
from tuner.definition.plan import Plan
from tuner.definition.shape import Shape, as_pairs
from tuner.devices.device import Device
from tuner.devices.discovery import describe, select_device
from tuner.errors import InputError
from tuner.locations import database_path
from tuner.runtime.definitions import StoredOnlyKernel, find_definition
from tuner.runtime.matching import Choice, Matcher
from tuner.source.hashes import code_hash
from tuner.source.includes import Source, include_folders, read_source
from tuner.store.reader import Reader
from tuner.store.records import Record


def lookup(
    kernel: str | Kernel,
    shape: Values | str | None = None,
    *,
    precision: str | None = None,
    device: int | str | cl.Device | Device | None = None,
    db: str | os.PathLike[str] | None = None,
    source: Source | None = None,
    portable: bool = False,
    max_error: float | None = None,
    cache: str | None = None,
    objective: str | None = None,
) -> Choice:
    """The best parameters known. It never tunes, and never writes or creates the database.

    For a name stored by `tune_source`, `source` makes the record of another source stale.
    `portable` and `max_error` pass over records that use vendor code or measured a larger error.
    `cache` asks for records that were timed with `warm` or `cold` caches, not the kernel's usual.
    `objective` asks for the winner by `energy`, `edp` or a metric; the fastest stands in for it.
    """
    wanted = Constraints(portable, max_error, cache, objective)
    return next(_answers(kernel, shape, precision, device, db, source, wanted, will_check=False))


def candidates(
    kernel: str | Kernel,
    shape: Values | str | None = None,
    *,
    count: int = 4,
    precision: str | None = None,
    device: int | str | cl.Device | Device | None = None,
    db: str | os.PathLike[str] | None = None,
    source: Source | None = None,
    portable: bool = False,
    max_error: float | None = None,
    cache: str | None = None,
    objective: str | None = None,
) -> list[Choice]:
    """Up to `count` configurations that are worth timing on a device, the most promising first.

    They come from other shapes and devices even where a lookup may not borrow, so check their
    results. The other arguments are those of `lookup`.
    """
    if not isinstance(count, int) or count < 1:
        raise InputError(f"count={count!r} allows no candidate; give a whole number from 1 up")
    wanted = Constraints(portable, max_error, cache, objective)
    found = _answers(kernel, shape, precision, device, db, source, wanted, will_check=True)
    return distinct(found, count)


def distinct(found: Iterable[Choice], count: int) -> list[Choice]:
    """The first with each configuration."""
    kept: list[Choice] = []
    for choice in found:
        if all(choice.params != each.params for each in kept):
            kept.append(choice)
        if len(kept) == count:
            break
    return kept


def choices(
    kernel: Kernel,
    shape: Shape,
    device: Device,
    path: Path,
    constraints: Constraints = UNCONSTRAINED,
    *,
    will_check: bool = False,
) -> Iterator[Choice]:
    """Usable answers, best first. A later kind of match is only sought when asked for.

    A caller that `will_check` them gets other shapes' and devices' winners of any kernel.
    """
    matcher = Matcher(kernel, shape, device, path, constraints, will_check=will_check)
    yield from matcher.tuned()
    yield from matcher.untuned()


def _answers(
    kernel: str | Kernel,
    shape: Values | str | None,
    precision: str | None,
    device: int | str | cl.Device | Device | None,
    db: str | os.PathLike[str] | None,
    source: Source | None,
    wanted: Constraints,
    will_check: bool,
) -> Iterator[Choice]:
    path, given = database_path(db), {} if shape is None else as_pairs(shape)
    definition, target = find_definition(kernel, path), _described(device)
    matcher_of = partial(
        Matcher, device=target, path=path, constraints=wanted, will_check=will_check
    )
    if isinstance(definition, StoredOnlyKernel):
        with Reader(path) as reader:
            records = reader.records(definition.name, precision and precision.lower())
        found = _without_definition(definition, given, records, target, source, matcher_of)
        if (first := next(found, None)) is None:
            raise InputError(
                f"{path} has no record of {definition.name} for this shape and device, and no "
                "default; tune it, or pass its definition instead of its name"
            )
        yield from chain([first], found)
    elif source is not None:
        raise InputError(f"{definition.name} has a definition with its own source; drop source=")
    elif shape is None and definition.fields:
        usual = definition.shape(definition.default_shapes(target)[0], precision)
        matcher = matcher_of(definition, usual)
        yield from matcher.for_any_shape()
        yield matcher.default()
    else:
        exact = definition.shape(given, precision)
        yield from choices(definition, exact, target, path, wanted, will_check=will_check)


def _without_definition(
    kernel: Kernel,
    given: Values,
    records: list[Record],
    device: Device,
    source: Source | None,
    matcher_of: Callable[..., Matcher],
) -> Iterator[Choice]:
    """No rule can be asked and no plan made. `source` is today's, if it is known."""
    # What the definition said when it was last tuned.
    newest = max((each.created_at for each in records), default="")
    claims = [claims_of(each.plan) for each in records if each.created_at == newest]
    kernel = replace(
        kernel, any_shape=all(c[0] for c in claims), any_device=all(c[1] for c in claims)
    )
    # Its precision follows from its outputs, which may have changed since it was first tuned.
    records.sort(
        key=lambda each: (each.key.device.key == device.key, each.created_at), reverse=True
    )
    code = None
    if source is not None:
        options = [flag for each in records[:1] for s in each.plan.steps[:1] for flag in s.options]
        code = code_hash(read_source(source, list(include_folders(options).values())))
    for_any_shape = bool(kernel.fields) and not given
    ranged = (name for each in records for name in each.key.ranges)
    kernel = replace(kernel, run_time_sizes=list(dict.fromkeys(ranged)))
    for stored, example in {each.key.precision: each.key.shape for each in records}.items():
        shape = kernel.shape(example if for_any_shape else given, stored)
        matcher = matcher_of(kernel, shape, code=code)
        yield from (
            matcher.for_any_shape() if for_any_shape else chain(matcher.tuned(), matcher.lent())
        )
    for label in islice(filter(None, (label_of(record.plan) for record in records)), 1):
        reason = f"{kernel.name} has no record for this case: its default, with no rule checked"
        yield Choice(label.default, "default", Plan([]), None, (reason,))


def _described(device: int | str | cl.Device | Device | None) -> Device:
    if isinstance(device, Device):
        return device
    return describe(device) if isinstance(device, cl.Device) else select_device(device).description
