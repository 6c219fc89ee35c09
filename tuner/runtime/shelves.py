"""The two places that hold a kernel's records: the user's database and the shipped files."""

import json
import os
from collections.abc import Hashable, Sequence
from dataclasses import fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

from tuner.definition.kernel import Kernel
from tuner.definition.registry import builtin_kernel
from tuner.definition.shape import Field
from tuner.devices.device import Device
from tuner.locations import bundled
from tuner.runtime.nearness import ShapeIndex
from tuner.store.reader import Reader, Saves, StoredPlan, identity
from tuner.store.records import Key, Record


class Shelf(Protocol):
    """One kernel's records at one precision."""

    name: str

    def devices(self) -> list[Device]: ...
    def variants(self) -> Sequence[str]: ...
    def record(self, key: Key) -> Record | None: ...
    def shapes(self, device: Device, variant: str) -> ShapeIndex: ...
    def largest(self, device: Device, variant: str, count: int) -> list[Record]: ...


def shelves_of(kernel: Kernel, precision: str, path: Path) -> list[Shelf]:
    """The user's first."""
    shelves: list[Shelf] = [_Stored(kernel, precision, path)]
    is_wanted = os.environ.get("TUNER_SHIPPED", "").lower() not in ("0", "no", "false", "off")
    if is_wanted and builtin_kernel(kernel.name) is kernel:
        shelves.append(_Shipped(kernel, precision))
    return shelves


def shipped_folder() -> Path:
    return bundled("db") / "records"


@lru_cache(maxsize=64)
def shipped_records(file: Path) -> tuple[Record, ...]:
    """Trusts the file, unlike `tune import`, so that a program's start stays short."""
    if not file.is_file():
        return ()
    document = json.loads(file.read_bytes())
    devices = {each["key"]: Device.from_json(each) for each in document["devices"]}
    sources = {each["hash"]: "\n".join(each["lines"]) for each in document["sources"]}
    return tuple(_record(each, devices[each["device"]], sources) for each in document["records"])


class _Stored:
    """Opens the file for each question, so that no writer waits while a caller compiles."""

    def __init__(self, kernel: Kernel, precision: str, path: Path) -> None:
        self.name, self._kernel, self._precision, self._path = str(path), kernel, precision, path

    def devices(self) -> list[Device]:
        with Reader(self._path) as reader:
            return list(reader.devices().values())

    def variants(self) -> Sequence[str]:
        if not self._path.is_file():
            return ()
        return _stored_variants(self._path, self._version(), self._kernel.name, self._precision)

    def record(self, key: Key) -> Record | None:
        with Reader(self._path) as reader:
            return reader.record(key)

    def shapes(self, device: Device, variant: str) -> ShapeIndex:
        kernel = self._kernel
        if not self._path.is_file():
            return ShapeIndex(kernel.fields, [])
        wanted = kernel.name, self._precision, variant, device.key
        return _stored_shapes(self._path, self._version(), tuple(kernel.fields), wanted)

    def largest(self, device: Device, variant: str, count: int) -> list[Record]:
        with Reader(self._path) as reader:
            return reader.largest((self._kernel.name, self._precision, variant, device.key), count)

    def _version(self) -> Hashable:
        status = self._path.stat()
        return status.st_ino, status.st_mtime_ns, status.st_size, Saves.latest


class _Shipped:
    name = "the shipped records"

    def __init__(self, kernel: Kernel, precision: str) -> None:
        self._kernel, self._precision = kernel, precision

    def devices(self) -> list[Device]:
        return [record.key.device for record in self._all()]

    def variants(self) -> Sequence[str]:
        return [record.key.variant for record in self._all()]

    def record(self, key: Key) -> Record | None:
        records = self._of(key.device, key.variant)
        return next((each for each in records if identity(each.key) == identity(key)), None)

    def shapes(self, device: Device, variant: str) -> ShapeIndex:
        return ShapeIndex(self._kernel.fields, [r.key.shape for r in self._of(device, variant)])

    def largest(self, device: Device, variant: str, count: int) -> list[Record]:
        return sorted(self._of(device, variant), key=lambda r: (-r.flops, -r.bytes))[:count]

    def _of(self, device: Device, variant: str) -> list[Record]:
        wanted = device.key, variant
        return [each for each in self._all() if (each.key.device.key, each.key.variant) == wanted]

    def _all(self) -> list[Record]:
        records = shipped_records(shipped_folder() / f"{self._kernel.name}.json")
        return [record for record in records if record.key.precision == self._precision]


@lru_cache(maxsize=64)
def _stored_shapes(
    path: Path, version: Hashable, shape_fields: tuple[Field, ...], wanted: tuple[str, ...]
) -> ShapeIndex:
    with Reader(path) as reader:
        return ShapeIndex(shape_fields, reader.shapes(wanted))


@lru_cache(maxsize=64)
def _stored_variants(path: Path, version: Hashable, kernel: str, precision: str) -> Sequence[str]:
    with Reader(path) as reader:
        return reader.variants(kernel, precision)


def _record(item: dict[str, Any], device: Device, sources: dict[str, str]) -> Record:
    values = {field.name: item[field.name] for field in fields(Record) if field.name in item}
    values |= {name: tuple(value) for name, value in values.items() if isinstance(value, list)}
    values["plan"] = StoredPlan(lambda: item["plan"], sources)
    device = replace(device, driver=item["driver"])
    key = Key(item["kernel"], item["precision"], item["shape"], device, item["variant"])
    return Record(key, **values)
