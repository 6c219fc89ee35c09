"""Progress on stderr: a live bar on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from tuner.cli.output import count_trials, milliseconds, printable

if TYPE_CHECKING:
    from tuner.tuning.job import Observer, Progress

Show = Callable[[float, str], None]
_SECONDS_BETWEEN_LINES = 3.0


@contextmanager
def progress_line(title: str) -> Iterator[Show]:
    """Yields a function to call with the fraction done and a status."""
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
def watch_search(title: str) -> Iterator["Observer"]:
    """Yields an observer that shows a search's stage, its trials and its best time."""
    from tuner.tuning.job import count_by_status

    def observe(progress: "Progress") -> None:
        status = progress.stage
        if progress.trials:
            status += f": {count_trials(count_by_status(progress.trials))}"
        if times := [trial.time_ms for trial in progress.trials if trial.time_ms]:
            status += f"; best {milliseconds(min(times))} ms"
        show(progress.fraction, status)

    with progress_line(title) as show:
        yield observe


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
