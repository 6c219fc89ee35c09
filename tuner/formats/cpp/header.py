"""Records as one C++17 header: constexpr tables, and lookups by device and shape."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import jinja2

from tuner.definition.kernel import Kernel
from tuner.definition.paths import shareable
from tuner.definition.shape import Field
from tuner.devices.device import IDENTITY, Device
from tuner.devices.discovery import select_device
from tuner.formats.cpp.literals import Tables, braces, literal, literals
from tuner.formats.tables.shapes import read_shapes
from tuner.locations import bundled
from tuner.runtime.listing import Listing, as_of_today
from tuner.runtime.matching import Choice, Matcher
from tuner.store.reader import identity
from tuner.store.records import Key, Record

_INLINED = ("value", "shape", "identity", "sizing", "plan", "record", "ranking")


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
    newest: dict[str, Record | Choice] = {}
    tables = Tables()

    def row(key: Key, source: Record | Choice, match: str) -> str:
        devices[key.device.key] = key.device
        if _created_at(source) >= _created_at(newest.setdefault(key.kernel, source)):
            newest[key.kernel] = source
        plan, is_resolved = source.plan, isinstance(source, Choice)
        measured = (getattr(source, name, 0) for name in ("time_ms", "flops", "bytes"))
        return braces(
            *map(literal, (key.kernel, key.precision, key.variant.text)),
            f"&devices[{list(devices).index(key.device.key)}]",
            literal(key.device.driver),
            tables.values(key.shape),
            tables.values(source.params),
            *map(literal, (*measured, match == "stale", is_resolved)),
            f"Match::{'default_' if match == 'default' else match}",
            tables.plan(shareable(plan), fields[key.kernel], key) if plans else "{}",
            literal(plan.has_ptx_target),
            literal(_created_at(source)),
            tables.texts(plan.sizing.conditions if plan.sizing else ()),
        )

    rows = [row(record.key, record, "stale" if stale else "exact") for record, stale in records]
    rows += [row(each.key, each.choice, each.choice.match) for each in resolved]
    described = (tables.kernel(n, fields[n], newest[n].plan.meta) for n in sorted(newest))
    kernels = tables.rows("Kernel", described)
    library = inlined_library(_INLINED)
    return render_header(
        Path(__file__).with_name("records.hpp.jinja"),
        library=library,
        types_version=re.findall(r"types_version = (\d+)", library)[0],
        devices=[literals(*(getattr(d, name) for name in IDENTITY)) for d in devices.values()],
        definitions=tables.definitions,
        kernels=kernels,
        records=rows,
    )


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
