"""Records as one C++17 header: constexpr tables, and lookups by device and shape."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path

import jinja2

from tuner.definition.kernel import Kernel
from tuner.definition.parameters import Params
from tuner.definition.paths import shareable
from tuner.definition.plan import Plan
from tuner.definition.shape import Field
from tuner.devices.device import IDENTITY, Device
from tuner.devices.discovery import select_device
from tuner.formats.cpp.literals import Tables, braces, literal, literals
from tuner.formats.selected import Selected, macro_notes
from tuner.formats.tables.shapes import read_shapes
from tuner.locations import bundled
from tuner.runtime.listing import Listing, as_of_today
from tuner.runtime.matching import Choice, Match, Matcher
from tuner.selection.selector import Candidate, Selector
from tuner.selection.tree import Cut
from tuner.store.reader import identity
from tuner.store.records import Key, Record

_Entry = tuple[Key, Record | Choice, str]
"""With its match."""
_INLINED = (
    *("value", "shape", "identity", "sizing", "plan"),
    *("record", "selector", "ranking", "candidates"),
)


@dataclass(frozen=True)
class Resolved:
    """What Python's lookup chose for a shape that has no record in the export."""

    key: Key
    choice: Choice


def export_cpp(
    records: Iterable[tuple[Record, bool]],
    fields: Mapping[str, Sequence[Field]],
    *,
    plans: bool = False,
    resolved: Sequence[Resolved] = (),
    selected: Sequence[Selected] = (),
) -> str:
    """`records` come with whether each is stale, and `fields` holds each kernel's shape fields."""
    entries: list[_Entry] = [(r.key, r, "stale" if stale else "exact") for r, stale in records]
    entries += [(each.key, each.choice, each.choice.match) for each in resolved]
    entries.sort(key=lambda each: (each[0].kernel, each[0].device.key))
    header = _Header(entries, fields, plans)
    rows = [header.row(*each) for each in entries]
    first = len(header.tables.definitions)  # the later ones point into the records
    names = dict.fromkeys(key.kernel for key, _, _ in entries)
    kernels = header.tables.rows("Exported", (header.kernel(name, selected) for name in names))
    library = inlined_library(_INLINED)
    return render_header(
        Path(__file__).with_name("records.hpp.jinja"),
        library=library,
        types_version=re.findall(r"types_version = (\d+)", library)[0],
        notes=macro_notes(each.newest for each in selected),
        devices=[
            literals(*(getattr(d, n) for n in (*IDENTITY, "type"))) for d in header.devices.values()
        ],
        definitions=header.tables.definitions[:first],
        later_definitions=header.tables.definitions[first:],
        kernels=kernels,
        records=rows,
    )


class _Header:
    def __init__(
        self, entries: Sequence[_Entry], fields: Mapping[str, Sequence[Field]], plans: bool
    ) -> None:
        self.tables, self._entries, self._fields, self._plans = Tables(), entries, fields, plans
        self.devices = {key.device.key: key.device for key, _, _ in entries}
        self._numbers = {key: at for at, key in enumerate(self.devices)}
        self._places = {
            identity(key): at
            for at, (key, each, _) in enumerate(entries)
            if isinstance(each, Record)
        }
        self._pointers: dict[str, str] = {}

    def row(self, key: Key, source: Record | Choice, match: str) -> str:
        tables, plan = self.tables, source.plan
        measured = (getattr(source, name, 0) for name in ("time_ms", "flops", "bytes"))
        has_plan = self._plans and plan.steps
        return braces(
            *map(literal, (key.kernel, key.precision, key.variant.text)),
            self._device(key.device),
            literal(key.device.driver),
            tables.values(key.shape),
            tables.values(source.params),
            *map(literal, (*measured, match == "stale", isinstance(source, Choice))),
            f"Match::{'default_' if match == 'default' else match}",
            tables.plan(shareable(plan), self._fields[key.kernel], key) if has_plan else "{}",
            literal(plan.has_ptx_target),
            literal(_created_at(source)),
            tables.texts(plan.sizing.conditions if plan.sizing else ()),
        )

    def kernel(self, name: str, selected: Sequence[Selected]) -> str:
        tables, own = self.tables, [each for each in selected if each.newest.key.kernel == name]
        places = [at for at, (key, _, _) in enumerate(self._entries) if key.kernel == name]
        newest = max((self._entries[at][1] for at in reversed(places)), key=_created_at)
        groups = []
        for device, group in groupby(places, lambda at: self._entries[at][0].device.key):
            first, *others = group
            groups.append(braces(self._numbers[device], first, 1 + len(others)))
        pairs = sorted(
            ((s, each) for each in own for s in each.selectors), key=lambda p: p[0].level
        )
        selectors = tables.rows("Selector", (self._selector(*pair) for pair in pairs))
        defaults = [
            self._untimed(each, key, params, "default")
            for each in own
            for key, params in islice(each.defaults(), None if self._plans else 1)
        ]
        return braces(
            literal(name),
            tables.kernel(name, self._fields[name], newest.plan.meta, selectors),
            tables.span("Group", groups),
            tables.rows("Record", defaults),
        )

    def _selector(self, selector: Selector, selected: Selected) -> str:
        pointers = [self._pointer(each, selected) for each in selector.candidates]
        nodes = (
            braces(*node)
            if isinstance(node, Cut)
            else braces(
                0, 0, 0, 0, self.tables.span("const Record*", (pointers[at] for at in node))
            )
            for node in selector.tree
        )
        return braces(
            literal(selected.newest.key.precision),
            f"Kinship({selector.level})",
            literal(selector.is_shared),
            self._device(selector.device),
            literals(*selected.claims),
            self.tables.rows("Node", nodes),
        )

    def _pointer(self, candidate: Candidate, selected: Selected) -> str:
        key = selected.key_of(candidate)
        if candidate.is_winner:
            return f"&records[{self._places[identity(key)]}]"
        if (name := f"{identity(key)} {candidate.params}") not in self._pointers:
            row = self._untimed(selected, key, candidate.params, "similar_device")
            self._pointers[name] = self.tables.array("Record", row)
        return self._pointers[name]

    def _untimed(self, selected: Selected, key: Key, params: Params, match: Match) -> str:
        plan = selected.plan_of(params, key) if self._plans else Plan([])
        return self.row(key, Choice(params, match, plan), match)

    def _device(self, device: Device) -> str:
        return f"&devices[{self._numbers[device.key]}]"


def _created_at(source: Record | Choice) -> str:
    return source.created_at if isinstance(source, Record) else ""


def resolve_shapes(
    kernel: Kernel,
    file: Path,
    listing: Listing,
    database: Path,
    *,
    device: str | None = None,
    precision: str | None = None,
) -> list[Resolved]:
    """For each device and precision of the listing; with no record, for a local device."""
    known = as_of_today(listing.devices)
    stored = sorted({(r.key.device.key, r.key.precision) for r in listing.records})
    targets = [(known[key], own) for key, own in stored] or [
        (select_device(device).description, kernel.precisions[0])
    ]
    seen = {identity(record.key) for record in listing.records}
    resolved = []
    for target, tuned in targets:
        for entry in read_shapes(file, kernel, precision, fallback=tuned):
            key = Key(kernel.name, entry.shape.precision, entry.shape.canonical, target)
            if identity(key) not in seen and not entry.shape.ranges:  # a range has to be tuned
                seen.add(identity(key))
                kernel.check_fits(entry.shape, target)
                choice = Matcher(kernel, entry.shape, target, database, entry.constraints).best()
                plan = kernel.as_stored(choice.plan, entry.shape, target)
                resolved.append(Resolved(key, replace(choice, plan=plan)))
    return resolved


def inlined_library(names: Iterable[str]) -> str:
    """Each keeps its include guard, so an export and the library can come in either order."""
    folder = bundled("cpp") / "include" / "tuned"
    text = "\n".join((folder / f"{name}.hpp").read_text("utf-8") for name in names)
    return re.sub(r'^#include ".*\n+', "", text, flags=re.MULTILINE)


def render_header(template: Path, **values: object) -> str:
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    return environment.from_string(template.read_text("utf-8")).render(values)
