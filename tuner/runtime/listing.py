"""The records and trials of a database that a user's words select, as they stand today."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from tuner.definition.registry import (
    builtin_kernel,
    builtin_kernels,
    find_kernel,
    location_of,
    registered_kernel,
)
from tuner.definition.shape import Field
from tuner.devices.device import Device
from tuner.devices.discovery import is_index, local_devices, names_device, select_device
from tuner.errors import TunerError, unknown
from tuner.runtime.definitions import definition_at_hand, is_stale
from tuner.store.reader import Reader, StoredKernel, StoredRecords, identity
from tuner.store.records import Key, Record, Trial, Variant


@dataclass(frozen=True)
class Listing:
    path: Path
    records: StoredRecords | Sequence[Record]
    kernels: dict[str, StoredKernel]
    devices: dict[str, Device]
    kernel: str | None

    @property
    def fields(self) -> dict[str, tuple[Field, ...]]:
        return {name: kernel.fields for name, kernel in self.kernels.items()}

    def trials(self, record: Record) -> dict[str, int]:
        """A part of a range has those of the whole range."""
        return self._counts.get(_pooled(identity(record.key.of_trials)), {})

    def judged(self) -> Iterator[tuple[Record, bool]]:
        """Each record, and whether it is stale."""
        devices = as_of_today(self.devices) if self.records else self.devices
        definition = cache(lambda name: definition_at_hand(name, self.kernels[name]))
        for record in self.records:
            key = record.key
            yield record, is_stale(record, definition(key.kernel), devices[key.device.key])

    @cached_property
    def _counts(self) -> dict[tuple[str, ...], dict[str, int]]:
        with Reader(self.path) as reader:
            found = reader.trial_counts(self.kernel)
        counts: dict[tuple[str, ...], dict[str, int]] = {}
        for problem, own in found.items():
            others = counts.setdefault(_pooled(problem), own)
            if others is not own:
                others |= Counter(others) + Counter(own)
        return counts


def _pooled(problem: tuple[str, ...]) -> tuple[str, ...]:
    *others, shape = problem
    return (*others, re.sub(r"[0-9]+\.\.[0-9]+", "", shape)) if ".." in shape else problem


def read_listing(path: Path, kernel: str | None = None, device: str | None = None) -> Listing:
    """`device` is a local device's index, or part of a stored device's name."""
    with Reader(path) as reader:
        kernels, devices = reader.kernels(), reader.devices()
        name = chosen_kernel(kernel, kernels)
        ids = reader.record_ids(name, chosen_devices(device, devices))
    if kernel and name != kernel and name in kernels and kernel.endswith(".py"):
        # Merged and imported records know no file, and others may know another machine's.
        kernels[name] = replace(kernels[name], location=location_of(find_kernel(kernel)))
    return Listing(path, StoredRecords(path, ids), kernels, devices, name)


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


def chosen_kernel(given: str | None, stored: Collection[str]) -> str | None:
    """The name that its records have. None means every kernel."""
    if given is None or given in stored:
        return given
    if given.endswith(".py") or builtin_kernel(given.lower()) or registered_kernel(given):
        return find_kernel(given).name
    raise unknown("kernel", given, sorted({*stored, *(each.name for each in builtin_kernels())}))


def chosen_devices(given: str | None, stored: Mapping[str, Device]) -> set[str]:
    """Their keys: `given` is part of stored devices' names, else a device of this machine."""
    if given is None:
        return set(stored)
    return set(devices_named(given, stored)) or {select_device(given).description.key}


def devices_named(given: str, stored: Mapping[str, Device]) -> dict[str, Device]:
    if is_index(given):  # only this machine's devices have one
        return {}
    return {key: device for key, device in stored.items() if names_device(given, device)}


def tried_problems(
    path: Path, kernel: str | None, device: str | None, variant: Variant | None = None
) -> list[Key]:
    with Reader(path) as reader:
        name, devices = chosen_kernel(kernel, reader.kernels()), reader.devices()
        keys = list(reader.problems(name, variant, tried=True).values())
    wanted = chosen_devices(device if keys else None, devices)
    return [key for key in keys if key.device.key in wanted]


def stored_trials(
    path: Path, kernel: str | None, device: str | None, variant: Variant | None = None
) -> Iterator[tuple[Key, list[Trial]]]:
    for key in tried_problems(path, kernel, device, variant):
        with Reader(path) as reader:  # briefly, as a reader holds writers up
            trials = reader.trials(key)
        yield key, trials


def nothing_stored(thing: str, path: Path, kernel: str | None, device: str | None) -> str:
    which = (f" of {kernel}" if kernel else "") + (f" for device {device}" if device else "")
    cause = f"holds no {thing}{which}" if path.exists() else "does not exist yet"
    return f"{path} {cause}; tune a kernel first, or name another file with --db"
