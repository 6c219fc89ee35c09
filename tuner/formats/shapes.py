"""Reads a CSV file of shapes: one column a field, and optionally `name` and `weight`."""

import csv
import io
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from tuner.definition.kernel import Kernel
from tuner.definition.shape import Shape, field_names
from tuner.errors import InputError, unknown
from tuner.files import decode_text, read_bytes

_MAX_BYTES = 1 << 20
_MAX_ROWS_ABOVE_HEADER = 50
_DELIMITERS = ",;\t| "
_REMARKS = ("note", "notes", "comment", "comments", "remark", "remarks", "description")
_TOTALS = ("total", "totals", "sum", "grand total")


@dataclass(frozen=True)
class ShapeEntry:
    name: str
    """Empty where the file gives none."""
    shape: Shape
    weight: float = 1.0


def read_shapes(path: Path, kernel: Kernel, precision: str | None = None) -> list[ShapeEntry]:
    """Every row is checked before any is returned. An empty cell takes the field's default."""
    data = read_bytes(path, _MAX_BYTES)
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path} is a workbook or an archive; save the shapes as plain CSV")
    text = decode_text(data)
    fields = [name.lower() for name in field_names(kernel.fields)]
    header_line, delimiter = _find_header(text, fields)
    if not header_line:
        raise InputError(f"{path} has no header row; start it with fields of: {','.join(fields)}")
    entries = []
    line = header_line
    try:
        rows = (row for row in _rows(text, delimiter) if row[0] >= header_line)
        header = _lowered(next(rows)[1])
        columns = _columns(header, fields)
        for line, cells in rows:  # noqa: B007 (the error below names the line)
            # Files joined end to end repeat the header, and a spreadsheet's sums are no shape.
            if _lowered(cells) != header and cells[0].lower().rstrip(":") not in _TOTALS:
                entries.append(_entry(_by_column(columns, cells), fields, kernel, precision))
    except InputError as error:
        raise InputError(f"{path}, line {line}: {error}") from error
    except csv.Error as error:
        raise InputError(f"{path}, after line {line}: {error}; check the quotes") from error
    if not entries:
        raise InputError(f"{path} lists no shape; add one on each line below the header")
    return entries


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


def _find_header(text: str, fields: list[str]) -> tuple[int, str]:
    """The line and the delimiter that give the most field names; line 0 if none gives any."""
    most, best = 0, (0, ",")
    for delimiter in _DELIMITERS:
        with suppress(csv.Error):
            for line, cells in islice(_rows(text, delimiter), _MAX_ROWS_ABOVE_HEADER):
                if (count := len(set(_lowered(cells)).intersection(fields))) > most:
                    most, best = count, (line, delimiter)
    return best


def _lowered(cells: list[str]) -> list[str]:
    return [re.sub(r"[\s-]+", "_", cell.lower().lstrip("# ")) for cell in cells]


def _columns(header: list[str], fields: list[str]) -> list[str]:
    """An unknown column is refused: a misspelt `stride` would silently tune other shapes."""
    columns = ["" if name.startswith("unnamed:") else name for name in header]
    for name in filter(None, columns):
        if name not in (*fields, "name", "weight", *_REMARKS):
            raise unknown("column", name, [*fields, "name", "weight", "notes"])
        if columns.count(name) > 1:
            raise InputError(f"the column {name} appears twice; remove one")
    return columns


def _by_column(columns: list[str], cells: list[str]) -> dict[str, str]:
    named = max(index for index, name in enumerate(columns) if name and name not in _REMARKS) + 1
    if len(cells) < named:
        raise InputError(
            f"the row has {len(cells)} of the header's {named} cells; give each, even if empty"
        )
    # The first column may be nameless: pandas and R number their rows there.
    for index, cell in enumerate(cells[1:], 1):
        if cell and not (index < len(columns) and columns[index]):
            raise InputError(f"{cell[:40]!r} is in a column with no name; name or remove it")
    return {name: cell for name, cell in zip(columns, cells, strict=False) if cell}


def _entry(
    cells: dict[str, str], fields: list[str], kernel: Kernel, precision: str | None
) -> ShapeEntry:
    given = {name: _without_exponent(cells.pop(name)) for name in fields if name in cells}
    name = " ".join(cells.get("name", "").split())
    return ShapeEntry(name, kernel.shape(given, precision), _weight(cells.get("weight", "1")))


def _without_exponent(text: str) -> str:
    """`1.6E+01` is 16. `1.02E+03` has lost a digit, and is left for the field to refuse."""
    parts = re.fullmatch(r"([0-9])(?:[.,]([0-9]+))?[eE]\+?([0-9]{1,2})", text)
    if parts is None:
        return text
    digits, places = parts[1] + (parts[2] or ""), int(parts[3]) + 1
    return digits[:places] if len(digits) >= places and not digits[places:].strip("0") else text


def _weight(text: str) -> float:
    if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", text):
        raise InputError(f"weight={text} has two readings; drop the comma, or write it as a point")
    with suppress(ValueError):
        weight = float(text.replace(",", ".").removesuffix("%"))
        if 0 < weight < math.inf:
            return weight / 100 if text.endswith("%") else weight
    raise InputError(f"weight={text[:40]} is not a number above 0; correct it")
