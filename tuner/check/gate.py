"""Checks a baseline's records against what each has become today."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tuner.check.baseline import Baseline
from tuner.check.contest import Terms, contest
from tuner.check.outcome import Outcome
from tuner.check.today import Today, records_for, today_of
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.measure.backend import Backend
from tuner.store.records import Record

__all__ = ["Terms", "check"]


def check(
    baseline: Baseline, backend: Backend, terms: Terms, database: Path | None = None
) -> Iterator[Outcome]:
    device = backend.device
    records = records_for(baseline, device)
    for record in records:
        started, tuned_on = time.monotonic(), record.key.device
        try:
            today = today_of(record, baseline, device, database)
        except InputError as error:
            outcome = Outcome(record, "wrong", f"it has vanished: {error}", can_accept=True)
        else:
            outcome = _out_of_reach(record, today, device) or contest(
                record, today, backend, terms, len(records)
            )
        own = tuned_on.key == device.key
        yield replace(
            outcome,
            own_device=own,
            driver_changed=own and tuned_on.driver != device.driver,
            seconds=time.monotonic() - started,
        )


def _out_of_reach(record: Record, today: Today, device: Device) -> Outcome | None:
    try:
        today.kernel.check_fits(today.shape, device)
        obstacle = record.plan.obstacle(device)
    except InputError as error:
        obstacle = str(error)
    if record.key.device.key != device.key and today.plan.obstacle(record.key.device) is None:
        obstacle = obstacle or today.plan.obstacle(device)
    return Outcome(record, "inconclusive", f"it cannot run here: {obstacle}") if obstacle else None
