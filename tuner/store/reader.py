"""Reads a database with the standard library alone, as SQLAlchemy is slow to import."""

import json
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, Self

from tuner.definition.plan import Plan, Step
from tuner.definition.shape import Field, canonical_json, field_names
from tuner.devices.device import Device
from tuner.store.file import connect, explain, schema_version
from tuner.store.records import Key, Record, Trial

_PROBLEMS = "problems p JOIN kernels k ON k.id = p.kernel_id JOIN devices d ON d.id = p.device_id"
_KEY_COLUMNS = ("k.name", "p.precision", "p.variant", "d.key", "p.shape")


class Saves:
    """`latest` is a new object after this process stores a record, so that caches can tell."""

    latest = object()


@dataclass(frozen=True)
class StoredKernel:
    fields: tuple[Field, ...]
    location: str
    """The definition's file; empty for a built-in kernel."""


class StoredPlan(Plan):
    """Parsed when first used: most readers of a record want only its parameters."""

    def __init__(self, read: Callable[[], Mapping[str, Any]], sources: Mapping[str, str]) -> None:
        vars(self).update(_read=read, _sources=sources)

    @cached_property
    def _plan(self) -> Plan:
        return Plan.from_json(vars(self)["_read"](), vars(self)["_sources"])

    @property
    def steps(self) -> Sequence[Step]:
        return self._plan.steps

    @property
    def needs(self) -> Sequence[str]:
        return self._plan.needs


class Reader:
    """One consistent view, which holds writers up until it is closed. A missing file is empty."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None
        self._sources = _Sources(self)

    def __enter__(self) -> Self:
        is_filled = False
        try:
            if self.path.exists():
                self._connection = connect(self.path, create=False)
                self._connection.row_factory = sqlite3.Row
                self._connection.execute("PRAGMA query_only = ON")
                self._connection.execute("BEGIN")
                is_filled = schema_version(self._connection, self.path) > 0
        except (sqlite3.Error, OSError) as error:
            raise explain(error, self.path) from error
        finally:
            if not is_filled:
                self.__exit__()
        return self

    def __exit__(self, *_: object) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def kernels(self) -> dict[str, StoredKernel]:
        rows = self.query("SELECT name, fields, location FROM kernels ORDER BY name")
        return {name: StoredKernel(_fields(fields), location) for name, fields, location in rows}

    def devices(self) -> dict[str, Device]:
        """By key, each with the driver and limits that it had when it was last tuned."""
        rows = self.query("SELECT key, description FROM devices ORDER BY key")
        return {key: _device(description) for key, description in rows}

    def record(self, key: Key) -> Record | None:
        return next(iter(self._records(identity(key))), None)

    def records(
        self,
        kernel: str | None = None,
        precision: str | None = None,
        variant: str | None = None,
        device: Device | None = None,
        *,
        lazy_plans: bool = False,
    ) -> list[Record]:
        """In the order of their keys, whatever order they were stored in."""
        if lazy_plans:  # they outlive the connection
            self._sources.update(map(tuple, self.query("SELECT hash, text FROM sources")))
        wanted = kernel, precision, variant, device.key if device else None
        return self._records(wanted, lazy_plans)

    def shapes(self, wanted: Sequence[str]) -> list[dict[str, Any]]:
        """Of the problems whose `identity` starts so, and that have a record."""
        where, values = _where(wanted)
        rows = self.query(
            f"SELECT group_concat(p.shape) FROM {_PROBLEMS} "
            f"JOIN records r ON r.problem_id = p.id WHERE {where}",
            values,
        )
        return list(json.loads(f"[{rows[0][0] or ''}]")) if rows else []

    def variants(self, kernel: str, precision: str) -> list[str]:
        where, values = _where((kernel, precision))
        rows = self.query(f"SELECT DISTINCT p.variant FROM {_PROBLEMS} WHERE {where}", values)
        return [variant for (variant,) in rows]

    def largest(self, wanted: Sequence[str], count: int) -> list[Record]:
        """The records with the most work, of the problems whose `identity` starts so."""
        where, values = _where(wanted)
        rows = self.query(
            f"SELECT p.shape FROM {_PROBLEMS} JOIN records r ON r.problem_id = p.id "
            f"WHERE {where} ORDER BY r.flops DESC, r.bytes DESC, p.shape LIMIT ?",
            [*values, count],
        )
        return [record for (shape,) in rows for record in self._records((*wanted, shape))]

    def tried(self, kernel: str | None = None, variant: str | None = None) -> list[Key]:
        """The problems that have trials, in the order of their keys."""
        where, values = _where((kernel, None, variant))
        rows = self.query(
            f"SELECT k.name, p.precision, p.shape, d.description, p.variant FROM {_PROBLEMS} "
            f"WHERE {where} AND EXISTS (SELECT 1 FROM trials WHERE problem_id = p.id) "
            f"ORDER BY {', '.join(_KEY_COLUMNS)}",
            values,
        )
        return [
            Key(name, precision, json.loads(shape), _device(device), its_variant)
            for name, precision, shape, device, its_variant in rows
        ]

    def trials(self, key: Key) -> list[Trial]:
        where, values = _where(identity(key))
        rows = self.query(
            "SELECT t.params, t.plan_hash, t.driver, t.status, t.time_ms, t.error, t.message "
            f"FROM {_PROBLEMS} JOIN trials t ON t.problem_id = p.id WHERE {where} ORDER BY t.id",
            values,
        )
        return [Trial(json.loads(params), *others) for params, *others in rows]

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
            return self._connection.execute(sql, values).fetchall()
        except (sqlite3.Error, UnicodeEncodeError) as error:
            raise explain(error, self.path) from error

    def _records(self, wanted: Sequence[str | None], lazy_plans: bool = False) -> list[Record]:
        where, values = _where(wanted)
        rows = self.query(
            "SELECT k.name, k.fields, p.precision, p.variant, p.shape, d.description, r.* "
            f"FROM {_PROBLEMS} JOIN records r ON r.problem_id = p.id "
            f"WHERE {where} ORDER BY {', '.join(_KEY_COLUMNS)}",
            values,
        )
        return [self._record(row, lazy_plans) for row in rows]

    def _record(self, row: sqlite3.Row, lazy_plan: bool) -> Record:
        device = _device(row["description"], row["driver"])
        stored = json.loads(row["shape"])  # in alphabetical order; people read the fields' own
        order = _field_order(row["fields"])
        shape = {name: stored[name] for name in order if name in stored} | stored
        read, sources = partial(json.loads, row["plan"]), self._sources
        return Record(
            Key(row["name"], row["precision"], shape, device, row["variant"]),
            params=json.loads(row["params"]),
            plan=StoredPlan(read, sources) if lazy_plan else Plan.from_json(read(), sources),
            plan_hash=row["plan_hash"],
            time_ms=row["time_ms"],
            time_ci_ms=(row["time_low_ms"], row["time_high_ms"]),
            default_time_ms=row["default_time_ms"],
            samples_ms=tuple(json.loads(row["samples_ms"])),
            timing_method=row["timing_method"],
            error=row["error"],
            reference=row["reference"],
            flops=row["flops"],
            bytes=row["bytes"],
            trials_seen=row["trials_seen"],
            created_at=row["created_at"],
        )


def identity(key: Key) -> tuple[str, ...]:
    """The part of a key that tells problems apart, as stored."""
    return key.kernel, key.precision, key.variant, key.device.key, canonical_json(key.shape)


class _Sources(dict[str, str]):
    """Fetches each source when a plan first names it."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def __missing__(self, name: str) -> str:
        rows = self._reader.query("SELECT text FROM sources WHERE hash = ?", [name])
        if not rows:
            raise explain(LookupError(f"the source {name} is missing"), self._reader.path)
        self[name] = rows[0]["text"]
        return self[name]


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
