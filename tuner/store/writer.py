"""Write transactions, and the statements that every writer of problems and records shares."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import cast

from sqlalchemy import Connection, Executable, bindparam, create_engine, select
from sqlalchemy.dialects.sqlite import Insert, insert
from sqlalchemy.exc import DBAPIError
from sqlalchemy.pool import QueuePool

from tuner.definition.shape import Field, canonical_json
from tuner.devices.device import IDENTITY, Device
from tuner.store.checksums import checksum
from tuner.store.file import connect, count_change, explain
from tuner.store.models import Base, DeviceRow, KernelRow, ProblemRow, RecordRow
from tuner.store.records import Key, Record, encode_record

Columns = Mapping[str, object]
_RECORD_COLUMNS = [each.name for each in RecordRow.__table__.columns if not each.primary_key]
_DROP_OTHER_SHARED = """
    DELETE FROM records WHERE problem_id IN (
        SELECT other.id FROM problems this
        JOIN problems other USING (kernel_id, precision, variant, device_id)
        WHERE this.id = ? AND other.id != this.id)
"""
# A text that differs under the same hash was damaged, and is repaired.
_PUT_SOURCE = """
    INSERT INTO sources VALUES (?, ?)
    ON CONFLICT (hash) DO UPDATE SET text = excluded.text WHERE text != excluded.text
"""
# SQLite's JSON has no words for the numbers that are not finite.
_DROP_UNUSED_SOURCES = """
    DELETE FROM sources WHERE hash NOT IN (
        SELECT json_extract(step.value, '$.source') FROM records,
        json_each(replace(replace(plan, 'Infinity', '0'), 'NaN', '0'), '$.steps') step)
"""


class Writer:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._engine = create_engine(
            "sqlite://", creator=lambda: connect(path, create=True), poolclass=QueuePool
        )

    @contextmanager
    def transaction(self, *, changes_records: bool = False) -> Iterator[Connection]:
        """Takes the write lock first: a reader that asks for it later is refused with no wait."""
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
            if changes_records:
                count_change()
        except DBAPIError as error:
            raise explain(error.orig or error, self.path) from error
        except (sqlite3.Error, UnicodeEncodeError) as error:
            raise explain(error, self.path) from error

    def vacuum(self) -> None:
        """Gives free pages back to the disk."""
        try:
            with closing(connect(self.path, create=False)) as connection:
                connection.execute("VACUUM")
        except sqlite3.Error as error:
            raise explain(error, self.path) from error

    def close(self) -> None:
        self._engine.dispose()


def driver_connection(connection: Connection) -> sqlite3.Connection:
    """For a `Reader` that is to see the transaction."""
    return cast(sqlite3.Connection, connection.connection.driver_connection)


def upsert(connection: Connection, table: type[Base], key: Columns, values: Columns) -> None:
    """A row that exists keeps its id."""
    connection.execute(_upsert_statement(table, tuple(key), tuple(values)), {**key, **values})


def put_problem(connection: Connection, key: Key, fields: Sequence[Field], location: str) -> int:
    """The problem's id. Its kernel and device are described as they are now."""
    kernel_id = put_kernel(connection, key.kernel, fields, location)
    device_id = put_device(connection, key.device)
    shape = canonical_json(key.shape)
    return problem_id_of(connection, kernel_id, key.precision, key.variant.text, device_id, shape)


def put_kernel(connection: Connection, name: str, fields: Sequence[Field], location: str) -> int:
    values = {"fields": compact_json([asdict(field) for field in fields]), "location": location}
    return _id_of(connection, KernelRow, {"name": name}, values)


def put_device(connection: Connection, device: Device) -> int:
    values = {name: getattr(device, name) for name in (*IDENTITY, "type")}
    values["description"] = compact_json(device.to_json())
    return _id_of(connection, DeviceRow, {"key": device.key}, values)


def problem_id_of(connection: Connection, *key: object) -> int:
    """`key` is the kernel's id, precision, variant, device's id and shape."""
    names = ("kernel_id", "precision", "variant", "device_id", "shape")
    problem = dict(zip(names, key, strict=True))
    return _id_of(connection, ProblemRow, problem, problem)


def put_record(connection: Connection, problem_id: int, record: Record) -> None:
    if record.key.is_shared:
        connection.exec_driver_sql(_DROP_OTHER_SHARED, (problem_id,))
    for name, text in record.plan.sources.items():
        connection.exec_driver_sql(_PUT_SOURCE, (name, text))
    row = {"busy": False, **encode_record(record)}
    row["time_low_ms"], row["time_high_ms"] = record.time_ci_ms
    row["flops"], row["bytes"] = int(record.flops), int(record.bytes)  # they may be NumPy's
    for name in row.keys() & {"params", "plan", "samples_ms", "metrics", "ranking"}:
        row[name] = compact_json(row[name])
    row["checksum"] = checksum(canonical_json(record.key.shape), row["params"], row["plan"])
    values = {name: row.get(name) for name in _RECORD_COLUMNS}
    upsert(connection, RecordRow, {"problem_id": problem_id}, values)


def drop_unused_sources(connection: Connection) -> None:
    connection.exec_driver_sql(_DROP_UNUSED_SOURCES)


def compact_json(value: object) -> str:
    """Keeps the order of keys, and takes NumPy's numbers for Python's."""
    return json.dumps(value, separators=(",", ":"), default=lambda number: number.item())


def _id_of(
    connection: Connection,
    table: type[KernelRow | DeviceRow | ProblemRow],
    key: Columns,
    values: Columns,
) -> int:
    upsert(connection, table, key, values)
    return int(connection.execute(_id_query(table, tuple(key)), key).scalar_one())


# Building a statement takes ten times as long as running it, and a merge runs thousands.
@cache
def _upsert_statement(table: type[Base], key: tuple[str, ...], values: tuple[str, ...]) -> Insert:
    statement = insert(table)
    changes = {name: statement.excluded[name] for name in values}
    return statement.on_conflict_do_update(index_elements=key, set_=changes)


@cache
def _id_query(table: type[KernelRow | DeviceRow | ProblemRow], key: tuple[str, ...]) -> Executable:
    return select(table.id).filter_by(**{name: bindparam(name) for name in key})
