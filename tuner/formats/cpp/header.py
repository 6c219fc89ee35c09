"""Records as one C++17 header: constexpr tables, and lookups by device and shape."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2

from tuner.definition.kernel import Kernel
from tuner.definition.label import label_of
from tuner.definition.paths import shareable
from tuner.definition.shape import Field
from tuner.devices.device import IDENTITY, Device
from tuner.devices.discovery import select_device
from tuner.formats.cpp.literals import Tables, braces, literal, literals
from tuner.formats.tables.shapes import read_shapes
from tuner.locations import bundled
from tuner.runtime.listing import Listing, as_of_today
from tuner.runtime.lookup import choices
from tuner.runtime.matching import Choice
from tuner.store.reader import identity
from tuner.store.records import Key, Record

_INLINED = ("value", "shape", "identity", "sizing", "plan", "record")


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
) -> str:
    """`records` come with whether each is stale, and `fields` holds each kernel's shape fields."""
    devices: dict[str, Device] = {}
    names: set[str] = set()
    tables = Tables()

    def row(key: Key, source: Record | Choice, match: str) -> str:
        tuned = isinstance(source, Record)
        devices[key.device.key] = key.device
        names.add(key.kernel)
        measured = (
            (source.time_ms, source.flops, source.bytes)
            if isinstance(source, Record)
            else (0, 0, 0)
        )
        return braces(
            *map(literal, (key.kernel, key.precision, key.variant.text)),
            f"&devices[{list(devices).index(key.device.key)}]",
            literal(key.device.driver),
            tables.values(key.shape),
            tables.values(source.params),
            *map(literal, (*measured, match == "stale", not tuned)),
            f"Match::{'default_' if match == 'default' else match}",
            tables.plan(shareable(source.plan), fields[key.kernel], key) if plans else "{}",
            literal(source.plan.has_ptx_target),
        )

    rows, parts = [], []
    precisions: dict[str, str] = {}
    for record, is_stale in records:
        # A kernel from a source or a recording has a label, and its outputs set its precision.
        if (name := record.key.kernel) not in precisions or record.key.precision == "fp32":
            is_own = record.key.precision != "fp32" and label_of(record.plan)
            precisions[name] = record.key.precision if is_own else "fp32"
        text = row(record.key, record, "stale" if is_stale else "exact")
        if record.key.ranges:
            parts.append((-len(record.key.variant.text), record.created_at, text))
        else:
            rows.append(text)
    # As lookups prefer them: those with the fewest constraints, and of these the newest.
    rows += [text for *_, text in sorted(parts, key=lambda part: part[:2], reverse=True)]
    rows += [row(each.key, each.choice, each.choice.match) for each in resolved]
    kernels = tables.rows(
        "Kernel",
        (braces(literal(name), tables.fields(fields[name])) for name in sorted(names)),
    )
    library = inlined_library(_INLINED)
    return render_header(
        Path(__file__).with_name("records.hpp.jinja"),
        library=library,
        types_version=re.findall(r"types_version = (\d+)", library)[0],
        devices=[literals(*(getattr(d, name) for name in IDENTITY)) for d in devices.values()],
        definitions=tables.definitions,
        kernels=kernels,
        records=rows,
        has_ranges=bool(parts),
        precisions=[map(literal, each) for each in precisions.items() if each[1] != "fp32"],
    )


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
                found = choices(kernel, entry.shape, target, database, entry.constraints)
                resolved.append(Resolved(key, next(found)))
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
