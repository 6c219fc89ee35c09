"""What the released commits stored opens whole. Never rewrite the archives in released/.

Each holds a database as SQL, its export and a baseline, as that commit's own commands wrote them,
with the definitions that they name. PROJECT stands for the folder.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.store_tools import answer, command, contents, execute

import tuner
from tuner.store.database import Database
from tuner.store.reader import Reader

RELEASED = Path(__file__).with_name("released")
TABLES = ("kernels", "devices", "trials", "checks", "peaks")
every_release = pytest.mark.parametrize("project", ["ad6a64a", "baecb83"], indirect=True)
with_recordings = pytest.mark.parametrize("project", ["baecb83"], indirect=True)


@pytest.fixture
def project(request, tmp_path, db_path):
    folder = tmp_path / "project"
    shutil.unpack_archive(RELEASED / f"{request.param}.tar.gz", folder)
    script = (folder / "tuning.sql").read_text("utf-8").replace("PROJECT", folder.as_posix())
    with closing(sqlite3.connect(db_path)) as connection:
        connection.executescript(script)
    return folder


def records_of(export):
    return sorted(export["records"], key=lambda r: (r["kernel"], r["variant"], str(r["shape"])))


def without_plans(export):
    """A plan's form has changed, and with it the hash of a library's call."""
    dropped = {"plan", "plan_hash", "checksum"}
    return [{name: each[name] for name in each.keys() - dropped} for each in records_of(export)]


def programs(export):
    """What each of the records builds and launches, but for comments and calls of a library."""
    lines = {each["hash"]: each["lines"] for each in export["sources"]}
    return [
        (
            record["plan_hash"],
            step | {"source": [line for line in lines[step["source"]] if line[:2] != "//"]},
            record["plan"].get("sizing"),
        )
        for record in records_of(export)
        if not record["kernel"].startswith("clblast:")
        for step in record["plan"]["steps"]
    ]


def rows(path, table, columns):
    return execute(path, f"SELECT {', '.join(columns)} FROM {table}")


@every_release
def test_a_database_reads_alike_before_and_after_its_migration(project, db_path):
    old, untouched = json.loads((project / "export.json").read_bytes()), db_path.read_bytes()
    unmigrated, listed = command("export")[0], answer("show")
    assert db_path.read_bytes() == untouched
    tables = {name for (name,) in execute(db_path, "SELECT name FROM sqlite_master")}
    columns = {
        table: [row[1] for row in execute(db_path, f"PRAGMA table_info({table})")]
        for table in tables.intersection([*TABLES, "models"])
    }
    before = {table: rows(db_path, table, names) for table, names in columns.items()}
    assert before.keys() >= set(TABLES) and all(before.values())

    Database(db_path).close()
    assert {table: rows(db_path, table, names) for table, names in columns.items()} == before
    assert (command("export")[0], answer("show")) == (unmigrated, listed)
    new = json.loads(unmigrated)
    assert without_plans(new) == without_plans(old) and programs(new) == programs(old)
    assert execute(db_path, "SELECT DISTINCT precision FROM problems") == [("fp32",)]
    assert not execute(db_path, "SELECT 1 FROM sources WHERE text LIKE '// opencl-tuner:%'")


@every_release
def test_an_export_and_a_merged_database_give_the_migrated_records(project, db_path, tmp_path):
    imported, merged = tmp_path / "imported.db", tmp_path / "merged.db"
    answer("import", project / "export.json", "--db", imported)
    answer("merge", db_path, "--db", merged)
    Database(db_path).close()
    for table in ("records", "sources"):
        assert contents(imported)[table] == contents(db_path)[table]
    for table in ("records", "sources", "trials"):
        assert contents(merged)[table] == contents(db_path)[table]


@every_release
@pytest.mark.parametrize("is_migrated", [False, True])
def test_a_users_winner_is_found_and_is_not_stale(project, db_path, is_migrated):
    if is_migrated:
        Database(db_path).close()
    with Reader(db_path) as reader:
        record = reader.records("blur")[0]
    for kernel in ("blur", str(project / "blur.py")):
        choice = tuner.lookup(kernel, record.key.shape, device=record.key.device)
        assert (choice.match, choice.params) == ("exact", record.params)
    assert record.plan.meta["label"]["default"] == {"GROUP": 32, "PER_ITEM": 1}


@every_release
@pytest.mark.slow
def test_a_baseline_still_guards_its_kernels(project, tune):
    baseline = project / "baseline.json"
    checked = tune.json("check", baseline, "--threshold", "900%")["results"]
    assert len(checked) == len(json.loads(baseline.read_bytes())["records"])
    assert {each["verdict"] for each in checked} == {"ok"}
    source = project / "blur.cl"
    source.write_text(source.read_text().replace("+= a", "-= a"))
    checked = tune.json("check", baseline, "--threshold", "900%", code=1)["results"]
    assert {each["kernel"] for each in checked if each["verdict"] == "wrong"} == {"blur"}


@with_recordings
def test_a_recording_keeps_its_winner_and_can_be_tuned_further(project, db_path, tune):
    [file] = (project / "launches").glob("*.py")
    with Reader(db_path) as reader:
        [record] = reader.records(file.stem)
    choice = tuner.lookup(str(file), record.key.shape, device=record.key.device)
    assert (choice.match, choice.params) == ("exact", record.params)
    [result] = tune.json(file, "--trials", 6)["results"]
    assert result["trials"]["ok"] == 6
