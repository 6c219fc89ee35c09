"""Remembers which of a large database's records are stale: finding out means planning each one.

A verdict is filed under all that it depends on: the record, the device and the text of every
file that makes a built-in plan. A user's definition may read anything, so it is always asked.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress

from tuner.definition.registry import is_self_contained
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.files import write_atomically
from tuner.locations import PACKAGE, bundled, cache_folder
from tuner.runtime.definitions import stale_flags
from tuner.store.reader import StoredKernel
from tuner.store.records import Record

WORTH_REMEMBERING = 500


def remembered_stale_flags(
    records: Sequence[Record], kernels: Mapping[str, StoredKernel], devices: Mapping[str, Device]
) -> list[bool]:
    if len(records) < WORTH_REMEMBERING:
        return stale_flags(records, kernels, devices)
    code, file = _code_digest(), cache_folder() / "stale.json"
    known: dict[str, bool] = {}
    with suppress(OSError, ValueError, TypeError):
        known = dict(json.loads(file.read_bytes()))
    contexts = {key: _digest((code, device)) for key, device in devices.items()}
    names = [_name(record, contexts[record.key.device.key]) for record in records]
    new = {
        name: record
        for name, record in zip(names, records, strict=True)
        if name not in known
        or kernels[record.key.kernel].location
        or not is_self_contained(record.key.kernel)
    }
    if new:
        known |= zip(new, stale_flags(list(new.values()), kernels, devices), strict=True)
        with suppress(InputError):  # the cache is read-only
            write_atomically(file, json.dumps({name: known[name] for name in names}))
    return [known[name] for name in names]


def _name(record: Record, context: str) -> str:
    key = record.key
    problem = key.kernel, key.precision, key.shape, key.device.driver
    return _digest((context, problem, record.params, record.plan_hash))


def _code_digest() -> str:
    files = list(bundled("kernels").rglob("*.*"))
    for folder in (
        bundled("search_spaces"),
        *(PACKAGE / n for n in ("definition", "devices", "runtime")),
    ):
        files += folder.rglob("*.py")
    return _digest([(file.name, file.read_bytes()) for file in sorted(files) if file.is_file()])


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]
