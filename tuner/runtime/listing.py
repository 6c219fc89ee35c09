"""A database's records as they stand today, for showing and exporting."""

from dataclasses import dataclass
from pathlib import Path

from tuner.definition.registry import (
    builtin_kernel,
    builtin_kernels,
    find_kernel,
    registered_kernel,
)
from tuner.definition.shape import Field
from tuner.devices.device import Device
from tuner.devices.discovery import local_devices, names_device, select_device
from tuner.errors import TunerError, unknown
from tuner.runtime.verdicts import remembered_stale_flags
from tuner.store.reader import Reader, StoredKernel, identity
from tuner.store.records import Record


@dataclass(frozen=True)
class Listing:
    records: list[Record]
    kernels: dict[str, StoredKernel]
    devices: dict[str, Device]
    counts: dict[tuple[str, ...], dict[str, int]]

    @property
    def fields(self) -> dict[str, tuple[Field, ...]]:
        return {name: kernel.fields for name, kernel in self.kernels.items()}

    def trials(self, record: Record) -> dict[str, int]:
        return self.counts.get(identity(record.key.of_trials), {})

    def stale(self) -> list[bool]:
        """A device that is not in this machine counts with the driver it was last tuned under."""
        local = local_devices() if self.records else ()
        devices = self.devices | {each.description.key: each.description for each in local}
        return remembered_stale_flags(self.records, self.kernels, devices)


def read_listing(path: Path, kernel: str | None = None, device: str | None = None) -> Listing:
    """`device` is a local device's index, or part of a stored device's name."""
    with Reader(path) as reader:
        kernels, devices = reader.kernels(), reader.devices()
        name = None if kernel is None else _kernel_name(kernel, list(kernels))
        records, counts = reader.records(name, lazy_plans=True), reader.trial_counts(name)
    if device is not None:
        keys = _device_keys(device, devices)
        records = [record for record in records if record.key.device.key in keys]
    return Listing(records, kernels, devices, counts)


def named_device(given: str | None, path: Path) -> Device:
    """A device of this machine; else the one that the name means in the database."""
    try:
        return select_device(given).description
    except TunerError:
        if given is None or (given.isdecimal() and len(given) < 3):
            raise
        with Reader(path) as reader:
            stored = [each for each in reader.devices().values() if names_device(given, each)]
        if len(stored) != 1:
            raise
        return stored[0]


def _kernel_name(given: str, stored: list[str]) -> str:
    if given in stored:
        return given
    if given.endswith(".py") or builtin_kernel(given.lower()) or registered_kernel(given):
        return find_kernel(given).name
    raise unknown("kernel", given, sorted({*stored, *(each.name for each in builtin_kernels())}))


def _device_keys(given: str, stored: dict[str, Device]) -> set[str]:
    is_index = given.isdecimal() and len(given) < 3
    keys = {key for key, device in stored.items() if not is_index and names_device(given, device)}
    return keys or {select_device(given).description.key}
