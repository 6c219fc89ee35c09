"""`tune export`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuner.cli import completion, exporting_clblast
from tuner.cli.options import DbOption, DeviceFilter, JsonOption, KernelFilter
from tuner.cli.output import print_json
from tuner.cli.progress import note
from tuner.errors import InputError, unknown
from tuner.files import refuse_same_file, write_atomically
from tuner.locations import bundled, database_path

if TYPE_CHECKING:
    from tuner.definition.kernel import Kernel
    from tuner.runtime.listing import Listing

_FORMATS = {"json": (".json",), "cpp": (".hpp", ".h", ".hh", ".hxx"), "csv": (".csv",)}
_NAMED_FORMATS = (*_FORMATS, "t4", *exporting_clblast.FORMATS)


def export(
    kernel: KernelFilter = None,
    format_name: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="NAME",
            help=f"{', '.join(_NAMED_FORMATS)}; by default as the file's name says, else json.",
            autocompletion=lambda: _NAMED_FORMATS,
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
        typer.Option(
            "--shapes", metavar="FILE", help="cpp: add plans for these shapes, tuned or not."
        ),
    ] = None,
    precision: Annotated[
        str | None,
        typer.Option(
            "--precision",
            metavar="NAME",
            help="Of --shapes; by default each tuned one.",
            autocompletion=completion.precisions,
        ),
    ] = None,
    include_dir: Annotated[
        bool, typer.Option("--include-dir", help="Only print the C++ library's include folder.")
    ] = False,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write results as JSON, CSV, T4 or C++, or for CLBlast."""
    if include_dir:
        _print_include_dir(as_json)
        return
    from tuner.formats.cpp_export import export_cpp
    from tuner.formats.cpp_shapes import resolve_shapes
    from tuner.runtime.listing import read_listing

    path = database_path(db)
    output = None if output == Path("-") else output
    chosen = _read_format(format_name, output)
    if output is None and as_json and chosen != "json":
        raise InputError(f"--json and the {chosen} export cannot share stdout; add -o FILE")
    if (plans or shapes) and chosen != "cpp":
        raise InputError("--plans and --shapes are for a C++ header; add --format cpp")
    if precision and not shapes:
        raise InputError("--precision is that of --shapes; add --shapes FILE, or leave it out")
    refuse_same_file(output, path, shapes)
    if chosen == "t4":
        _export_t4(path, kernel, device, output, as_json)
        return
    listing = read_listing(path, kernel, device)
    if chosen == "cpp":
        listing = _without_clblast(listing, kernel)
    fields, resolved = listing.fields, []
    if shapes:
        definition = _only_kernel(kernel, listing, path)
        fields = fields | {definition.name: tuple(definition.fields)}
        resolved = resolve_shapes(
            definition, shapes, listing, path, device=device, precision=precision
        )
    elif not listing.records:
        which = (f" of {kernel}" if kernel else "") + (f" for device {device}" if device else "")
        cause = f"holds no record{which}" if path.exists() else "does not exist yet"
        raise InputError(f"{path} {cause}; tune a kernel first, or name another file with --db")
    if chosen in exporting_clblast.FORMATS:
        exporting_clblast.export_to_clblast(chosen, listing, output, path, as_json)
        return
    if chosen == "cpp":
        plans = plans or shapes is not None
        text = export_cpp(listing.records, fields, listing.stale(), plans=plans, resolved=resolved)
    else:
        text = _as_json(listing) if chosen == "json" else _as_csv(listing)
    if output is None:
        sys.stdout.write(text)
        return
    write_atomically(output, text)
    count = len(listing.records)
    if as_json:
        summary = {"format": chosen, "path": str(output), "records": count}
        print_json(summary | ({"resolved": len(resolved)} if shapes else {}))
    else:
        more = f" and {len(resolved)} resolved from {shapes}" if shapes else ""
        print(f"wrote {count} record{'s' * (count != 1)}{more} to {output}", file=sys.stderr)


def _export_t4(
    path: Path, kernel: str | None, device: str | None, output: Path | None, as_json: bool
) -> None:
    from tuner.formats.t4_export import export_t4

    text = export_t4(path, kernel, device)
    if output is None:
        sys.stdout.write(text)
        return
    write_atomically(output, text)
    if as_json:
        print_json({"format": "t4", "path": str(output)})
    else:
        note(f"wrote the trials to {output}")


def _without_clblast(listing: "Listing", kernel: str | None) -> "Listing":
    """The C++ runtime builds sources, and these plans have none."""
    from tuner.clblast.families import family_of

    kept = [record for record in listing.records if not family_of(record.key.kernel)]
    if family_of((kernel or "").lower()) or (listing.records and not kept):
        raise InputError("CLBlast's kernels run only inside it; use --format clblast-overrides")
    if len(kept) < len(listing.records):
        note("left out CLBlast's kernels; they go with --format clblast-overrides")
    return replace(listing, records=kept)


def _print_include_dir(as_json: bool) -> None:
    folder = bundled("cpp") / "include"
    if as_json:
        print_json({"include_dir": str(folder)})
    else:
        print(folder)


def _read_format(given: str | None, output: Path | None) -> str:
    if given is None:
        suffix = output.suffix.lower() if output else ""
        return next((name for name, suffixes in _FORMATS.items() if suffix in suffixes), "json")
    if given.lower() not in _NAMED_FORMATS:
        raise unknown("format", given, _NAMED_FORMATS)
    return given.lower()


def _only_kernel(given: str | None, listing: "Listing", path: Path) -> "Kernel":
    from tuner.runtime.definitions import find_definition

    names = {given} if given else {record.key.kernel for record in listing.records}
    if len(names) != 1:
        raise InputError(
            "--shapes is for one kernel; name it, as in: tune export gemm --shapes ..."
        )
    return find_definition(names.pop(), path)


def _as_json(listing: "Listing") -> str:
    from tuner.formats.json_export import export_json

    return export_json(listing.records, listing.fields)


def _as_csv(listing: "Listing") -> str:
    from tuner.formats.csv_export import export_csv
    from tuner.formats.results import result_json

    pairs = zip(listing.records, listing.stale(), strict=True)
    return export_csv([result_json(each, listing.trials(each), stale) for each, stale in pairs])
