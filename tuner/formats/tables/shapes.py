"""Reads a CSV file of shapes: one column a field, and optionally `name` and `weight`."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tuner.definition.kernel import Kernel
from tuner.definition.shape import Shape, field_names
from tuner.errors import InputError, unknown
from tuner.formats.tables.csv_files import TOTALS, CsvTable, refuse_unclear_comma

_MAX_SHAPES_BYTES = 1 << 20


@dataclass(frozen=True)
class ShapeEntry:
    name: str
    """Empty where the file gives none."""
    shape: Shape
    weight: float = 1.0


def read_shapes(path: Path, kernel: Kernel, precision: str | None = None) -> list[ShapeEntry]:
    """Every row is checked before any is returned. An empty cell takes the field's default."""
    fields = [name.lower() for name in field_names(kernel.fields)]
    table = CsvTable(path, _MAX_SHAPES_BYTES, fields)
    if not table.has_header:
        raise InputError(f"{path} has no header row; start it with fields of: {','.join(fields)}")
    entries = table.read(
        lambda cells: _entry(cells, fields, kernel, precision),
        lambda columns: _check_columns(columns, fields),
        (*TOTALS, "sum"),
    )
    if not entries:
        raise InputError(f"{path} lists no shape; add one on each line below the header")
    return entries


def _check_columns(columns: list[str], fields: list[str]) -> None:
    """An unknown column is refused: a misspelt `stride` would silently tune other shapes."""
    for name in columns:
        if name not in (*fields, "name", "weight"):
            raise unknown("column", name, [*fields, "name", "weight", "notes"])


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
    refuse_unclear_comma(text, "weight=")
    with suppress(ValueError):
        weight = float(text.replace(",", ".").removesuffix("%"))
        if 0 < weight < math.inf:
            return weight / 100 if text.endswith("%") else weight
    raise InputError(f"weight={text[:40]} is not a number above 0; correct it")
