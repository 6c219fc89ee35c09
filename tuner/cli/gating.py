"""`tune baseline` and `tune check`."""

from pathlib import Path
from typing import Annotated

import typer

from tuner.cli import completion
from tuner.cli.options import (
    DbOption,
    DeviceFilter,
    DeviceOption,
    JsonOption,
    TimeoutOption,
    read_percent,
    read_seconds,
)
from tuner.cli.output import note, print_json, print_table, printable, progress_line
from tuner.cli.remote import CooldownOption, MaxLaunchOption, ViaOption, read_limits
from tuner.errors import InputError
from tuner.files import write_atomically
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
    from tuner.check.baseline import refuse_losses, snapshot_of, write_baseline
    from tuner.locations import database_path
    from tuner.runtime.listing import read_listing
    from tuner.runtime.overwriting import refuse_overwrite

    path = database_path(db)
    refuse_overwrite(output, path, kernels=kernels or ())
    listings = [read_listing(path, name, device) for name in dict.fromkeys(kernels or [])]
    listings = listings or [read_listing(path, None, device)]
    if not all(listing.records for listing in listings):
        raise InputError(f"{path} holds no such record; tune first, or name another with --db")
    records = [record for listing in listings for record in listing.records]
    snapshot, left_out = snapshot_of(records, listings[0].kernels)
    if left_out and (kernels or not snapshot.records):
        raise InputError(left_out[0])
    refuse_losses(output, records, snapshot)
    for reason in left_out:
        note(f"left out: {reason}")
    write_baseline(output, snapshot)
    records = list(snapshot.records)
    if stale := sum(is_stale for listing in listings for _, is_stale in listing.judged()):
        note(f"{stale} of the records are stale, so their snapshots are old; see tune refresh")
    if as_json:
        print_json({"path": str(output), "records": len(records)})
    else:
        note(f"wrote {counted(len(records), 'record')} to {output}")


def check(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="As written by `tune baseline`.")],
    device: DeviceOption = None,
    threshold: Annotated[
        str, typer.Option(metavar="PERCENT", help="The smallest change that counts.")
    ] = "5%",
    absolute: Annotated[
        str | None, typer.Option(metavar="PERCENT", help="Also fail this far over the stored time.")
    ] = None,
    budget: Annotated[str, typer.Option(metavar="TIME", help="The most for each record.")] = "30s",
    via: ViaOption = None,
    cooldown: CooldownOption = None,
    max_launch_ms: MaxLaunchOption = None,
    timeout: TimeoutOption = "30s",
    junit: OutputFile = None,
    markdown: OutputFile = None,
    update: Annotated[bool, typer.Option("--update", help="Accept today's kernels.")] = False,
    db: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Take today's parameters from it, and store the check."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Fail if a kernel is slower than its baseline, or wrong."""
    from tuner.check import gate, history
    from tuner.check import outcome as summaries
    from tuner.check.baseline import read_baseline, records_for, refuse_broken, write_baseline
    from tuner.check.coverage import unchecked_shapes
    from tuner.definition.registry import installed_kernel, is_library_kernel
    from tuner.measure.remote import backend_on, select_target
    from tuner.runtime.overwriting import refuse_overwrite
    from tuner.store.reader import Reader

    most = None if absolute is None else read_percent(absolute, "--absolute")
    terms = gate.Terms(
        read_percent(threshold, "--threshold"), most, read_seconds(budget, "--budget")
    )
    limits = read_limits(timeout, cooldown, max_launch_ms)
    if db is not None:
        with Reader(db) as reader:
            if not reader.kernels():
                raise InputError(f"{db} holds no records; leave --db out to use the baseline's")
    snapshot = read_baseline(file)
    for report, other in ((junit, markdown), (markdown, junit)):
        refuse_overwrite(report, file, db, other, *snapshot.files.values())
    target = select_target(device, via)
    here, outcomes = target.description, []
    if update:
        refuse_broken(snapshot, here, db)
    unchecked = unchecked_shapes(snapshot, here)
    names = [record.key.kernel for record in records_for(snapshot, here)]
    # A library's workers run ordinary plans too.
    library = next(map(installed_kernel, filter(is_library_kernel, names)), None)
    with (
        backend_on(library, target, limits) as backend,
        progress_line(f"checking {file} on {here.label}") as show,
    ):
        for outcome in gate.check(snapshot, backend, terms, db):
            outcomes.append(outcome)
            show(len(outcomes) / len(names), f"{outcome.name}: {outcome.verdict}")
    if as_json:
        results = list(map(summaries.outcome_json, outcomes))
        found = {"results": results, "unchecked": [vars(each) for each in unchecked]}
        print_json({"device": here.name, "threshold": terms.threshold, **found})
    else:
        print_table(summaries.HEADERS, map(summaries.row, outcomes))
        for line in summaries.remarks(outcomes, here, unchecked):
            print(printable(line))
    if junit:
        write_atomically(junit, summaries.junit(outcomes, here, unchecked))
    if markdown:
        write_atomically(markdown, summaries.markdown(outcomes, here, terms.threshold, unchecked))
    if db is not None:
        history.store(db, outcomes, here, terms.threshold)
    if update:
        write_baseline(file, history.updated(snapshot, outcomes))
        note(f"updated {file}")
    raise typer.Exit(
        summaries.exit_code([each for each in outcomes if not (update and each.can_accept)])
    )
