"""Write transactions, and the statements that every writer of problems and records shares."""

import json
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from sqlalchemy import Connection, create_engine, select
from sqlalchemy.dialects.sqlite import insert
from sqlalchemy.exc import DBAPIError
from sqlalchemy.pool import QueuePool

from tuner.definition.shape import Field, canonical_json
from tuner.devices.device import IDENTITY
from tuner.store.file import connect, explain
from tuner.store.models import Base, DeviceRow, KernelRow, ProblemRow, RecordRow, SourceRow
from tuner.store.records import Key, Record

Columns = Mapping[str, object]


class Writer:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._engine = create_engine(
            "sqlite://", creator=lambda: connect(path, create=True), poolclass=QueuePool
        )

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        """Takes the write lock first: a reader that asks for it later is refused with no wait."""
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
        except DBAPIError as error:
            raise explain(error.orig or error, self.path) from error
        except sqlite3.Error as error:
            raise explain(error, self.path) from error

    def close(self) -> None:
        self._engine.dispose()


def upsert(connection: Connection, table: type[Base], key: Columns, values: Columns) -> None:
    """A row that exists keeps its id."""
    statement = insert(table).values({**key, **values})
    connection.execute(statement.on_conflict_do_update(index_elements=list(key), set_=values))


def put_problem(connection: Connection, key: Key, fields: Sequence[Field], location: str) -> int:
    """The problem's id. Its kernel and device are described as they are now."""
    kernel = {"fields": compact_json([asdict(field) for field in fields]), "location": location}
    device = {name: getattr(key.device, name) for name in (*IDENTITY, "type")}
    device["description"] = compact_json(key.device.to_json())
    problem = {
        "kernel_id": _id_of(connection, KernelRow, {"name": key.kernel}, kernel),
        "precision": key.precision,
        "variant": key.variant,
        "device_id": _id_of(connection, DeviceRow, {"key": key.device.key}, device),
        "shape": canonical_json(key.shape),
    }
    return _id_of(connection, ProblemRow, problem, problem)


def put_record(connection: Connection, problem_id: int, record: Record) -> None:
    for name, text in record.plan.sources.items():
        connection.execute(insert(SourceRow).values(hash=name, text=text).on_conflict_do_nothing())
    values = {
        "driver": record.key.device.driver,
        "params": compact_json(record.params),
        "plan": compact_json(record.plan.to_json()),
        "plan_hash": record.plan_hash,
        "time_ms": record.time_ms,
        "time_low_ms": record.time_ci_ms[0],
        "time_high_ms": record.time_ci_ms[1],
        "default_time_ms": record.default_time_ms,
        "samples_ms": compact_json([float(sample) for sample in record.samples_ms]),
        "timing_method": record.timing_method,
        "error": record.error,
        "reference": record.reference,
        "flops": int(record.flops),
        "bytes": int(record.bytes),
        "trials_seen": record.trials_seen,
        "created_at": record.created_at,
    }
    upsert(connection, RecordRow, {"problem_id": problem_id}, values)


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
    return connection.execute(select(table.id).filter_by(**key)).scalar_one()
