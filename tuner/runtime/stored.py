"""One kernel's records and selectors in the user's database, as lookups read them."""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from pathlib import Path

from tuner.definition.constraints import Constraints
from tuner.definition.kernel import Kernel
from tuner.definition.shape import Field
from tuner.devices.device import Device
from tuner.selection.selector import Selector, family_of
from tuner.selection.shapes import ShapeIndex
from tuner.store.file import changes
from tuner.store.reader import Reader, identity
from tuner.store.records import Key, Record, Variant
from tuner.store.selectors import Evidence


def stored_winners(kernel: Kernel, precision: str, path: Path) -> "StoredWinners":
    try:
        status = path.stat()
        version: Hashable = status.st_ino, status.st_mtime_ns, status.st_size, changes()
    except OSError:
        version = None
    return _stored(kernel.name, tuple(kernel.fields), precision, path, version)


class StoredWinners:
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
        self._selectors: dict[Hashable, Selector | None] = {}
        self._devices: dict[str, Device] | None = None

    def devices(self) -> dict[str, Device]:
        if self._devices is None:
            with Reader(self._path) as reader:
                self._devices = reader.devices()
        return self._devices

    def selector(
        self, device: Device, level: int, is_shared: bool, wanted: Constraints
    ) -> Selector | None:
        """Fitted here and not read, so that it can meet any constraints in a file of any age."""
        if all((each.kind == "shared") != is_shared for each in self.variants()):
            return None
        if (key := (level, family_of(device, level), is_shared, wanted)) not in self._selectors:
            with Reader(self._path) as reader:
                evidence = Evidence(reader, *self._wanted)
                found = evidence.selector(self._fields, device, level, is_shared, wanted)
            self._selectors[key] = found
        return self._selectors[key]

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


_stored = lru_cache(maxsize=64)(StoredWinners)
