"""Takes other files' trials and records in.

Each clash goes to the greater of two values under a total order, so neither the order of the
files nor a repeat changes the outcome.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import Connection

from tuner.definition.shape import Field
from tuner.devices.device import Device
from tuner.store.database import Database
from tuner.store.file import decoding
from tuner.store.measurements import put_checks, put_peaks, read_checks, read_peaks
from tuner.store.networks import put_models, read_models
from tuner.store.reader import Reader, StoredRecords, identity
from tuner.store.records import Key, Record, Trial, encode_record, shareable_record
from tuner.store.writer import (
    compact_json,
    driver_connection,
    drop_unused_sources,
    problem_id_of,
    put_device,
    put_kernel,
    put_record,
)

Fits = Callable[[Record], bool]
"""Whether a record's parameters still give its plan."""

_TRIAL_RANK = """(
    CASE {0}.status WHEN 'wrong' THEN 2 WHEN 'ok' THEN 1 ELSE 0 END, -{0}.busy,
    -ifnull({0}.time_ms, 1e308), {0}.status, ifnull({0}.error, -1), {0}.params, {0}.message,
    ifnull({0}.metrics, ''))"""
_PUT_TRIAL = f"""
    INSERT INTO trials
        (problem_id, driver, plan_hash, params, status, time_ms, error, message, metrics, busy)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (problem_id, driver, plan_hash) DO UPDATE SET
        params = excluded.params, status = excluded.status, time_ms = excluded.time_ms,
        error = excluded.error, message = excluded.message, metrics = excluded.metrics,
        busy = excluded.busy
    WHERE {_TRIAL_RANK.format("excluded")} > {_TRIAL_RANK.format("trials")}
"""
_NO_DETAILS = None, "", None, False
"""The error, message, metrics and busy mark of another tuner's trial."""
_TRIALS = """
    SELECT ?, driver, plan_hash, params, status, time_ms, error, message, metrics, busy
    FROM trials WHERE problem_id = ? ORDER BY id
"""
_WRONG_TRIALS = "SELECT problem_id, driver, plan_hash FROM trials WHERE status = 'wrong'"
_DROP_RECORD = "DELETE FROM records WHERE problem_id = ? AND driver = ? AND plan_hash = ?"


@dataclass(frozen=True)
class Merged:
    records_added: int
    records_replaced: int
    records_kept: int
    """Those that were offered a record no better than their own."""
    trials_stored: int
    records_wrong: int
    """Those that were removed or left out, because a trial of their plan gave a wrong answer."""


@contextmanager
def merging(database: Database, fits: Fits) -> Iterator["Merger"]:
    """One transaction: everything is stored, or nothing."""
    with database.writer.transaction(changes_records=True) as connection:
        yield Merger(connection, Reader(database.path, driver_connection(connection)), fits)
        drop_unused_sources(connection)


class Merger:
    def __init__(self, connection: Connection, stored: Reader, fits: Fits) -> None:
        self._connection = connection
        self._fits = fits
        kernels = stored.kernels()
        self._fields = {name: kernel.fields for name, kernel in kernels.items()}
        # A location names Python that lookups run, so only this file's own are ever written.
        self._locations = {name: kernel.location for name, kernel in kernels.items()}
        self._devices = stored.devices()
        self._stored = stored
        self._outcomes: dict[tuple[str, ...], str] = {}
        self._kernel_ids: dict[str, int] = {}
        self._device_ids: dict[str, int] = {}
        self._trials_stored = 0
        self._refuted: set[tuple[str, ...]] = set()
        self._checks = set(map(repr, read_checks(stored)))

    def add_records(self, records: Iterable[Record], fields: Mapping[str, Sequence[Field]]) -> None:
        self._describe(fields, ())
        described: set[Device] = set()
        for record in records:
            if record.key.device not in described:
                described.add(record.key.device)
                self._describe({}, [record.key.device])
            self._offer(record)

    def add_trials(self, key: Key, trials: Sequence[Trial]) -> None:
        """Another tuner's. What is known of their kernel and device stays as it is."""
        self._describe({key.kernel: ()}, [self._devices.get(key.device.key, key.device)])
        problem_id = self._problem_id(*identity(key))
        rows = [
            (problem_id, "", t.plan_hash, compact_json(t.params), t.status, t.time_ms, *_NO_DETAILS)
            for t in trials
        ]
        self._trials_stored += self._connection.exec_driver_sql(_PUT_TRIAL, rows).rowcount

    def add_measurements(self, source: Reader) -> None:
        """All of a database but its records."""
        fields = {name: kernel.fields for name, kernel in source.kernels().items()}
        self._describe(fields, source.devices().values())
        for theirs, key in source.problems(tried=True).items():
            rows = source.query(_TRIALS, (self._problem_id(*identity(key)), theirs))
            with decoding(source.path):  # damage must not spread
                json.loads(f"[{','.join(row['params'] for row in rows)}]")
            result = self._connection.exec_driver_sql(_PUT_TRIAL, list(map(tuple, rows)))
            self._trials_stored += result.rowcount
        checks = [check for check in read_checks(source) if repr(check) not in self._checks]
        put_checks(self._connection, checks)
        self._checks.update(map(repr, checks))
        put_peaks(self._connection, read_peaks(source))
        put_models(self._connection, read_models(source))

    def add_winners(self, source: Reader) -> None:
        """After the measurements of every source, so that no wrong winner displaces a right one."""
        for record in StoredRecords(source.path, source.record_ids()):
            self._offer(record)

    def drop_wrong_winners(self) -> None:
        for number, key in self._stored.problems().items():
            for driver, plan_hash in self._wrong_plans.get(identity(key.of_trials), ()):
                row = number, driver, plan_hash
                if self._connection.exec_driver_sql(_DROP_RECORD, row).rowcount:
                    self._refuted.add((*identity(key), plan_hash))

    @cached_property
    def _wrong_plans(self) -> dict[tuple[str, ...], set[tuple[str, str]]]:
        """The drivers and plan hashes of each problem's wrong trials."""
        problems, wrong = self._stored.problems(tried=True), defaultdict(set)
        for number, driver, plan_hash in self._stored.query(_WRONG_TRIALS):
            wrong[identity(problems[number])].add((driver, plan_hash))
        return wrong

    def outcome(self) -> Merged:
        counts = Counter(self._outcomes.values())
        records = counts["added"], counts["replaced"], counts["kept"]
        return Merged(*records, self._trials_stored, len(self._refuted))

    def _describe(self, fields: Mapping[str, Sequence[Field]], devices: Iterable[Device]) -> None:
        for name, offered in fields.items():
            both = (tuple(offered), self._fields.get(name, ()))
            self._fields[name] = fullest = max(both, key=lambda each: (len(each), repr(each)))
            location = self._locations.get(name, "")
            self._kernel_ids[name] = put_kernel(self._connection, name, fullest, location)
        for device in sorted(devices, key=lambda each: each.key):
            newest = max(device, self._devices.get(device.key, device), key=_device_rank)
            self._devices[device.key] = newest
            self._device_ids[device.key] = put_device(self._connection, newest)

    def _offer(self, record: Record) -> None:
        key, contest = record.key, _contest(record)
        wrong = self._wrong_plans.get(identity(key.of_trials), ())
        if (key.device.driver, record.plan_hash) in wrong:
            self._refuted.add((*identity(key), record.plan_hash))
            return
        if key.is_shared:
            rivals = self._stored.records_like(key)
        else:
            rivals = list(filter(None, [self._stored.record(key)]))
        if all(self._beats(record, holder) for holder in rivals):
            put_record(self._connection, self._problem_id(*identity(key)), record)
            is_new = not rivals or self._outcomes.get(contest) == "added"
            self._outcomes[contest] = "added" if is_new else "replaced"
        self._outcomes.setdefault(contest, "kept")

    def _beats(self, record: Record, holder: Record) -> bool:
        ranks = _record_rank(record), _record_rank(holder)
        if ranks[0] == ranks[1]:
            return False
        return (self._fits(record), ranks[0]) > (self._fits(holder), ranks[1])

    def _problem_id(self, *problem: str) -> int:
        kernel, precision, variant, device, shape = problem
        kernel_id, device_id = self._kernel_ids[kernel], self._device_ids[device]
        return problem_id_of(self._connection, kernel_id, precision, variant, device_id, shape)


def _contest(record: Record) -> tuple[str, ...]:
    """What records compete for. A device has one shared setting, whatever its shape."""
    key = identity(record.key)
    return key[:-1] if record.key.is_shared else key


def _record_rank(record: Record) -> tuple[object, ...]:
    # The times of two shared records are those of different workloads. With another objective,
    # the faster need not be the better, and a record does not say which way its metric improves.
    merit = record.trials_seen if record.key.variant.objective else -record.time_ms
    merit = 0 if record.key.is_shared else merit
    # A record does not give way to its own export, which only lacks this machine's paths.
    exported = shareable_record(record)
    content = encode_record(exported), exported is not record, encode_record(record)
    driver = _version(record.key.device.driver)
    return driver, merit, not record.busy, record.created_at, compact_json(content)


def _device_rank(device: Device) -> tuple[object, ...]:
    return _version(device.driver), compact_json(device.to_json())


def _version(driver: str) -> tuple[list[int], str]:
    """10.1 is newer than 9.2."""
    return [int(number) for number in re.findall(r"[0-9]{1,18}", driver)], driver
