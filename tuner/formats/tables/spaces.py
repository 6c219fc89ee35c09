"""Reads a recorded space: a table of parameters and `time_ms`, or any other file of timings."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from tuner.definition.parameters import Params
from tuner.definition.shape import Value
from tuner.errors import InputError, unknown
from tuner.files import decode_text
from tuner.formats.archives import is_packed
from tuner.formats.foreign import ForeignSearch
from tuner.formats.importing import Unread, read_results
from tuner.formats.tables.csv_files import CsvTable, refuse_unclear_comma
from tuner.measure.recorded import MAX_PARAMETERS, Measurement, Timings
from tuner.store.reader import identity
from tuner.store.records import STATUSES, Status

_MAX_BYTES = 16 << 20
_TIME = "time_ms"
_STATUS = "status"
_STATUSES: dict[str, Status] = {status: status for status in STATUSES}
_STATUSES |= {"compile_error": "build_error", "runtime_error": "launch_error"}
_NO_TIME = ("", "-", "na", "n/a", "#n/a", "nan", "none", "null", "inf")
_NUMBER = re.compile(r"[+-]?([0-9]{1,30}[.,]?[0-9]{0,30}|[.,][0-9]{1,30})([eE][+-]?[0-9]{1,2})?")


def read_space(path: Path) -> Timings:
    table = CsvTable(path, _MAX_BYTES, (_TIME, _STATUS), f"the parameters, then {_TIME}")
    names: list[str] = []

    def check_columns(columns: list[str]) -> None:
        names.extend(name for name in columns if name not in (_TIME, _STATUS))
        if _TIME not in columns:
            raise InputError(f"there is no column {_TIME}; give the column of times that name")
        if not 1 <= len(names) <= MAX_PARAMETERS:
            raise InputError(f"there are {len(names)} parameters; give 1 to {MAX_PARAMETERS}")

    rows = table.read(lambda cells: _measurement(cells, names, table.delimiter), check_columns)
    return Timings(rows, str(path))


def _measurement(cells: dict[str, str], names: list[str], delimiter: str) -> Measurement:
    try:
        params = {name: _value(cells[name], delimiter) for name in names}
    except KeyError as name:
        raise InputError(f"the parameter {name} has no value; give it one") from None
    text, word = cells.get(_TIME, ""), cells.get(_STATUS, "").lower().replace(" ", "_")
    timed = text.lower() not in _NO_TIME
    status = _STATUSES.get(word or ("ok" if timed else "launch_error"))
    if status is None and timed:
        raise unknown("status", word[:40], _STATUSES)
    if status != "ok":
        return params, None, status or "launch_error"
    time_ms = _value(text, delimiter)
    if isinstance(time_ms, str) or not 0 < time_ms < math.inf:
        raise InputError(
            f"{_TIME}={text[:40]} is not a number above 0; correct it, or leave it empty and "
            "give the failure as the status"
        )
    return params, float(time_ms), status


@lru_cache(maxsize=4096)
def _value(text: str, delimiter: str) -> Value:
    if not _NUMBER.fullmatch(text):
        return text.lower()
    if re.fullmatch(r"[+-]?[0-9]+", text):
        return int(text)
    if delimiter == ",":
        refuse_unclear_comma(text)
    number = float(text.replace(",", "."))
    return int(number) if number.is_integer() else number


def read_spaces(path: Path, others: Sequence[Path]) -> tuple[Timings, list[Timings]]:
    """The space to search, and its warm starts."""
    space = _read(path)
    return space, [
        _read(other) if _is_table(path) and _is_table(other) else _aligned(_read(other), space)
        for other in others
    ]


def _is_table(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(1024) if path.is_file() else b""  # a pipe can be read only once
    except OSError:
        return not path.is_dir()
    if is_packed(start):
        # For a workbook, the table's reader says what to do.
        return path.name.lower().endswith((".csv.gz", ".xlsx", ".ods"))
    return path.suffix.lower() != ".json" and not decode_text(start).lstrip().startswith("{")


def _read(path: Path) -> Timings:
    if _is_table(path):
        return read_space(path)
    searches: list[ForeignSearch] = []
    for each in read_results(path):
        if not isinstance(each, Unread):
            searches += each.searches
        elif not each.is_bystander:
            raise InputError(each.reason)
    problems = len({identity(search.key) for search in searches})
    if problems == 0:
        raise InputError(f"{path} holds only winners; export the trials with --format t4")
    if problems > 1:
        raise InputError(
            f"{path} holds {problems} searches; give a file of one kernel, shape and device"
        )
    rows = ((t.params, t.time_ms, t.status) for search in searches for t in search.trials)
    return Timings(rows, str(path))


def _aligned(other: Timings, space: Timings) -> Timings:
    """`other` in the parameters of `space`: files differ in letter case and in their constants."""
    names = {name.lower(): name for name in space.parameters}
    if 2 * len(names.keys() & {name.lower() for name in other.parameters}) <= len(names):
        return other  # another kernel, which the simulation refuses
    counts = {n: Counter(p[n] for p, _, _ in space.rows if n in p) for n in space.parameters}
    usual = {name: values.most_common(1)[0][0] for name, values in counts.items()}
    texts = {v.lower(): v for values in counts.values() for v in values if isinstance(v, str)}

    def respelt(params: Params) -> Params:
        return usual | {
            name if name in usual else names[name.lower()]: texts.get(str(value).lower(), value)
            for name, value in params.items()
            if name.lower() in names
        }

    return Timings(((respelt(p), time, status) for p, time, status in other.rows), other.name)
