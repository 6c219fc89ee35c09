"""Reads a JSON export back: all of it, or one line on what is wrong with it."""

import gzip
import io
import json
import os
import zlib
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import fastjsonschema

from tuner.definition.plan import Plan
from tuner.definition.shape import Field, field_names
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.formats.archives import GZIP
from tuner.formats.json_text import JsonStream
from tuner.formats.records.writing import FORMAT, SCHEMA, VERSION
from tuner.source.hashes import text_hash
from tuner.store.checksums import contradicts_options, export_checksum
from tuner.store.reader import identity
from tuner.store.records import Record, decode_record, timestamp
from tuner.store.upgrading import upgraded

Fields = dict[str, tuple[Field, ...]]
Item = Mapping[str, Any]

MAX_EXPORT_BYTES = 1 << 30
_LARGE_BYTES = 8 << 20
_CHUNK = 1 << 20


class _MismatchError(Exception):
    """One part of a file contradicts another, which a schema cannot see."""


def is_export(document: object) -> bool:
    return isinstance(document, dict) and document.get("format") == FORMAT


def read_document(document: Item, name: str) -> tuple[Iterable[Record], Fields]:
    """Every record is checked before any is returned, and decoded again when it is asked for."""
    version = document.get("version")
    if isinstance(version, int | float) and version > VERSION:
        raise InputError(
            f"{name} has version {version}, and this opencl-tuner reads up to {VERSION}; upgrade it"
        )
    try:
        is_listed = isinstance(document.get("records"), list | _Items)
        _validator("")({**document, "records": []} if is_listed else document)
        records = _Records(document)
        records.check()
        return records, records.fields
    except (fastjsonschema.JsonSchemaValueException, _MismatchError) as error:
        cause = str(error).removeprefix("data.").removeprefix("data ")[:300]
        raise InputError(f"{name}: {cause}; correct it, or export it again") from error


def large_document(path: Path) -> Item | None:
    """An export that is too large to hold, with its records left in the file; else None."""
    try:
        if not path.is_file() or path.stat().st_size < _LARGE_BYTES // 100:
            return None
        start = "".join(islice(_chunks(path), _LARGE_BYTES // _CHUNK))
        if len(start) < _LARGE_BYTES or f'"{FORMAT}"' not in start[: 1 << 20]:
            return None
    except (OSError, EOFError, zlib.error):  # the reader of whole files names the cause
        return None
    if _unpacked_size(path) > MAX_EXPORT_BYTES:
        raise _too_large(path)
    others = {name: value for name, value in _members(path) if name != "records"}
    return others | {"records": _Items(path)}


@dataclass(frozen=True)
class _Items:
    path: Path

    def __iter__(self) -> Iterator[Any]:
        return (item for name, item in _members(self.path) if name == "records")


def _members(path: Path) -> Iterator[tuple[str, Any]]:
    try:
        yield from JsonStream(_chunks(path), str(path)).members("records")
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path} ({error}); fetch it again") from error


def _chunks(path: Path) -> Iterator[str]:
    with path.open("rb") as raw:
        data: Any = gzip.open(raw) if raw.peek().startswith(GZIP) else raw  # noqa: SIM115
        file = io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4]), errors="replace")
        while chunk := file.read(_CHUNK):
            if data.tell() > MAX_EXPORT_BYTES:
                raise _too_large(path)
            yield chunk


def _unpacked_size(path: Path) -> int:
    """A lower bound: a gzip ends with its size, less any multiple of 4 GB."""
    with path.open("rb") as file:
        is_packed = file.peek().startswith(GZIP)
        size = file.seek(-4, os.SEEK_END) + 4
        return max(size, int.from_bytes(file.read(), "little")) if is_packed else size


def _too_large(path: Path) -> InputError:
    return InputError(
        f"{path} is over the limit of {MAX_EXPORT_BYTES >> 30} GB; use tune merge on its database"
    )


@cache
def _validator(part: str) -> Callable[[object], object]:
    schema = json.loads(SCHEMA.read_bytes())
    if part:
        schema = {**schema["definitions"][part], "definitions": schema["definitions"]}
    validate: Callable[[object], object] = fastjsonschema.compile(schema)
    return validate


class _Records:
    def __init__(self, document: Item) -> None:
        self._items, self._kernels = document["records"], _by("name", document, "kernels")
        self.fields = {
            name: tuple(Field(**_whole(field)) for field in kernel["fields"])
            for name, kernel in self._kernels.items()
        }
        devices, sources = _by("key", document, "devices"), _by("hash", document, "sources")
        self._devices = {key: Device.from_json(_whole(each)) for key, each in devices.items()}
        self._sources = {key: "\n".join(each["lines"]) for key, each in sources.items()}
        for key, device in self._devices.items():
            _require(device.key == key, f"the device {key!r} has the identity {device.key!r}")
        for name, text in self._sources.items():
            _require(text_hash(text) == name, f"the source {name} no longer has that hash")

    def __iter__(self) -> Iterator[Record]:
        return (upgraded(self._record(_with_usual_date(item))) for item in self._items)

    def check(self) -> None:
        seen: set[tuple[str, ...]] = set()
        for index, item in enumerate(self._items):
            try:
                _validator("record")(_with_usual_date(item))
                self._check_names(item)
                record = self._record(item)
                _require(
                    record.plan.hash == record.plan_hash, "has a plan that is not its plan_hash's"
                )
                if "checksum" in item:
                    is_sound = item["checksum"] == export_checksum(record)
                else:
                    is_sound = not contradicts_options(upgraded(record))
                _require(is_sound, "is damaged: its parameters or shape do not belong to its plan")
                _require(identity(record.key) not in seen, "has the same key as an earlier record")
                seen.add(identity(record.key))
            except fastjsonschema.JsonSchemaValueException as error:
                raise _MismatchError(f"records[{index}]{str(error).removeprefix('data')}") from None
            except _MismatchError as error:
                raise _MismatchError(f"records[{index}] {error}") from None

    def _check_names(self, item: Item) -> None:
        _require_listed("kernel", [item["kernel"]], self._kernels)
        _require_listed("device", [item["device"]], self._devices)
        _require_listed("source", (step["source"] for step in item["plan"]["steps"]), self._sources)
        _require_listed("shape field", item["shape"], field_names(self.fields[item["kernel"]]))
        _check_parameters(item["params"], self._kernels[item["kernel"]]["parameters"])

    def _record(self, item: Item) -> Record:
        try:
            plan = Plan.from_json(item["plan"], self._sources)
        except TypeError as error:
            raise _MismatchError("has a plan argument whose members do not fit its kind") from error
        return decode_record(item, self._devices[item["device"]], plan)


def _with_usual_date(item: Any) -> Any:
    """Some tools, such as PowerShell, write a date back in a form of their own."""
    with suppress(LookupError, TypeError, ValueError, OverflowError):  # the schema names these
        moment = datetime.fromisoformat(item["created_at"])
        if moment.tzinfo:
            item["created_at"] = timestamp(moment)
    return item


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
