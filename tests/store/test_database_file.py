import os
import sqlite3
import subprocess
import sys
import textwrap
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import create_engine
from stored_samples import KERNEL, make_record, store

from tuner import InputError, TunerError
from tuner.locations import bundled
from tuner.store import file
from tuner.store.database import Database
from tuner.store.models import Base
from tuner.store.reader import Reader

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or resource limits")
PRELUDE = """
import os, sys
from pathlib import Path
from stored_samples import KERNEL, make_record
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
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), str(path)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200)
    assert not done.stderr
    return done.stdout.splitlines()


def execute(path, sql):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(sql).fetchall()


def stored_hashes(path):
    with Reader(path) as reader:
        hashes = [trial.plan_hash for trial in reader.trials(make_record().key)]
    assert execute(path, "PRAGMA integrity_check") == [("ok",)]
    return hashes


def test_models_and_migrations_agree(path):
    engine = create_engine(f"sqlite:///{path}")
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
    engine.dispose()
    head = ScriptDirectory(str(bundled("db") / "migrations")).get_current_head()
    assert execute(path, "PRAGMA user_version") == [(int(head),)]
    assert execute(path, "PRAGMA journal_mode") == [("delete",)]


def test_a_current_file_is_opened_without_alembic(path):
    assert run_script("Database(path); print('alembic' in sys.modules)", path) == ["False"]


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
@pytest.mark.parametrize("opener", [Database, Reader])
def test_an_unusable_file_is_refused_and_unchanged(path, spoil, cause, opener):
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(InputError, match=cause), opener(path):
        pass
    assert path.read_bytes() == before
    assert not list(path.parent.glob("t.db-*"))


@pytest.mark.parametrize("opener", [Database, Reader])
def test_a_folder_is_no_database(tmp_path, opener):
    with pytest.raises(TunerError, match="cannot use"), opener(tmp_path):
        pass


def test_a_held_lock_ends_in_a_clear_error(path, monkeypatch):
    monkeypatch.setattr(file, "LOCK_WAIT_SECONDS", 0.05)
    with Database(path) as database, closing(sqlite3.connect(path)) as other:
        journal = database.journal(make_record().key, KERNEL.fields)
        other.execute("BEGIN EXCLUSIVE")
        for action in (journal.trials, lambda: journal.begin("a")):
            with pytest.raises(TunerError, match="locked"):
                action()
        other.rollback()
        assert journal.save(make_record(2), journal.record())


@posix
def test_a_read_only_folder_serves_readers_and_refuses_writers(path):
    script = """
        import shutil, tempfile
        with tempfile.TemporaryDirectory() as folder:
            path = Path(shutil.copy(path, folder))
            os.chmod(path, 0o444), os.chmod(folder, 0o555)
            if os.fork() == 0:
                if os.getuid() == 0:
                    os.setuid(65534)  # permissions do not bind root
                with Reader(path) as reader:
                    print(reader.record(key).params, flush=True)
                try:
                    Database(path)
                except TunerError as error:
                    print(error, flush=True)
                os._exit(0)
            os.wait()
    """
    params, error = run_script(script, path)
    assert params == "{'MARK': 1}"
    assert "read-only" in error


@posix
def test_a_full_disk_keeps_what_was_committed(path):
    script = """
        import resource
        journal = Database(path).journal(key, KERNEL.fields)
        resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 20000,) * 2)
        try:
            for number in range(100):
                journal.finish(Trial({}, str(number), "", "crash", message="x" * 3000))
                print(number)
        except TunerError as error:
            print(error)
    """
    *committed, error = run_script(script, path)
    assert "full" in error
    assert committed and stored_hashes(path) == committed


@posix
def test_sixteen_processes_create_and_write_one_file(tmp_path):
    script = """
        import alembic.command
        gate, opener = os.pipe()
        for process in range(16):
            if os.fork() == 0:
                os.close(opener), os.read(gate, 1)
                journal = Database(path).journal(key, KERNEL.fields)
                for number in range(5):
                    journal.begin(f"{process}.{number}")
                    journal.finish(Trial({}, f"{process}.{number}", "1.0", "ok", 1.0))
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
            database.journal(key, KERNEL.fields)
        random.seed(0)
        for life in range(50):
            started, starter = os.pipe()
            if (child := os.fork()) == 0:
                journal = Database(path).journal(key, KERNEL.fields)
                os.write(starter, b".")
                for number in itertools.count():
                    journal.finish(Trial({}, f"{life}.{number}", "1.0", "ok", 1.0))
                    os.write(1, f"{life}.{number}\\n".encode())
            os.close(starter), os.read(started, 1)
            time.sleep(random.uniform(0, 0.02))
            os.kill(child, 9), os.wait()
            with Reader(path) as reader:  # it meets the killed writer's journal
                assert reader.record(key)
    """
    committed = set(run_script(script, path))
    assert committed and committed <= set(stored_hashes(path))
