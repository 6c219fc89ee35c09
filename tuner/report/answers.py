"""What `tune show` lists, as JSON: the stored results, and the answers of lookups."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from tuner.definition.constraints import Constraints
from tuner.definition.kernel import Kernel
from tuner.definition.registry import builtin_kernels
from tuner.definition.shape import PRECISIONS, parse_pairs
from tuner.devices.device import Device
from tuner.errors import InputError, unknown
from tuner.formats.results import imported_json, result_json
from tuner.report.comparisons import comparisons
from tuner.runtime.definitions import find_definition
from tuner.runtime.listing import chosen_kernel, read_listing, stored_trials
from tuner.runtime.lookup import lookup
from tuner.store.reader import Reader
from tuner.store.records import IMPORTED, Key, Variant
from tuner.text import format_pairs


@dataclass(frozen=True)
class Query:
    path: Path
    kernel: str | None
    precision: str | None
    cache: str | None
    objective: str | None

    def results(self, device: str | None) -> Iterator[dict[str, Any]]:
        """The winners, and then the best of each imported search."""
        if self.precision is not None and self.precision.lower() not in PRECISIONS:
            raise unknown("precision", self.precision, PRECISIONS)
        wanted = Constraints(cache=self.cache, objective=self.objective)
        listing = read_listing(self.path, self.kernel, device)
        own = (result_json(each, listing.trials(each), stale) for each, stale in listing.judged())
        searches = stored_trials(self.path, self.kernel, device, IMPORTED)
        return (
            each
            for each in chain(own, (imported_json(*search) for search in searches))
            if each and (self.precision is None or each["precision"] == self.precision.lower())
            if self.cache is None or Variant.parse(each["variant"]).cache == wanted.cache
            if not self.objective or Variant.parse(each["variant"]).objective == wanted.objective
        )

    def comparisons(self, shapes: Sequence[object] | None = None) -> list[dict[str, Any]]:
        with Reader(self.path) as reader:
            name = chosen_kernel(self.kernel, reader.kernels())
        found = comparisons(self.path, name, self.precision)
        return [each for each in found if shapes is None or each["shape"] in shapes]

    def lookups(self, shape: str | None, device: Device) -> Iterator[dict[str, Any]]:
        for kernel in self._kernels(shape):
            for part in self._parts(kernel, shape, device):
                yield self._lookup(kernel, part, device)

    def _kernels(self, shape: str | None) -> list[Kernel]:
        """With no name, each built-in kernel that takes the shape and the precision."""
        if self.kernel is not None:
            return [find_definition(self.kernel, self.path)]
        given, kernels = None if shape is None else parse_pairs(shape), []
        for kernel in builtin_kernels():
            with suppress(InputError):
                if given is not None:
                    kernel.shape(given, self.precision)
                if self.precision is None or self.precision.lower() in kernel.precisions:
                    kernels.append(kernel)
        if not kernels:
            raise InputError("no built-in kernel takes this shape and precision; name the kernel")
        return kernels

    def _parts(self, kernel: Kernel, text: str | None, device: Device) -> list[str | None]:
        """A range has no one winner, so each of its stored parts is looked up."""
        if not text or not (shape := kernel.shape(text, self.precision)).ranges:
            return [text]
        wanted = Constraints(cache=self.cache, objective=self.objective).for_kernel(kernel)
        variant = Variant.of(wanted, "range")
        key = Key(kernel.name, shape.precision, shape.canonical, device, variant)
        with Reader(self.path) as reader:
            keys = [each.key for each in reader.parts(key, wholly=False)]
        keys.sort(key=lambda each: list(each.ranges.values()))
        return [format_pairs(each.shape) for each in keys] or [text]

    def _lookup(self, kernel: Kernel, text: str | None, device: Device) -> dict[str, Any]:
        wanted: dict[str, Any] = {"cache": self.cache, "objective": self.objective, "db": self.path}
        choice = lookup(kernel, text, precision=self.precision, device=device, **wanted)
        record = None
        if choice.record:
            with Reader(self.path) as reader:
                trials = reader.trials(choice.record.key.of_trials)
            counts = Counter[str](trial.status for trial in trials)
            record = result_json(choice.record, counts, choice.match == "stale")
        return {
            "kernel": kernel.name,
            "device": device.name,
            "shape": None if text is None else kernel.shape(text, self.precision).canonical,
            "match": choice.match,
            "params": choice.params,
            "record": record,
            "reasons": choice.reasons,
        }
