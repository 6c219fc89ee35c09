import json
from dataclasses import replace

import pytest
from support.stored_samples import DEVICE, KERNEL, make_record, store

from tuner.store.database import Database
from tuner.store.records import Trial


@pytest.fixture
def db(tmp_path):
    record = make_record(pad=1)
    path = store(tmp_path / "t.db", record, make_record(device=replace(DEVICE, name="[/b] Two")))
    with Database(path) as database:
        database.trial_store(record.key, KERNEL.fields).finish(Trial({}, "a", "1.0", "wrong"))
    return path


def test_show_lists_winners_with_their_trials(tune, db):
    (result,) = tune.json("show", "--db", db, "--device", "rocket")["results"]
    assert (result["shape"], result["params"]) == ({"n": 8, "pad": 1}, {"MARK": 1})
    assert (result["trials"]["wrong"], result["stale"]) == (1, False)
    assert "MARK=1" in tune("show", "mirror", "--db", db).stdout


def test_a_missing_database_shows_nothing_and_exports_nothing(tune, tmp_path):
    missing = tmp_path / "none.db"
    assert tune.json("show", "--db", missing) == {"results": []}
    assert "does not exist" in tune.refusal("export", "--db", missing, "-o", tmp_path / "out.json")
    assert not missing.exists() and not (tmp_path / "out.json").exists()


def test_export_writes_the_format_asked_for_or_implied(tune, db, tmp_path):
    assert len(json.loads(tune("export", "--format", "json", "--db", db).stdout)["records"]) == 2
    summary = tune.json("export", "--db", db, "-o", tmp_path / "t.hpp")
    assert (summary["format"], summary["records"]) == ("cpp", 2)
    assert '"[/b] Two"sv' in (tmp_path / "t.hpp").read_text()


def test_export_never_overwrites_the_database(tune, db):
    before = db.read_bytes()
    tune.refusal("export", "--db", db, "-o", db)
    assert db.read_bytes() == before
