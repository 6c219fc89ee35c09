"""Reads a CSV file of shapes: one column a field, and optionally a name, weight and settings."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.definition.constraints import UNCONSTRAINED, Constraints
from tuner.definition.kernel import Kernel
from tuner.definition.shape import Field, Shape, field_names
from tuner.errors import InputError, unknown
from tuner.formats.tables.csv_files import TOTALS, CsvTable, refuse_unclear_comma
from tuner.runtime.misses import SETTING_COLUMNS

_PORTABLE = Field("portable", choices=(0, 1))
_MAX_SHAPES_BYTES = 1 << 20


@dataclass(frozen=True)
class ShapeEntry:
    name: str
    """Empty where the file gives none."""
    shape: Shape
    weight: float = 1.0
    constraints: Constraints = UNCONSTRAINED


def read_shapes(
    path: Path, kernel: Kernel, precision: str | None = None, *, fallback: str | None = None
) -> list[ShapeEntry]:
    """Every row is checked before any is returned. An empty cell takes the field's default.

    A shape has the given `precision`, else its row's, else the `fallback`, else the kernel's first.
    """
    fields = [name.lower() for name in field_names(kernel.fields)]
    table = CsvTable(path, _MAX_SHAPES_BYTES, fields, f"fields of: {','.join(fields)}")
    entries = table.read(
        lambda cells: _entry(cells, fields, kernel, precision, fallback),
        lambda columns: _check_columns(columns, fields),
        (*TOTALS, "sum"),
    )
    if not entries:
        raise InputError(f"{path} lists no shape; add one on each line below the header")
    return entries


def with_weights(entries: Iterable[ShapeEntry]) -> dict[Shape, float]:
    """Each shape once, with the sum of its weights."""
    first: dict[tuple[str, str], Shape] = {}
    weights: dict[Shape, float] = {}
    for entry in entries:
        shape = first.setdefault((str(entry.shape), entry.shape.precision), entry.shape)
        weights[shape] = weights.get(shape, 0.0) + entry.weight
    return weights


def by_settings(
    entries: Iterable[ShapeEntry], options: Constraints
) -> dict[tuple[str, Constraints], dict[Shape, float]]:
    """The weighted shapes of each precision and constraints. `options` override the rows' own."""
    given = {name: v for name, v in vars(options).items() if v is not getattr(UNCONSTRAINED, name)}
    groups: dict[tuple[str, Constraints], list[ShapeEntry]] = {}
    for entry in entries:
        settings = entry.shape.precision, replace(entry.constraints, **given)
        groups.setdefault(settings, []).append(entry)
    return {settings: with_weights(group) for settings, group in groups.items()}


def _check_columns(columns: list[str], fields: list[str]) -> None:
    """An unknown column is refused: a misspelt `stride` would silently tune other shapes."""
    known = [*fields, "name", "weight", *SETTING_COLUMNS]
    for name in columns:
        if name not in known:
            raise unknown("column", name, [*known, "notes"])


def _entry(
    cells: dict[str, str],
    fields: list[str],
    kernel: Kernel,
    precision: str | None,
    fallback: str | None,
) -> ShapeEntry:
    given = {name: _without_exponent(cells.pop(name)) for name in fields if name in cells}
    shape = kernel.shape(given, precision or cells.get("precision", fallback))
    constraints = Constraints(
        portable=bool(_PORTABLE.read(cells.get("portable", 0))),
        max_error=_max_error(cells["max_error"]) if "max_error" in cells else None,
        cache=cells.get("cache"),
        objective=cells.get("objective"),
    )
    constraints.check_applies(kernel, shape)
    name = " ".join(cells.get("name", "").split())
    return ShapeEntry(name, shape, _weight(cells.get("weight", "1")), constraints)


def _max_error(text: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise InputError(f"max_error={text[:40]} is not a number; write it as 1e-6") from None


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
