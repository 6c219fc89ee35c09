"""Results as one flat table, for pandas and for spreadsheets."""

import csv
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
# Where lists are written with semicolons, a spreadsheet starts a new cell after each one.
_FORMULA_START = re.compile(r'(?:^|(?<=;))(?=[\s"]*[-=+@])')


def export_csv(results: Sequence[Mapping[str, Any]]) -> str:
    """One row a result. Shape fields, parameters and trial counts each get a column."""
    # As objects, so that a column with gaps keeps its whole numbers whole.
    table = pd.DataFrame([_row(result) for result in results], dtype=object)
    groups = list(dict.fromkeys(name.partition(".")[0] for name in table.columns))
    table = table[sorted(table.columns, key=lambda name: groups.index(name.partition(".")[0]))]
    text = table.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    return text if text.isascii() else "\ufeff" + text  # Excel needs the mark to read UTF-8


def _row(result: Mapping[str, Any]) -> dict[str, object]:
    row: dict[str, object] = {}
    for name, value in result.items():
        if isinstance(value, Mapping):
            row |= {f"{name}.{part}": each for part, each in value.items()}
        elif name == "time_ci_ms":
            row["time_low_ms"], row["time_high_ms"] = value
        else:
            row[name] = value
    return {_inert(name): _inert(v) if isinstance(v, str) else v for name, v in row.items()}


def _inert(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    return _FORMULA_START.sub("'", _CONTROL.sub(" ", text))
