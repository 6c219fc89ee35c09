"""The two places that hold a kernel's records: the user's database and the shipped files."""

import json
import os
from collections.abc import Hashable, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Protocol

from tuner.definition.kernel import Kernel
from tuner.definition.plan import Plan
from tuner.definition.registry import builtin_kernel
from tuner.definition.shape import Field
from tuner.devices.device import Device
from tuner.locations import bundled
from tuner.runtime.similarity import ShapeIndex
from tuner.store.file import changes
from tuner.store.reader import Reader, identity
from tuner.store.records import Key, Record, StoredPlan, Variant, decode_record


class RecordSource(Protocol):
    """One kernel's records at one precision."""

    name: str

    def devices(self) -> list[Device]: ...
    def variants(self) -> Sequence[Variant]: ...
    def record(self, key: Key) -> Record | None: ...
    def shapes(self, device: Device, variant: Variant) -> ShapeIndex: ...
    def largest(self, device: Device, variant: Variant, count: int) -> list[Record]: ...


def record_sources(kernel: Kernel, precision: str, path: Path) -> list[RecordSource]:
    """The user's first."""
    try:
        status = path.stat()
        version: Hashable = status.st_ino, status.st_mtime_ns, status.st_size, changes()
    except OSError:
        version = None
    origins: list[RecordSource] = [
        _stored(kernel.name, tuple(kernel.fields), precision, path, version)
    ]
    is_wanted = os.environ.get("TUNER_SHIPPED", "").lower() not in ("0", "no", "false", "off")
    if is_wanted and builtin_kernel(kernel.name) is kernel:
        origins.append(_shipped(kernel, precision, shipped_folder()))
    return origins


@cache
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
    return tuple(
        decode_record(
            each,
            devices[each["device"]],
            StoredPlan(partial(Plan.from_json, each["plan"], sources)),
        )
        for each in document["records"]
    )


class _Stored:
    """One version of the file. It is opened for each new question, so that no writer waits while
    a caller compiles."""

    def __init__(
        self, kernel: str, fields: Sequence[Field], precision: str, path: Path, version: Hashable
    ) -> None:
        self.name, self._path, self._fields = str(path), path, fields
        self._wanted = kernel, precision
        self._variants: Sequence[Variant] | None = None
        self._indexes: dict[tuple[Variant, str], ShapeIndex] = {}
        self._parts: dict[tuple[str, ...], Record | None] = {}

    def devices(self) -> list[Device]:
        with Reader(self._path) as reader:
            return list(reader.devices().values())

    def variants(self) -> Sequence[Variant]:
        if self._variants is None:
            with Reader(self._path) as reader:
                self._variants = reader.variants(*self._wanted)
        return self._variants

    def record(self, key: Key) -> Record | None:
        """A program that meets many sizes asks often, so it is spared the file where it can be."""
        index = self._indexes.get((key.variant, key.device.key))
        if index is not None and key.shape not in index.shapes:
            return None
        if key.ranges and identity(key) in self._parts:
            return self._parts[identity(key)]
        with Reader(self._path) as reader:
            record = reader.record(key)
        if key.ranges:
            self._parts[identity(key)] = record
        return record

    def shapes(self, device: Device, variant: Variant) -> ShapeIndex:
        if (wanted := (variant, device.key)) not in self._indexes:
            with Reader(self._path) as reader:
                shapes = reader.shapes((*self._wanted, variant.text, device.key))
            self._indexes[wanted] = ShapeIndex(self._fields, shapes)
        return self._indexes[wanted]

    def largest(self, device: Device, variant: Variant, count: int) -> list[Record]:
        with Reader(self._path) as reader:
            return reader.largest((*self._wanted, variant.text, device.key), count)


class _Shipped:
    name = "the shipped records"

    def __init__(self, kernel: Kernel, precision: str, folder: Path) -> None:
        self._groups: dict[tuple[Variant, str], list[Record]] = {}
        for record in shipped_records(folder / f"{kernel.name}.json"):
            if record.key.precision == precision:
                self._groups.setdefault((record.key.variant, record.key.device.key), []).append(
                    record
                )
        self._indexes = {
            group: ShapeIndex(kernel.fields, [record.key.shape for record in records])
            for group, records in self._groups.items()
        }
        self._empty = ShapeIndex(kernel.fields, [])

    def devices(self) -> list[Device]:
        return [records[0].key.device for records in self._groups.values()]

    def variants(self) -> Sequence[Variant]:
        return [records[0].key.variant for records in self._groups.values()]

    def record(self, key: Key) -> Record | None:
        records = self._groups.get((key.variant, key.device.key), ())
        return next((each for each in records if each.key.shape == key.shape), None)

    def shapes(self, device: Device, variant: Variant) -> ShapeIndex:
        return self._indexes.get((variant, device.key), self._empty)

    def largest(self, device: Device, variant: Variant, count: int) -> list[Record]:
        records = self._groups.get((variant, device.key), ())
        return sorted(records, key=lambda r: (-r.flops, -r.bytes))[:count]


_stored = lru_cache(maxsize=64)(_Stored)
_shipped = lru_cache(maxsize=64)(_Shipped)
