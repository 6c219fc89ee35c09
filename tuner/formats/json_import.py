"""Reads a JSON export back: all of it, or one line on what is wrong with it."""

import json
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import Any

import fastjsonschema

from tuner.definition.plan import Plan
from tuner.definition.shape import Field, field_names
from tuner.definition.sources import text_hash
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.formats.json_export import FORMAT, SCHEMA, VERSION
from tuner.store.reader import identity
from tuner.store.records import Key, Record, timestamp

Fields = dict[str, tuple[Field, ...]]
Item = Mapping[str, Any]


class _MismatchError(Exception):
    """One part of a file contradicts another, which a schema cannot see."""


def is_export(document: object) -> bool:
    return isinstance(document, dict) and document.get("format") == FORMAT


def read_document(document: Item, name: str) -> tuple[list[Record], Fields]:
    version = document.get("version")
    if isinstance(version, int | float) and version > VERSION:
        raise InputError(
            f"{name} has version {version}, and this opencl-tuner reads up to {VERSION}; upgrade it"
        )
    _restore_dates(document.get("records"))
    try:
        _validator()(document)
        return _contents(document)
    except (fastjsonschema.JsonSchemaValueException, _MismatchError) as error:
        cause = str(error).removeprefix("data.").removeprefix("data ")[:300]
        raise InputError(f"{name}: {cause}; correct it, or export it again") from error


def _restore_dates(records: object) -> None:
    """Some tools, such as PowerShell, write a date back in a form of their own."""
    for item in records if isinstance(records, list) else ():
        with suppress(LookupError, TypeError, ValueError, OverflowError):  # the schema names these
            moment = datetime.fromisoformat(item["created_at"])
            if moment.tzinfo:
                item["created_at"] = timestamp(moment)


@cache
def _validator() -> Callable[[object], object]:
    validate: Callable[[object], object] = fastjsonschema.compile(json.loads(SCHEMA.read_bytes()))
    return validate


def _contents(document: Item) -> tuple[list[Record], Fields]:
    kernels = _by("name", document, "kernels")
    fields = {
        name: tuple(Field(**_whole(field)) for field in kernel["fields"])
        for name, kernel in kernels.items()
    }
    devices = {k: Device.from_json(_whole(d)) for k, d in _by("key", document, "devices").items()}
    sources = {k: "\n".join(s["lines"]) for k, s in _by("hash", document, "sources").items()}
    for key, device in devices.items():
        _require(device.key == key, f"the device {key!r} has the identity {device.key!r}")
    for name, text in sources.items():
        _require(text_hash(text) == name, f"the source {name} no longer has that hash")
    records: dict[tuple[str, ...], Record] = {}
    for index, item in enumerate(document["records"]):
        try:
            _require_listed("kernel", [item["kernel"]], kernels)
            _require_listed("device", [item["device"]], devices)
            _require_listed("source", (step["source"] for step in item["plan"]["steps"]), sources)
            _require_listed("shape field", item["shape"], field_names(fields[item["kernel"]]))
            _check_parameters(item["params"], kernels[item["kernel"]]["parameters"])
            record = _record(item, devices[item["device"]], sources)
            _require(record.plan.hash == record.plan_hash, "has a plan that is not its plan_hash's")
            first = records.setdefault(identity(record.key), record)
            _require(first is record, "has the same key as an earlier record")
        except _MismatchError as error:
            raise _MismatchError(f"records[{index}] {error}") from None
    return list(records.values()), fields


def _record(item: Item, device: Device, sources: Mapping[str, str]) -> Record:
    device = replace(device, driver=item["driver"])
    default = item["default_time_ms"]
    try:
        plan = Plan.from_json(item["plan"], sources)
    except TypeError as error:
        raise _MismatchError("has a plan argument whose members do not fit its kind") from error
    return Record(
        Key(item["kernel"], item["precision"], _whole(item["shape"]), device, item["variant"]),
        params=item["params"],
        plan=plan,
        time_ms=float(item["time_ms"]),
        time_ci_ms=(float(item["time_ci_ms"][0]), float(item["time_ci_ms"][1])),
        default_time_ms=None if default is None else float(default),
        samples_ms=tuple(map(float, item["samples_ms"])),
        error=float(item["error"]),
        **_whole({name: item[name] for name in ("flops", "bytes", "trials_seen")}),
        **{name: item[name] for name in ("plan_hash", "timing_method", "reference", "created_at")},
    )


def _check_parameters(params: Item, listed: Sequence[Sequence[str]]) -> None:
    """Against the file's own lists, as today's definition may rightly have other parameters."""
    nearest = set(min(listed, key=lambda names: len(params.keys() ^ names)))
    _require_listed("parameter", params, nearest)
    lacking = sorted(nearest - params.keys())
    _require(not lacking, f"lacks the parameter {', '.join(lacking)}")


def _by(member: str, document: Item, table: str) -> dict[str, Item]:
    items = {item[member]: item for item in document[table]}
    _require(len(items) == len(document[table]), f"two {table} have the same {member}")
    return items


def _whole(value: Any) -> Any:
    """To JSON Schema 64.0 is an integer, but in a key it would be another shape or device."""
    if isinstance(value, dict):
        return {name: _whole(each) for name, each in value.items()}
    if isinstance(value, list):
        return tuple(map(_whole, value))
    return int(value) if isinstance(value, float) else value


def _require_listed(kind: str, names: Iterable[str], listed: Container[str]) -> None:
    for name in names:
        if name not in listed:
            raise _MismatchError(f"names the {kind} {name!r}, which the file does not list")


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise _MismatchError(otherwise)
