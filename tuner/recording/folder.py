"""Adds a run of a program to a folder, which has one definition for each kernel."""

import json
import os
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tuner.devices.discovery import local_devices
from tuner.errors import InputError, TunerError
from tuner.files import write_atomically
from tuner.recording.arrays import DATA_FOLDER, data_names, is_written
from tuner.recording.launches import (
    FORMAT,
    VERSION,
    changed_arguments,
    family,
    identity,
    is_similar,
    read_recording,
    with_variants,
)
from tuner.recording.logs import KernelLog, kernel_logs
from tuner.recording.signatures import Declared, signatures, typed_arguments
from tuner.recording.sources import UnrecordableError, source_and_options
from tuner.source.functions import outline_of
from tuner.source.hashes import code_hash
from tuner.source.macros import defined_value

_HASH = re.compile(rb"\b[0-9a-f]{32}\b")
_MOST_ALIKE = 4
_MOST_LISTED_MACROS = 24
_DEFINITION = '''"""{entry}, as a program launched it. See the manual's page on recording."""

from pathlib import Path

from tuner.definition import from_recording

KERNEL = from_recording(
    Path(__file__).with_suffix(".json"),
    # params={{"TILE": [8, 16, 32]}},
    # grid=lambda p, s: ((s.x, s.y), (p.TILE, p.TILE)),
    # tolerance=1e-5,
    # any_shape=True,
)
'''
Launch = dict[str, Any]


@contextmanager
def new_run(folder: Path) -> Iterator[Path]:
    """A folder for the layer's files. It is locked while the program runs."""
    data = folder / DATA_FOLDER
    write_atomically(data / ".gitignore", b"*\n")
    with _locked(data):
        run = Path(tempfile.mkdtemp(prefix="run-", dir=data))
        held = _lock(run)
    try:
        yield run
    finally:
        os.close(held)


def add_run(folder: Path, run: Path) -> list[KernelLog]:
    """Also adds the runs of commands that were killed. Existing .py and .cl files stay."""
    data = folder / DATA_FOLDER
    with _locked(data):
        for other in sorted(set(data.glob("run-*")) - {run}):
            with suppress(BlockingIOError), _locked(other, waits=False):
                _add(folder, other)
        logs = _add(folder, run)
        used = {name for file in folder.glob("*.json") for name in _HASH.findall(file.read_bytes())}
        for file in data.iterdir():
            if _HASH.fullmatch(name := os.fsencode(file.name)) and name not in used:
                file.unlink()
    return logs


def recordings_in(folder: Path) -> Iterator[dict[str, Any]]:
    for file in sorted(folder.glob("*.json")):
        with suppress(InputError):
            yield read_recording(file)


def recorded_device(folder: Path) -> int | None:
    """The index of the device on which most of the folder's kernels ran, if this machine has it."""
    keys = Counter(each.get("device") for each in recordings_in(folder))
    present = [each.description.key for each in local_devices()]
    return next((present.index(key) for key, _ in keys.most_common() if key in present), None)


def _lock(folder: Path, *, waits: bool = True) -> int:
    import fcntl  # Windows lacks it, and can still tune a folder

    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
    except OSError:
        os.close(handle)
        raise
    return handle


@contextmanager
def _locked(folder: Path, *, waits: bool = True) -> Iterator[None]:
    handle = _lock(folder, waits=waits)
    try:
        yield
    finally:
        os.close(handle)


def _add(folder: Path, run: Path) -> list[KernelLog]:
    logs, programs, data = kernel_logs(run), dict[str, list[KernelLog]](), run.parent
    for file in run.iterdir():
        if _HASH.fullmatch(os.fsencode(file.name)):
            file.replace(data / file.name)
    for log in (each for each in logs if each.saved):
        programs.setdefault(log.name.rpartition("_")[2], []).append(log)
    launches = (each for saved in recordings_in(folder) for each in saved["launches"])
    number = 1 + max((int(n) for each in launches for n in each.get("runs", ())), default=0)
    for own in programs.values():
        firsts = [next(iter(log.saved.values())) for log in own]
        with _noting_obstacles(own):
            source, options = source_and_options(firsts[0]["program"])
            entries = [first["entry"] for first in firsts]
            declared = signatures(source, options, entries, firsts[0]["device"])
            for log, first in zip(own, firsts, strict=True):
                head = {"name": log.name, "entry": first["entry"], "device": first["device"]}
                with _noting_obstacles([log]):
                    new = _typed_launches(log, declared[first["entry"]], data, str(number))
                    _write(folder, head | {"options": options}, source, new, log)
    shutil.rmtree(run)
    return logs


@contextmanager
def _noting_obstacles(logs: Sequence[KernelLog]) -> Iterator[None]:
    try:
        yield
    except TunerError as error:
        for log in logs:
            log.obstacles.add(str(error))


def _typed_launches(
    log: KernelLog, signature: Sequence[Declared], data: Path, number: str
) -> list[Launch]:
    launches = []
    for name, line in log.saved.items():
        with _noting_obstacles([log]):
            launch = {key: line[key] for key in ("size", "group", "offset")}
            launch["args"] = args = typed_arguments(line["args"], signature, data)
            for arg, given in zip(args, line["args"], strict=True):
                if given.get("overlaps") and "array" in arg and is_written(launch, arg["array"]):
                    raise UnrecordableError("it writes to memory that two of its arguments overlap")
            used = {number: [log.counts[name], log.nanoseconds[name] / 1e9]}
            launches.append({"launch": identity(launch), **launch, "runs": used})
    return launches


def _write(folder: Path, head: Launch, source: str, new: list[Launch], log: KernelLog) -> None:
    file, data = folder / f"{log.name}.json", folder / DATA_FOLDER
    earlier = read_recording(file) if file.exists() else {"launches": [], "changed": []}
    changed = changed_arguments([*earlier["launches"], *new], [*earlier["changed"], *log.changed])
    # Git ignores the data, so a checkout may lack it.
    launches = [
        each
        for each in earlier["launches"]
        if all((data / name).is_file() for name in data_names(with_variants([each])))
    ]
    for launch in launches:
        if not any(each["launch"] == launch.get("like") for each in launches):
            launch.pop("like", None)
    for launch in _costliest_first(new):
        _merge(launches, launch)
    if not launches:
        return
    for launch in (each for each in launches if "runs" in each):
        launch["seconds"] = max(seconds for _, seconds in launch["runs"].values())
    document = {"format": FORMAT, "version": VERSION, **head, "code": code_hash(source)}
    document |= {"changed": changed, "launches": launches}
    write_atomically(file, f"{json.dumps(document, indent=1)}\n")
    for suffix, text in ((".cl", source), (".py", _definition(source, head))):
        if not file.with_suffix(suffix).exists():
            write_atomically(file.with_suffix(suffix), text)
    log.kept = len(launches)


def _costliest_first(launches: list[Launch]) -> list[Launch]:
    """Of those that differ only in floats, the earliest still comes first."""
    seconds = Counter[str]()
    for launch in launches:
        seconds[launch["launch"]] += sum(each for _, each in launch["runs"].values())
    return sorted(launches, key=lambda launch: -seconds[launch["launch"]])


def _merge(launches: list[Launch], new: Launch) -> None:
    """A launch that is known keeps its data, so that its trials still count."""
    known = next((each for each in launches if identity(each) == new["launch"]), None)
    leader = next((each for each in launches if "like" not in each and is_similar(each, new)), None)
    if known:
        if (own := identity(new, floats=True)) != identity(known, floats=True):
            variant = new | {"launch": own, "runs": {}}
            known.setdefault("variants", [variant])
    elif not leader or len(family(launches, leader)) <= _MOST_ALIKE:
        launches.append(new | {"like": leader["launch"]} if leader else new)
        return
    runs = (known or leader or {}).setdefault("runs", {})
    for run, added in new["runs"].items():
        runs[run] = [a + b for a, b in zip(runs.get(run, (0, 0)), added, strict=True)]


def _definition(source: str, head: Mapping[str, Any]) -> str:
    outline = outline_of(source, tuple(head["options"]))
    tested = re.findall(r"^[ \t]*#[ \t]*(?:el)?if\b(.*)", outline.code, re.MULTILINE)
    words = outline.reached_from(head["entry"]) | set(re.findall(r"\w+", " ".join(tested)))
    names = dict.fromkeys(name for name, _ in outline.macros if name in words)
    values = {name: defined_value(source, head["options"], name) or "" for name in names}
    numbers = [(name, int(text)) for name, text in values.items() if re.fullmatch(r"[0-9]+", text)]
    lines = [
        f'#     "{name}": {sorted({n, 2 * n or 1, n // 2 or n})},  # the program has {n}\n'
        for name, n in numbers[:_MOST_LISTED_MACROS]
    ]
    listed = "\n# Macros of this kernel that could go into params:\n" + "".join(lines)
    return _DEFINITION.format(entry=head["entry"]) + (listed if lines else "")
