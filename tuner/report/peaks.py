"""Which peak a record is held against, and the measuring of those that are missing."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from tuner.devices.device import Device
from tuner.devices.discovery import local_devices
from tuner.errors import TunerError
from tuner.store.database import Database
from tuner.store.peaks import COPY, Peak, put_peaks
from tuner.store.records import Record

_ARITHMETIC = {"tf32": "fp32", "complex64": "fp32", "complex128": "fp64"}


@dataclass(frozen=True)
class Share:
    fraction: float
    peak: Peak


class Peaks:
    """Takes peaks oldest first. A record's own driver's counts, or else the device's latest."""

    def __init__(self, peaks: Sequence[Peak]) -> None:
        by_rate = sorted(peaks, key=lambda peak: peak.rate)
        self._highest = {(peak.device_key, peak.measure, peak.driver): peak for peak in by_rate}
        self._last_driver = {(peak.device_key, peak.measure): peak.driver for peak in peaks}

    def find(self, device: Device, measure: str) -> Peak | None:
        key = device.key, measure
        latest = self._highest.get((*key, self._last_driver.get(key, "")))
        return self._highest.get((*key, device.driver), latest)

    def of(self, records: Iterable[Record]) -> list[Peak]:
        """Those that the records are held against."""
        found = {self.find(r.key.device, measure) for r in records for measure in _work(r)}
        return sorted(filter(None, found), key=astuple)

    def share(self, record: Record) -> Share | None:
        """Of whichever peak is nearer. With one of them unmeasured, that cannot be told."""
        shares = []
        for measure, work in _work(record).items():
            peak = self.find(record.key.device, measure)
            if peak is None:
                return None
            shares.append(Share(work / record.time_ms / 1e6 / peak.rate, peak))
        return max(shares, key=lambda share: share.fraction, default=None)


def measure_missing(
    path: Path,
    records: Sequence[Record],
    stored: Sequence[Peak],
    say: Callable[[str], None],
) -> list[Peak]:
    """Measures what this machine's devices lack, and stores it if it can."""
    known = {(peak.device_key, peak.driver, peak.measure) for peak in stored}
    needed = {(record.key.device.key, measure) for record in records for measure in _work(record)}
    found: list[Peak] = []
    for local in local_devices() if needed else ():
        device = local.description
        measures = sorted(
            measure
            for key, measure in needed
            if key == device.key and (key, device.driver, measure) not in known
        )
        if measures and not local.twin:
            from tuner.report.probes import measure_peaks

            say(f"measuring the peaks of {device.label}: {', '.join(measures)}")
            try:
                found += measure_peaks(local, measures)
            except TunerError as error:
                say(f"no peaks: {error}")
    if found:
        try:
            with Database(path) as database, database.writer.transaction() as connection:
                put_peaks(connection, found)
        except TunerError as error:
            say(f"the peaks are on the page, but were not stored: {error}")
    return found


def _work(record: Record) -> dict[str, int]:
    precision = record.key.precision
    work = {_ARITHMETIC.get(precision, precision): record.flops, COPY: record.bytes}
    return {measure: amount for measure, amount in work.items() if amount > 0}
