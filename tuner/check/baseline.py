"""A baseline, which is a JSON export that names its definitions, and what it has become today."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.definition.kernel import Kernel
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.registry import installed_kernel, kernel_in
from tuner.definition.shape import Field, Shape
from tuner.definition.space import is_valid
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.files import decode_text, read_bytes, write_atomically
from tuner.formats.json_text import MAX_BYTES, parse_json
from tuner.formats.records.reading import is_export, large_document, read_document
from tuner.formats.records.writing import export_json
from tuner.runtime.definitions import is_trusted, not_named
from tuner.store.reader import Reader, StoredKernel
from tuner.store.records import Record


@dataclass(frozen=True)
class Baseline:
    records: Sequence[Record]
    fields: Mapping[str, Sequence[Field]]
    files: Mapping[str, Path]
    """The definition of each kernel that is not built in."""

    def kernel(self, name: str) -> Kernel:
        kernel = kernel_in(self.files[name]) if name in self.files else installed_kernel(name)
        if kernel.name != name:
            raise InputError(f"{self.files[name]} now defines {kernel.name}, not {name}")
        return kernel


def snapshot_of(
    records: Sequence[Record], kernels: Mapping[str, StoredKernel]
) -> tuple[Baseline, list[str]]:
    """Without the kernels that could never be checked, and the reason for each of those."""
    files = {name: Path(each.location) for name, each in kernels.items() if is_trusted(each)}
    baseline = Baseline(records, {name: each.fields for name, each in kernels.items()}, files)
    reasons = {}
    for name in dict.fromkeys(record.key.kernel for record in records):
        try:
            if kernels[name].location and name not in files:
                raise not_named(name, kernels[name].location)
            baseline.kernel(name)
        except InputError as error:
            reasons[name] = str(error)
    kept = [record for record in records if record.key.kernel not in reasons]
    return replace(baseline, records=kept), list(reasons.values())


def write_baseline(path: Path, baseline: Baseline) -> None:
    # Relative, so that the file works in any clone of the repository that holds both.
    folder, names = path.resolve().parent, {record.key.kernel for record in baseline.records}
    files = {
        name: Path(os.path.relpath(file, folder)).as_posix()
        for name, file in sorted(baseline.files.items())
        if name in names
    }
    write_atomically(path, export_json(baseline.records, baseline.fields, files))


def read_baseline(path: Path) -> Baseline:
    document = large_document(path) or parse_json(
        decode_text(read_bytes(path, MAX_BYTES)), str(path)
    )
    if not is_export(document):
        raise InputError(f"{path} is no baseline; write one with tune baseline -o FILE")
    found, fields = read_document(document, str(path))
    if not (records := list(found)):
        raise InputError(f"{path} holds no record; write it again with tune baseline")
    folder = path.resolve().parent
    files = {name: folder / file for name, file in document.get("definitions", {}).items()}
    return Baseline(records, fields, files)


@dataclass(frozen=True)
class Today:
    kernel: Kernel
    shape: Shape
    params: Params
    plan: Plan


def records_for(baseline: Baseline, device: Device) -> Sequence[Record]:
    """The device's own, else those of its class, else all: a runner's CPU is not ours to pick."""
    own = [record for record in baseline.records if record.key.device.key == device.key]
    alike = [record for record in baseline.records if record.key.device.type == device.type]
    return own or alike or baseline.records


def today_of(record: Record, baseline: Baseline, device: Device, database: Path | None) -> Today:
    """Raises InputError where the record has no counterpart any more."""
    kernel = baseline.kernel(record.key.kernel)
    shape = kernel.shape(record.key.shape, record.key.precision)
    # Planned for the device that the parameters were tuned on, or an unchanged kernel would give
    # another plan on another runner.
    source = record if database is None else _stored(record, device, database)
    if not is_valid(kernel, source.params, shape, source.key.device):
        raise InputError("its parameters are no longer a valid configuration")
    return Today(kernel, shape, source.params, kernel.plan(source.params, shape, source.key.device))


def _stored(record: Record, device: Device, database: Path) -> Record:
    with Reader(database) as reader:
        found = reader.record(record.key) or reader.record(replace(record.key, device=device))
    if found is None:
        raise InputError(f"{database} has no such record")
    return found
