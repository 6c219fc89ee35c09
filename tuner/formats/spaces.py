"""Reads a recorded space: one column a parameter, `time_ms`, and optionally `status`."""

import math
import re
from functools import lru_cache
from pathlib import Path

from tuner.definition.shape import Value
from tuner.errors import InputError, unknown
from tuner.formats.csv_table import CsvTable, refuse_unclear_comma
from tuner.measure.recorded import MAX_PARAMETERS, Measurement, Recording
from tuner.store.records import STATUSES, Status

_MAX_BYTES = 16 << 20
_TIME, _STATUS = "time_ms", "status"
_STATUSES: dict[str, Status] = {status: status for status in STATUSES}
_STATUSES |= {"compile_error": "build_error", "runtime_error": "launch_error"}
_NO_TIME = ("", "-", "na", "n/a", "#n/a", "nan", "none", "null", "inf")
_NUMBER = re.compile(r"[+-]?([0-9]{1,30}[.,]?[0-9]{0,30}|[.,][0-9]{1,30})([eE][+-]?[0-9]{1,2})?")


def read_space(path: Path) -> Recording:
    table = CsvTable(path, _MAX_BYTES, (_TIME, _STATUS))
    if not table.has_header:
        raise InputError(f"{path} has no header row; start it with the parameters, then {_TIME}")
    names: list[str] = []

    def check_columns(columns: list[str]) -> None:
        names.extend(name for name in columns if name not in (_TIME, _STATUS))
        if _TIME not in columns:
            raise InputError(f"there is no column {_TIME}; give the column of times that name")
        if not 1 <= len(names) <= MAX_PARAMETERS:
            raise InputError(f"there are {len(names)} parameters; give 1 to {MAX_PARAMETERS}")

    rows = table.read(lambda cells: _measurement(cells, names, table.delimiter), check_columns)
    return Recording(rows, str(path))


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
