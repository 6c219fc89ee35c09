"""Reads a CSV file however a spreadsheet, a script or a person saved it, and writes one safely."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from tuner.definition.parameters import as_scalars
from tuner.errors import InputError
from tuner.files import decode_text, read_bytes
from tuner.formats.archives import gunzipped

_REMARKS = ("note", "notes", "comment", "comments", "remark", "remarks", "description")
_MAX_ROWS_ABOVE_HEADER = 50
_DELIMITERS = ",;\t| "
TOTALS = ("total", "totals", "grand total")

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
# Where lists are written with semicolons, a spreadsheet starts a new cell after each one.
_FORMULA_START = re.compile(r'(?:^|(?<=;))(?=[\s"]*[-=+@])')


class CsvTable:
    """The header is the row that holds the most of `expected`. Its names are put in lower case."""

    def __init__(self, path: Path, max_bytes: int, expected: Sequence[str], header: str) -> None:
        """`header` describes that row to a user who has left it out."""
        data = read_bytes(path, max_bytes)
        if path.name.lower().endswith(".csv.gz"):
            data = gunzipped(data, str(path), max_bytes)
        if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
            raise InputError(f"{path} is a workbook or an archive; save the table as plain CSV")
        self._path, self._text = path, decode_text(data)
        self._header_line, self.delimiter = _find_header(self._text, expected)
        if not self._header_line:
            raise InputError(f"{path} has no header row; start it with {header}")

    def read[Entry](
        self,
        entry: Callable[[dict[str, str]], Entry],
        check_columns: Callable[[list[str]], None],
        totals: Sequence[str] = TOTALS,
    ) -> list[Entry]:
        """`entry` gets each row's filled cells by column. Errors get the line's number."""
        entries = []
        line = self._header_line
        try:
            rows = (row for row in _rows(self._text, self.delimiter) if row[0] >= self._header_line)
            header = _lowered(next(rows)[1])
            columns = _columns(header)
            check_columns([name for name in columns if name and name not in _REMARKS])
            needed = max(n for n, name in enumerate(columns, 1) if name and name not in _REMARKS)
            for line, cells in rows:  # noqa: B007 (the error below names the line)
                # Files joined end to end repeat the header, and a spreadsheet's sums are no entry.
                repeated = _lowered(cells[:1]) == header[:1] and _lowered(cells) == header
                if not repeated and cells[0].lower().rstrip(":") not in totals:
                    entries.append(entry(_by_column(columns, needed, cells)))
        except InputError as error:
            raise InputError(f"{self._path}, line {line}: {error}") from error
        except csv.Error as error:
            message = f"{self._path}, after line {line}: {error}; check the quotes"
            raise InputError(message) from error
        return entries


def refuse_unclear_comma(number: str, label: str = "") -> None:
    """`1,024` is a thousand in one country and about 1 in another."""
    if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", number):
        raise InputError(
            f"{label}{number} has two readings; drop the comma, or write it as a point"
        )


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds something, with the line that it starts on."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for row in reader:
        cells = [cell.strip().strip("\ufeff\u200b\x1a") for cell in row]
        is_comment = not any(cells[1:]) and "".join(cells).startswith("#")
        if any(cells) and not is_comment:
            yield line, cells
        line = reader.line_num + 1


def _find_header(text: str, expected: Sequence[str]) -> tuple[int, str]:
    """The line and the delimiter that give the most expected names; line 0 if none gives any."""
    most, best = 0, (0, ",")
    for delimiter in _DELIMITERS:
        with suppress(csv.Error):
            for line, cells in islice(_rows(text, delimiter), _MAX_ROWS_ABOVE_HEADER):
                if (count := len(set(_lowered(cells)).intersection(expected))) > most:
                    most, best = count, (line, delimiter)
    return best


def _lowered(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.lower().lstrip("# ")) for cell in cells]


def _columns(header: list[str]) -> list[str]:
    columns = ["" if name.startswith("unnamed:") else name for name in header]
    if repeated := [name for name, count in Counter(columns).items() if name and count > 1]:
        raise InputError(f"the column {repeated[0]} appears twice; remove one")
    return columns


def _by_column(columns: list[str], needed: int, cells: list[str]) -> dict[str, str]:
    if len(cells) < needed:
        raise InputError(
            f"the row has {len(cells)} of the header's {needed} cells; give each, even if empty"
        )
    # The first column may be nameless: pandas and R number their rows there.
    for index, cell in enumerate(cells[1:], 1):
        if cell and not (index < len(columns) and columns[index]):
            raise InputError(f"{cell[:40]!r} is in a column with no name; name or remove it")
    return {name: cell for name, cell in zip(columns, cells, strict=False) if cell}


def export_csv(results: Callable[[], Iterable[Mapping[str, Any]]]) -> Iterator[str]:
    """One row a result. Shape fields, parameters and trial counts each get a column.

    `results` is called twice, since the header needs every row.
    """
    names, is_ascii = dict[str, object](), True
    for row in map(_row, results()):
        names |= row
        is_ascii &= str(row).isascii()
    groups = list(dict.fromkeys(name.partition(".")[0] for name in names))
    columns = sorted(names, key=lambda name: groups.index(name.partition(".")[0]))
    # A writer returns what its file's `write` does, which here is the line itself.
    lines = csv.DictWriter(
        SimpleNamespace(write=str), columns, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC
    )
    mark = "" if is_ascii else "\ufeff"  # Excel needs it to read UTF-8
    yield mark + lines.writeheader()
    yield from map(lines.writerow, map(_row, results()))


def _row(result: Mapping[str, Any]) -> dict[str, object]:
    row: dict[str, object] = {}
    for name, value in result.items():
        if isinstance(value, Mapping):
            row |= {f"{name}.{part}": each for part, each in as_scalars(value).items()}
        elif name == "time_ci_ms":
            row["time_low_ms"], row["time_high_ms"] = value
        else:
            row[name] = value
    return {_inert(name): _inert(v) if isinstance(v, str) else v for name, v in row.items()}


def _inert(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    return _FORMULA_START.sub("'", _CONTROL.sub(" ", text))
