"""What a check leaves behind: rows in the database, and an updated baseline."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tuner.check.baseline import Baseline
from tuner.check.results import GateResult
from tuner.errors import InputError
from tuner.store.database import Database
from tuner.store.measurements import Check
from tuner.store.reader import Reader
from tuner.store.records import timestamp

_AS_IN_JSON = ("kernel", "precision", "shape", "variant", "verdict", "reason", "ratio", "time_ms")


def refuse_empty(database: Path) -> None:
    with Reader(database) as reader:
        if not reader.kernels():
            raise InputError(f"{database} holds no records; leave --db out to use the baseline's")


def store(database: Path, results: Sequence[GateResult], threshold: float) -> None:
    checked_at = timestamp()
    with Database(database) as opened:
        opened.add_measurements(checks=[_row(each, threshold, checked_at) for each in results])


def _row(result: GateResult, threshold: float, checked_at: str) -> Check:
    found = result.to_json()
    low, high = found["ratio_ci"] or (None, None)
    return Check(
        checked_at=checked_at,
        device_key=result.device.key,
        device=result.device.label,
        driver=result.device.driver,
        threshold=threshold,
        ratio_low=low,
        ratio_high=high,
        **{name: found[name] for name in _AS_IN_JSON},
    )


def updated(baseline: Baseline, results: Sequence[GateResult]) -> Baseline:
    """Records that were not checked, or that today's kernel fails, stay as they are."""
    successors = {id(each.record): each.accepted for each in results if each.can_accept}
    records = (successors.get(id(record), record) for record in baseline.records)
    if not (kept := [record for record in records if record is not None]):
        raise InputError(
            "the baseline was not updated, as no record would be left; tune again, and write a "
            "new one with tune baseline"
        )
    return replace(baseline, records=kept)
