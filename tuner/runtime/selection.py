"""Which of a database's kernels and devices a user's words mean."""

from collections.abc import Collection, Mapping

from tuner.definition.registry import (
    builtin_kernel,
    builtin_kernels,
    find_kernel,
    registered_kernel,
)
from tuner.devices.device import Device
from tuner.devices.discovery import is_index, names_device, select_device
from tuner.errors import unknown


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
