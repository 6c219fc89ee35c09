"""Tables and JSON on stdout, and progress on stderr."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice

from tuner.files import strict_json

_MOST_STYLED_ROWS = 200
_WIDEST_FIGURE = 20
_SECONDS_BETWEEN_LINES = 3.0

Show = Callable[[float, str], None]


def print_json(document: object) -> None:
    print(strict_json(document, indent=2))


def print_answer(as_json: bool, document: object, text: object) -> None:
    print(strict_json(document, indent=2) if as_json else text)


def print_json_results(results: Iterator[object]) -> None:
    """As `print_json` of {"results": [...]}, but a long list has one line for each."""
    first = list(islice(results, _MOST_STYLED_ROWS))
    if len(first) < _MOST_STYLED_ROWS:
        print_json({"results": first})
        return
    print('{"results": [', strict_json(first[0]), sep="\n", end="")
    sys.stdout.writelines(f",\n{strict_json(each)}" for each in chain(first[1:], results))
    print("\n]}")


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Wrapped to fit on a terminal, and otherwise one plain line a row."""
    cells = [[printable(cell) for cell in row] for row in rows]
    if sys.stdout.isatty() and len(cells) <= _MOST_STYLED_ROWS:
        _print_wrapped(headers, cells)
        return
    widths = [max(map(len, column)) for column in zip(headers, *cells, strict=True)]
    for row in (list(headers), *cells):
        print("  ".join(cell.ljust(w) for cell, w in zip(row, widths, strict=True)).rstrip())


def milliseconds(value: float) -> str:
    return f"{value:.4g}" if value < 1e4 else f"{value:.0f}"


def printable(value: object) -> str:
    text = str(value)
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)


def _print_wrapped(headers: Sequence[str], cells: Sequence[Sequence[str]]) -> None:
    """Wraps long texts before numbers, since a wrapped number reads as two."""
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


@contextmanager
def progress_line(title: str = "") -> Iterator[Show]:
    """Yields a function to call with the fraction done and a status."""
    if title:
        note(title)
    if not sys.stderr.isatty():
        yield _plain_lines()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (BarColumn(24), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    # Drawing takes a core from a CPU device's timings, so it is kept rare.
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, refresh_per_second=2) as bar:
        task = bar.add_task("", total=1.0)
        yield lambda done, status: bar.update(task, completed=min(done, 0.99), description=status)


def note(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def _plain_lines() -> Show:
    due = time.monotonic() + _SECONDS_BETWEEN_LINES

    def show(done: float, status: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _SECONDS_BETWEEN_LINES
            note(f"{done:5.0%}  {status}")

    return show
