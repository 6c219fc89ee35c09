"""`tune show` and `tune export`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tuner.cli.options import DbOption, JsonOption
from tuner.cli.output import print_json, print_results
from tuner.errors import InputError, unknown
from tuner.files import write_atomically
from tuner.locations import database_path

_FORMATS = {"json": (".json",), "cpp": (".hpp", ".h", ".hh", ".hxx")}

KernelFilter = Annotated[
    str | None, typer.Argument(metavar="[KERNEL]", help="Only this kernel's records.")
]
DeviceFilter = Annotated[
    str | None,
    typer.Option("--device", "-d", help="Only this device's: an index, or part of a name."),
]


def show(
    kernel: KernelFilter = None,
    device: DeviceFilter = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the stored winners."""
    from tuner.formats.results import result_json
    from tuner.runtime.listing import read_listing

    path = database_path(db)
    listing = read_listing(path, kernel, device)
    results = [
        result_json(record, listing.trials(record), stale)
        for record, stale in zip(listing.records, listing.stale(), strict=True)
    ]
    if as_json:
        print_json({"results": results})
    elif results:
        print_results(results)
    else:
        print(_nothing_stored(path, kernel, device))


def export(
    kernel: KernelFilter = None,
    format_name: Annotated[
        str | None,
        typer.Option(
            "--format", help="json or cpp; by default as the file's name says, else json."
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="The file to write; by default stdout.")
    ] = None,
    device: DeviceFilter = None,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write the stored winners as JSON or as a C++ header."""
    from tuner.formats.cpp_export import export_cpp
    from tuner.formats.json_export import export_json
    from tuner.runtime.listing import read_listing

    path = database_path(db)
    output = None if output == Path("-") else output
    chosen = _read_format(format_name, output)
    if output is None and as_json and chosen != "json":
        raise InputError(f"--json and the {chosen} export cannot share stdout; add -o FILE")
    listing = read_listing(path, kernel, device)
    if not listing.records:
        raise InputError(_nothing_stored(path, kernel, device))
    if output is not None and output.exists() and output.samefile(path):
        raise InputError(f"{output} is the database itself; choose another file with -o")
    if chosen == "json":
        text = export_json(listing.records, listing.fields)
    else:
        text = export_cpp(listing.records, listing.fields, listing.stale())
    if output is None:
        sys.stdout.write(text)
        return
    write_atomically(output, text)
    count = len(listing.records)
    if as_json:
        print_json({"format": chosen, "path": str(output), "records": count})
    else:
        print(f"wrote {count} record{'s' * (count != 1)} to {output}", file=sys.stderr)


def _read_format(given: str | None, output: Path | None) -> str:
    if given is None:
        suffix = output.suffix.lower() if output else ""
        return next((name for name, suffixes in _FORMATS.items() if suffix in suffixes), "json")
    if given.lower() not in _FORMATS:
        raise unknown("format", given, _FORMATS)
    return given.lower()


def _nothing_stored(path: Path, kernel: str | None, device: str | None) -> str:
    which = (f" of {kernel}" if kernel else "") + (f" for device {device}" if device else "")
    cause = f"holds no record{which}" if path.exists() else "does not exist yet"
    return f"{path} {cause}; tune a kernel first, or name another file with --db"
