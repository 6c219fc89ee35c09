"""Records as one JSON document. The same records always give the same bytes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from tuner.definition.shape import Field
from tuner.store.reader import identity
from tuner.store.records import Record

FORMAT = "opencl-tuner-records"
VERSION = 1


def export_json(records: Sequence[Record], fields: Mapping[str, Sequence[Field]]) -> str:
    """`fields` holds each kernel's shape fields. One item a line keeps diffs short."""
    records = sorted(records, key=lambda record: identity(record.key))
    devices = {record.key.device.key: record.key.device for record in records}
    sources = {name: text for record in records for name, text in record.plan.sources.items()}
    lists = {
        "devices": [
            {"key": key, **{n: v for n, v in devices[key].to_json().items() if n != "driver"}}
            for key in sorted(devices)
        ],
        "kernels": [
            {"name": name, "fields": [asdict(field) for field in fields[name]]}
            for name in sorted({record.key.kernel for record in records})
        ],
        "records": [_record(record) for record in records],
        "sources": [{"hash": name, "text": sources[name]} for name in sorted(sources)],
    }
    members = [f'"format": "{FORMAT}"', f'"version": {VERSION}']
    for name, items in lists.items():
        lines = ",".join(f"\n    {json.dumps(item, allow_nan=False)}" for item in items)
        members.append(f'"{name}": [{lines}\n  ]')
    return "{\n  " + ",\n  ".join(members) + "\n}\n"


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
