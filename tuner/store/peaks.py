"""What each device was measured to reach at best, under each driver."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass

from sqlalchemy import Connection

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
