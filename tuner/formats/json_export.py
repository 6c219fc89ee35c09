"""Records as one JSON document. The same records always give the same bytes."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tuner.definition.shape import Field
from tuner.devices.device import Device
from tuner.store.reader import identity
from tuner.store.records import Record

FORMAT = "opencl-tuner-records"
VERSION = 1
SCHEMA = Path(__file__).with_name(f"records-{VERSION}.schema.json")

# For short diffs, these members' items and these lists' objects are spread over lines.
_ITEM_A_LINE = {"devices", "kernels", "records", "sources", "fields", "plan", "steps", "lines"}
_MEMBER_A_LINE = {"devices", "kernels", "records", "sources", "steps"}
_encode = json.JSONEncoder(allow_nan=False).encode


def export_json(
    records: Sequence[Record],
    fields: Mapping[str, Sequence[Field]],
    definitions: Mapping[str, str] | None = None,
) -> str:
    """`fields` holds each kernel's shape fields; `definitions`, for a baseline, its file."""
    records = sorted(records, key=lambda record: identity(record.key))
    devices = {record.key.device.key: record.key.device for record in records}
    sources = {name: text for record in records for name, text in record.plan.sources.items()}
    parameters: dict[str, set[tuple[str, ...]]] = {}
    for record in records:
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
        "records": map(_record, records),
        "sources": [{"hash": name, "lines": sources[name].split("\n")} for name in sorted(sources)],
    }
    return _spread(document, "") + "\n"


def _device(device: Device) -> dict[str, Any]:
    described = {name: value for name, value in device.to_json().items() if name != "driver"}
    return {"key": device.key, **described}


def _record(record: Record) -> dict[str, Any]:
    key = record.key
    measured = {name: value for name, value in vars(record).items() if name not in ("key", "plan")}
    return {
        "kernel": key.kernel,
        "precision": key.precision,
        "shape": key.shape,
        "variant": key.variant,
        "device": key.device.key,
        "driver": key.device.driver,
        **measured,
        "plan": record.plan.to_json(),
    }


def _spread(members: Mapping[str, Any], indent: str) -> str:
    inner = indent + "  "
    lines = (f'"{name}": {_member(name, value, inner)}' for name, value in members.items())
    return _block("{}", lines, indent)


def _member(name: str, value: Any, indent: str) -> str:
    if name not in _ITEM_A_LINE:
        return _encode(value)
    if isinstance(value, dict):
        return _spread(value, indent)
    if name in _MEMBER_A_LINE:
        return _block("[]", (_spread(item, indent + "  ") for item in value), indent)
    return _block("[]", map(_encode, value), indent)


def _block(brackets: str, lines: Iterable[str], indent: str) -> str:
    body = f",\n{indent}  ".join(lines)
    return f"{brackets[0]}\n{indent}  {body}\n{indent}{brackets[1]}" if body else brackets
