"""A database opened for writing: created or migrated first."""

import os
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

from sqlalchemy import Connection, delete

from tuner.definition.shape import Field
from tuner.errors import InputError
from tuner.locations import bundled
from tuner.store.file import (
    APPLICATION_ID,
    REVISION,
    SCHEMA_VERSION,
    explain,
    read_only,
    schema_version,
)
from tuner.store.measurements import Check, Peak, put_checks, put_peaks
from tuner.store.models import Base, RecordRow
from tuner.store.networks import Model, put_models
from tuner.store.reader import Reader, identity
from tuner.store.records import Key, Record
from tuner.store.selectors import outdated_selectors, put_selectors, selector_rows
from tuner.store.trials import SqliteTrialStore
from tuner.store.upgrading import upgraded
from tuner.store.writer import (
    Writer,
    driver_connection,
    drop_unused_sources,
    put_problem,
    put_record,
)

_alembic_lock = threading.Lock()  # Alembic keeps the running migration in module globals


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        _require_writable(self.path)
        self.writer = Writer(self.path)
        try:
            # Under the write lock, so that of many processes only the first finds work to do.
            with self.writer.transaction() as connection:
                raw = driver_connection(connection)
                if not (version := schema_version(raw, self.path)):
                    _create(connection)
                elif version < SCHEMA_VERSION or _revision(raw) < REVISION:
                    _migrate(connection)
                    _upgrade_records(connection, Reader(self.path, raw))
        except BaseException:
            self.writer.close()
            raise

    def trial_store(
        self, key: Key, fields: Sequence[Field], location: str = ""
    ) -> SqliteTrialStore:
        """`location` is the definition's file, for a kernel that is not built in."""
        with self.writer.transaction() as connection:
            problem_id = record_id = put_problem(connection, key.of_trials, fields, location)
            if key != key.of_trials:
                record_id = put_problem(connection, key, fields, location)
        return SqliteTrialStore(self.writer, key, problem_id, record_id)

    def replace_range(
        self, whole: Key, parts: Sequence[Record], fields: Sequence[Field], location: str
    ) -> None:
        """The new parts take the place of those that lie wholly inside the range."""
        with self.writer.transaction(changes_records=True) as connection:
            for old in Reader(self.path, driver_connection(connection)).parts(whole, wholly=True):
                problem_id = put_problem(connection, old.key, fields, location)
                connection.execute(delete(RecordRow).filter_by(problem_id=problem_id))
            for part in parts:
                put_record(connection, put_problem(connection, part.key, fields, location), part)

    def drop_record(self, record: Record) -> None:
        """Its trials stay."""
        with self.writer.transaction(changes_records=True) as connection:
            for number, key in (
                Reader(self.path, driver_connection(connection)).problems(record.key.kernel).items()
            ):
                if identity(key) == identity(record.key):
                    connection.execute(delete(RecordRow).filter_by(problem_id=number))

    def add_measurements(self, checks: Sequence[Check] = (), peaks: Sequence[Peak] = ()) -> None:
        with self.writer.transaction() as connection:
            put_checks(connection, checks)
            put_peaks(connection, peaks)

    def save_model(self, model: Model) -> None:
        with self.writer.transaction() as connection:
            put_models(connection, [model])

    def refit_selectors(self) -> None:
        """Those whose records or trials have changed. It fits outside the write lock."""
        with Reader(self.path) as reader:
            outdated = outdated_selectors(reader)
        for key, state in outdated.items():
            with Reader(self.path) as reader:
                rows = selector_rows(reader, *key) if state else []
            with self.writer.transaction() as connection:
                put_selectors(connection, key, state, rows)

    def close(self) -> None:
        self.writer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with closing(self):
            if kind in (None, KeyboardInterrupt):
                self.refit_selectors()


def _require_writable(path: Path) -> None:
    """SQLite would only find out at the first commit, after the first candidate was built."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        needed = [path.resolve().parent, *([path] if path.exists() else [])]
    except OSError as error:
        raise explain(error, path) from error
    if not all(os.access(each, os.W_OK) for each in needed):
        raise read_only(path)


def _revision(connection: sqlite3.Connection) -> str:
    return str(connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0])


def _upgrade_records(connection: Connection, reader: Reader) -> None:
    """Each gets today's plan and a checksum. A damaged one is left, and goes on being refused."""
    for problem_id in reader.record_ids():
        with suppress(InputError):
            [record] = reader.records_by_id([problem_id])
            put_record(connection, problem_id, upgraded(record))
    drop_unused_sources(connection)


def _create(connection: Connection) -> None:
    """Gives what the migrations would, without the time that it takes to import Alembic."""
    Base.metadata.create_all(connection)
    connection.exec_driver_sql(
        "CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL, "
        "CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num))"
    )
    connection.exec_driver_sql("INSERT INTO alembic_version VALUES (?)", (REVISION,))
    _mark_as_current(connection)


def _migrate(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(bundled("db") / "migrations").replace("%", "%%"))
    with _alembic_lock:
        command.upgrade(config, REVISION)
    _mark_as_current(connection)


def _mark_as_current(connection: Connection) -> None:
    connection.exec_driver_sql(f"PRAGMA application_id = {APPLICATION_ID}")
    connection.exec_driver_sql(f"PRAGMA user_version = {SCHEMA_VERSION}")
