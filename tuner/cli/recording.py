"""The commands that run another program: to record its launches, and to replace them."""

import os
import signal
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from tuner.cli.options import DbOption
from tuner.cli.output import milliseconds, note, print_table
from tuner.errors import InputError, TunerError
from tuner.locations import database_path

_PROGRAM = typer.Argument(metavar="-- PROGRAM...", help="The program and its arguments.")


def record(
    program: Annotated[list[str], _PROGRAM],
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FOLDER", help="Where to write the definitions."),
    ],
    kernels: Annotated[
        list[str] | None,
        typer.Option("--kernel", metavar="NAME", help="Only this kernel; may be repeated."),
    ] = None,
    max_mb: Annotated[
        int, typer.Option(metavar="N", min=1, help="The most data that one process saves.")
    ] = 2048,
) -> None:
    """Run a program, and write a definition for each kernel."""
    from tuner.recording.definitions import open_folder, write_definitions
    from tuner.recording.layer import run_recording

    data = open_folder(output)
    code = run_recording(program, data, kernels or (), max_mb << 20)
    summaries = write_definitions(output)
    total = sum(each.nanoseconds.total() for each in summaries)
    rows = [
        (
            each.name,
            each.count,
            milliseconds(each.nanoseconds.total() / 1e6),
            f"{each.nanoseconds.total() / max(1, total):.0%}",
            len(each.launches),
        )
        for each in summaries
    ]
    if rows:
        with redirect_stdout(sys.stderr):  # stdout is the program's
            print_table(("kernel", "launches", "ms", "share", "recorded"), rows)
    for each in summaries:
        for obstacle in sorted(each.obstacles):
            which = f"some launches of {each.name}" if each.launches else each.name
            note(f"not recorded: {which}: {obstacle}")
    if any(each.launches for each in summaries):
        note(f"{data} holds the program's real data, and git ignores it; next: tune {output}/")
    elif not summaries:
        note(f"the program launched {'no such' if kernels else 'no'} OpenCL kernel")
    if code < 0:  # end as the program did
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    raise typer.Exit(code)


def apply(
    program: Annotated[list[str] | None, _PROGRAM] = None,
    db: DbOption = None,
    with_clblast: Annotated[
        bool, typer.Option("--clblast", help="Also apply the winners of CLBlast's kernels.")
    ] = False,
    layer: Annotated[
        bool, typer.Option("--layer", help="Only print the path of the layer's library.")
    ] = False,
) -> None:
    """Run a program with the winners of its recorded kernels."""
    from tuner.recording.layer import become_applying, layer_library

    if layer:
        print(layer_library())
    elif not program:
        raise InputError("name the program, as in: tune apply -- python app.py")
    else:
        path, environment = database_path(db), dict[str, str]()
        if with_clblast:
            from tuner.clblast.overrides import layer_settings

            try:
                environment = layer_settings(path)
            except TunerError as error:  # the program still runs, with the stock settings
                note(f"tune: {error}")
        become_applying(program, path, environment)
