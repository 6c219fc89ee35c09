"""Stored files open for ever. Never rewrite those in released/: add one for each new version."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.store_tools import answer, contents
from support.stored_samples import KERNEL, comparable, make_record

from tuner.formats.importing import read_results
from tuner.formats.records.writing import VERSION
from tuner.store.database import Database
from tuner.store.file import SCHEMA_VERSION
from tuner.store.reader import Reader
from tuner.store.records import STATUSES

RELEASED = Path(__file__).with_name("released")


def assert_whole(records, fields):
    plain, shared = records
    assert fields == tuple(KERNEL.fields)
    assert comparable(plain) == comparable(make_record(pad=1))
    assert (shared.key.variant.text, shared.key.device.name) == ("shared", 'Radeon™ "Pro"')
    assert (shared.time_ms, shared.default_time_ms) == (0.0002, 0.75)
    kinds = [type(arg).__name__ for arg in shared.plan.steps[0].args]
    assert kinds == ["Buffer", "Scalar", "Constant", "Scratch", "Image", "Local"]
    assert shared.plan.hash == shared.plan_hash


@pytest.mark.parametrize("version", range(1, SCHEMA_VERSION + 1))
def test_every_schema_is_read_merged_and_written(version, tmp_path, db_path):
    path, key = tmp_path / "old.db", make_record(pad=1).key
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript((RELEASED / f"schema-{version}.sql").read_text("utf-8"))
    with Reader(path) as reader:
        assert_whole(reader.records(), reader.kernels()["mirror"].fields)
        assert tuple(trial.status for trial in reader.trials(key)) == STATUSES
    answer("merge", path)
    with Database(path) as database:
        assert contents(path) == contents(db_path)
        trial_store = database.trial_store(key, KERNEL.fields)
        assert trial_store.deaths("fatal") == 1
        assert trial_store.save(make_record(2, pad=1), trial_store.record())


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_every_json_version_is_read(version):
    [read] = read_results(RELEASED / f"records-{version}.json")
    assert_whole(read.records, read.fields["mirror"])
