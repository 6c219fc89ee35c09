"""Records as one JSON document. The same records always give the same bytes."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

from tuner.definition.shape import Field
from tuner.devices.device import Device
from tuner.files import strict_json
from tuner.store.checksums import export_checksum
from tuner.store.reader import identity
from tuner.store.records import Record, encode_record, shareable_record

FORMAT = "opencl-tuner-records"
VERSION = 1
SCHEMA = Path(__file__).with_name(f"records-{VERSION}.schema.json")

# For short diffs, these members' items and these lists' objects are spread over lines.
_ITEM_A_LINE = {"devices", "kernels", "records", "sources", "fields", "plan", "steps", "lines"}
_MEMBER_A_LINE = {"devices", "kernels", "records", "sources", "steps"}


def export_json(
    records: Iterable[Record],
    fields: Mapping[str, Sequence[Field]],
    definitions: Mapping[str, str] | None = None,
) -> Iterator[str]:
    """The text in pieces. `records` are gone through twice, and a list is sorted first.

    `fields` holds each kernel's shape fields; `definitions`, for a baseline, its file.
    """
    if isinstance(records, Sequence):
        records = sorted(records, key=lambda record: identity(record.key))
    devices: dict[str, Device] = {}
    sources: dict[str, str] = {}
    parameters: dict[str, set[tuple[str, ...]]] = {}
    for record in map(shareable_record, records):
        devices[record.key.device.key] = record.key.device
        sources |= record.plan.sources
        parameters.setdefault(record.key.kernel, set()).add(tuple(sorted(record.params)))
    document = {
        "format": FORMAT,
        "version": VERSION,
        **({"definitions": definitions} if definitions else {}),
        "devices": [_device(devices[key]) for key in sorted(devices)],
        "kernels": [
            {"name": name, "fields": map(asdict, fields[name]), "parameters": sorted(sets)}
            for name, sets in parameters.items()
        ],
        "records": map(_record, map(shareable_record, records)),
        "sources": [{"hash": name, "lines": sources[name].split("\n")} for name in sorted(sources)],
    }
    return chain(_spread(document, ""), "\n")


def _record(record: Record) -> dict[str, Any]:
    return encode_record(record) | {"checksum": export_checksum(record)}


def _device(device: Device) -> dict[str, Any]:
    described = {name: value for name, value in device.to_json().items() if name != "driver"}
    return {"key": device.key, **described}


def _spread(members: Mapping[str, Any], indent: str) -> Iterator[str]:
    inner = indent + "  "
    lines = (chain([f'"{name}": '], _member(name, value, inner)) for name, value in members.items())
    return _block("{}", lines, indent)


def _member(name: str, value: Any, indent: str) -> Iterable[str]:
    if name not in _ITEM_A_LINE:
        return [strict_json(value)]
    if isinstance(value, dict):
        return _spread(value, indent)
    if name in _MEMBER_A_LINE:
        return _block("[]", (["".join(_spread(item, indent + "  "))] for item in value), indent)
    return _block("[]", ([strict_json(item)] for item in value), indent)


def _block(brackets: str, lines: Iterable[Iterable[str]], indent: str) -> Iterator[str]:
    before = brackets[0]
    for line in lines:
        yield f"{before}\n{indent}  "
        yield from line
        before = ","
    yield f"\n{indent}{brackets[1]}" if before == "," else brackets


def note_recorded_values(
    records: Iterable[Record], fields: Mapping[str, Sequence[Field]], note: Callable[[str], None]
) -> None:
    """An argument of a recorded program may be a secret, such as a key."""
    if not any(each.name == "launch" for own in fields.values() for each in own):
        return
    # The plans of an earlier release hold all the integers, folded or not.
    terms = ((each.key.kernel, each.plan.meta.get("recorded", {})) for each in records)
    if names := sorted({name for name, own in terms if own.get("has_values", bool(own))}):
        note(
            f"this holds values of the recorded program's arguments, as part of: {', '.join(names)}"
        )
