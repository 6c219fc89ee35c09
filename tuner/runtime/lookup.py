"""Picks the parameters for a kernel, a shape and a device, and says how good the match is."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pyopencl as cl

from tuner.definition.kernel import Kernel, Values
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.shape import Shape, parse_pairs
from tuner.definition.space import Space
from tuner.devices.device import Device
from tuner.devices.discovery import describe, select_device
from tuner.locations import database_path
from tuner.runtime.definitions import find_definition, is_current, own_plan, usable_plan
from tuner.store.reader import Reader
from tuner.store.records import Key, Record

Match = Literal["exact", "stale", "nearest", "similar_device", "default"]


@dataclass(frozen=True)
class Choice:
    params: Params
    match: Match
    plan: Plan = field(repr=False)
    """What the parameters give today."""
    record: Record | None = field(default=None, repr=False)
    """Where they come from; None for the default."""


def lookup(
    kernel: str | Kernel,
    shape: Values | str | None = None,
    *,
    precision: str | None = None,
    device: int | str | cl.Device | Device | None = None,
    db: str | os.PathLike[str] | None = None,
) -> Choice:
    """The best parameters known. It never tunes, and never writes or creates the database."""
    path = database_path(db)
    definition = find_definition(kernel, path)
    target = _described(device)
    if shape is None and definition.fields:
        return _for_any_shape(definition, precision, target, path)
    given = parse_pairs(shape) if isinstance(shape, str) else shape or {}
    return next(choices(definition, definition.shape(given, precision), target, path))


def choices(kernel: Kernel, shape: Shape, device: Device, path: Path) -> Iterator[Choice]:
    """Every usable answer, best first. A later kind of match is only sought when asked for."""
    for find in (_own_record, _default):
        yield from find(kernel, shape, device, path)


def _own_record(kernel: Kernel, shape: Shape, device: Device, path: Path) -> Iterator[Choice]:
    with Reader(path) as reader:
        record = reader.record(Key(kernel.name, shape.precision, shape.canonical, device))
    if record and (plan := usable_plan(record, kernel, shape, device)):
        match: Match = "exact" if is_current(record, plan, device) else "stale"
        yield Choice(record.params, match, plan, record)


def _default(kernel: Kernel, shape: Shape, device: Device, path: Path) -> Iterator[Choice]:
    params = Space(kernel, shape, device).default
    yield Choice(params, "default", kernel.plan(params, shape, device))


def _for_any_shape(kernel: Kernel, precision: str | None, device: Device, path: Path) -> Choice:
    """The winner of the largest tuned shape, for a kernel that is right on every shape."""
    usual = kernel.shape(kernel.default_shapes(device)[0], precision)
    if kernel.any_shape:
        with Reader(path) as reader:
            records = reader.records(kernel.name, usual.precision, "", device)
        for record in sorted(records, key=lambda r: (r.flops, r.bytes), reverse=True):
            if plan := own_plan(record, kernel, device):
                match: Match = "nearest" if is_current(record, plan, device) else "stale"
                return Choice(record.params, match, plan, record)
    return next(_default(kernel, usual, device, path))


def _described(device: int | str | cl.Device | Device | None) -> Device:
    if isinstance(device, Device):
        return device
    return describe(device) if isinstance(device, cl.Device) else select_device(device).description
