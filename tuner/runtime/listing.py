"""A database's records as they stand today, for showing and exporting."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tuner.definition.shape import Field
from tuner.devices.device import Device
from tuner.devices.discovery import local_devices, select_device
from tuner.errors import TunerError
from tuner.runtime.selection import chosen_devices, chosen_kernel, devices_named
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
        devices = as_of_today(self.devices) if self.records else self.devices
        return remembered_stale_flags(self.records, self.kernels, devices)


def read_listing(path: Path, kernel: str | None = None, device: str | None = None) -> Listing:
    """`device` is a local device's index, or part of a stored device's name."""
    with Reader(path) as reader:
        kernels, devices = reader.kernels(), reader.devices()
        name = chosen_kernel(kernel, kernels)
        records, counts = reader.records(name, lazy_plans=True), reader.trial_counts(name)
    keys = chosen_devices(device, devices)
    records = [record for record in records if record.key.device.key in keys]
    return Listing(records, kernels, devices, counts)


def named_device(given: str | None, path: Path) -> Device:
    """A device of this machine; else the one that the name means in the database."""
    try:
        return select_device(given).description
    except TunerError:
        if given is None:
            raise
        with Reader(path) as reader:
            stored = list(devices_named(given, reader.devices()).values())
        if len(stored) != 1:
            raise
        return stored[0]


def as_of_today(stored: Mapping[str, Device]) -> dict[str, Device]:
    """A device that is not in this machine counts with the driver it was last tuned under."""
    return {**stored, **{each.description.key: each.description for each in local_devices()}}
