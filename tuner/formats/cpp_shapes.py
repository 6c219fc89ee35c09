"""Plans for untuned shapes, chosen while Python's rules are at hand: C++ has none."""

from pathlib import Path

from tuner.definition.kernel import Kernel
from tuner.devices.discovery import select_device
from tuner.formats.cpp_export import Resolved
from tuner.formats.shapes import read_shapes
from tuner.runtime.listing import Listing, as_of_today
from tuner.runtime.lookup import choices
from tuner.store.reader import identity
from tuner.store.records import Key


def resolve_shapes(
    kernel: Kernel,
    file: Path,
    listing: Listing,
    database: Path,
    *,
    device: str | None = None,
    precision: str | None = None,
) -> list[Resolved]:
    """For each device and precision of the listing; with no record, for a local device."""
    known = as_of_today(listing.devices)
    stored = sorted({(r.key.device.key, r.key.precision) for r in listing.records})
    targets = [(known[key], precision or own) for key, own in stored] or [
        (select_device(device).description, precision or kernel.precisions[0])
    ]
    seen = {identity(record.key) for record in listing.records}
    resolved = []
    for target, wanted in targets:
        for entry in read_shapes(file, kernel, wanted):
            key = Key(kernel.name, entry.shape.precision, entry.shape.canonical, target)
            if identity(key) not in seen:
                seen.add(identity(key))
                kernel.check_fits(entry.shape, target)
                resolved.append(Resolved(key, next(choices(kernel, entry.shape, target, database))))
    return resolved
