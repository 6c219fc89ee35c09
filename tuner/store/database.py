"""A database opened for writing: created or migrated first."""

import os
import sqlite3
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Self, cast

from sqlalchemy import Connection

from tuner.definition.shape import Field
from tuner.locations import bundled
from tuner.store.file import APPLICATION_ID, SCHEMA_VERSION, explain, read_only, schema_version
from tuner.store.journal import Journal
from tuner.store.records import Key
from tuner.store.writer import Writer, put_problem

_alembic_lock = threading.Lock()  # Alembic keeps the running migration in module globals


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        _require_writable(self.path)
        self.writer = Writer(self.path)
        try:
            # Under the write lock, so that of many processes only the first finds work to do.
            with self.writer.transaction() as connection:
                raw = cast(sqlite3.Connection, connection.connection.driver_connection)
                if schema_version(raw, self.path) < SCHEMA_VERSION:
                    _migrate(connection)
        except BaseException:
            self.close()
            raise

    def journal(self, key: Key, fields: Sequence[Field], location: str = "") -> Journal:
        """`location` is the definition's file, for a kernel that is not built in."""
        with self.writer.transaction() as connection:
            problem_id = record_id = put_problem(connection, key.of_trials, fields, location)
            if key != key.of_trials:
                record_id = put_problem(connection, key, fields, location)
        return Journal(self.writer, key, problem_id, record_id)

    def close(self) -> None:
        self.writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _require_writable(path: Path) -> None:
    """SQLite would only find out at the first commit, after the first candidate was built."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        needed = [path.resolve().parent, *([path] if path.exists() else [])]
    except OSError as error:
        raise explain(error, path) from error
    if not all(os.access(each, os.W_OK) for each in needed):
        raise read_only(path)


def _migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(bundled("db") / "migrations").replace("%", "%%"))
    with _alembic_lock:
        command.upgrade(config, f"{SCHEMA_VERSION:04d}")
    connection.exec_driver_sql(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.exec_driver_sql(f"PRAGMA user_version = {SCHEMA_VERSION}")
