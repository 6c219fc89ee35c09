"""Finds the trials and records that a user wants gone, and removes them."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tuner.definition.parameters import Params
from tuner.store.database import Database
from tuner.store.file import decoding
from tuner.store.reader import Reader, identity
from tuner.store.records import IMPORTED, Key, Record
from tuner.store.writer import drop_unused_sources

Outdated = Callable[[Params, str], bool]
"""Whether parameters no longer give the plan with this hash."""

_TRIALS = "SELECT id, params, plan_hash, driver, status, time_ms FROM trials WHERE problem_id = ?"
# Those of every variant, as several may have been chosen from the same trials.
_WINNERS = """
    SELECT plan_hash FROM problems this
    JOIN problems other USING (kernel_id, precision, device_id, shape)
    JOIN records ON records.problem_id = other.id
    WHERE this.id = ?
"""
# A row that a running tuner has changed since it was chosen no longer matches, and stays.
_DROP_TRIAL = "DELETE FROM trials WHERE id = ? AND plan_hash = ? AND status = ?"
_DROP_RECORD = "DELETE FROM records WHERE problem_id = ? AND plan_hash = ? AND created_at = ?"


@dataclass(frozen=True)
class Unwanted:
    """What is to go. Nothing is, by default."""

    stale: bool = False
    failed: bool = False
    slower_than: float | None = None
    """A multiple of the fastest trial of the same problem and driver."""
    everything: bool = False


@dataclass(frozen=True)
class Removal:
    """One problem's doomed rows."""

    key: Key
    problem_id: int
    record: Record | None
    trials: list[tuple[int, str, str]]


def stored_problems(reader: Reader) -> Iterator[tuple[int, Key, Record | None]]:
    """Each problem's id, key and record. The key's device is as it was last tuned."""
    records = {identity(record.key): record for record in reader.records()}
    for problem_id, key in reader.problems().items():
        yield problem_id, key, records.get(identity(key))


def unwanted_trials(
    path: Path, problem: tuple[int, Key, Record | None], unwanted: Unwanted, outdated: Outdated
) -> list[tuple[int, str, str]]:
    """`problem` has its device as it is now."""
    problem_id, key, _ = problem
    with Reader(path) as reader:  # briefly, as judging is slow and a reader holds writers up
        rows = reader.query(_TRIALS, (problem_id,))
        winners = {plan_hash for (plan_hash,) in reader.query(_WINNERS, (problem_id,))}
    fastest: dict[str, float] = {}
    for *_, driver, status, time_ms in rows:
        if status == "ok":
            fastest[driver] = min(time_ms, fastest.get(driver, time_ms))
    factor = unwanted.slower_than
    stale = unwanted.stale and key.variant != IMPORTED  # those name no driver and no plan

    def is_outdated(params: str, plan_hash: str) -> bool:
        with decoding(path):
            values = {**json.loads(params)}
        return outdated(values, plan_hash)

    return [
        (trial_id, plan_hash, status)
        for trial_id, params, plan_hash, driver, status, time_ms in rows
        if unwanted.everything
        or (unwanted.failed and status != "ok")
        or (
            factor
            and status == "ok"
            and plan_hash not in winners
            and time_ms > factor * fastest[driver]
        )
        or (stale and driver != key.device.driver)
        or (stale and is_outdated(params, plan_hash))
    ]


def remove(database: Database, removals: Sequence[Removal]) -> None:
    """Problems keep their rows, as a running tuner may hold their ids."""
    with database.writer.transaction(changes_records=True) as connection:
        for removal in removals:
            if removal.trials:
                connection.exec_driver_sql(_DROP_TRIAL, removal.trials)
            if record := removal.record:
                row = (removal.problem_id, record.plan_hash, record.created_at)
                connection.exec_driver_sql(_DROP_RECORD, row)
        drop_unused_sources(connection)
    database.writer.vacuum()
