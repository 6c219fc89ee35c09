import json
import subprocess
import sys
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


def tune(*args):
    command = [sys.executable, "-m", "tuner", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True)


def test_show_lists_winners_with_their_trials(db):
    (result,) = json.loads(tune("show", "--db", db, "--device", "rocket", "--json").stdout)[
        "results"
    ]
    assert (result["shape"], result["params"]) == ({"n": 8, "pad": 1}, {"MARK": 1})
    assert (result["trials"]["wrong"], result["stale"]) == (1, False)
    assert "MARK=1" in tune("show", "mirror", "--db", db).stdout


def test_a_missing_database_shows_nothing_and_exports_nothing(tmp_path):
    missing = tmp_path / "none.db"
    assert json.loads(tune("show", "--db", missing, "--json").stdout) == {"results": []}
    done = tune("export", "--db", missing, "-o", tmp_path / "out.json")
    assert done.returncode == 2 and "does not exist" in done.stderr
    assert not missing.exists() and not (tmp_path / "out.json").exists()


def test_export_writes_the_format_asked_for_or_implied(db, tmp_path):
    assert len(json.loads(tune("export", "--format", "json", "--db", db).stdout)["records"]) == 2
    summary = json.loads(tune("export", "--db", db, "-o", tmp_path / "t.hpp", "--json").stdout)
    assert (summary["format"], summary["records"]) == ("cpp", 2)
    assert '"[/b] Two"sv' in (tmp_path / "t.hpp").read_text()


def test_export_never_overwrites_the_database(db):
    before = db.read_bytes()
    assert tune("export", "--db", db, "-o", db).returncode == 2
    assert db.read_bytes() == before
