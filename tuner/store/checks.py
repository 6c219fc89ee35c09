"""The history of the CI gate's verdicts."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields

from sqlalchemy import Connection, insert

from tuner.definition.shape import canonical_json
from tuner.store.models import CheckRow
from tuner.store.reader import Reader


@dataclass(frozen=True)
class Check:
    """The device is the one that the check ran on; `ratio` is today's time over the snapshot's."""

    checked_at: str
    kernel: str
    precision: str
    shape: dict[str, int | str]
    variant: str
    device_key: str
    device: str
    driver: str
    verdict: str
    reason: str
    threshold: float
    ratio: float | None
    ratio_low: float | None
    ratio_high: float | None
    time_ms: float | None


def read_checks(reader: Reader) -> list[Check]:
    """Oldest first."""
    columns = ", ".join(field.name for field in fields(Check))
    rows = reader.query(f"SELECT {columns} FROM checks ORDER BY checked_at, id")
    return [Check(**dict(row) | {"shape": json.loads(row["shape"])}) for row in rows]


def put_checks(connection: Connection, checks: Sequence[Check]) -> None:
    for check in checks:
        row = asdict(check) | {"shape": canonical_json(check.shape)}
        connection.execute(insert(CheckRow), row)
