"""`tune export` and `tune report`."""

import io
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tuner.cli import completion
from tuner.cli.options import DbOption, DeviceFilter, JsonOption, KernelFilter
from tuner.cli.output import note, print_json, printable
from tuner.errors import InputError, unknown
from tuner.files import write_atomically
from tuner.locations import bundled, database_path
from tuner.plugins import EXPORTERS

if TYPE_CHECKING:
    from tuner.definition.kernel import Kernel
    from tuner.runtime.listing import Listing

_FORMATS = {"json": (".json",), "cpp": (".hpp", ".h", ".hh", ".hxx"), "csv": (".csv",)}
_NAMED_FORMATS = (*_FORMATS, "t4", *EXPORTERS)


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
    from tuner.formats.cpp.header import export_cpp, resolve_shapes
    from tuner.runtime.listing import nothing_stored, read_listing
    from tuner.runtime.overwriting import refuse_overwrite

    path = database_path(db)
    output = None if output == Path("-") else output
    chosen = _read_format(format_name, output)
    if output is None and as_json and chosen != "json":
        raise InputError(f"--json and the {chosen} export cannot share stdout; add -o FILE")
    if (plans or shapes) and chosen != "cpp":
        raise InputError("--plans and --shapes are for a C++ header; add --format cpp")
    if precision and not shapes:
        raise InputError("--precision is that of --shapes; add --shapes FILE, or leave it out")
    inputs = path, shapes, _definition_file(kernel)
    refuse_overwrite(output, *inputs)
    if chosen == "t4":
        _export_t4(path, kernel, device, output, as_json)
        return
    listing = read_listing(path, kernel, device)
    if chosen == "cpp":
        listing = _with_sources(listing, kernel)
    fields, resolved = listing.fields, []
    if shapes:
        definition = _only_kernel(kernel, listing, path)
        fields = fields | {definition.name: tuple(definition.fields)}
        resolved = resolve_shapes(
            definition, shapes, listing, path, device=device, precision=precision
        )
    elif not listing.records:
        raise InputError(nothing_stored("record", path, kernel, device))
    if chosen in EXPORTERS:
        _export_files(chosen, listing, output, inputs, as_json)
        return
    if chosen == "cpp":
        plans = plans or shapes is not None
        text: Iterable[str] = [export_cpp(listing.judged(), fields, plans=plans, resolved=resolved)]
    else:
        text = _as_json(listing) if chosen == "json" else _as_csv(listing)
    if output is None:
        sys.stdout.writelines(text)
        return
    write_atomically(output, text)
    count = len(listing.records)
    if as_json:
        summary = {"format": chosen, "path": str(output), "records": count}
        print_json(summary | ({"resolved": len(resolved)} if shapes else {}))
    else:
        more = f" and {len(resolved)} resolved from {shapes}" if shapes else ""
        print(f"wrote {count} record{'s' * (count != 1)}{more} to {output}", file=sys.stderr)


def _definition_file(kernel: str | None) -> Path | None:
    return Path(kernel) if kernel and kernel.endswith(".py") else None


def _export_t4(
    path: Path, kernel: str | None, device: str | None, output: Path | None, as_json: bool
) -> None:
    from tuner.formats.t4 import export_t4
    from tuner.runtime.listing import nothing_stored, tried_problems

    if not (keys := tried_problems(path, kernel, device)):
        raise InputError(nothing_stored("trial", path, kernel, device))
    text = export_t4(path, keys)
    if output is None:
        sys.stdout.writelines(text)
        return
    write_atomically(output, text)
    if as_json:
        print_json({"format": "t4", "path": str(output)})
    else:
        note(f"wrote the trials to {output}")


def _with_sources(listing: "Listing", kernel: str | None) -> "Listing":
    """The C++ runtime builds sources, and the plans of a library's kernels have none."""
    from tuner.definition.registry import is_library_kernel

    if not any(map(is_library_kernel, [*listing.kernels, kernel or ""])):
        return listing
    kept = [record for record in listing.records if not is_library_kernel(record.key.kernel)]
    formats = f"--format {' or '.join(EXPORTERS)}"
    if is_library_kernel(kernel or "") or (listing.records and not kept):
        raise InputError(f"a library's kernels run only inside it; use {formats}")
    if len(kept) < len(listing.records):
        note(f"left out a library's kernels; they go with {formats}")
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
    from tuner.runtime.definitions import find_definition, stored_definition

    if given:
        return find_definition(given, path)
    names = {record.key.kernel for record in listing.records}
    if len(names) != 1:
        raise InputError(
            "--shapes is for one kernel; name it, as in: tune export gemm --shapes ..."
        )
    return stored_definition(names.pop(), path)


def _as_json(listing: "Listing") -> Iterator[str]:
    from tuner.formats.records.reading import MAX_EXPORT_BYTES
    from tuner.formats.records.writing import export_json

    size = 0
    for piece in export_json(listing.records, listing.fields):
        size += len(piece)
        yield piece
    if size > MAX_EXPORT_BYTES:
        note("this is over the limit of tune import; to move these records, use tune merge")


def _as_csv(listing: "Listing") -> Iterator[str]:
    from tuner.formats.results import result_json
    from tuner.formats.tables.csv_files import export_csv

    return export_csv(
        lambda: (result_json(r, listing.trials(r), stale) for r, stale in listing.judged())
    )


def _export_files(
    chosen: str,
    listing: "Listing",
    output: Path | None,
    inputs: Iterable[Path | None],
    as_json: bool,
) -> None:
    """`output` is a folder, unless its name has a suffix."""
    import zipfile

    from tuner.runtime.overwriting import refuse_overwrite

    is_zip = output is not None and output.suffix.lower() == ".zip" and not output.is_dir()
    flags = list(listing.judged())
    export = EXPORTERS[chosen]([record for record, _ in flags], is_zip)
    is_folder = output is not None and (output.is_dir() or not (output.suffix or output.exists()))
    if len(export.files) > 1 and not (is_folder or is_zip):
        raise InputError(f"this export has {len(export.files)} files; give -o a folder or a .zip")
    used = {id(record) for record in export.records}
    stale = sorted({each.key.kernel for each, is_stale in flags if is_stale and id(each) in used})
    for line in export.notes:
        note(line)
    if stale:
        note(f"{', '.join(stale)}: verified under another driver or library than this machine's")
    if output is None:
        sys.stdout.writelines(export.files.values())
        return
    files: dict[Path, str | bytes] = {
        output / name if is_folder else output: text for name, text in export.files.items()
    }
    if is_zip:
        with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in export.files.items():
                archive.writestr(name, content)
        files = {output: buffer.getvalue()}
    for path in files:
        refuse_overwrite(path, *inputs)
    for path, text in files.items():
        write_atomically(path, text)
    if as_json:
        summary = {"format": chosen, "path": str(output), "records": len(export.records)}
        print_json(summary | {"files": list(map(str, files))})
    else:
        note(f"wrote {', '.join(map(str, files))}")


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
    refuse_overwrite(output, path, _definition_file(kernel))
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
