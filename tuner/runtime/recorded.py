"""Lookups for a kernel that has records but no definition, as `tune_source` leaves it.

No rule can be asked and no plan made, so a winner is only offered for the shape it passed on.
"""

from pathlib import Path

from tuner.definition.demand import Demand
from tuner.definition.kernel import Kernel, Values
from tuner.definition.label import label_of
from tuner.definition.plan import Plan
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.runtime.choice import Choice, Match
from tuner.runtime.nearness import kinship, likeness_order
from tuner.store.reader import Reader
from tuner.store.records import Record


def recorded_choice(
    kernel: Kernel,
    given: Values,
    precision: str | None,
    device: Device,
    path: Path,
    code: str | None,
    demand: Demand,
) -> Choice:
    """`code` is the hash of today's source, if the caller has it."""
    name = kernel.name
    with Reader(path) as reader:
        records = reader.records(name, precision and precision.lower(), lazy_plans=True)
    records = [record for record in records if Demand.of_variant(record.key.variant)]
    records.sort(key=lambda record: record.created_at, reverse=True)
    shape = kernel.shape(given, precision).canonical if given or not kernel.fields else None
    same = [
        record
        for record in records
        if record.key.shape == shape
        if demand.allows_error(record.error) and demand.allows_code(None, record.plan)
    ]
    if here := [record for record in same if record.key.device.key == device.key]:
        latest = (record for record in here if record.key.precision == here[0].key.precision)
        answers = (_own(each, device, code) for each in sorted(latest, key=lambda r: r.time_ms))
        return min(answers, key=lambda choice: choice.match != "exact")
    kin = [(kinship(device, record.key.device), record) for record in same]
    usable = [
        ((level, likeness_order(device, record.key.device)), record)
        for level, record in kin
        if level is not None and record.plan.obstacle(device) is None
    ]
    if usable:
        record = min(usable, key=lambda pair: pair[0])[1]
        reason = f"took this shape's winner on {record.key.device.label}"
        return Choice(record.params, "similar_device", record.plan, record, (reason,))
    for record in records:
        if label := label_of(record.plan):
            reason = f"{name} has no record for this case: its default, with no rule checked"
            return Choice(label.default, "default", Plan([]), None, (reason,))
    raise InputError(
        f"{path} has no record of {name} for this shape and device, and no default; tune it, "
        "or pass its definition instead of its name"
    )


def _is_other_source(plan: Plan, code: str) -> bool:
    label = label_of(plan)
    if label is None:
        raise InputError("source= is for kernels stored by tune_source; pass the definition")
    return label.code != code


def _own(record: Record, device: Device, code: str | None) -> Choice:
    match: Match = "stale"
    if record.key.device.driver != device.driver:
        why = f"but under driver {record.key.device.driver}, not {device.driver}"
    elif code is not None and _is_other_source(record.plan, code):
        why = "but for another source"
    else:
        match, why = "exact", f"with today's driver{' and source' * (code is not None)}"
    return Choice(record.params, match, record.plan, record, (f"took this shape, {why}",))
