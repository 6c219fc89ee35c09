"""A database's trials by problem, chosen as `tune show` chooses records."""

from collections.abc import Iterator
from pathlib import Path

from tuner.runtime.selection import chosen_devices, chosen_kernel
from tuner.store.reader import Reader
from tuner.store.records import Key, Trial


def stored_trials(
    path: Path, kernel: str | None, device: str | None, variant: str | None = None
) -> Iterator[tuple[Key, list[Trial]]]:
    with Reader(path) as reader:
        name = chosen_kernel(kernel, reader.kernels())
        keys, devices = reader.tried(name, variant), reader.devices()
    wanted = chosen_devices(device if keys else None, devices)
    for key in keys:
        if key.device.key in wanted:
            with Reader(path) as reader:  # briefly, as a reader holds writers up
                trials = reader.trials(key)
            if trials:
                yield key, trials
