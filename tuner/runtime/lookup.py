"""Picks the parameters for a kernel, a shape and a device, and says how good the match is."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyopencl as cl

from tuner.definition.kernel import Kernel, Values
from tuner.definition.shape import Shape, format_pairs, parse_pairs
from tuner.definition.sources import Source, code_hash, read_source
from tuner.definition.space import Space
from tuner.devices.device import Device
from tuner.devices.discovery import describe, select_device
from tuner.errors import InputError
from tuner.locations import database_path
from tuner.runtime.borrowing import UnfitError, borrow
from tuner.runtime.choice import Choice, Match
from tuner.runtime.definitions import RecordedKernel, find_definition
from tuner.runtime.nearness import KINSHIPS, kinship, likeness_order
from tuner.runtime.recorded import recorded_choice
from tuner.runtime.shelves import Shelf, shelves_of
from tuner.store.records import Key, Record

__all__ = ["Choice", "Match", "choices", "lookup"]
_SHARED = "shared"
_MOST_TRIED = 24  # of one device's records
_MOST_OFFERED = 3  # of one kind of match: each that fails to build costs the caller a compilation


def lookup(
    kernel: str | Kernel,
    shape: Values | str | None = None,
    *,
    precision: str | None = None,
    device: int | str | cl.Device | Device | None = None,
    db: str | os.PathLike[str] | None = None,
    source: Source | None = None,
) -> Choice:
    """The best parameters known. It never tunes, and never writes or creates the database.

    For a name stored by `tune_source`, `source` makes the record of another source stale.
    """
    path = database_path(db)
    given = parse_pairs(shape) if isinstance(shape, str) else shape or {}
    definition, target = find_definition(kernel, path), _described(device)
    if isinstance(definition, RecordedKernel):
        code = None if source is None else code_hash(read_source(source))
        return recorded_choice(definition, given, precision, target, path, code)
    if source is not None:
        raise InputError(f"{definition.name} has a definition with its own source; drop source=")
    if shape is None and definition.fields:
        usual = definition.shape(definition.default_shapes(target)[0], precision)
        return _Search(definition, usual, target, path).for_any_shape()
    return next(choices(definition, definition.shape(given, precision), target, path))


def choices(kernel: Kernel, shape: Shape, device: Device, path: Path) -> Iterator[Choice]:
    """Usable answers, best first. A later kind of match is only sought when asked for."""
    search = _Search(kernel, shape, device, path)
    yield from search.own()
    if kernel.any_shape:
        yield from islice(search.borrowed([device]), _MOST_OFFERED)
    similar = (choice for kin in search.similar_devices() for choice in search.borrowed(kin))
    yield from islice(similar, _MOST_OFFERED)
    yield search.default()


class _Search:
    def __init__(self, kernel: Kernel, shape: Shape, device: Device, path: Path) -> None:
        self._kernel, self._shape, self._device = kernel, shape, device
        self._shelves = shelves_of(kernel, shape.precision, path)
        self._passed_over: list[str] = []

    def own(self) -> Iterator[Choice]:
        stale = []
        for shelf in self._shelves:
            record = shelf.record(self._key(self._shape.canonical, self._device))
            if record and (choice := self._choice(shelf, record, self._shape, "exact")):
                if choice.match == "exact":
                    yield choice
                else:
                    stale.append(choice)
        yield from stale

    def borrowed(self, devices: list[Device]) -> Iterator[Choice]:
        """The nearest shapes first; a user's kernel lends only to the shape that it passed on."""
        is_here = devices == [self._device]
        for variant in ("", _SHARED):
            found = [
                (distance, shelf, self._key(stored, device, variant))
                for device in devices
                for shelf in self._shelves
                for distance, stored in shelf.shapes(device, variant).nearest(
                    self._shape, _MOST_TRIED
                )
                if self._kernel.any_shape or stored == self._shape.canonical
                if variant or not is_here or stored != self._shape.canonical  # `own` had that one
            ]
            for _, shelf, key in sorted(found, key=lambda each: each[0])[:_MOST_TRIED]:
                record = shelf.record(key)
                match: Match = "nearest" if is_here else "similar_device"
                repair = self._kernel.any_shape
                if record and (choice := self._choice(shelf, record, self._shape, match, repair)):
                    yield choice

    def similar_devices(self) -> Iterator[list[Device]]:
        """Those of the same architecture, then vendor, then class; in each, the likest first."""
        others = {each.key: each for shelf in self._shelves for each in shelf.devices()}
        others.pop(self._device.key, None)
        ranked = sorted(others.values(), key=lambda other: likeness_order(self._device, other))
        for level in range(len(KINSHIPS)):
            yield [other for other in ranked if kinship(self._device, other) == level]

    def for_any_shape(self) -> Choice:
        """The shared setting; else the largest shape's, for a kernel that is right on any shape."""
        variants = (_SHARED, "") if self._kernel.any_shape else (_SHARED,)
        for device in (self._device, *(each for kin in self.similar_devices() for each in kin)):
            for variant in variants:
                if choice := self._largest(device, variant):
                    return choice
        return self.default()

    def default(self) -> Choice:
        params = Space(self._kernel, self._shape, self._device).default
        plan = self._kernel.plan(params, self._shape, self._device)
        reason = f"no record for this or a similar device fits: the default of {self._kernel.name}"
        return Choice(params, "default", plan, None, (*self._passed_over, reason))

    def _largest(self, device: Device, variant: str) -> Choice | None:
        match: Match = "exact" if variant else "nearest"
        match = match if device is self._device else "similar_device"
        found = [(s, each) for s in self._shelves for each in s.largest(device, variant, 8)]
        for shelf, record in found:
            try:
                shape = self._kernel.shape(record.key.shape, record.key.precision)
            except InputError as error:
                self._passed_over.append(f"passed over {_named(shelf, record)}: {error}")
                continue
            repair = match == "similar_device" and self._kernel.any_shape
            if choice := self._choice(shelf, record, shape, match, repair, no_shape=True):
                return choice
        return None

    def _choice(
        self,
        shelf: Shelf,
        record: Record,
        shape: Shape,
        match: Match,
        repair: bool = False,
        no_shape: bool = False,
    ) -> Choice | None:
        device, other = self._device, record.key.device
        try:
            params, plan = borrow(self._kernel, record.params, shape, device, repair=repair)
        except UnfitError as error:
            self._passed_over.append(f"passed over {_named(shelf, record)}: {error}")
            return None
        if no_shape:
            why = "the one setting for all shapes" if record.key.variant else "the largest shape"
        else:
            why = "this shape" if record.key.shape == shape.canonical else "the nearest that fits"
        if match == "similar_device":
            why += f", on a device of the same {KINSHIPS[kinship(device, other) or 0]}"
        elif repair:
            why += ", on this device"
        elif other.driver != device.driver:
            match, why = "stale", f"{why}, but under driver {other.driver}, not {device.driver}"
        elif plan.hash != record.plan_hash:
            match, why = "stale", f"{why}, but its parameters now give another plan"
        else:
            why += ", with today's plan and driver"
        reasons = [*self._passed_over, f"took {_named(shelf, record)}: {why}"]
        if changed := {n: v for n, v in params.items() if record.params.get(n) != v}:
            reasons.append(f"adapted to this case: {format_pairs(changed, ' ')}")
        return Choice(params, match, plan, record, tuple(reasons))

    def _key(self, shape: dict[str, int | str], device: Device, variant: str = "") -> Key:
        return Key(self._kernel.name, self._shape.precision, shape, device, variant)


def _named(shelf: Shelf, record: Record) -> str:
    return f"{format_pairs(record.key.shape) or '-'} on {record.key.device.label} in {shelf.name}"


def _described(device: int | str | cl.Device | Device | None) -> Device:
    if isinstance(device, Device):
        return device
    return describe(device) if isinstance(device, cl.Device) else select_device(device).description
