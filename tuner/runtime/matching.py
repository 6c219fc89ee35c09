"""Ranks the records that could answer for one shape, and says how good each match is."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Literal

from tuner.definition.constraints import CACHES, Constraints
from tuner.definition.kernel import Kernel
from tuner.definition.label import claims_of, label_of
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.shape import Shape
from tuner.definition.sizes import FixedSizeError
from tuner.definition.space import Space
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.runtime.borrowing import Offer, offers
from tuner.runtime.definitions import StoredOnlyKernel, as_tuned, why_stale
from tuner.runtime.fitting import UnfitError, borrow, check_constraints, part_plan
from tuner.runtime.stored import stored_winners
from tuner.selection.selector import ARCHITECTURE, DEVICE, KINSHIPS, LEVELS
from tuner.store.records import Key, Record, Variant
from tuner.text import format_pairs

Match = Literal["exact", "stale", "nearest", "similar_device", "default"]

Basis = tuple[str, str | None]
"""The cache and the objective that a record was chosen by."""

_MOST_OFFERED = 3  # of one kind of match: each that fails to build costs the caller a compilation


@dataclass(frozen=True)
class Choice:
    params: Params
    match: Match
    plan: Plan = field(repr=False)
    """What the parameters give today."""
    record: Record | None = field(default=None, repr=False)
    """Where they come from; None for the default, a shipped selector or a runner-up."""
    reasons: tuple[str, ...] = field(default=(), repr=False)
    """For people: each record that was passed over, then why this answer was taken."""


class Matcher:
    """One shape's lookup, stage by stage.

    A caller that `will_check` the answers gets those of other shapes and devices for any kernel.
    """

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
        self._will_check = will_check
        objective = constraints.objective
        self._basis: Basis = constraints.cache or kernel.cache, objective
        # Records of another basis never compete. They stand in where this one has none.
        others = [(cache, each) for each in (objective, None) for cache in CACHES]
        self._bases = dict.fromkeys((self._basis, *others))
        self._stored = stored_winners(kernel, shape.precision, path)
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
            for record in found:
                if choice := self._choice(record, self._shape, "nearest"):
                    yield choice

    def untuned(self, *, run_time: bool = False) -> Iterator[Choice]:
        """With `run_time`, a plan takes its sizes at launch wherever the kernel allows that."""
        self._run_time = run_time and bool(self._kernel.run_time_sizes)
        yield from self.lent()
        yield self.default()

    def lent(self) -> Iterator[Choice]:
        """From other shapes or a shared winner on this device, and then from other devices."""
        most = None if self._will_check else _MOST_OFFERED
        yield from islice(self._borrowed([DEVICE]), most)
        yield from islice(self._borrowed(self._levels_of_kin()), most)

    def own(self) -> Iterator[Choice]:
        """The shape's own records, then those of ranges that hold it; the stale ones last."""
        stale = []
        for record in self._of_own_sizes(self._basis):
            if choice := self._choice(record, self._shape, "exact"):
                if choice.match == "exact":
                    yield choice
                else:
                    stale.append(choice)
        yield from stale

    def for_any_shape(self) -> Iterator[Choice]:
        """The shared setting; else the largest shape's winner; else those of other devices."""
        matches: dict[str, Match] = {"shared": "exact", "": "nearest"}
        for kind, match in matches.items():
            records: list[Record] = []
            for basis in self._bases:
                variants = [] if records else self._variants([kind], basis)
                records += (r for v in variants for r in self._stored.largest(self._device, v, 8))
            if not kind:  # shared records may be of different workloads
                records.sort(key=lambda record: (-record.flops, -record.bytes))
            for record in records:
                shape = self._shape_of(record.key.shape, self._named(record.key))
                if shape and (choice := self._choice(record, shape, match, no_shape=True)):
                    yield choice
        yield from self._borrowed([DEVICE], no_shape=True)
        yield from self._borrowed(self._levels_of_kin(), no_shape=True)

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

    def _of_own_sizes(self, basis: Basis) -> Iterator[Record]:
        """On this device, under any constraints: the fastest first, then ranges."""
        keys = (self._key(self._shape.canonical, v) for v in self._variants([""], basis))
        yield from sorted(filter(None, map(self._stored.record, keys)), key=_preference)
        yield from self._covering(basis, ("range",))

    def _covering(
        self, basis: Basis, kinds: Sequence[str], minor: Sequence[str] = ()
    ) -> Iterator[Record]:
        """Those that hold the shape's sizes, and differ from it in some `minor` field if any is
        named. The likest come first, then those with the fewest constraints, then the newest."""
        found = []
        for variant in self._variants(kinds, basis):
            index = self._stored.shapes(self._device, variant)
            for count, stored in index.covering(self._shape, minor):
                key = self._key(stored, variant)
                if bool(count) == bool(minor) and (record := self._stored.record(key)):
                    found.append(((count, len(variant.text)), record))
        found.sort(key=lambda each: each[1].created_at, reverse=True)
        return (record for _, record in sorted(found, key=lambda each: each[0]))

    def _variants(self, kinds: Sequence[str], basis: Basis) -> list[Variant]:
        """Those that a lookup may return; the unconstrained one comes first."""
        known = self._stored.variants()
        usable = (v for v in known if v.kind in kinds and (v.cache, v.objective) == basis)
        return sorted(usable, key=str)

    def _choice(
        self, record: Record, shape: Shape, match: Match, no_shape: bool = False
    ) -> Choice | None:
        """From a record of this device that holds the shape, but for its minor fields."""
        is_part = bool(record.key.ranges)
        try:
            params, plan = self._part(record) if is_part else self._fitted(record, shape)
            self._check(params, plan, record.error, record)
        except UnfitError as error:
            self._passed_over.append(f"passed over {self._named(record.key)}: {error}")
            return None
        if no_shape:
            why = "the one setting for all shapes" if record.key.is_shared else "the largest shape"
        elif is_part and match == "exact":
            why = "a range that holds this shape"
        else:
            why = "this shape" if record.key.shape == shape.canonical else "the nearest that fits"
        if not no_shape and match == "nearest":
            why += ", on this device"
        elif cause := why_stale(record, plan, self._device, self._kernel) or self._other_source(
            plan
        ):
            match, why = "stale", f"{why}, but {cause}"
        else:
            why += ", with today's plan and driver"
        plan = plan.sized(shape.values) if is_part else plan
        reason = f"took {self._named(record.key)}: {why}"
        return Choice(params, match, plan, record, (*self._passed_over, reason))

    def _levels_of_kin(self) -> Sequence[int]:
        if self._kernel.any_device or self._will_check:
            return LEVELS[1:]
        if self._stored.devices().keys() - {self._device.key}:
            self._passed_over.append(
                f"passed over other devices' records: {self._kernel.name} is not defined with "
                "any_device=True"
            )
        return ()

    def _borrowed(self, levels: Sequence[int], no_shape: bool = False) -> Iterator[Choice]:
        """What the selectors of these levels rank, each configuration once."""
        kernel, offered, taken = self._kernel, [], []
        asked = (
            kernel,
            self._shape,
            self._device,
            self._stored,
            self._constraints.for_kernel(kernel),
        )
        any_shape = kernel.any_shape or self._will_check
        for level in levels:
            for offer in offers(*asked, level, any_shape=any_shape, no_shape=no_shape):
                candidate = offer.candidate
                is_own = offer.holds_shape and candidate.device == self._device.key
                # `own` has met this device's winners for the shape.
                is_met = is_own and not offer.shipped_from and "shared" not in candidate.variant
                if candidate in offered or (is_met and candidate.is_winner):
                    continue
                offered.append(candidate)
                if (choice := self._adopted(offer, no_shape)) and choice.params not in taken:
                    taken.append(choice.params)
                    yield choice

    def _adopted(self, offer: Offer, no_shape: bool) -> Choice | None:
        candidate = offer.candidate
        device = offer.shipped_from or self._stored.devices()[candidate.device]
        key = replace(self._key(candidate.shape, Variant.parse(candidate.variant)), device=device)
        record = None if offer.shipped_from else self._stored.record(key)
        named = self._named(
            record.key if record else key, "the shipped selectors" if offer.shipped_from else ""
        )
        shape = self._shape_of(key.shape, named) if no_shape else self._shape
        if shape is None:
            return None
        try:
            params, plan = self._refitted(offer, record, shape)
            if self._constraints.max_error is not None and not (
                candidate.is_winner and (record or offer.level <= ARCHITECTURE)
            ):
                raise UnfitError("its error on such a device is not known")
            self._check(params, plan, candidate.error, record)
        except UnfitError as error:
            self._passed_over.append(f"passed over {named}: {error}")
            return None
        is_here = offer.level == DEVICE
        kin = "this device" if is_here else f"devices of the same {KINSHIPS[offer.level]}"
        which = "" if candidate.is_winner else "a runner-up for "
        reasons = [*self._passed_over, f"took {which}{named}: the selector's choice for {kin}"]
        if changed := {n: v for n, v in params.items() if candidate.params.get(n) != v}:
            reasons.append(f"adapted to this case: {format_pairs(changed, ' ')}")
        match: Match = "nearest" if is_here else "similar_device"
        return Choice(params, match, plan, record if candidate.is_winner else None, tuple(reasons))

    def _refitted(self, offer: Offer, record: Record | None, shape: Shape) -> tuple[Params, Plan]:
        kernel, candidate = self._kernel, offer.candidate
        is_trusted = offer.holds_shape or shape is not self._shape or self._will_check
        if record and not (is_trusted or kernel.lends_to_other_shapes(record.plan)):
            raise UnfitError("it was tuned before any_shape was set, and so has not been tested")
        if not isinstance(kernel, StoredOnlyKernel):
            repair = kernel.any_shape and not (offer.holds_shape and offer.level == DEVICE)
            return borrow(
                kernel,
                candidate.params,
                shape,
                self._device,
                repair=repair,
                run_time=self._run_time,
            )
        if record and candidate.is_winner and (offer.holds_shape or shape is not self._shape):
            if not (record.key.ranges and offer.holds_shape):
                return self._fitted(record, shape)
            params, plan = self._part(record)
            return params, plan.sized(shape.values)
        if not (is_trusted or (record and claims_of(record.plan)[2])):
            raise UnfitError("only its definition can say whether the rules allow this shape")
        return candidate.params, Plan([])

    def _check(self, params: Params, plan: Plan, error: float, record: Record | None) -> None:
        algorithm = self._kernel.algorithm_of(params)
        check_constraints(self._constraints, error, record, algorithm, plan)

    def _shape_of(self, stored: dict[str, int | str], named: str) -> Shape | None:
        try:
            return self._kernel.shape(stored, self._shape.precision)
        except InputError as error:
            self._passed_over.append(f"passed over {named}: {error}")
            return None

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

    def _fitted(self, record: Record, shape: Shape) -> tuple[Params, Plan]:
        kernel, device = self._kernel, self._device
        if not isinstance(kernel, StoredOnlyKernel):
            params, plan = borrow(kernel, record.params, shape, device, repair=False)
            return params, as_tuned(record, plan, kernel, shape, device)
        if obstacle := record.plan.obstacle(self._device):
            raise UnfitError(obstacle)
        return record.params, record.plan

    def _other_source(self, plan: Plan) -> str | None:
        if self._code is None:
            return None
        if (label := label_of(plan)) is None:
            raise InputError("source= is for kernels stored by tune_source; pass the definition")
        return "for another source" if label.code != self._code else None

    def _key(self, shape: dict[str, int | str], variant: Variant) -> Key:
        return Key(self._kernel.name, self._shape.precision, shape, self._device, variant)

    def _named(self, key: Key, place: str = "") -> str:
        variant = f" ({key.variant})" if key.variant.text != key.variant.kind else ""
        where = f"on {key.device.label} in {place or self._stored.name}"
        return f"{format_pairs(key.shape) or '-'}{variant} {where}"


def _preference(record: Record) -> float:
    """The fastest; for another objective, the one that was chosen under the fewest constraints."""
    return len(record.key.variant.text) if record.key.variant.objective else record.time_ms
