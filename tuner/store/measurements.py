"""What is stored beside the tuning: the gate's verdicts, and each device's peak rates."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, astuple, dataclass, fields

from sqlalchemy import Connection, insert

from tuner.definition.shape import canonical_json
from tuner.store.file import decoding
from tuner.store.models import CheckRow
from tuner.store.reader import Reader

COPY = "copy"
# The higher rate stays, so neither the order of merged files nor a repeat changes the outcome.
_PUT = """
    INSERT INTO peaks (device_key, driver, measure, rate, measured_at) VALUES (?, ?, ?, ?, ?)
    ON CONFLICT (device_key, driver, measure) DO UPDATE SET
        rate = excluded.rate, measured_at = excluded.measured_at
    WHERE (excluded.rate, excluded.measured_at) > (peaks.rate, peaks.measured_at)
"""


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
    with decoding(reader.path):
        return [Check(**dict(row) | {"shape": json.loads(row["shape"])}) for row in rows]


def put_checks(connection: Connection, checks: Sequence[Check]) -> None:
    for check in checks:
        row = asdict(check) | {"shape": canonical_json(check.shape)}
        connection.execute(insert(CheckRow), row)


@dataclass(frozen=True)
class Peak:
    device_key: str
    driver: str
    measure: str
    """`copy`, or the precision of a multiply-add."""
    rate: float
    """Billions a second: bytes read and written for `copy`, and otherwise operations."""
    measured_at: str


def read_peaks(reader: Reader) -> list[Peak]:
    """Oldest first."""
    rows = reader.query(
        "SELECT device_key, driver, measure, rate, measured_at FROM peaks ORDER BY 5, 1, 2, 3"
    )
    return [Peak(*row) for row in rows]


def put_peaks(connection: Connection, peaks: Iterable[Peak]) -> None:
    for peak in peaks:
        connection.exec_driver_sql(_PUT, astuple(peak))
