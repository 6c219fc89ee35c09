"""Ranks the records that could answer for one shape, and says how good each match is."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import Literal

from tuner.definition.constraints import CACHES, Constraints
from tuner.definition.kernel import Kernel
from tuner.definition.label import label_of
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.shape import Shape
from tuner.definition.sizes import FixedSizeError
from tuner.definition.space import Space
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.runtime.definitions import StoredOnlyKernel, as_tuned, why_stale
from tuner.runtime.fitting import UnfitError, borrow, check_constraints, part_plan
from tuner.runtime.record_sources import RecordSource, record_sources
from tuner.runtime.similarity import SIMILARITIES, likeness_order, similarity
from tuner.store.records import Key, Kind, Record, Variant
from tuner.text import format_pairs

Match = Literal["exact", "stale", "nearest", "similar_device", "default"]

Basis = tuple[str, str | None]
"""The cache and the objective that a record was chosen by."""

_MOST_TRIED = 24  # of one device's records
_MOST_OFFERED = 3  # of one kind of match: each that fails to build costs the caller a compilation


@dataclass(frozen=True)
class Choice:
    params: Params
    match: Match
    plan: Plan = field(repr=False)
    """What the parameters give today."""
    record: Record | None = field(default=None, repr=False)
    """Where they come from; None for the default."""
    reasons: tuple[str, ...] = field(default=(), repr=False)
    """For people: each record that was passed over, then why this answer was taken."""


class Matcher:
    """One shape's lookup, stage by stage."""

    def __init__(
        self,
        kernel: Kernel,
        shape: Shape,
        device: Device,
        path: Path,
        constraints: Constraints,
        code: str | None = None,
        *,
        will_check: bool = False,
    ) -> None:
        if not isinstance(kernel, StoredOnlyKernel):
            constraints.check_applies(kernel, shape)
        self._kernel, self._shape, self._device = kernel, shape, device
        self._constraints, self._code, self._run_time = constraints, code, False
        self._any_device = kernel.any_device or will_check
        objective = constraints.objective
        self._basis: Basis = constraints.cache or kernel.cache, objective
        # Records of another basis never compete. They stand in where this one has none.
        others = [(cache, each) for each in (objective, None) for cache in CACHES]
        self._bases = dict.fromkeys((self._basis, *others))
        self._origins = record_sources(kernel, shape.precision, path)
        self._passed_over: list[str] = []

    def best(self) -> Choice:
        return next(chain(self.tuned(), self.untuned()))

    def tuned(self) -> Iterator[Choice]:
        """From records of these very sizes on this device."""
        yield from self.own()
        for basis in self._bases:
            found = self._of_own_sizes(basis) if basis != self._basis else iter(())
            if self._kernel.any_shape:
                found = chain(
                    found, self._covering(basis, ("", "range"), self._kernel.minor_fields)
                )
            for origin, record in found:
                if choice := self._choice(origin, record, self._shape, "nearest"):
                    yield choice

    def untuned(self, *, run_time: bool = False) -> Iterator[Choice]:
        """With `run_time`, a plan takes its sizes at launch wherever the kernel allows that."""
        self._run_time = run_time and bool(self._kernel.run_time_sizes)
        yield from self.lent()
        yield self.default()

    def lent(self) -> Iterator[Choice]:
        """From other shapes or a shared winner on this device, and then from other devices."""
        yield from islice(self._borrowed([self._device]), _MOST_OFFERED)
        others = (choice for alike in self._similar_devices() for choice in self._borrowed(alike))
        yield from islice(others, _MOST_OFFERED)

    def own(self) -> Iterator[Choice]:
        """The shape's own records, then those of ranges that hold it; the stale ones last."""
        stale = []
        for origin, record in self._of_own_sizes(self._basis):
            if choice := self._choice(origin, record, self._shape, "exact"):
                if choice.match == "exact":
                    yield choice
                else:
                    stale.append(choice)
        yield from stale

    def _borrowed(self, devices: list[Device]) -> Iterator[Choice]:
        """The nearest shapes first; a user's kernel lends only to the shape that it passed on."""
        is_here = devices == [self._device]
        match: Match = "nearest" if is_here else "similar_device"
        repair = self._kernel.any_shape
        for kinds in (("", "range"), ("shared",)):
            shared = kinds == ("shared",)
            found = [
                (distance, origin, self._key(stored, device, variant))
                for origin in self._origins
                for device in devices
                for variant in self._lenders(origin, device, kinds)
                for distance, stored in origin.shapes(device, variant).nearest(
                    self._shape, _MOST_TRIED
                )
                if self._kernel.any_shape or stored == self._shape.canonical
                if shared or not is_here or stored != self._shape.canonical  # `own` had that one
            ]
            found.sort(key=lambda each: (each[0], devices.index(each[2].device)))
            for _, origin, key in found[:_MOST_TRIED]:
                record = origin.record(key)
                if record and (choice := self._choice(origin, record, self._shape, match, repair)):
                    yield choice

    def _similar_devices(self) -> Iterator[list[Device]]:
        """Those of the same architecture, then vendor, then class; in each, the likest first."""
        others = {each.key: each for origin in self._origins for each in origin.devices()}
        others.pop(self._device.key, None)
        if others and not self._any_device:
            self._passed_over.append(
                f"passed over other devices' records: {self._kernel.name} is not defined with "
                "any_device=True"
            )
            return
        ranked = sorted(others.values(), key=lambda other: likeness_order(self._device, other))
        for level in range(len(SIMILARITIES)):
            yield [other for other in ranked if similarity(self._device, other) == level]

    def for_any_shape(self) -> Choice | None:
        """The shared setting; else the largest shape's, for a kernel that is right on any shape."""
        kinds = (True, False) if self._kernel.any_shape else (True,)
        for device in (self._device, *(each for kin in self._similar_devices() for each in kin)):
            for shared in kinds:
                if choice := self._largest(device, shared):
                    return choice
        return None

    def default(self) -> Choice:
        space = Space(self._kernel, self._shape, self._device)
        if self._constraints.portable:
            space = space.under(self._constraints)
        params = space.default
        if self._constraints.max_error is not None:
            with suppress(InputError):  # vendors' units round more than plain arithmetic does
                params = space.under(Constraints(portable=True)).default
        found = self._run_time_default(space, params) if self._run_time else None
        params, plan = found or (params, self._kernel.plan(params, self._shape, self._device))
        reason = f"no record fits this shape and device: the default of {self._kernel.name}"
        return Choice(params, "default", plan, None, (*self._passed_over, reason))

    def _run_time_default(self, space: Space, default: Params) -> tuple[Params, Plan] | None:
        """The default, else the first of its algorithm's starts, that has a run-time form."""
        grids = (grid for grid in space.grids if grid.algorithm.owns(default))
        for params in chain([default], (g.params(row) for g in grids for row in g.starts())):
            with suppress(FixedSizeError):
                return params, self._kernel.run_time_plan(params, self._shape, self._device)
        return None

    def _of_own_sizes(self, basis: Basis) -> Iterator[tuple[RecordSource, Record]]:
        """On this device, under any constraints: each origin's fastest first, then ranges."""
        for origin in self._origins:
            variants, shape = _variants(origin, [""], basis), self._shape.canonical
            found = (origin.record(self._key(shape, self._device, v)) for v in variants)
            for record in sorted(filter(None, found), key=_preference):
                yield origin, record
        yield from self._covering(basis, ("range",))

    def _lenders(
        self, origin: RecordSource, device: Device, kinds: Sequence[Kind]
    ) -> list[Variant]:
        """Those of this basis, or else of the first other that the device has records of."""
        for basis in self._bases:
            variants = _variants(origin, kinds, basis)
            if found := [each for each in variants if origin.shapes(device, each).shapes]:
                return found
        return []

    def _covering(
        self, basis: Basis, kinds: Sequence[Kind], minor: Sequence[str] = ()
    ) -> Iterator[tuple[RecordSource, Record]]:
        """Those that hold the shape's sizes, and differ from it in some `minor` field if any is
        named. The likest come first, then those with the fewest constraints, then the newest."""
        found = []
        for rank, origin in enumerate(self._origins):
            for variant in _variants(origin, kinds, basis):
                for count, stored in origin.shapes(self._device, variant).covering(
                    self._shape, minor
                ):
                    key = self._key(stored, self._device, variant)
                    if bool(count) == bool(minor) and (record := origin.record(key)):
                        found.append(((count, rank, len(variant.text)), origin, record))
        found.sort(key=lambda each: each[2].created_at, reverse=True)
        return ((origin, record) for _, origin, record in sorted(found, key=lambda each: each[0]))

    def _largest(self, device: Device, shared: bool) -> Choice | None:
        match: Match = "exact" if shared else "nearest"
        match = match if device is self._device else "similar_device"
        found = []
        for origin in self._origins:
            records = [
                r
                for v in self._lenders(origin, device, ["shared" if shared else ""])
                for r in origin.largest(device, v, 8)
            ]
            if not shared:  # shared records may be of different workloads
                records.sort(key=lambda record: (-record.flops, -record.bytes))
            found += [(origin, record) for record in records]
        for origin, record in found:
            try:
                shape = self._kernel.shape(record.key.shape, record.key.precision)
            except InputError as error:
                self._passed_over.append(f"passed over {_named(origin, record)}: {error}")
                continue
            repair = match == "similar_device" and self._kernel.any_shape
            if choice := self._choice(origin, record, shape, match, repair, no_shape=True):
                return choice
        return None

    def _choice(
        self,
        origin: RecordSource,
        record: Record,
        shape: Shape,
        match: Match,
        repair: bool = False,
        no_shape: bool = False,
    ) -> Choice | None:
        device, other = self._device, record.key.device
        is_part = bool(record.key.ranges) and not repair
        try:
            params, plan = self._part(record) if is_part else self._fitted(record, shape, repair)
            check_constraints(self._constraints, record, self._kernel.algorithm_of(params), plan)
        except UnfitError as error:
            self._passed_over.append(f"passed over {_named(origin, record)}: {error}")
            return None
        if no_shape:
            why = "the one setting for all shapes" if record.key.is_shared else "the largest shape"
        elif is_part and match == "exact":
            why = "a range that holds this shape"
        else:
            why = "this shape" if record.key.shape == shape.canonical else "the nearest that fits"
        if match == "similar_device":
            why += f", on a device of the same {SIMILARITIES[similarity(device, other) or 0]}"
        elif repair or (not no_shape and match == "nearest"):
            why += ", on this device"
        elif cause := why_stale(record, plan, device, self._kernel) or self._other_source(plan):
            match, why = "stale", f"{why}, but {cause}"
        else:
            why += ", with today's plan and driver"
        plan = plan.sized(shape.values) if is_part else plan
        reasons = [*self._passed_over, f"took {_named(origin, record)}: {why}"]
        if changed := {n: v for n, v in params.items() if record.params.get(n) != v}:
            reasons.append(f"adapted to this case: {format_pairs(changed, ' ')}")
        return Choice(params, match, plan, record, tuple(reasons))

    def _part(self, record: Record) -> tuple[Params, Plan]:
        """Today's plan for the record's range, with this shape's other fields."""
        params, plan = record.params, record.plan
        if not isinstance(self._kernel, StoredOnlyKernel):
            shape = self._shape.canonical | {n: str(span) for n, span in record.key.ranges.items()}
            precision = self._shape.precision
            params, plan = part_plan(self._kernel, params, shape, precision, self._device)
        elif obstacle := plan.obstacle(self._device):
            raise UnfitError(obstacle)
        if plan.sizing is None or not plan.sizing.admits(self._shape.values):
            raise UnfitError("its plan does not take these sizes")
        return params, plan

    def _fitted(self, record: Record, shape: Shape, repair: bool) -> tuple[Params, Plan]:
        kernel, device = self._kernel, self._device
        if not isinstance(kernel, StoredOnlyKernel):
            params, plan = borrow(
                kernel, record.params, shape, device, repair=repair, run_time=self._run_time
            )
            is_own = record.key.device.key == device.key and not (repair or self._run_time)
            return params, as_tuned(record, plan, kernel, shape, device) if is_own else plan
        if obstacle := record.plan.obstacle(self._device):
            raise UnfitError(obstacle)
        return record.params, record.plan

    def _other_source(self, plan: Plan) -> str | None:
        if self._code is None:
            return None
        if (label := label_of(plan)) is None:
            raise InputError("source= is for kernels stored by tune_source; pass the definition")
        return "for another source" if label.code != self._code else None

    def _key(self, shape: dict[str, int | str], device: Device, variant: Variant) -> Key:
        return Key(self._kernel.name, self._shape.precision, shape, device, variant)


def _preference(record: Record) -> float:
    """The fastest; for another objective, the one that was chosen under the fewest constraints."""
    return len(record.key.variant.text) if record.key.variant.objective else record.time_ms


def _variants(origin: RecordSource, kinds: Sequence[Kind], basis: Basis) -> list[Variant]:
    """Those that a lookup may return; the unconstrained one comes first."""
    usable = {v for v in origin.variants() if v.kind in kinds and (v.cache, v.objective) == basis}
    return sorted(usable, key=str)


def _named(origin: RecordSource, record: Record) -> str:
    key = record.key
    variant = f" ({key.variant})" if key.variant.text != key.variant.kind else ""
    return f"{format_pairs(key.shape) or '-'}{variant} on {key.device.label} in {origin.name}"
