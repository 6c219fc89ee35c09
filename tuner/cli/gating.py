"""`tune baseline` and `tune check`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from tuner.cli import completion
from tuner.cli.options import (
    DEVICE_OPTIONS,
    DbOption,
    DeviceFilter,
    JsonOption,
    read_percent,
    read_request,
    read_seconds,
    request_options,
)
from tuner.cli.output import note, print_json, print_table, printable, progress_line
from tuner.files import write_atomically
from tuner.locations import database_path
from tuner.text import counted

OutputFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write this report.")]


def baseline(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write and commit.")
    ],
    kernels: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="KERNEL",
            help="Only these kernels.",
            autocompletion=completion.kernels_or_stored,
        ),
    ] = None,
    device: DeviceFilter = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Snapshot the winners and their sources, for `tune check`."""
    from tuner.check.baseline import take_baseline

    count = len(take_baseline(output, database_path(db), kernels or [], device, note).records)
    if as_json:
        print_json({"path": str(output), "records": count})
    else:
        note(f"wrote {counted(count, 'record')} to {output}")


@request_options(*DEVICE_OPTIONS, "cooldown")
def check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="As written by `tune baseline`.")],
    threshold: Annotated[
        str, typer.Option(metavar="PERCENT", help="The smallest change that counts.")
    ] = "5%",
    absolute: Annotated[
        str | None, typer.Option(metavar="PERCENT", help="Also fail this far over the stored time.")
    ] = None,
    budget: Annotated[str, typer.Option(metavar="TIME", help="The limit for each record.")] = "30s",
    junit: OutputFile = None,
    markdown: OutputFile = None,
    update: Annotated[bool, typer.Option("--update", help="Accept today's kernels.")] = False,
    db: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Read today's parameters here, and store the verdicts."),
    ] = None,
    as_json: JsonOption = False,
    **options: Any,
) -> None:
    """Fail if a kernel is slower than its baseline, or wrong."""
    from tuner.check import gate, history, results
    from tuner.check.baseline import read_baseline, records_for, refuse_broken, write_baseline
    from tuner.check.coverage import unchecked_shapes
    from tuner.runtime.overwriting import refuse_overwrite

    terms = gate.Terms(
        threshold=read_percent(threshold, "--threshold"),
        absolute=None if absolute is None else read_percent(absolute, "--absolute"),
        seconds=read_seconds(budget, "--budget"),
    )
    request = read_request(options)
    if db is not None:
        history.refuse_empty(db)
    snapshot = read_baseline(file)
    refuse_overwrite(junit, file, db, markdown, *snapshot.files.values())
    refuse_overwrite(markdown, file, db, junit, *snapshot.files.values())
    target = request.target()
    here, found = target.description, []
    if update:
        refuse_broken(snapshot, here, db)
    unchecked, records = unchecked_shapes(snapshot, here), records_for(snapshot, here)
    with (
        gate.backend_for(records, target, request.limits) as backend,
        progress_line(f"checking {file} on {here.label}") as show,
    ):
        for result in gate.check(snapshot, backend, terms, db):
            found.append(result)
            show(len(found) / len(records), f"{result.name}: {result.verdict}")
    if as_json:
        lists = {"results": [r.to_json() for r in found], "unchecked": list(map(vars, unchecked))}
        print_json({"device": here.name, "threshold": terms.threshold, **lists})
    else:
        print_table(results.HEADERS, (result.row() for result in found))
        for line in results.remarks(found, unchecked):
            print(printable(line))
    if junit:
        write_atomically(junit, results.junit(found, unchecked))
    if markdown:
        write_atomically(markdown, results.markdown(found, terms.threshold, unchecked))
    if db is not None:
        history.store(db, found, terms.threshold)
    if update:
        write_baseline(file, history.updated(snapshot, found))
        note(f"updated {file}")
        found = [result for result in found if not result.can_accept]
    raise typer.Exit(results.exit_code(found))
