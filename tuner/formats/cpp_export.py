"""Records as one C++17 header: constexpr tables, and a lookup by device and shape."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from tuner.definition.shape import Field
from tuner.devices.identity import AMD_CODE_NAMES
from tuner.store.records import Record

_TEMPLATE = Path(__file__).with_name("records.hpp.jinja")


def export_cpp(
    records: Sequence[Record], fields: Mapping[str, Sequence[Field]], stale: Sequence[bool]
) -> str:
    """`fields` holds each kernel's shape fields, and `stale` one flag for each record."""
    devices = dict(sorted({r.key.device.key: r.key.device for r in records}.items()))
    device_index = {key: index for index, key in enumerate(devices)}
    values: list[tuple[str, object]] = []

    def span(pairs: Mapping[str, object]) -> tuple[int, int]:
        values.extend(pairs.items())
        return len(values) - len(pairs), len(pairs)

    rows = [
        {
            "record": record,
            "device": device_index[record.key.device.key],
            "shape": span(_full_shape(record, fields[record.key.kernel])),
            "params": span(record.params),
            "stale": is_stale,
        }
        for record, is_stale in zip(records, stale, strict=True)
    ]
    kernels = sorted({record.key.kernel for record in records})
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["cpp"] = _literal
    return environment.from_string(_TEMPLATE.read_text("utf-8")).render(
        devices=list(devices.values()),
        fields=[(kernel, field) for kernel in kernels for field in fields[kernel]],
        values=values,
        rows=rows,
        code_names=AMD_CODE_NAMES,
    )


def _full_shape(record: Record, fields: Sequence[Field]) -> dict[str, object]:
    """Every field by its own name. Names that the kernel has since lost stay, and match nothing."""
    stored = record.key.shape
    full = {f.name: stored.get(f.name, stored.get(f.group, f.default)) for f in fields}
    groups = {field.group for field in fields}
    lost = {name: value for name, value in stored.items() if name not in groups}
    return {name: value for name, value in (full | lost).items() if value is not None}


def _literal(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return repr(value)
    # Octal escapes end after three digits, unlike hexadecimal ones; "?" could start a trigraph.
    plain = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"
        for byte in str(value).encode()
    )
    return f'"{"".join(plain)}"sv'
