"""Which records are stale. Finding out means planning each, so a large database's are remembered.

A verdict is filed under all that it depends on: the record, the device and the text of every
file that makes a built-in plan. A user's definition may read anything, so it is always asked.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache

from tuner.definition.registry import is_self_contained
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.files import write_atomically
from tuner.locations import PACKAGE, bundled, cache_folder
from tuner.runtime.definitions import definition_at_hand, is_stale
from tuner.store.reader import StoredKernel
from tuner.store.records import Record

WORTH_REMEMBERING = 500


def judged(
    records: Iterable[Record],
    kernels: Mapping[str, StoredKernel],
    devices: Mapping[str, Device],
    *,
    remember: bool = False,
) -> Iterator[tuple[Record, bool]]:
    """Each record, and whether it is stale. `devices` holds each device as it is now."""
    definition = cache(lambda name: definition_at_hand(name, kernels[name]))
    file, known, seen = cache_folder() / "stale.json", dict[str, bool](), dict[str, bool]()
    contexts: dict[str, str] = {}
    if remember:
        with suppress(OSError, ValueError, TypeError):
            known = dict(json.loads(file.read_bytes()))
        code = _code_digest()
        contexts = {key: _digest((code, device)) for key, device in devices.items()}
    for record in records:
        key, name = record.key, ""
        if remember and not kernels[key.kernel].location and is_self_contained(key.kernel):
            problem = key.kernel, key.precision, key.shape, key.device.driver
            name = _digest((contexts[key.device.key], problem, record.params, record.plan_hash))
        stale = known.get(name)
        if stale is None:
            stale = is_stale(record, definition(key.kernel), devices[key.device.key])
        if name:
            seen[name] = stale
        yield record, stale
    if seen.keys() - known.keys():
        with suppress(InputError):  # the cache is read-only
            write_atomically(file, json.dumps(seen))


def _code_digest() -> str:
    files = list(bundled("kernels").rglob("*.*"))
    for folder in (
        bundled("search_spaces"),
        *(PACKAGE / n for n in ("definition", "devices", "runtime", "source")),
    ):
        files += folder.rglob("*.py")
    return _digest([(file.name, file.read_bytes()) for file in sorted(files) if file.is_file()])


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]
