"""Reads a database with the standard library alone, as SQLAlchemy is slow to import."""

import json
import re
import sqlite3
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

from tuner.definition.plan import Plan
from tuner.definition.shape import Field, canonical_json, field_names
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.source.hashes import text_hash
from tuner.store.checksums import checksum, contradicts_options
from tuner.store.file import connect, damaged, decoding, explain, schema_version
from tuner.store.records import Key, Record, StoredPlan, Trial, Variant, decode_record
from tuner.store.upgrading import upgraded

_PROBLEMS = "problems p JOIN kernels k ON k.id = p.kernel_id JOIN devices d ON d.id = p.device_id"
_KEY_COLUMNS = ("k.name", "p.precision", "p.variant", "d.key", "p.shape")
# The parts of a range go by their sizes, and not by their text.
_ORDER = (
    "k.name, p.precision, p.variant, d.key, "
    "CASE WHEN p.variant LIKE 'range%' THEN by_sizes(p.shape) ELSE p.shape END"
)
_SOURCE = "SELECT hash, text FROM sources WHERE hash = ?"
_SOURCE_NAME = re.compile(r'"source": ?"([0-9a-f]+)"')
_PAGE = 500
# What the migrations of schema 1 added, with each column's value where it is absent.
_ADDED_COLUMNS = {
    "trials": {"metrics": "NULL", "busy": "0"},
    "records": {"metrics": "NULL", "busy": "0", "checksum": "NULL", "ranking": "NULL"},
    "models": dict.fromkeys(("path", "title", "device_key", "tuned_at"), "NULL"),
}
TRIAL_COLUMNS = {
    "kernel": "k.name",
    "device": "d.name",
    "implementation": "d.implementation",
    "device_key": "d.key",
    "driver": "t.driver",
    "precision": "p.precision",
    "variant": "p.variant",
    "shape": "p.shape",
    "number": "row_number() OVER (PARTITION BY p.id ORDER BY t.id) - 1",
    "status": "t.status",
    "time_ms": "t.time_ms",
    "error": "t.error",
    "message": "t.message",
    "params": "t.params",
}


@dataclass(frozen=True)
class StoredKernel:
    fields: tuple[Field, ...]
    location: str
    """The definition's file; empty for a built-in kernel."""


class Reader:
    """One consistent view, which holds writers up until it is closed. A missing file is empty."""

    def __init__(
        self, path: Path, connection: sqlite3.Connection | None = None, *, verify: bool = True
    ) -> None:
        """Given a writer's `connection`, it sees that transaction, and is not entered.

        Without `verify`, it also gives the records whose checksums fail, so they can be removed.
        """
        self.path, self._connection, self._verify = path, connection, verify
        self._sources: dict[str, str] = {}
        self._is_schema_1 = False

    def __enter__(self) -> Self:
        version = 0
        try:
            if self.path.exists():
                self._connection = connect(self.path, create=False)
                self._connection.execute("BEGIN")
                version = schema_version(self._connection, self.path)
                if version == 1:
                    self._is_schema_1 = True
                    _view_as_migrated(self._connection)
                self._connection.execute("PRAGMA query_only = ON")
        except (sqlite3.Error, OSError) as error:
            version = 0
            raise explain(error, self.path) from error
        finally:
            if not version:
                self.__exit__()
        return self

    def __exit__(self, *_: object) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def has_source_with(self, text: str) -> bool:
        return bool(self.query("SELECT 1 FROM sources WHERE instr(text, ?) LIMIT 1", [text]))

    def kernels(self) -> dict[str, StoredKernel]:
        rows = self.query("SELECT name, fields, location FROM kernels ORDER BY name")
        with decoding(self.path):
            return {
                name: StoredKernel(_fields(fields), location) for name, fields, location in rows
            }

    def devices(self) -> dict[str, Device]:
        """By key, each with the driver and limits that it had when it was last tuned."""
        rows = self.query("SELECT key, description FROM devices ORDER BY key")
        with decoding(self.path):
            devices = {key: _device(description) for key, description in rows}
        if any(key != device.key for key, device in devices.items()):
            raise damaged(self.path)
        return devices

    def record(self, key: Key) -> Record | None:
        return next(iter(self._records(identity(key))), None)

    def records(
        self,
        kernel: str | None = None,
        precision: str | None = None,
        variant: Variant | None = None,
        device: Device | None = None,
    ) -> list[Record]:
        """In the order of their keys, whatever order they were stored in."""
        wanted = kernel, precision, _text(variant), device.key if device else None
        return self._records(wanted)

    def records_like(self, key: Key) -> list[Record]:
        """Those of any shape."""
        return self._records(identity(key)[:-1])

    def parts(self, key: Key, *, wholly: bool) -> list[Record]:
        """The stored parts that lie in a range: with all of their sizes, or with any."""
        return [each for each in self.records_like(key) if each.key.is_inside(key, wholly=wholly)]

    def record_ids(
        self, kernel: str | None = None, devices: Container[str] | None = None
    ) -> list[int]:
        """In the order of their keys. `devices` holds the keys of those that are wanted."""
        where, values = _where((kernel,))
        rows = self.query(
            f"SELECT p.id, d.key FROM {_PROBLEMS} JOIN records r ON r.problem_id = p.id "
            f"WHERE {where} ORDER BY {_ORDER}",
            values,
        )
        return [number for number, device in rows if devices is None or device in devices]

    def records_by_id(self, ids: Sequence[int]) -> list[Record]:
        return self._records_where(f"p.id IN ({','.join('?' * len(ids))})", ids)

    def shapes(self, wanted: Sequence[str]) -> list[dict[str, Any]]:
        """Of the problems whose `identity` starts so, and that have a record."""
        where, values = _where(wanted)
        rows = self.query(
            f"SELECT group_concat(p.shape) FROM {_PROBLEMS} "
            f"JOIN records r ON r.problem_id = p.id WHERE {where}",
            values,
        )
        with decoding(self.path):
            return list(json.loads(f"[{rows[0][0] or ''}]")) if rows else []

    def variants(self, kernel: str, precision: str) -> list[Variant]:
        where, values = _where((kernel, precision))
        rows = self.query(f"SELECT DISTINCT p.variant FROM {_PROBLEMS} WHERE {where}", values)
        return [Variant.parse(variant) for (variant,) in rows]

    def largest(self, wanted: Sequence[str], count: int) -> list[Record]:
        """The records with the most work, or else sizes, whose `identity` starts so."""
        where, values = _where(wanted)
        rows = self.query(
            f"SELECT p.shape FROM {_PROBLEMS} JOIN records r ON r.problem_id = p.id "
            f"WHERE {where} ORDER BY r.flops DESC, r.bytes DESC, "
            "CASE WHEN r.flops + r.bytes = 0 THEN volume(p.shape) END DESC, p.shape LIMIT ?",
            [*values, count],
        )
        return [record for (shape,) in rows for record in self._records((*wanted, shape))]

    def problems(
        self, kernel: str | None = None, variant: Variant | None = None, *, tried: bool = False
    ) -> dict[int, Key]:
        """By id, in the order of their keys. With `tried`, only those that have trials."""
        where, values = _where((kernel, None, _text(variant)))
        if tried:
            where += " AND EXISTS (SELECT 1 FROM trials WHERE problem_id = p.id)"
        rows = self.query(
            f"SELECT p.id, k.name, k.fields, p.precision, p.shape, d.description, p.variant "
            f"FROM {_PROBLEMS} WHERE {where} ORDER BY {', '.join(_KEY_COLUMNS)}",
            values,
        )
        with decoding(self.path):
            return {
                number: Key(
                    name, precision, _shape(shape, fields), _device(device), Variant.parse(text)
                )
                for number, name, fields, precision, shape, device, text in rows
            }

    def trial_table(self, kernel: str | None) -> list[tuple[Any, ...]]:
        """Every trial with its problem, oldest first, under `TRIAL_COLUMNS` and then its metrics.

        JSON stays text.
        """
        where, values = _where((kernel,))
        rows = self.query(
            f"SELECT {', '.join(TRIAL_COLUMNS.values())}, t.metrics FROM {_PROBLEMS} "
            f"JOIN trials t ON t.problem_id = p.id WHERE {where} ORDER BY t.id",
            values,
        )
        return list(map(tuple, rows))

    def latest_trials(self, problems: Iterable[int], status: str, count: int) -> list[sqlite3.Row]:
        """Newest first: each one's problem, parameters, start of its message, and its length."""
        return self.query(
            "SELECT problem_id, params, substr(message, 1, 50000), length(message) FROM trials "
            "WHERE id IN (SELECT id FROM trials WHERE status = ? AND problem_id IN "
            "(SELECT value FROM json_each(?)) ORDER BY id DESC LIMIT ?) ORDER BY id DESC",
            (status, json.dumps(list(problems)), count),
        )

    def trials(self, key: Key) -> list[Trial]:
        where, values = _where(identity(key))
        rows = self.query(
            "SELECT t.params, t.plan_hash, t.driver, t.status, t.time_ms, t.error, t.message, "
            "t.metrics, t.busy "
            f"FROM {_PROBLEMS} JOIN trials t ON t.problem_id = p.id WHERE {where} ORDER BY t.id",
            values,
        )
        with decoding(self.path):
            return [_trial(dict(row)) for row in rows]

    def trial_counts(self, kernel: str | None = None) -> dict[tuple[str, ...], dict[str, int]]:
        """Each problem's trials by status, under the `identity` of its key."""
        where, values = _where((kernel,))
        rows = self.query(
            f"SELECT {', '.join(_KEY_COLUMNS)}, t.status, t.count FROM {_PROBLEMS} JOIN "
            "(SELECT problem_id, status, count(*) AS count FROM trials GROUP BY 1, 2) t "
            f"ON t.problem_id = p.id WHERE {where}",
            values,
        )
        counts: dict[tuple[str, ...], dict[str, int]] = {}
        for *problem, status, count in rows:
            counts.setdefault(tuple(problem), {})[status] = count
        return counts

    def query(self, sql: str, values: Sequence[object] = ()) -> list[sqlite3.Row]:
        if self._connection is None:
            return []
        try:
            cursor = self._connection.cursor()
            cursor.row_factory = sqlite3.Row
            return cursor.execute(sql, values).fetchall()
        except (sqlite3.Error, UnicodeEncodeError) as error:
            raise explain(error, self.path) from error

    def _records(self, wanted: Sequence[str | None]) -> list[Record]:
        return self._records_where(*_where(wanted))

    def _records_where(self, where: str, values: Sequence[object]) -> list[Record]:
        rows = self.query(
            f"SELECT k.name AS kernel, k.fields, p.precision, p.variant, p.shape, "
            f"d.description, r.* FROM {_PROBLEMS} JOIN records r ON r.problem_id = p.id "
            f"WHERE {where} ORDER BY {_ORDER}",
            values,
        )
        with decoding(self.path):
            return [self._record(dict(row)) for row in rows]

    def _record(self, row: dict[str, Any]) -> Record:
        stored = row["checksum"]
        if self._verify and stored and stored != checksum(row["shape"], row["params"], row["plan"]):
            raise _damaged_record(self.path, row["kernel"], "no longer matches its checksum")
        row["ranking"] = json.loads(row["ranking"] or "null")
        row["shape"] = _shape(row["shape"], row["fields"])
        row["time_ci_ms"] = row["time_low_ms"], row["time_high_ms"]
        row |= {name: json.loads(row[name]) for name in ("params", "samples_ms")}
        row["metrics"] = _metrics(row["metrics"])
        # Fetched now, as the plan may be read after the connection is closed.
        for name in set(_SOURCE_NAME.findall(row["plan"])) - self._sources.keys():
            self._sources.update(map(tuple, self.query(_SOURCE, [name])))
        read = partial(
            _verified_plan, self.path, row["kernel"], row["plan"], row["plan_hash"], self._sources
        )
        record = decode_record(row, _device(row["description"], row["driver"]), StoredPlan(read))
        if self._is_schema_1 or stored is None:
            record = upgraded(record)
        if self._verify and stored is None and contradicts_options(record):
            raise _damaged_record(
                self.path, row["kernel"], "has parameters that are not its plan's"
            )
        return record


class StoredRecords:
    """Some of a database's records. They are read a page at a time, so any number will do."""

    def __init__(self, path: Path, ids: Sequence[int]) -> None:
        self._path, self._ids = path, ids

    def __len__(self) -> int:
        return len(self._ids)

    def __iter__(self) -> Iterator[Record]:
        for start in range(0, len(self._ids), _PAGE):
            with Reader(self._path) as reader:  # briefly, as a reader holds writers up
                page = reader.records_by_id(self._ids[start : start + _PAGE])
            yield from page


def identity(key: Key) -> tuple[str, ...]:
    """The part of a key that tells problems apart."""
    return key.kernel, key.precision, key.variant.text, key.device.key, canonical_json(key.shape)


def _view_as_migrated(connection: sqlite3.Connection) -> None:
    """Reading never migrates a file, so temporary views stand in for its tables of schema 1."""
    connection.execute(
        "CREATE TEMP VIEW problems AS SELECT id, kernel_id, variant, device_id, shape, "
        "substr(precision, 1, instr(precision || '/', '/') - 1) AS precision FROM main.problems"
    )
    for table, added in _ADDED_COLUMNS.items():
        present = {row[1] for row in connection.execute(f"PRAGMA main.table_info({table})")}
        absent = [f"{value} AS {name}" for name, value in added.items() if name not in present]
        if absent:
            rows = f", * FROM main.{table}" if present else " WHERE 0"
            connection.execute(f"CREATE TEMP VIEW {table} AS SELECT {', '.join(absent)}{rows}")


def _verified_plan(
    path: Path, kernel: str, text: str, plan_hash: str, sources: Mapping[str, str]
) -> Plan:
    with decoding(path):
        document = json.loads(text)
        names = [step["source"] for step in document["steps"]]
        if all(name == text_hash(sources.get(name, "")) for name in names):
            plan = Plan.from_json(document, sources)
            if plan.hash == plan_hash:
                return plan
    raise _damaged_record(path, kernel, "has a plan or source that no longer has its stored hash")


def _damaged_record(path: Path, kernel: str, fault: str) -> InputError:
    return InputError(
        f"{path} is damaged: a record of {kernel} {fault}; restore it from a copy, or prune that "
        "kernel with --all and tune it again"
    )


def _text(variant: Variant | None) -> str | None:
    return None if variant is None else variant.text


def _metrics(text: str | None) -> dict[str, float]:
    return {name: float(value) for name, value in json.loads(text or "{}").items()}


def _trial(row: dict[str, Any]) -> Trial:
    row |= {"params": {**json.loads(row["params"])}, "metrics": _metrics(row["metrics"])}
    row["busy"] = bool(row["busy"])
    return Trial(**row)


def _shape(text: str, fields: str) -> dict[str, Any]:
    stored = json.loads(text)  # in alphabetical order; people read the fields' own
    return {name: stored[name] for name in _field_order(fields) if name in stored} | {**stored}


def _where(wanted: Sequence[str | None]) -> tuple[str, list[str]]:
    """Values for the first of the key's columns; None matches anything."""
    given = {c: value for c, value in zip(_KEY_COLUMNS, wanted, strict=False) if value is not None}
    return " AND ".join(f"{column} = ?" for column in given) or "1", list(given.values())


@lru_cache(maxsize=256)
def _device(description: str, driver: str | None = None) -> Device:
    device = Device.from_json(json.loads(description))
    return device if driver is None else replace(device, driver=driver)


@lru_cache(maxsize=256)
def _field_order(text: str) -> list[str]:
    return field_names(_fields(text))


@lru_cache(maxsize=256)
def _fields(text: str) -> tuple[Field, ...]:
    return tuple(Field(**each | {"choices": tuple(each["choices"])}) for each in json.loads(text))
