"""Records as one C++17 header: constexpr tables, and lookups by device and shape."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tuner.definition.shape import Field
from tuner.devices.device import IDENTITY
from tuner.formats.cpp_headers import inlined_library, render_header
from tuner.formats.cpp_tables import Tables, braces, literal, literals
from tuner.runtime.choice import Choice
from tuner.store.records import Key, Record

_INLINED = ("value", "shape", "identity", "plan", "record")


@dataclass(frozen=True)
class Resolved:
    """What Python's lookup chose for a shape that has no record in the export."""

    key: Key
    choice: Choice


def export_cpp(
    records: Sequence[Record],
    fields: Mapping[str, Sequence[Field]],
    stale: Sequence[bool],
    *,
    plans: bool = False,
    resolved: Sequence[Resolved] = (),
) -> str:
    """`fields` holds each kernel's shape fields, and `stale` one flag for each record."""
    keys = [record.key for record in records] + [each.key for each in resolved]
    devices = dict(sorted({key.device.key: key.device for key in keys}.items()))
    device_index = {key: index for index, key in enumerate(devices)}
    tables = Tables()

    def row(key: Key, source: Record | Choice, match: str) -> str:
        tuned = isinstance(source, Record)
        measured = (
            (source.time_ms, source.flops, source.bytes)
            if isinstance(source, Record)
            else (0, 0, 0)
        )
        return braces(
            *map(literal, (key.kernel, key.precision, key.variant)),
            f"&devices[{device_index[key.device.key]}]",
            literal(key.device.driver),
            tables.values(key.shape),
            tables.values(source.params),
            *map(literal, (*measured, match == "stale", not tuned)),
            f"Match::{'default_' if match == 'default' else match}",
            tables.plan(source.plan) if plans else "{}",
        )

    rows = [
        row(record.key, record, "stale" if is_stale else "exact")
        for record, is_stale in zip(records, stale, strict=True)
    ] + [row(each.key, each.choice, each.choice.match) for each in resolved]
    kernels = tables.rows(
        "Kernel",
        (
            braces(literal(name), tables.rows("Field", map(tables.field, fields[name])))
            for name in sorted({key.kernel for key in keys})
        ),
    )
    library = inlined_library(_INLINED)
    return render_header(
        "records.hpp.jinja",
        library=library,
        types_version=re.findall(r"types_version = (\d+)", library)[0],
        devices=[literals(*(getattr(d, name) for name in IDENTITY)) for d in devices.values()],
        definitions=tables.definitions,
        kernels=kernels,
        records=rows,
    )
