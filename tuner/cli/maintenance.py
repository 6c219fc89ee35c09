"""`tune import`, `tune merge` and `tune prune`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tuner.cli.options import DbOption, DeviceFilter, JsonOption, KernelFilter
from tuner.cli.output import milliseconds, note, pairs, print_json, print_table, printable
from tuner.errors import InputError
from tuner.locations import database_path

if TYPE_CHECKING:
    from tuner.formats.importing import Imported
    from tuner.store.merging import Merged

NameOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Replaces that name in other tuners' results.")
]


def import_files(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="JSON files, gzips, zips or folders.")
    ],
    kernel: NameOption = None,
    device_name: NameOption = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add exported records, or other tuners' results.

    Those of CLBlast's tuners, Kernel Tuner and T4 stay unverified: they start searches off, and no
    lookup returns them.
    """
    from tuner.formats.importing import Imported, Unread, read_results

    if any(n is not None and not (n.strip() and n.isprintable()) for n in (kernel, device_name)):
        raise InputError("--kernel or --device-name is empty or unprintable; give a name")
    if kernel and kernel.endswith(".py"):
        from tuner.definition.registry import find_kernel

        kernel = find_kernel(kernel).name
    found = [each for file in files for each in read_results(file)]
    read = [each.named(kernel, device_name) for each in found if isinstance(each, Imported)]
    unread = [each for each in found if isinstance(each, Unread)]
    if read:
        from tuner import maintenance

        path = database_path(db)
        merged = maintenance.import_files(path, read)
        summaries = [_summary(each) for each in read]
        if as_json:
            left = {
                word: [{"file": u.name, "reason": u.reason} for u in unread if u.is_bystander == by]
                for word, by in (("refused", False), ("skipped", True))
            }
            print_json({"path": str(path), **asdict(merged), "files": summaries, **left})
        else:
            _print_best_rows(summaries)
            _print_merged(path, merged, as_json)
    for each in unread:
        line = f"skipped {each.name}: it holds no results" if each.is_bystander else each.reason
        note(f"tune: {line}")
    if not all(each.is_bystander for each in unread):
        raise typer.Exit(InputError.exit_code)


def merge(
    sources: Annotated[list[Path], typer.Argument(metavar="DB...", help="They are only read.")],
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add other databases' trials and records to the database.

    Of two winners, the one that still fits its definition stays; then that of the newer driver,
    then the faster, then the later.
    """
    from tuner.maintenance import merge_databases

    path = database_path(db)
    _print_merged(path, merge_databases(path, sources), as_json)


def prune(
    kernel: KernelFilter = None,
    device: DeviceFilter = None,
    stale: Annotated[bool, typer.Option("--stale", help="Stale records and trials.")] = False,
    failed: Annotated[bool, typer.Option("--failed", help="Trials that failed.")] = False,
    slow: Annotated[
        float | None,
        typer.Option("--slow", metavar="FACTOR", help="Trials over FACTOR times the fastest."),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="All records and trials of KERNEL or --device.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Remove them; else only list them.")] = False,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove trials and records, and shrink the file."""
    from tuner.maintenance import find_removals
    from tuner.store.database import Database
    from tuner.store.pruning import Unwanted, remove

    unwanted = Unwanted(stale, failed, slow, everything)
    if unwanted == Unwanted():
        raise InputError("nothing is chosen; add --stale, --failed, --slow FACTOR or --all")
    if slow is not None and not slow >= 1:
        raise InputError(f"--slow {slow:g} would take the fastest trial too; give 1 or more")
    if "" in (kernel, device and device.strip()):  # as from a shell variable that is not set
        raise InputError("the kernel or --device is empty; name one, or leave it out")
    if everything and kernel is None and device is None:
        raise InputError("--all alone would empty the database; name a kernel or a --device")
    path = database_path(db)
    removals = find_removals(path, unwanted, kernel, device)
    if yes:
        with Database(path) as database:
            remove(database, removals)
    records: Counter[tuple[str, str]] = Counter()
    trials: Counter[tuple[str, str]] = Counter()
    for each in removals:
        records[each.key.kernel, each.key.device.label] += each.record is not None
        trials[each.key.kernel, each.key.device.label] += len(each.trials)
    headers = ("kernel", "device", "records", "trials")
    rows = [(*group, records[group], trials[group]) for group in sorted(records)]
    if as_json:
        groups = [dict(zip(headers, row, strict=True)) for row in rows]
        totals = {"records": records.total(), "trials": trials.total()}
        print_json({"path": str(path), "removed": yes, **totals, "groups": groups})
    elif rows:
        print_table(headers, rows)
        print(f"removed from {path}" if yes else f"add --yes to remove these from {path}")
    else:
        print(f"{path} holds nothing of that kind")


def _summary(file: "Imported") -> dict[str, Any]:
    from tuner.formats.results import imported_json

    best = filter(None, (imported_json(search.key, search.trials) for search in file.searches))
    return {"file": file.name, "format": file.format, "results": list(best)}


def _print_best_rows(summaries: list[dict[str, Any]]) -> None:
    for summary in summaries:
        for best in summary["results"]:
            what = "{file} ({format}, unverified): {kernel} on {device}".format_map(summary | best)
            count, time = sum(best["trials"].values()), milliseconds(best["time_ms"])
            print(printable(what))
            print(printable(f"  best of {count:,}: {time} ms with {pairs(best['params'])}"))


def _print_merged(path: Path, merged: "Merged", as_json: bool) -> None:
    if as_json:
        print_json({"path": str(path), **asdict(merged)})
    else:
        print(
            f"{path}: records: {merged.records_added} added, {merged.records_replaced} replaced, "
            f"{merged.records_kept} kept; trials: {merged.trials_stored} stored"
        )
        if merged.records_wrong:
            print(f"left out for giving a wrong answer: {merged.records_wrong}; tune them again")
