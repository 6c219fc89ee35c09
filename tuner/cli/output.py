"""Tables and JSON on stdout, and progress on stderr."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from tuner.files import strict_json

if TYPE_CHECKING:
    from tuner.tuning.budget import Progress
    from tuner.tuning.campaign import Display

_MOST_STYLED_ROWS = 200
_WIDEST_FIGURE = 20

Show = Callable[[float, str], None]
_SECONDS_BETWEEN_LINES = 3.0


def print_json(document: object) -> None:
    print(strict_json(document, indent=2))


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


def print_results(results: Iterable[Mapping[str, Any]]) -> bool:
    """One table for each kernel, precision and device, then each winner in full. False for none."""
    groups: dict[str, tuple[list[tuple[object, ...]], list[str]]] = {}
    for result in results:
        title = "{kernel} {precision} on {device} ({implementation})".format_map(result)
        rows, winners = groups.setdefault(title, ([], []))
        rows.append((len(rows) + 1, *_row(result)))
        word = "best imported" if result.get("imported") else "winner"
        winners.append(printable(f"{word} {len(rows)}: {pairs(result['params'])}"))
        if metrics := result.get("metrics"):
            winners.append(printable(f"  {_figures(metrics)}"))
        if fastest := result.get("fastest"):
            figures = f"{milliseconds(fastest['time_ms'])} ms {_figures(fastest['metrics'])}"
            winners.append(printable(f"  fastest: {pairs(fastest['params'])}: {figures}"))
    for position, (title, (rows, winners)) in enumerate(groups.items()):
        print("\n" * bool(position) + printable(title))
        headers = ("#", "shape", "ms", "95% interval", "vs default", "rate", "error", "trials")
        print_table(headers, rows)
        print(*winners, sep="\n")
    return bool(groups)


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


def _figures(metrics: Mapping[str, float]) -> str:
    return pairs({name: f"{value:.4g}" for name, value in metrics.items()})


def _row(result: Mapping[str, Any]) -> tuple[str, ...]:
    notes = [result["variant"], "stale" * result["stale"]]
    if result["busy"]:
        notes.append("busy")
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


@contextmanager
def campaign_display() -> Iterator["Display"]:
    """One bar for the whole campaign, with the stage, trials and best time of what is running."""
    from tuner.tuning.budget import count_by_status
    from tuner.tuning.campaign import Display

    def observe(progress: "Progress") -> None:
        status = progress.stage
        if progress.trials:
            status += f": {count_trials(count_by_status(progress.trials))}"
        times = [trial.time_ms for trial in progress.trials if trial.time_ms]
        if times and progress.are_comparable:
            status += f"; best {milliseconds(min(times))} ms"
        show(progress.fraction, status)

    with progress_line() as show:
        yield Display(note, observe)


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
