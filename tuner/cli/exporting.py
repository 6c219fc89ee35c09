"""`tune export` and `tune report`."""

from pathlib import Path
from typing import Annotated

import typer

from tuner.cli import completion
from tuner.cli.options import DbOption, DeviceFilter, JsonOption, KernelFilter
from tuner.cli.output import note, print_answer, print_json
from tuner.errors import InputError
from tuner.files import write_atomically
from tuner.formats.table import EXPORTED, export_format
from tuner.locations import bundled, database_path


def export(
    kernel: KernelFilter = None,
    format_name: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="NAME",
            help=f"{', '.join(EXPORTED)}; by default chosen by the file's name, or json.",
            autocompletion=lambda: list(EXPORTED),
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="PATH", help="The file or folder; by default stdout."
        ),
    ] = None,
    device: DeviceFilter = None,
    plans: Annotated[
        bool, typer.Option("--plans", help="cpp: add each record's plan and sources.")
    ] = False,
    shapes: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="cpp: add plans for these shapes, tuned or not."),
    ] = None,
    precision: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="c: the one to export. cpp: that of --shapes; by default each tuned one.",
            autocompletion=completion.precisions,
        ),
    ] = None,
    include_dir: Annotated[
        bool, typer.Option("--include-dir", help="Only print the C++ library's include folder.")
    ] = False,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write results as JSON, CSV, T4, C or C++, or for CLBlast."""
    if include_dir:
        folder = bundled("cpp") / "include"
        print_answer(as_json, {"include_dir": str(folder)}, folder)
        return
    from tuner.formats.exporting import ExportRequest

    output = None if output == Path("-") else output
    chosen = export_format(format_name, output)
    if output is None and as_json and chosen.name != "json":
        raise InputError(f"--json and the {chosen.name} export cannot share stdout; add -o FILE")
    if (plans or shapes) and chosen.name != "cpp":
        raise InputError("--plans and --shapes are for a C++ header; add --format cpp")
    if precision and not shapes and chosen.name != "c":
        raise InputError("--precision is that of --shapes; add --shapes FILE, or leave it out")
    written = chosen.export(
        ExportRequest(database_path(db), kernel, device, output, note, plans, shapes, precision)
    )
    if output and as_json:
        print_json({"format": chosen.name, "path": str(output), **written.summary})
    elif output:
        note(f"wrote {written.what}")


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
    from tuner.runtime.overwriting import refuse_overwrite

    path = database_path(db)
    refuse_overwrite(output, path, kernels=[kernel])
    contents = read_contents(path, kernel, device, remeasure=remeasure, say=note)
    write_atomically(output, render(contents))
    if as_json:
        print_json({"output": str(output)} | summary(contents))
    elif path.exists():
        counts = f"winners {len(contents.winners):,}, trials {contents.trials.total():,}"
        note(f"wrote {output}: {counts}")
    else:
        note(f"wrote {output}, but {path} does not exist yet; name another file with --db")
