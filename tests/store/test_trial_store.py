import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest
from support.stored_samples import DEVICE, KERNEL, comparable, make_record, store

from tuner.store.database import Database
from tuner.store.reader import Reader, identity
from tuner.store.records import Trial

KEY = make_record().key


@pytest.fixture
def database(tmp_path):
    with Database(tmp_path / "a folder" / "50% #1?.db") as opened:
        yield opened


def rows(database, sql):
    with closing(sqlite3.connect(database.path)) as connection, connection:
        return connection.execute(sql).fetchall()


def test_trials_keep_their_order_and_are_stored_once_per_driver(database):
    trial_store = database.trial_store(KEY, KERNEL.fields)
    first = Trial({"B": 1, "A": "x"}, "z", "1.0", "timeout", message="'); DROP TABLE trials; --")
    others = [Trial({}, "a", "1.0", "wrong", error=float("inf")), replace(first, driver="2.0")]
    again = replace(first, status="ok", time_ms=0.0002, error=0.0)
    for trial in (first, *others, again):
        trial_store.finish(trial)
    assert trial_store.trials() == [again, *others]
    assert database.trial_store(make_record(n=9).key, KERNEL.fields).trials() == []
    with Reader(database.path) as reader:
        assert reader.trial_counts() == {identity(KEY): {"ok": 1, "timeout": 1, "wrong": 1}}


def test_a_record_comes_back_whole_and_its_source_is_stored_once(database):
    records = [make_record(n=8, pad=1), make_record(n=9)]
    store(database.path, *records)
    with Reader(database.path) as reader:
        assert list(map(comparable, reader.records())) == list(map(comparable, records))
        assert reader.kernels()["mirror"].fields == tuple(KERNEL.fields)
    assert rows(database, "SELECT count(*) FROM sources") == [(1,)]


def test_a_driver_update_finds_the_record_with_its_old_driver(database):
    store(database.path, make_record())
    updated = replace(KEY, device=replace(DEVICE, driver="2.0"))
    assert database.trial_store(updated, KERNEL.fields).record().key.device.driver == "1.0"


def test_a_winner_that_was_not_raced_is_not_replaced(database):
    trial_store = database.trial_store(KEY, KERNEL.fields)
    old, theirs, mine = (make_record(mark) for mark in range(3))
    assert trial_store.save(old, None)
    assert trial_store.save(theirs, old)
    assert not trial_store.save(mine, old)
    assert not trial_store.save(mine, None)
    assert trial_store.record().params == theirs.params
    assert trial_store.save(replace(theirs, time_ms=0.25), None)
    assert trial_store.record().time_ms == 0.25
    assert trial_store.save(mine, theirs)


def test_only_markers_of_dead_tuners_count_as_deaths(database):
    trial_store = database.trial_store(KEY, KERNEL.fields)
    for plan_hash in ("running", "dead", "dead", "reused", "remote", "old remote", "abandoned"):
        trial_store.begin(plan_hash)
    trial_store.abandon("abandoned")
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        ended.wait()
    rows(database, f"UPDATE attempts SET pid = {ended.pid} WHERE plan_hash = 'dead'")
    rows(database, "UPDATE attempts SET started_at = 0 WHERE plan_hash IN ('reused', 'old remote')")
    rows(database, "UPDATE attempts SET host = 'elsewhere' WHERE plan_hash LIKE '%remote'")
    trial_store.abandon("dead")  # not this process's to take back

    expected = {"running": 0, "dead": 2, "reused": 1, "remote": 0, "old remote": 1, "abandoned": 0}
    assert {plan_hash: trial_store.deaths(plan_hash) for plan_hash in expected} == expected
    trial_store.finish(Trial({}, "dead", DEVICE.driver, "crash"))
    assert trial_store.deaths("dead") == 0
    assert rows(database, "SELECT count(*) FROM attempts") == [(4,)]


def test_a_winner_that_gives_a_wrong_answer_is_withdrawn(db_path):
    record = make_record()
    with Database(db_path) as database:
        trial_store = database.trial_store(record.key, KERNEL.fields)
        trial_store.save(record, None)
        trial_store.finish(Trial({"MARK": 2}, make_record(2).plan_hash, "1.0", "wrong"))
        assert trial_store.record() is not None
        trial_store.finish(Trial(record.params, record.plan_hash, "1.0", "wrong"))
        assert trial_store.record() is None
