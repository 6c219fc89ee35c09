"""A baseline, which is a JSON export that names its definitions, and its records' plans today."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tuner.definition.kernel import Kernel
from tuner.definition.parameters import Params
from tuner.definition.paths import differs_only_in_paths
from tuner.definition.plan import Plan
from tuner.definition.registry import installed_kernel, kernel_in
from tuner.definition.shape import Field, Shape
from tuner.definition.space import completed, is_valid
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.files import decode_text, read_bytes, write_atomically
from tuner.formats.json_text import MAX_BYTES, InvalidJsonError, parse_json
from tuner.formats.records.reading import is_export, large_document, read_document
from tuner.formats.records.writing import FORMAT, export_json, note_recorded_values
from tuner.runtime.definitions import is_trusted, not_named
from tuner.runtime.listing import read_listing
from tuner.runtime.overwriting import refuse_overwrite
from tuner.store.reader import Reader, StoredKernel
from tuner.store.records import Record


class VanishedError(InputError):
    """The definition works, and no longer has a record's shape or parameters."""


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


def take_baseline(
    path: Path, database: Path, kernels: list[str], device: str | None, note: Callable[[str], None]
) -> Baseline:
    """Writes the records of these kernels, or with none named, of all that can be checked."""
    refuse_overwrite(path, database, kernels=kernels)
    listings = [read_listing(database, name, device) for name in dict.fromkeys(kernels) or [None]]
    if not all(listing.records for listing in listings):
        raise InputError(f"{database} holds no such record; tune first, or name another with --db")
    records = [record for listing in listings for record in listing.records]
    baseline, left_out = snapshot_of(records, listings[0].kernels)
    if left_out and (kernels or not baseline.records):
        raise InputError(left_out[0])
    _refuse_losses(path, records, baseline)
    for reason in left_out:
        note(f"left out: {reason}")
    write_baseline(path, baseline)
    note_recorded_values(baseline.records, baseline.fields, note)
    if stale := sum(is_stale for listing in listings for _, is_stale in listing.judged()):
        note(f"{stale} of the records are stale, so their snapshots are old; see tune refresh")
    return baseline


def snapshot_of(
    records: Sequence[Record], kernels: Mapping[str, StoredKernel]
) -> tuple[Baseline, list[str]]:
    """Leaves out the kernels whose definitions do not load, and gives the reason for each."""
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


def _refuse_losses(path: Path, records: Sequence[Record], kept: Baseline) -> None:
    """Refuses to overwrite a baseline that has records of a kernel that `kept` leaves out."""
    left_out = {each.key.kernel for each in records} - {each.key.kernel for each in kept.records}
    try:
        held = read_baseline(path).records if left_out and path.is_file() else []
    except InputError:  # it is no baseline
        return
    if lost := sorted(left_out.intersection(each.key.kernel for each in held)):
        raise InputError(
            f"{path} would lose its records of {lost[0]}, whose definition does not load; mend "
            "the definition, or name the kernels to keep"
        )


def write_baseline(path: Path, baseline: Baseline) -> None:
    # Relative, so that the file works in any clone of the repository that holds both.
    is_stream = path.exists() and not path.is_file()
    folder = Path.cwd() if is_stream else path.resolve().parent
    names = {record.key.kernel for record in baseline.records}
    files = {
        name: Path(os.path.relpath(file, folder)).as_posix()
        for name, file in sorted(baseline.files.items())
        if name in names
    }
    write_atomically(path, export_json(baseline.records, baseline.fields, files))


def read_baseline(path: Path) -> Baseline:
    if not is_export(document := large_document(path) or _parsed(path)):
        raise InputError(f"{path} is no baseline; write one with tune baseline -o FILE")
    found, fields = read_document(document, str(path))
    if not (records := list(found)):
        raise InputError(f"{path} holds no record; write it again with tune baseline")
    folder = path.resolve().parent
    files = {name: folder / file for name, file in document.get("definitions", {}).items()}
    return Baseline(records, fields, files)


def _parsed(path: Path) -> Any:
    """None for a file that is not JSON, unless it looks like a damaged export."""
    text = decode_text(read_bytes(path, MAX_BYTES))
    try:
        return parse_json(text, str(path))
    except InvalidJsonError:
        if f'"{FORMAT}"' in text:
            raise
        return None


@dataclass(frozen=True)
class Today:
    """What today's definition makes of a record."""

    record: Record
    kernel: Kernel
    shape: Shape
    params: Params
    plan: Plan
    device: Device
    """The one that the plan is for."""

    @property
    def is_unchanged(self) -> bool:
        is_equal = self.plan.hash == self.record.plan_hash
        return is_equal or differs_only_in_paths(self.record.plan, self.plan)


def records_for(baseline: Baseline, device: Device) -> Sequence[Record]:
    """CI runners vary, so a device with no records takes those of its type, or else all."""
    own = [record for record in baseline.records if record.key.device.key == device.key]
    alike = [record for record in baseline.records if record.key.device.type == device.type]
    return own or alike or baseline.records


def today_of(record: Record, baseline: Baseline, device: Device, database: Path | None) -> Today:
    """Raises InputError where the record has no counterpart any more."""
    kernel, key = baseline.kernel(record.key.kernel), record.key
    if key.precision not in kernel.precisions:
        raise VanishedError(f"{kernel.name} has no {key.precision} form")
    try:
        Shape(kernel.fields, key.shape, key.precision)
    except InputError as error:
        raise VanishedError(str(error)) from error
    shape = kernel.shape(key.shape, key.precision)
    # The plan is for the device that the parameters were tuned on. Otherwise an unchanged kernel
    # would give another plan on another runner.
    source = record if database is None else _stored(record, device, database)
    tuned_on = source.key.device
    params = completed(kernel, source.params, shape, tuned_on)
    if is_valid(kernel, params, shape, tuned_on):
        return Today(record, kernel, shape, params, kernel.plan(params, shape, tuned_on), tuned_on)
    if is_valid(kernel, completed(kernel, record.params, shape, key.device), shape, key.device):
        raise InputError(f"its parameters in {database} are no valid configuration")
    raise VanishedError("its parameters are no longer a valid configuration")


def refuse_broken(baseline: Baseline, device: Device, database: Path | None) -> None:
    """Stops an update if a definition fails, so that its records do not count as vanished."""
    try:
        for name in dict.fromkeys(record.key.kernel for record in baseline.records):
            baseline.kernel(name)
        for record in records_for(baseline, device):
            with suppress(VanishedError):
                today_of(record, baseline, device, database)
    except InputError as error:
        raise InputError(f"the baseline was not updated: {error}") from error


def _stored(record: Record, device: Device, database: Path) -> Record:
    with Reader(database) as reader:
        found = reader.record(record.key) or reader.record(replace(record.key, device=device))
    if found is None:
        raise InputError(f"{database} has no such record")
    return found
