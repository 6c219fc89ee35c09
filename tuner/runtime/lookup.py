"""Picks the parameters for a kernel, a shape and a device, and says how good the match is."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyopencl as cl

from tuner.definition.demand import NO_DEMAND, Demand
from tuner.definition.kernel import Kernel, Values
from tuner.definition.shape import Shape, format_pairs, parse_pairs
from tuner.definition.sources import Source, code_hash, read_source
from tuner.definition.space import Space
from tuner.devices.device import Device
from tuner.devices.discovery import describe, select_device
from tuner.errors import InputError
from tuner.locations import database_path
from tuner.runtime.borrowing import UnfitError, borrow, check_demand
from tuner.runtime.choice import Choice, Match
from tuner.runtime.definitions import RecordedKernel, find_definition
from tuner.runtime.nearness import KINSHIPS, kinship, likeness_order
from tuner.runtime.recorded import recorded_choice
from tuner.runtime.shelves import Shelf, shelves_of
from tuner.store.records import SHARED, Key, Record, is_shared

PREPARED = "prepared"
"""The shape field that says that the caller holds an input constant."""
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
    portable: bool = False,
    max_error: float | None = None,
) -> Choice:
    """The best parameters known. It never tunes, and never writes or creates the database.

    For a name stored by `tune_source`, `source` makes the record of another source stale.
    `portable` and `max_error` pass over records that use vendor code or measured a larger error.
    """
    path, demand = database_path(db), Demand(portable, max_error)
    given = parse_pairs(shape) if isinstance(shape, str) else shape or {}
    definition, target = find_definition(kernel, path), _described(device)
    if isinstance(definition, RecordedKernel):
        code = None if source is None else code_hash(read_source(source))
        return recorded_choice(definition, given, precision, target, path, code, demand)
    if source is not None:
        raise InputError(f"{definition.name} has a definition with its own source; drop source=")
    if shape is None and definition.fields:
        usual = definition.shape(definition.default_shapes(target)[0], precision)
        return _Search(definition, usual, target, path, demand).for_any_shape()
    return next(choices(definition, definition.shape(given, precision), target, path, demand))


def choices(
    kernel: Kernel, shape: Shape, device: Device, path: Path, demand: Demand = NO_DEMAND
) -> Iterator[Choice]:
    """Usable answers, best first. A later kind of match is only sought when asked for."""
    search = _Search(kernel, shape, device, path, demand)
    yield from search.own()
    yield from search.unprepared()
    if kernel.any_shape:
        yield from islice(search.borrowed([device]), _MOST_OFFERED)
    similar = (choice for kin in search.similar_devices() for choice in search.borrowed(kin))
    yield from islice(similar, _MOST_OFFERED)
    yield search.default()


class _Search:
    def __init__(
        self, kernel: Kernel, shape: Shape, device: Device, path: Path, demand: Demand
    ) -> None:
        demand.check_tightens(kernel, shape)
        self._kernel, self._shape, self._device, self._demand = kernel, shape, device, demand
        self._shelves = shelves_of(kernel, shape.precision, path)
        self._passed_over: list[str] = []

    def own(self) -> Iterator[Choice]:
        stale = []
        for shelf, record in self._records_of(self._shape):
            if choice := self._choice(shelf, record, self._shape, "exact"):
                if choice.match == "exact":
                    yield choice
                else:
                    stale.append(choice)
        yield from stale

    def unprepared(self) -> Iterator[Choice]:
        """No shape is nearer to one with prepared weights than the same one without."""
        shape = self._shape
        if shape.values.get(PREPARED) == 1 and self._kernel.any_shape:
            twin = self._kernel.shape({**shape.values, PREPARED: 0}, shape.precision)
            for shelf, record in self._records_of(twin):
                if choice := self._choice(shelf, record, shape, "nearest"):
                    yield choice

    def borrowed(self, devices: list[Device]) -> Iterator[Choice]:
        """The nearest shapes first; a user's kernel lends only to the shape that it passed on."""
        is_here = devices == [self._device]
        match: Match = "nearest" if is_here else "similar_device"
        repair = self._kernel.any_shape
        for shared in (False, True):
            found = [
                (distance, shelf, self._key(stored, device, variant))
                for shelf in self._shelves
                for variant in _variants(shelf, shared)
                for device in devices
                for distance, stored in shelf.shapes(device, variant).nearest(
                    self._shape, _MOST_TRIED
                )
                if self._kernel.any_shape or stored == self._shape.canonical
                if shared or not is_here or stored != self._shape.canonical  # `own` had that one
            ]
            found.sort(key=lambda each: (each[0], devices.index(each[2].device)))
            for _, shelf, key in found[:_MOST_TRIED]:
                record = shelf.record(key)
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
        kinds = (True, False) if self._kernel.any_shape else (True,)
        for device in (self._device, *(each for kin in self.similar_devices() for each in kin)):
            for shared in kinds:
                if choice := self._largest(device, shared):
                    return choice
        return self.default()

    def default(self) -> Choice:
        space = Space(self._kernel, self._shape, self._device)
        if self._demand.portable:
            space = space.under(self._demand)
        params = space.default
        if self._demand.max_error is not None:
            with suppress(InputError):  # vendors' units round more than plain arithmetic does
                params = space.under(Demand(portable=True)).default
        plan = self._kernel.plan(params, self._shape, self._device)
        reason = f"no record for this or a similar device fits: the default of {self._kernel.name}"
        return Choice(params, "default", plan, None, (*self._passed_over, reason))

    def _records_of(self, shape: Shape) -> Iterator[tuple[Shelf, Record]]:
        """On this device, whatever demand they were tuned under; on each shelf, fastest first."""
        for shelf in self._shelves:
            variants = dict.fromkeys(("", self._demand.variant, *_variants(shelf, False)))
            found = (shelf.record(self._key(shape.canonical, self._device, v)) for v in variants)
            for record in sorted(filter(None, found), key=lambda each: each.time_ms):
                yield shelf, record

    def _largest(self, device: Device, shared: bool) -> Choice | None:
        match: Match = "exact" if shared else "nearest"
        match = match if device is self._device else "similar_device"
        found = []
        for shelf in self._shelves:
            records = [r for v in _variants(shelf, shared) for r in shelf.largest(device, v, 8)]
            if not shared:  # shared records may be of different workloads
                records.sort(key=lambda record: (-record.flops, -record.bytes))
            found += [(shelf, record) for record in records]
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
            check_demand(self._demand, record, self._kernel.algorithm_of(params), plan)
        except UnfitError as error:
            self._passed_over.append(f"passed over {_named(shelf, record)}: {error}")
            return None
        if no_shape:
            why = "the one setting for all shapes" if record.key.is_shared else "the largest shape"
        else:
            why = "this shape" if record.key.shape == shape.canonical else "the nearest that fits"
        if match == "similar_device":
            why += f", on a device of the same {KINSHIPS[kinship(device, other) or 0]}"
        elif repair or (not no_shape and record.key.shape != shape.canonical):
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


def _variants(shelf: Shelf, shared: bool) -> list[str]:
    """Those of shared records, or those of one shape's; the one with no demand comes first."""
    if shared:
        return sorted({SHARED, *filter(is_shared, shelf.variants())})
    return sorted({"", *filter(Demand.of_variant, shelf.variants())})


def _named(shelf: Shelf, record: Record) -> str:
    key = record.key
    variant = f" ({key.variant})" if key != key.of_trials else ""
    return f"{format_pairs(key.shape) or '-'}{variant} on {key.device.label} in {shelf.name}"


def _described(device: int | str | cl.Device | Device | None) -> Device:
    if isinstance(device, Device):
        return device
    return describe(device) if isinstance(device, cl.Device) else select_device(device).description
