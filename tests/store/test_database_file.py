import os
import re
import shutil
import sqlite3
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine
from support.store_tools import (
    NEEDING_A_WRITE,
    add_trials,
    command,
    contents,
    execute,
    read_only_copy,
    refusal,
)
from support.stored_samples import KERNEL, make_record, store

from tuner import InputError, TunerError
from tuner.locations import bundled
from tuner.store import file
from tuner.store.database import Database, _migrate
from tuner.store.models import Base
from tuner.store.reader import Reader
from tuner.store.records import Trial

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or resource limits")
PRELUDE = """
import os, sys
from pathlib import Path
from support.stored_samples import KERNEL, make_record
from tuner import TunerError
from tuner.store.database import Database
from tuner.store.reader import Reader
from tuner.store.records import Trial
path, key = Path(sys.argv[1]), make_record().key
"""


@pytest.fixture
def path(tmp_path):
    return store(tmp_path / "t.db", make_record())


def run_script(script, path):
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1])}
    words = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), str(path)]
    done = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=200)
    assert not done.stderr
    return done.stdout.splitlines()


def stored_hashes(path):
    with Reader(path) as reader:
        hashes = [trial.plan_hash for trial in reader.trials(make_record().key)]
    assert execute(path, "PRAGMA integrity_check") == [("ok",)]
    return hashes


def schema_of(path):
    """The columns in order, and each statement's words in any order, as its constraints vary."""
    statements = execute(path, "SELECT name, sql FROM sqlite_master WHERE sql IS NOT NULL")
    return {
        name: (execute(path, f"PRAGMA table_info({name})"), sorted(re.findall(r"\w+", sql)))
        for name, sql in statements
    }


def test_a_new_file_is_what_the_migrations_would_give(path):
    engine = create_engine(f"sqlite:///{(migrated := path.with_name('migrated.db'))}")
    with engine.begin() as connection:
        _migrate(connection)
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
    engine.dispose()
    assert schema_of(path) == schema_of(migrated)
    head = ScriptDirectory(str(bundled("db") / "migrations")).get_current_head()
    assert execute(path, "SELECT * FROM alembic_version") == [(head,)] == [(file.REVISION,)]
    assert execute(path, "PRAGMA user_version") == [(file.SCHEMA_VERSION,)]
    assert execute(path, "PRAGMA journal_mode") == [("delete",)]


@pytest.mark.parametrize("name", ["t.db", "new.db"])
def test_a_current_or_new_file_is_opened_without_alembic(path, name):
    script = "Database(path); print('alembic' in sys.modules)"
    assert run_script(script, path.with_name(name)) == ["False"]


def test_reading_neither_creates_nor_fills_a_file(tmp_path):
    (tmp_path / "empty.db").touch()
    for name in ("missing.db", "empty.db"):
        with Reader(tmp_path / name) as reader:
            assert reader.records() == []
    assert not (tmp_path / "missing.db").exists()
    assert (tmp_path / "empty.db").read_bytes() == b""


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda p: execute(p, "PRAGMA user_version = 99"), "schema 99"),
        (lambda p: (p.unlink(), execute(p, "CREATE TABLE songs (x)")), "another program"),
        (lambda p: p.write_text("n,c,h\n" * 100), "not a tuning database"),
        (lambda p: os.truncate(p, 8192), "truncated"),
        (lambda p: os.truncate(p, p.stat().st_size - 100), "truncated"),
        (lambda p: os.truncate(p, 1), "truncated"),
    ],
)
def test_an_unusable_file_is_refused_and_unchanged(path, spoil, cause):
    good, export = shutil.copy(path, path.with_name("good.db")), path.with_name("good.json")
    command("export", "--db", good, "-o", export)
    spoil(path)
    before = path.read_bytes()
    for opener in (Database, Reader):
        with pytest.raises(InputError, match=cause), opener(path):
            pass
    maintenance = [["import", export], ["merge", good], ["prune", "--failed", "--yes"]]
    for words in (["show"], ["export"], ["im2col", "--trials", "1"], *maintenance):
        assert cause in refusal(*words, "--db", path)
    assert cause in refusal("merge", path, "--db", good)
    assert path.read_bytes() == before
    assert not list(path.parent.glob("t.db-*"))


@pytest.mark.parametrize("opener", [Database, Reader])
def test_a_folder_is_no_database(tmp_path, opener):
    with pytest.raises(TunerError, match="cannot use"), opener(tmp_path):
        pass


def test_a_held_lock_ends_in_a_clear_error(path, monkeypatch):
    monkeypatch.setattr(file, "LOCK_WAIT_SECONDS", 0.05)
    with Database(path) as database, closing(sqlite3.connect(path)) as other:
        trial_store = database.trial_store(make_record().key, KERNEL.fields)
        other.execute("BEGIN EXCLUSIVE")
        for action in (trial_store.trials, lambda: trial_store.begin("a")):
            with pytest.raises(TunerError, match="locked"):
                action()
        other.rollback()
        assert trial_store.save(make_record(2), trial_store.record())


@posix
def test_a_read_only_folder_serves_readers_and_refuses_writers(path):
    script = """
        import shutil, tempfile
        from tuner import lookup, maintenance
        writers = [Database, lambda path: maintenance.merge_databases(path, [path])]
        lookup(KERNEL, key.shape, device=key.device, db=path)  # imports, while it still may
        with tempfile.TemporaryDirectory() as folder:
            path = Path(shutil.copy(path, folder))
            os.chmod(path, 0o444), os.chmod(folder, 0o555)
            if os.fork() == 0:
                if os.getuid() == 0:
                    os.setuid(65534)  # permissions do not bind root
                choice = lookup(KERNEL, key.shape, device=key.device, db=path)
                print(choice.match, choice.params, flush=True)
                for write in writers:
                    try:
                        write(path)
                    except TunerError as error:
                        print(error, flush=True)
                os._exit(0)
            os.wait()
    """
    choice, *errors = run_script(script, path)
    assert choice == "exact {'MARK': 1}"
    assert ["read-only" in error for error in errors] == [True, True]


@posix
@pytest.mark.parametrize(("sql", "cause"), NEEDING_A_WRITE)
def test_a_file_that_must_be_written_to_be_read_says_why(path, sql, cause):
    with read_only_copy(path, sql) as copy:
        script = """
            if os.getuid() == 0:
                os.setuid(65534)
            try:
                Reader(path).__enter__()
            except TunerError as error:
                print(error)
        """
        assert cause in run_script(script, copy)[0]


@posix
def test_a_file_that_is_deleted_in_use_is_not_called_read_only(path):
    with Database(path) as database:
        trial_store = database.trial_store(make_record().key, KERNEL.fields)
        path.unlink()
        with pytest.raises(TunerError, match="moved or deleted"):
            trial_store.begin("a")


@posix
def test_a_windows_share_is_opened_as_a_path(path):
    share = PureWindowsPath(f"/{path}")  # //host/share/..., which names the same file here
    assert share.drive
    with closing(file.connect(SimpleNamespace(absolute=lambda: share), create=False)) as connection:
        assert file.schema_version(connection, path) == file.SCHEMA_VERSION


def test_a_name_that_is_not_utf8_is_refused(path):
    with Database(path) as database, pytest.raises(InputError, match="UTF-8"):
        database.trial_store(make_record().key, KERNEL.fields, "caf\udce9.py")
    with Reader(path) as reader, pytest.raises(InputError, match="UTF-8"):
        reader.records("caf\udce9")


def test_a_folder_that_cannot_lock_is_not_called_full(path):
    error = sqlite3.OperationalError("disk I/O error")
    error.sqlite_errorcode = sqlite3.SQLITE_IOERR_LOCK
    assert "cannot lock" in str(file.explain(error, path))


@pytest.mark.parametrize(
    ("version", "sql", "cause"),
    [
        ((3, 24, 0), "SELECT newer syntax than this", "SQLite 3.25 or later"),
        ((3, 37, 0), "SELECT json_absent()", "JSON functions"),
        ((3, 25, 0), "SELECT * FROM absent", "choose another file"),
    ],
)
def test_an_old_sqlite_is_blamed_and_not_the_file(path, monkeypatch, version, sql, cause):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", version)
    with Reader(path) as reader, pytest.raises(TunerError, match=cause):
        reader.query(sql)


@posix
def test_a_full_disk_keeps_what_was_committed(path):
    script = """
        import resource
        trial_store = Database(path).trial_store(key, KERNEL.fields)
        resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 20000,) * 2)
        try:
            for number in range(100):
                trial_store.finish(Trial({}, str(number), "", "crash", message="x" * 3000))
                print(number)
        except TunerError as error:
            print(error)
    """
    *committed, error = run_script(script, path)
    assert "full" in error
    assert committed and stored_hashes(path) == committed


@posix
def test_a_merge_that_fills_the_disk_stores_nothing(path, tune):
    import resource

    source, before = path.with_name("large.db"), contents(path)
    add_trials(source, make_record().key, Trial({}, "a", "1.0", "crash", message="x" * 10**6))
    limit = (path.stat().st_size + 20000,) * 2
    options = {"code": 1, "preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)}
    assert "full" in tune.refusal("merge", source, "--db", path, **options)
    assert stored_hashes(path) == [] and contents(path) == before


@posix
def test_sixteen_processes_create_and_write_one_file(tmp_path):
    script = """
        import alembic.command
        gate, opener = os.pipe()
        for process in range(16):
            if os.fork() == 0:
                os.close(opener), os.read(gate, 1)
                trial_store = Database(path).trial_store(key, KERNEL.fields)
                for number in range(5):
                    trial_store.begin(f"{process}.{number}")
                    trial_store.finish(Trial({}, f"{process}.{number}", "1.0", "ok", 1.0))
                os._exit(0)
        os.close(opener)
        print(sum(os.wait()[1] for _ in range(16)))
    """
    assert run_script(script, tmp_path / "new.db") == ["0"]
    assert len(set(stored_hashes(tmp_path / "new.db"))) == 80


@posix
def test_fifty_kills_lose_no_committed_trial(path):
    script = """
        import itertools, random, time
        with Database(path) as database:
            database.trial_store(key, KERNEL.fields)
        random.seed(0)
        for life in range(50):
            started, starter = os.pipe()
            if (child := os.fork()) == 0:
                trial_store = Database(path).trial_store(key, KERNEL.fields)
                os.write(starter, b".")
                for number in itertools.count():
                    trial_store.finish(Trial({}, f"{life}.{number}", "1.0", "ok", 1.0))
                    os.write(1, f"{life}.{number}\\n".encode())
            os.close(starter), os.read(started, 1)
            time.sleep(random.uniform(0, 0.02))
            os.kill(child, 9), os.wait()
            with Reader(path) as reader:  # it meets the killed writer's trial_store
                assert reader.record(key)
    """
    committed = set(run_script(script, path))
    assert committed and committed <= set(stored_hashes(path))


@pytest.mark.slow
@pytest.mark.device
def test_four_tuners_share_a_database_and_a_cache(tune, db_path):
    words = ["im2col", "--trials", "3", "--shape"]
    shapes = [f"c={c},h=8,w=8,r=3,s=3" for c in (1, 1, 1, 2)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda shape: tune(*words, shape), shapes))
    results = tune.json("show")["results"]
    assert len(results) == 2
    assert all(sum(each["trials"].values()) == each["trials"]["ok"] >= 3 for each in results)
    assert execute(db_path, "PRAGMA integrity_check") == [("ok",)]
