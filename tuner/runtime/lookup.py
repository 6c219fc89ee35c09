"""`tuner.lookup`: the best known parameters for a kernel, a shape and a device."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pyopencl as cl

from tuner.definition.constraints import UNCONSTRAINED, Constraints
from tuner.definition.kernel import Kernel, Values
from tuner.definition.label import label_of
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
    path, constraints = database_path(db), Constraints(portable, max_error, cache, objective)
    given = {} if shape is None else as_pairs(shape)
    definition, target = find_definition(kernel, path), _described(device)
    if isinstance(definition, StoredOnlyKernel):
        return _without_definition(definition, given, precision, target, path, source, constraints)
    if source is not None:
        raise InputError(f"{definition.name} has a definition with its own source; drop source=")
    if shape is None and definition.fields:
        usual = definition.shape(definition.default_shapes(target)[0], precision)
        matcher = Matcher(definition, usual, target, path, constraints)
        return matcher.for_any_shape() or matcher.default()
    return Matcher(definition, definition.shape(given, precision), target, path, constraints).best()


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

    A caller that `will_check` them gets other devices' winners of any kernel.
    """
    matcher = Matcher(kernel, shape, device, path, constraints, will_check=will_check)
    yield from matcher.tuned()
    yield from matcher.untuned()


def _without_definition(
    kernel: Kernel,
    given: Values,
    precision: str | None,
    device: Device,
    path: Path,
    source: Source | None,
    constraints: Constraints,
) -> Choice:
    """No rule can be asked and no plan made. `source` is today's, if it is known."""
    with Reader(path) as reader:
        records = reader.records(kernel.name, precision and precision.lower())
    kernel = replace(kernel, any_device=_was_for_any_device(records))
    # Its precision follows from its outputs, which may have changed since it was first tuned.
    records.sort(
        key=lambda each: (each.key.device.key == device.key, each.created_at), reverse=True
    )
    code = None
    if source is not None:
        options = [flag for each in records[:1] for s in each.plan.steps[:1] for flag in s.options]
        code = code_hash(read_source(source, list(include_folders(options).values())))
    for_any_shape = bool(kernel.fields) and not given
    examples = {each.key.precision: each.key.shape for each in records if not each.key.ranges}
    for stored in dict.fromkeys(each.key.precision for each in records):
        if for_any_shape and stored not in examples:
            continue
        shape = kernel.shape(examples[stored] if for_any_shape else given, stored)
        matcher = Matcher(kernel, shape, device, path, constraints, code)
        found = chain(matcher.tuned(), matcher.lent())
        if choice := matcher.for_any_shape() if for_any_shape else next(found, None):
            return choice
    for label in filter(None, (label_of(record.plan) for record in records)):
        reason = f"{kernel.name} has no record for this case: its default, with no rule checked"
        return Choice(label.default, "default", Plan([]), None, (reason,))
    raise InputError(
        f"{path} has no record of {kernel.name} for this shape and device, and no default; tune "
        "it, or pass its definition instead of its name"
    )


def _was_for_any_device(records: Sequence[Record]) -> bool:
    """What the definition said when it was last tuned."""
    newest = max((each.created_at for each in records), default="")
    labels = [label_of(each.plan) for each in records if each.created_at == newest]
    return all(label is not None and label.any_device for label in labels)


def _described(device: int | str | cl.Device | Device | None) -> Device:
    if isinstance(device, Device):
        return device
    return describe(device) if isinstance(device, cl.Device) else select_device(device).description
