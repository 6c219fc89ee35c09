"""The commands that run another program: to record its launches, and to replace them."""

import os
import signal
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, NoReturn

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
    from tuner.recording.folder import add_run, new_run
    from tuner.recording.layer import layer_library, recording_settings, run_logging

    layer_library()  # if it cannot be built, no folder is made
    with new_run(output) as run:
        try:
            code = run_logging(program, run, recording_settings(kernels or (), max_mb << 20))
        finally:
            logs = add_run(output, run)
    times = [each.nanoseconds.total() for each in logs]
    rows = [
        (log.name, log.counts.total(), _ms(ns), f"{ns / max(1, sum(times)):.0%}", log.kept)
        for log, ns in zip(logs, times, strict=True)
    ]
    _print_table(("kernel", "launches", "ms", "share", "recorded"), rows)
    left_out: dict[str, list[str]] = {}
    for log in logs:
        for obstacle in sorted(log.obstacles):
            which = f"some launches of {log.name}" if log.kept else log.name
            left_out.setdefault(obstacle, []).append(which)
    for obstacle, names in left_out.items():
        note(f"not recorded: {', '.join(names)}: {obstacle}")
    if any(log.kept for log in logs):
        data = run.parent
        note(f"{data} holds the program's real data, and git ignores it; next: tune {output}/")
    elif not logs:
        note(f"the program launched {'no such' if kernels else 'no'} OpenCL kernel")
    _end_as_program(code)


def apply(
    program: Annotated[list[str] | None, _PROGRAM] = None,
    db: DbOption = None,
    with_clblast: Annotated[
        bool, typer.Option("--clblast", help="Also apply the winners of CLBlast's kernels.")
    ] = False,
    compare: Annotated[
        bool,
        typer.Option("--compare", help="Replace nothing; run each winner beside its launch."),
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
        path = database_path(db)
        settings = {"TUNER_DB": str(path.resolve())}
        if with_clblast:
            from tuner.clblast.overrides import layer_settings

            try:
                settings |= layer_settings(path)
            except TunerError as error:  # the program still runs, with the stock settings
                note(f"tune: {error}")
        (_compare if compare else become_applying)(program, settings)


def _compare(program: Sequence[str], settings: Mapping[str, str]) -> NoReturn:
    from tempfile import TemporaryDirectory

    from tuner.recording.comparison import read_comparison
    from tuner.recording.layer import run_logging

    with TemporaryDirectory(prefix="tuner-compare-") as folder:
        code = run_logging(program, Path(folder), settings)
        found = read_comparison(Path(folder))
    rows = [
        (
            *(each.name, each.launches, each.compared, each.differing, _ms(each.replaced)),
            *(_ms(each.winners), f"{each.replaced / max(1, each.winners):.2f}x"),
            f"{each.applied / max(1, each.own):.0%}",
        )
        for each in found.kernels
        if each.compared
    ]
    head = "kernel", "launches", "compared", "differ", "own ms", "winner ms", "speed-up", "applied"
    _print_table(head, rows)
    for cause, count in sum((each.causes for each in found.kernels), Counter[str]()).most_common():
        note(f"{count:,} not compared, as {cause}")
    for difference in found.differences:
        note(difference)
    own = sum(each.own for each in found.kernels)
    saved = sum(each.replaced - each.winners for each in found.kernels)
    compared = sum(each.compared for each in found.kernels)
    differing = sum(each.differing for each in found.kernels)
    note(
        f"{differing:,} of {compared:,} compared launches differ; all launches took {_ms(own)} ms, "
        f"and {_ms(own - saved)} ms with the winners"
    )
    _end_as_program(code or int(found.has_fault))


def _ms(nanoseconds: int) -> str:
    return milliseconds(nanoseconds / 1e6)


def _print_table(head: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    if rows:
        with redirect_stdout(sys.stderr):  # stdout is the program's
            print_table(head, rows)


def _end_as_program(code: int) -> NoReturn:
    if code < 0:
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    raise typer.Exit(code)
