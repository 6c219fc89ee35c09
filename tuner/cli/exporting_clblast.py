"""`tune export`, for the formats that go back into CLBlast."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from tuner.cli.output import print_json
from tuner.cli.progress import note
from tuner.errors import InputError
from tuner.files import refuse_same_file, write_atomically

if TYPE_CHECKING:
    from tuner.runtime.listing import Listing

FORMATS = ("clblast-json", "clblast-header", "clblast-overrides")


def export_to_clblast(
    chosen: str, listing: "Listing", output: Path | None, database: Path, as_json: bool
) -> None:
    """`output` is a folder, unless its name has a suffix."""
    from tuner.formats.clblast_export import export_clblast

    export = export_clblast(chosen.removeprefix("clblast-"), listing.records)
    is_folder = output is not None and (output.is_dir() or not (output.suffix or output.exists()))
    if len(export.files) > 1 and not is_folder:
        raise InputError(f"this export has {len(export.files)} files; give -o a folder")
    used = {id(record) for record in export.records}
    flags = zip(listing.records, listing.stale(), strict=True)
    stale = sorted({each.key.kernel for each, is_stale in flags if is_stale and id(each) in used})
    for line in export.notes:
        note(line)
    if stale:
        note(f"{', '.join(stale)}: verified under another driver or CLBlast than this machine's")
    if output is None:
        sys.stdout.writelines(export.files.values())
        return
    files = {output / name if is_folder else output: text for name, text in export.files.items()}
    for path, text in files.items():
        refuse_same_file(path, database)
        write_atomically(path, text)
    if as_json:
        summary = {"format": chosen, "path": str(output), "records": len(export.records)}
        print_json(summary | {"files": list(map(str, files))})
    else:
        note(f"wrote {', '.join(map(str, files))}")
