"""Gives a running program's CLBlast the stored winners."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path

import pyopencl as cl

from tuner.clblast.calls import library_of
from tuner.clblast.families import (
    FAMILIES,
    PRECISION_CODES,
    PREFIX,
    Family,
    Overrides,
    family_of,
    overrides_of,
)
from tuner.clblast.library import Library, library_hash, library_path
from tuner.devices.discovery import describe, select_device
from tuner.errors import InputError
from tuner.locations import database_path
from tuner.source.hashes import text_hash
from tuner.store.reader import Reader
from tuner.store.records import SHARED, Record, Variant

Winner = tuple[Record, Family, dict[str, int]]


def apply(
    device: int | str | cl.Device | None = None,
    *,
    db: str | os.PathLike[str] | None = None,
    library: str | os.PathLike[str] | None = None,
) -> dict[str, Overrides]:
    """Overrides CLBlast's parameters for the rest of the process; returns them, by precision.

    A winner that was verified in another build of the library is left out, with a warning.
    """
    handle = device if isinstance(device, cl.Device) else select_device(device).handle
    loaded, here = Library(library_path(library)), describe(handle).key
    usable = []
    for record in stored_records(database_path(db)):
        if record.key.device.key != here:
            continue
        if library_of(record.plan) != library_hash(library):
            warnings.warn(_stale(record), stacklevel=2)
        else:
            usable.append(record)
    applied = by_precision(usable)
    for precision, overrides in applied.items():
        loaded.override(handle, precision, overrides)
    return applied


def layer_settings(database: Path) -> dict[str, str]:
    """The environment from which cpp/layer/clblast.hpp overrides a program's library."""
    builds: dict[str, list[Record]] = {}
    for record in stored_records(database):
        if build := library_of(record.plan):
            builds.setdefault(build, []).append(record)
        else:
            warnings.warn(_stale(record), stacklevel=1)
    lines = [
        f"{build} {text_hash(record.key.device.key)} {family.title} "
        f"{PRECISION_CODES[record.key.precision]} "
        + " ".join(f"{name} {value}" for name, value in values.items())
        for build, records in builds.items()
        for record, family, values in winners(records)
    ]
    return {"TUNER_CLBLAST_OVERRIDES": "\n".join(lines)}


def stored_records(database: Path) -> list[Record]:
    with Reader(database) as reader:
        return [r for name in reader.kernels() if family_of(name) for r in reader.records(name)]


def by_precision(records: Iterable[Record]) -> dict[str, Overrides]:
    """What one device's records set together."""
    settings: dict[str, Overrides] = {}
    for record, family, values in winners(records):
        settings.setdefault(record.key.precision, {})[family.name] = values
    return settings


def _stale(record: Record) -> str:
    return (
        f"{record.key.kernel} was tuned in another build of CLBlast, or by an older opencl-tuner; "
        "tune it again"
    )


def winners(records: Iterable[Record]) -> list[Winner]:
    """One for each device, precision and family, but none where the stock setting won.

    Several records may set one family. The best was tuned on top of the settings that are chosen
    for the other families; the next best was tuned together with xgemm; the last was tuned alone.
    """
    # A winner for cold caches counts only where its kernel has no other.
    shared = [r for r in records if family_of(r.key.kernel) and r.key.is_shared]
    preferred = {
        (r.key.device.key, r.key.precision, r.key.kernel): r
        for variant in (Variant("shared", "cold"), SHARED)
        for r in shared
        if r.key.variant == variant
    }
    chosen: dict[tuple[str, str, str], Winner] = {}
    later = []
    for (device, precision, kernel), record in preferred.items():
        own = FAMILIES[kernel.removeprefix(PREFIX)]
        try:
            overrides = overrides_of(own, record.params)
        except (KeyError, ValueError) as error:
            raise InputError(
                f"the record of {kernel} is no setting of CLBlast's ({error}); tune it again"
            ) from error
        if not library_of(record.plan):
            raise InputError(_stale(record))
        before = {(device, precision, n): overrides.pop(n) for n in own.after if n in overrides}
        for name, values in overrides.items():
            place, winner = (device, precision, name), (record, FAMILIES[name], values)
            if place not in chosen or name != own.name:
                chosen[place] = winner
            if before:
                later.append((before, place, winner))
    for before, place, winner in later:
        if all(each in chosen and chosen[each][2] == values for each, values in before.items()):
            chosen[place] = winner
    return [chosen[place] for place in sorted(chosen)]
