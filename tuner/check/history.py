"""What a check leaves behind: rows in the database, and an updated baseline."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tuner.check.baseline import Baseline
from tuner.check.outcome import Outcome, outcome_json
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.store.database import Database
from tuner.store.measurements import Check
from tuner.store.records import timestamp


def store(database: Path, outcomes: Sequence[Outcome], device: Device, threshold: float) -> None:
    checked_at, checks = timestamp(), []
    for outcome in outcomes:
        key, found = outcome.record.key, outcome_json(outcome)
        low, high = found["ratio_ci"] or (None, None)
        checks.append(
            Check(
                checked_at,
                key.kernel,
                key.precision,
                key.shape,
                key.variant.text,
                device.key,
                device.label,
                device.driver,
                outcome.verdict,
                outcome.reason,
                threshold,
                found["ratio"],
                low,
                high,
                outcome.time_ms,
            )
        )
    with Database(database) as opened:
        opened.add_measurements(checks=checks)


def updated(baseline: Baseline, outcomes: Sequence[Outcome]) -> Baseline:
    """Records that were not checked, or that today's kernel fails, stay as they are."""
    successors = {id(each.record): each.accepted for each in outcomes if each.can_accept}
    records = (successors.get(id(record), record) for record in baseline.records)
    if not (kept := [record for record in records if record is not None]):
        raise InputError(
            "the baseline was not updated, as no record would be left; tune again, and write a "
            "new one with tune baseline"
        )
    return replace(baseline, records=kept)
