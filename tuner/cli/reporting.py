"""`tune report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tuner.cli.options import DbOption, DeviceFilter, JsonOption, KernelFilter
from tuner.cli.output import print_json, printable
from tuner.files import refuse_same_file, write_atomically
from tuner.locations import database_path


def report(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.html", help="The page to write.")
    ],
    kernel: KernelFilter = None,
    device: DeviceFilter = None,
    remeasure: Annotated[
        bool, typer.Option("--remeasure", help="Measure this machine's peaks again.")
    ] = False,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write an offline page of winners, searches and checks."""
    from tuner.report.contents import read_contents
    from tuner.report.page import render, summary

    path = database_path(db)
    refuse_same_file(output, path, Path(kernel) if kernel and kernel.endswith(".py") else None)
    contents = read_contents(path, kernel, device, remeasure=remeasure, say=_say)
    write_atomically(output, render(contents))
    if as_json:
        print_json({"output": str(output)} | summary(contents))
    elif path.exists():
        _say(
            f"wrote {output}: winners {len(contents.winners):,}, trials {contents.trials.total():,}"
        )
    else:
        _say(f"wrote {output}, but {path} does not exist yet; name another file with --db")


def _say(message: str) -> None:
    print(printable(message), file=sys.stderr)
