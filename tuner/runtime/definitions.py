"""Today's definition of a stored kernel, and whether a record still fits it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from tuner.definition.kernel import Algorithm, Kernel
from tuner.definition.plan import Plan
from tuner.definition.precision import PRECISIONS
from tuner.definition.registry import builtin_kernel, find_kernel, registered_kernel
from tuner.definition.shape import Shape
from tuner.definition.space import is_valid
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.store.reader import Reader, StoredKernel
from tuner.store.records import Record


class RecordedKernel(Kernel):
    """Stands for a kernel that has records but no definition: it can read a shape, and no more."""

    @classmethod
    def of(cls, name: str, stored: StoredKernel) -> "RecordedKernel":
        def refuse(*_: object) -> NoReturn:
            raise InputError(
                f"{name} has records but no definition file, which this needs; put its "
                "tune_source arguments in a file as KERNEL = from_source(...), and tune that file"
            )

        algorithm, precisions = Algorithm((), refuse, offered=refuse), tuple(PRECISIONS)
        return cls(name, [algorithm], lambda _: {}, fields=stored.fields, precisions=precisions)


def find_definition(kernel: str | Kernel, path: Path) -> Kernel:
    """A built-in family, a definition's file, or the stored name of a user's kernel."""
    if (
        isinstance(kernel, str)
        and not kernel.endswith(".py")
        and not builtin_kernel(kernel.lower())
    ):
        with Reader(path) as reader:
            stored = reader.kernels().get(kernel)
        if stored and stored.location:
            return find_kernel(stored.location)
        if stored and not registered_kernel(kernel):
            return RecordedKernel.of(kernel, stored)
    return find_kernel(kernel)


def usable_plan(record: Record, kernel: Kernel, shape: Shape, device: Device) -> Plan | None:
    """What the record's parameters give today, if they pass this shape's and device's rules."""
    if not is_valid(kernel, record.params, shape, device):
        return None
    plan = kernel.plan(record.params, shape, device)
    return None if plan.obstacle(device) else plan


def own_plan(record: Record, kernel: Kernel, device: Device) -> Plan | None:
    """`usable_plan` for the record's own shape, which the definition may no longer take."""
    try:
        shape = kernel.shape(record.key.shape, record.key.precision)
        return usable_plan(record, kernel, shape, device)
    except InputError:
        return None


def is_current(record: Record, plan: Plan | None, device: Device) -> bool:
    same_plan = plan is not None and plan.hash == record.plan_hash
    return same_plan and device.driver == record.key.device.driver


def stale_flags(
    records: Sequence[Record], kernels: Mapping[str, StoredKernel], devices: Mapping[str, Device]
) -> list[bool]:
    """`devices` holds each device as it is now. With no definition, only the driver can tell."""
    names = {record.key.kernel for record in records}
    definitions = {name: definition_at_hand(name, kernels[name]) for name in names}
    flags = []
    for record in records:
        kernel, device = definitions[record.key.kernel], devices[record.key.device.key]
        plan = record.plan if kernel is None else own_plan(record, kernel, device)
        flags.append(not is_current(record, plan, device))
    return flags


def definition_at_hand(name: str, stored: StoredKernel) -> Kernel | None:
    try:
        return find_kernel(stored.location or name)
    except InputError:  # there never was a file, or it is on another machine, or half edited
        return None
