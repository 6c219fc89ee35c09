"""What a header needs beside its records, to answer for other shapes and devices."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from tuner.definition.constraints import Constraints
from tuner.definition.kernel import Kernel
from tuner.definition.label import label_of
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.shape import canonical_json
from tuner.definition.space import Space, is_valid
from tuner.errors import InputError
from tuner.runtime.definitions import definition_at_hand
from tuner.runtime.listing import Listing
from tuner.selection.selector import Candidate, Claims, Selector
from tuner.store.reader import Reader
from tuner.store.records import Key, Record, Variant
from tuner.store.selectors import MOST_SHAPES, Evidence


@dataclass(frozen=True)
class Selected:
    """One kernel at one precision."""

    records: Sequence[Record]
    selectors: Sequence[Selector]
    claims: Claims
    newest: Record
    definition: Kernel | None

    def key_of(self, candidate: Candidate) -> Key:
        device = next(r.key.device for r in self.records if r.key.device.key == candidate.device)
        variant = Variant.parse(candidate.variant)
        return replace(self.newest.key, shape=candidate.shape, device=device, variant=variant)

    def plan_of(self, params: Params, key: Key) -> Plan:
        """It has no steps where the definition is not at hand, or refuses the parameters."""
        if kernel := self.definition:
            with suppress(InputError):
                shape = kernel.shape(key.shape, key.precision)
                if is_valid(kernel, params, shape, key.device):
                    plan = kernel.plan(params, shape, key.device)
                    return kernel.as_stored(plan, shape, key.device)
        return Plan([])

    def defaults(self) -> Iterator[tuple[Key, Params]]:
        """For each tuned shape, in code that any device can run."""
        keys = {canonical_json(each.key.shape): each.key for each in self.records}
        if kernel := self.definition:
            for key in list(keys.values())[:MOST_SHAPES]:
                with suppress(InputError):
                    space = Space(kernel, kernel.shape(key.shape, key.precision), key.device)
                    yield key, space.under(Constraints(portable=True)).default
        elif label := label_of(self.newest.plan):
            yield self.newest.key, label.default


def select(listing: Listing) -> list[Selected]:
    """Fitted to the listing's devices alone, as a header has no others."""
    groups: dict[tuple[str, str], list[Record]] = {}
    for record in listing.records:
        groups.setdefault((record.key.kernel, record.key.precision), []).append(record)
    found = []
    for (name, precision), records in groups.items():
        definition = definition_at_hand(name, listing.kernels[name])
        with Reader(listing.path) as reader:
            devices = {each.key.device.key for each in records}
            evidence = Evidence(reader, name, precision, devices)
            selectors = list(evidence.selectors(listing.fields[name]))
            found.append(Selected(records, selectors, evidence.claims, evidence.newest, definition))
    return found


def macro_notes(records: Iterable[Record]) -> list[str]:
    """Which macros would silently win over the tuned values."""
    found = {r.key.kernel: r.plan.meta.get("overridden") for r in records}
    return [
        as_comment(
            f"{kernel} was tuned without its source's #define of {', '.join(names)}: remove that, "
            "or put it under #ifndef, or it overrides the tuned value"
        )
        for kernel, names in found.items()
        if names
    ]


def as_comment(text: str) -> str:
    """With nothing that could end a comment of C, or continue it."""
    return re.sub(r"[^\w ,.:#'+-]", "_", text, flags=re.ASCII)
