"""The command that brings stale records up to date."""

import itertools

from tuner.cli.options import (
    DbOption,
    DeviceOption,
    JsonOption,
    KernelFilter,
    TimeoutOption,
    read_seconds,
)
from tuner.cli.progress import note
from tuner.cli.tuning import tune_each
from tuner.cli.tuning_output import finish


def refresh(
    kernel: KernelFilter = None,
    device: DeviceOption = None,
    timeout: TimeoutOption = "30s",
    db: DbOption = None,
    as_json: JsonOption = False,
) -> None:
    """Race stale winners against old rivals and the default."""
    from tuner.devices.discovery import select_device
    from tuner.locations import database_path
    from tuner.measure.opencl import Limits
    from tuner.runtime.listing import read_listing
    from tuner.tuning.session import Session
    from tuner.tuning.stale import REFRESH, stale_spaces

    limits = Limits.from_timeout(read_seconds(timeout, "--timeout"))
    path, target = database_path(db), select_device(device)
    spaces, left_out = stale_spaces(read_listing(path, kernel), target.description, path)
    for reason in left_out:
        note(f"left out: {reason}")
    if not spaces:
        note(f"nothing to refresh for {target.description.label}")
        finish([], [], as_json)
        return
    with Session(target, spaces, limits, path) as session:
        outcome = tune_each(session, spaces, itertools.repeat(REFRESH))
    finish(*outcome, as_json)
