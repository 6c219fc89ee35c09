"""What the gate found for one record."""

from collections.abc import Sequence
from dataclasses import dataclass

from tuner.check.judge import Verdict
from tuner.definition.shape import format_pairs
from tuner.measure.statistics import Estimate
from tuner.store.records import Record


@dataclass(frozen=True)
class Outcome:
    record: Record
    verdict: Verdict
    reason: str = ""
    ratio: Estimate | None = None
    """Today's time over the snapshot's."""
    control: Estimate | None = None
    rounds: int = 0
    time_ms: float | None = None
    snapshot_time_ms: float | None = None
    own_device: bool = False
    driver_changed: bool = False
    seconds: float = 0.0
    accepted: Record | None = None
    """What `--update` puts in the record's place; None drops a record that has vanished."""
    can_accept: bool = False

    @property
    def name(self) -> str:
        key = self.record.key
        parts = key.kernel, key.precision, format_pairs(key.shape), key.variant
        return " ".join(filter(None, parts))

    @property
    def failed(self) -> bool:
        return self.verdict in ("slower", "wrong")


def exit_code(outcomes: Sequence[Outcome]) -> int:
    if any(outcome.failed for outcome in outcomes):
        return 1
    return 3 if any(outcome.verdict == "inconclusive" for outcome in outcomes) else 0
