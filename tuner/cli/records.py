"""`tune show`."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from tuner.cli.explaining import show_lookups
from tuner.cli.options import (
    DbOption,
    DeviceFilter,
    JsonOption,
    KernelFilter,
    PrecisionOption,
    ShapeOption,
)
from tuner.cli.output import print_json, print_results
from tuner.errors import unknown
from tuner.locations import database_path


def show(
    kernel: KernelFilter = None,
    device: DeviceFilter = None,
    shape: ShapeOption = None,
    precision: PrecisionOption = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Say what a lookup answers, and why.")
    ] = False,
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the stored winners and imported results.

    With --shape or --explain, say what a lookup answers.
    """
    path = database_path(db)
    if shape or explain:
        show_lookups(kernel, shape, precision, device, path, explain, as_json)
        return
    from tuner.definition.precision import PRECISIONS
    from tuner.formats.imported_results import imported_json
    from tuner.formats.results import result_json
    from tuner.formats.stored_trials import stored_trials
    from tuner.runtime.listing import read_listing
    from tuner.store.records import IMPORTED

    if precision is not None and precision.lower() not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    gc.disable()  # many records make millions of objects, and no cycles
    try:
        listing = read_listing(path, kernel, device)
        results = [
            result_json(record, listing.trials(record), stale)
            for record, stale in zip(listing.records, listing.stale(), strict=True)
            if precision is None or record.key.precision == precision.lower()
        ]
        results += filter(
            None,
            (
                imported_json(key, trials)
                for key, trials in stored_trials(path, kernel, device, IMPORTED)
                if precision is None or key.precision == precision.lower()
            ),
        )
    finally:
        gc.freeze()
        gc.enable()
    if as_json:
        print_json({"results": results})
    elif results:
        print_results(results)
    else:
        print(_nothing_stored(path, kernel, device))


def _nothing_stored(path: Path, kernel: str | None, device: str | None) -> str:
    which = (f" of {kernel}" if kernel else "") + (f" for device {device}" if device else "")
    cause = f"holds no record{which}" if path.exists() else "does not exist yet"
    return f"{path} {cause}; tune a kernel first, or name another file with --db"
