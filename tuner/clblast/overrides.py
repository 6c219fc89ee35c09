"""Gives a running program's CLBlast the stored winners."""

import os
import warnings
from collections.abc import Iterable

import pyopencl as cl

from tuner.clblast.calls import library_of
from tuner.clblast.families import FAMILIES, Family, Overrides, family_of, overrides_of
from tuner.clblast.library import Library, library_hash, library_path
from tuner.devices.discovery import describe, select_device
from tuner.errors import InputError
from tuner.locations import database_path
from tuner.store.reader import Reader
from tuner.store.records import SHARED, Record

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
    with Reader(database_path(db)) as reader:
        stored = [r for name in reader.kernels() if family_of(name) for r in reader.records(name)]
    usable = []
    for record in (record for record in stored if record.key.device.key == here):
        if library_of(record.plan.steps[0].source) == library_hash(library):
            usable.append(record)
        else:
            message = f"{record.key.kernel} was tuned in another build of CLBlast; tune it again"
            warnings.warn(message, stacklevel=2)
    applied: dict[str, Overrides] = {}
    for record, family, values in winners(usable):
        applied.setdefault(record.key.precision, {})[family.name] = values
    for precision, overrides in applied.items():
        loaded.override(handle, precision, overrides)
    return applied


def winners(records: Iterable[Record]) -> list[Winner]:
    """One for each device, precision and family, but none where the stock setting won.

    What was tuned together with xgemm's setting comes before what was tuned alone.
    """
    chosen: dict[tuple[str, str, str], Winner] = {}
    for record in records:
        key, own = record.key, family_of(record.key.kernel)
        if own is None or key.variant != SHARED:
            continue
        try:
            overrides = overrides_of(own, record.params)
        except (KeyError, ValueError) as error:
            raise InputError(
                f"the record of {key.kernel} is no setting of CLBlast's ({error}); tune it again"
            ) from error
        for name, values in overrides.items():
            place = key.device.key, key.precision, name
            if place not in chosen or name != own.name:
                chosen[place] = record, FAMILIES[name], values
    return [chosen[place] for place in sorted(chosen)]
