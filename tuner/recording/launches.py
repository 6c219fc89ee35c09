"""The file that holds a kernel's saved launches, and which of them stand for the others."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tuner.errors import InputError
from tuner.files import read_bytes

FORMAT = "opencl-tuner-recording"
VERSION = 2
FLOATS = {"half": "float16", "float": "float32", "double": "float64"}
INTEGERS = {
    f"{u}{name}": f"{u}int{8 << power}"
    for power, name in enumerate(("char", "short", "int", "long"))
    for u in ("", "u")
}
RecordedLaunch = Mapping[str, Any]
"""docs/reference/recordings.md describes its members."""
_MAX_BYTES = 1 << 31
_SIMILAR = 2
_MOST_TUNED = 4
_LEAST_SHARE = 0.02


def read_recording(file: Path) -> dict[str, Any]:
    """Version 1 lacks some members, and each of its launches stands for itself."""
    try:
        saved: dict[str, Any] = json.loads(read_bytes(file, _MAX_BYTES))
        if saved["format"] == FORMAT and saved["version"] > VERSION:
            raise InputError(f"{file} was written by a newer opencl-tuner; upgrade to read it")
        if saved["format"] == FORMAT and all(saved[n] for n in ("name", "entry", "launches")):
            for arg in (arg for launch in saved["launches"] for arg in launch["args"]):
                name = arg["type"].removesuffix(" restrict").rstrip("* ").split()[-1]
                arg.setdefault("element", name)
            saved["changed"] = changed_arguments(saved["launches"], saved.get("changed", []))
            return saved
    except (ValueError, LookupError, TypeError):
        pass
    raise InputError(f"{file} is damaged; delete it, and run tune record again")


def changed_arguments(launches: Sequence[RecordedLaunch], known: Sequence[int]) -> list[int]:
    """The indices of the values that differ between launches. The size comes after the last."""
    rows = ([*(arg.get("value") for arg in each["args"]), each["size"]] for each in launches)
    columns = enumerate(zip(*rows, strict=False))
    return sorted({*known, *(at for at, own in columns if own.count(own[0]) < len(own))})


def with_variants(launches: Sequence[RecordedLaunch]) -> Iterator[RecordedLaunch]:
    for launch in launches:
        yield from (launch, *launch.get("variants", ()))


def identity(launch: RecordedLaunch, *, floats: bool = False) -> str:
    """Equal for launches that differ only in their data, and without `floats` in those too."""
    values = [
        [arg.get(name) for name in ("value", "size", "region", "format")]
        for arg in launch["args"]
        if floats or arg["kind"] != "f"
    ]
    text = json.dumps([structure(launch), launch["size"], offset_of(launch), values])
    return hashlib.sha256(text.encode()).hexdigest()


def structure(launch: RecordedLaunch) -> list[Any]:
    """What must be equal for one winner to serve two launches."""
    args = [arg["value"] if arg["kind"] == "s" else arg.get("array") for arg in launch["args"]]
    return [len(launch["size"]), launch["group"], any(offset_of(launch)), args]


def is_similar(one: RecordedLaunch, other: RecordedLaunch) -> bool:
    if structure(one) != structure(other):
        return False
    ratios = [a / b for a, b in zip(one["size"], other["size"], strict=True)]
    return all(1 / _SIMILAR <= each <= _SIMILAR for each in (*ratios, math.prod(ratios)))


def offset_of(launch: RecordedLaunch) -> list[int]:
    return [*(launch["offset"] or ()), 0, 0, 0][:3]


def shape_of(launch: RecordedLaunch) -> dict[str, int]:
    sizes = dict(zip("xyz", (*launch["size"], 1, 1), strict=False))
    return sizes | {"launch": int(launch["launch"][:7], 16)}


def family(launches: Sequence[RecordedLaunch], leader: RecordedLaunch) -> list[RecordedLaunch]:
    """The launch, and those that it stands for."""
    return [each for each in launches if leader["launch"] in (each["launch"], each.get("like"))]


def usage(launches: Sequence[RecordedLaunch]) -> dict[str, tuple[int, float]]:
    """For each run of the program, how often it made these launches and how long they took."""
    runs: dict[str, tuple[int, float]] = {}
    for launch in launches:
        for run, (count, seconds) in launch.get("runs", {"0": (1, launch["seconds"])}).items():
            before = runs.get(run, (0, 0.0))
            runs[run] = before[0] + count, before[1] + seconds
    return runs


def representatives(launches: Sequence[RecordedLaunch]) -> list[RecordedLaunch]:
    """Those that are worth tuning: the few costliest of each run."""
    leaders, chosen = [each for each in launches if "like" not in each], set()
    for run, (_, total) in usage(launches).items():
        costs = [(usage(family(launches, each)).get(run), at) for at, each in enumerate(leaders)]
        ranked = sorted(((-own[1], at) for own, at in costs if own))[:_MOST_TUNED]
        chosen |= {at for seconds, at in ranked if -seconds >= _LEAST_SHARE * total}
    return [leaders[at] for at in sorted(chosen)] or leaders[:1]
