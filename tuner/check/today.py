"""Which of a baseline's records concern a device, and what each has become today."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.check.baseline import Baseline
from tuner.definition.kernel import Kernel
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.shape import Shape
from tuner.definition.space import is_valid
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.store.reader import Reader
from tuner.store.records import Record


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
