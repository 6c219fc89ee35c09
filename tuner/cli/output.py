"""Tables and JSON on stdout."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

_MOST_STYLED_ROWS = 200
_WIDEST_FIGURE = 20


def print_json(document: object) -> None:
    # One line where it is long: only then is Python's fast encoder used.
    text = json.dumps(document, allow_nan=False)
    print(text if len(text) > 1 << 20 else json.dumps(document, indent=2))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Wrapped to fit on a terminal, and otherwise one plain line a row."""
    cells = [[printable(cell) for cell in row] for row in rows]
    if sys.stdout.isatty() and len(cells) <= _MOST_STYLED_ROWS:
        _print_wrapped(headers, cells)
        return
    widths = [max(map(len, column)) for column in zip(headers, *cells, strict=True)]
    for row in (list(headers), *cells):
        print("  ".join(cell.ljust(w) for cell, w in zip(row, widths, strict=True)).rstrip())


def print_results(results: Sequence[Mapping[str, Any]]) -> None:
    """One table for each kernel, precision and device; then each shape's winner in full."""
    groups: dict[str, list[Mapping[str, Any]]] = {}
    for result in results:
        title = "{kernel} {precision} on {device} ({implementation})".format_map(result)
        groups.setdefault(title, []).append(result)
    for position, (title, group) in enumerate(groups.items()):
        print("\n" * bool(position) + printable(title))
        headers = ("#", "shape", "ms", "95% interval", "vs default", "rate", "error", "trials")
        print_table(headers, ((n, *_row(result)) for n, result in enumerate(group, 1)))
        for number, result in enumerate(group, 1):
            word = "best imported" if result.get("imported") else "winner"
            print(printable(f"{word} {number}: {pairs(result['params'])}"))


def pairs(values: Mapping[str, object], separator: str = " ") -> str:
    return separator.join(f"{name}={value}" for name, value in values.items())


def milliseconds(value: float) -> str:
    return f"{value:.4g}" if value < 1e4 else f"{value:.0f}"


def count_trials(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {status}" for status, count in counts.items() if count) or "-"


def printable(value: object) -> str:
    text = str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)


def _print_wrapped(headers: Sequence[str], cells: Sequence[Sequence[str]]) -> None:
    """Long texts give way first, since a number that is folded reads as two."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, emoji=False, highlight=False)
    widths = [
        max(map(len, [*header.split(), *texts]), default=0)
        for header, *texts in zip(headers, *cells, strict=True)
    ]
    room = console.width - 2 * (len(widths) - 1)
    is_tight = sum(map(max, widths, map(len, headers))) > room
    keeps_figures = is_tight and sum(w if w <= _WIDEST_FIGURE else 8 for w in widths) <= room
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for header, width in zip(headers, widths, strict=True):
        is_kept = keeps_figures and width <= _WIDEST_FIGURE
        table.add_column(header, overflow="fold", width=width if is_kept else None)
    for row in cells:
        table.add_row(*row)
    console.print(table)


def _row(result: Mapping[str, Any]) -> tuple[str, ...]:
    notes = [result["variant"], "stale" * result["stale"]]
    notes.append("self-checked" * (result["reference"] == "self"))
    notes.append("unverified" * (result["reference"] == "none"))
    marks = ", ".join(filter(None, notes))
    shape = pairs(result["shape"], ",") or "-"
    default = result["default_time_ms"]
    rate = "-"
    if result["gflops"]:
        rate = f"{result['gflops']:,.{0 if result['gflops'] >= 100 else 1}f} GFLOPS"
    elif result.get("gb_per_s"):
        rate = f"{result['gb_per_s']:,.1f} GB/s"
    return (
        f"{shape} ({marks})" if marks else shape,
        milliseconds(result["time_ms"]),
        "-".join(map(milliseconds, result["time_ci_ms"] or ())) or "-",
        f"{default / result['time_ms']:.2f}x" if default else "-",
        rate,
        "-" if result.get("error") is None else f"{result['error']:.2g}",
        count_trials(result["trials"]),
    )
