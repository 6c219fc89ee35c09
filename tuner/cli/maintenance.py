"""`tune import`, `tune merge` and `tune prune`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tuner.cli.options import DbOption, DeviceFilter, JsonOption, KernelFilter
from tuner.cli.output import milliseconds, note, print_answer, print_json, print_table, printable
from tuner.errors import InputError
from tuner.locations import database_path
from tuner.text import format_pairs

if TYPE_CHECKING:
    from tuner.formats.importing import Imported, Unread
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

    Results of CLBlast's tuners, Kernel Tuner and T4 stay unverified. Searches start from them, but
    no lookup returns them.
    """
    from tuner.definition.registry import find_kernel
    from tuner.formats.importing import Imported, Unread, read_results

    if any(n is not None and not (n.strip() and n.isprintable()) for n in (kernel, device_name)):
        raise InputError("--kernel or --device-name is empty or unprintable; give a name")
    if kernel and kernel.endswith(".py"):
        kernel = find_kernel(kernel).name
    found = [each for file in files for each in read_results(file)]
    read = [each.named(kernel, device_name) for each in found if isinstance(each, Imported)]
    unread = [each for each in found if isinstance(each, Unread)]
    if read:
        _import(database_path(db), read, unread, as_json)
    for each in unread:
        line = f"skipped {each.name}: it holds no results" if each.is_bystander else each.reason
        note(f"tune: {line}")
    if not all(each.is_bystander for each in unread):
        raise typer.Exit(InputError.exit_code)


def merge(
    sources: Annotated[
        list[Path],
        typer.Argument(metavar="DB...", help="The databases to add; they stay unchanged."),
    ],
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add other databases' trials and records to the database.

    Where both have a winner, it prefers the one that still fits its definition, then the newer
    driver, then the faster time, and then the later date.
    """
    from tuner.maintenance import merge_databases

    path = database_path(db)
    merged = merge_databases(path, sources)
    print_answer(as_json, {"path": str(path), **asdict(merged)}, _describe(path, merged))


def prune(
    kernel: KernelFilter = None,
    device: DeviceFilter = None,
    stale: Annotated[
        bool, typer.Option("--stale", help="Select stale records and trials.")
    ] = False,
    failed: Annotated[bool, typer.Option("--failed", help="Select failed trials.")] = False,
    slow: Annotated[
        float | None,
        typer.Option(metavar="FACTOR", help="Select trials over FACTOR times the fastest time."),
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Select everything of KERNEL or --device.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", help="Remove them, and not just list them.")
    ] = False,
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


def _import(path: Path, read: list["Imported"], unread: list["Unread"], as_json: bool) -> None:
    from tuner import maintenance
    from tuner.formats.results import imported_json

    merged = maintenance.import_files(path, read)
    files: list[dict[str, Any]] = []
    for file in read:
        results = filter(None, (imported_json(each.key, each.trials) for each in file.searches))
        files.append({"file": file.name, "format": file.format, "results": list(results)})
    if as_json:
        refused = [{"file": u.name, "reason": u.reason} for u in unread if not u.is_bystander]
        skipped = [{"file": u.name, "reason": u.reason} for u in unread if u.is_bystander]
        listed = {"files": files, "refused": refused, "skipped": skipped}
        print_json({"path": str(path), **asdict(merged), **listed})
        return
    for summary in files:
        for best in summary["results"]:
            what = "{file} ({format}, unverified): {kernel} on {device}".format_map(summary | best)
            count, time = sum(best["trials"].values()), milliseconds(best["time_ms"])
            params = format_pairs(best["params"], " ")
            print(printable(what))
            print(printable(f"  best of {count:,}: {time} ms with {params}"))
    print(_describe(path, merged))


def _describe(path: Path, merged: "Merged") -> str:
    text = (
        f"{path}: records: {merged.records_added} added, {merged.records_replaced} replaced, "
        f"{merged.records_kept} kept; trials: {merged.trials_stored} stored"
    )
    if merged.records_wrong:
        text += f"\nleft out for giving a wrong answer: {merged.records_wrong}; tune them again"
    return text
