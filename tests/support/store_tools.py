"""For the tests of the commands that keep a database up."""

import json
import shutil
import signal
import sqlite3
import tempfile
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from unittest import mock

import pytest

from support.stored_samples import KERNEL
from tuner.cli.app import main
from tuner.store.database import Database

_PROBLEM = "k.name, p.precision, p.variant, d.key, p.shape"
_JOINS = (
    "JOIN problems p ON p.id = problem_id JOIN kernels k ON k.id = p.kernel_id "
    "JOIN devices d ON d.id = p.device_id"
)
# After each of these, even a reader must write; and the words that say so.
NEEDING_A_WRITE = [
    ("PRAGMA journal_mode = WAL", "WAL mode"),
    ("PRAGMA cache_size = 1; BEGIN; UPDATE sources SET text = zeroblob(99999)", "half-done"),
]


def exit_code(*words):
    """Runs `tune` in this process, which saves its imports."""
    with mock.patch.object(signal, "signal"), pytest.raises(SystemExit) as ended:
        main(list(map(str, words)))
    return ended.value.code


def command(*words, code=0):
    """Gives stdout and stderr."""
    out, err = StringIO(), StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        ended = exit_code(*words)
    assert ended == code, err.getvalue()
    return out.getvalue(), err.getvalue()


def answer(*words):
    return json.loads(command(*words, "--json")[0])


def refusal(*words, code=2):
    out, err = command(*words, code=code)
    [line] = err.splitlines()
    assert out == ""
    return line


def execute(path, sql):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(sql).fetchall()


def add_trials(path, key, *trials, location=""):
    with Database(path) as database:
        trial_store = database.trial_store(key, KERNEL.fields, location)
        for trial in trials:
            trial_store.finish(trial)


def contents(path):
    """Every table but for its ids, which depend on the order of storing."""
    tables = {
        "records": (f"SELECT r.*, {_PROBLEM} FROM records r {_JOINS}", 1),
        "trials": (f"SELECT t.*, {_PROBLEM} FROM trials t {_JOINS}", 2),
        "devices": ("SELECT * FROM devices", 1),
        "kernels": ("SELECT * FROM kernels", 1),
        "sources": ("SELECT * FROM sources", 0),
    }
    return {
        name: sorted((row[ids:] for row in execute(path, sql)), key=repr)
        for name, (sql, ids) in tables.items()
    }


@contextmanager
def read_only_copy(path, sql):
    """The file as a writer killed after `sql` leaves it, in a folder that all can only read."""
    with tempfile.TemporaryDirectory() as name, closing(sqlite3.connect(path)) as connection:
        connection.executescript(sql)
        for each in (path, *path.parent.glob(f"{path.name}-journal")):
            Path(shutil.copy(each, name)).chmod(0o444)
        Path(name).chmod(0o555)
        yield Path(name) / path.name
