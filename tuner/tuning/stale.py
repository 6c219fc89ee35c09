"""Finds the stale records that can be raced again on a device."""

from pathlib import Path

from tuner.definition.demand import Demand
from tuner.definition.space import Space
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.runtime.definitions import find_definition
from tuner.runtime.listing import Listing
from tuner.tuning.job import Effort, check_feasible

REFRESH = Effort(search=False)


def stale_spaces(listing: Listing, device: Device, path: Path) -> tuple[list[Space], list[str]]:
    """Their spaces, and the reason for each that is left out."""
    spaces, left_out = [], []
    for record, is_stale in zip(listing.records, listing.stale(), strict=True):
        key = record.key
        if not is_stale or key.device.key != device.key:
            continue
        try:
            if (demand := Demand.of_variant(key.variant)) is None:
                raise InputError(f"a {key.variant} record needs the command that made it")
            kernel = find_definition(key.kernel, path)
            space = Space(kernel, kernel.shape(key.shape, key.precision), device).under(demand)
            check_feasible(space)
            spaces.append(space)
        except InputError as error:
            left_out.append(f"{key.kernel}: {error}")
    return spaces, left_out
