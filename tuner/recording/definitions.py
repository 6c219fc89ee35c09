"""Turns the logs that the layer wrote into one definition file for each kernel."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tuner.devices.discovery import local_devices
from tuner.files import decode_text, write_atomically
from tuner.recording.arrays import DATA_FOLDER
from tuner.recording.kernel import FORMAT, VERSION
from tuner.source.includes import written_out
from tuner.source.rewriting import may_have_variables

_HASH = re.compile(rb"\b[0-9a-f]{32}\b")
_INCLUDE_OPTION = re.compile(r"""(?<!\S)(?:-I\s*(?:"[^"]*"|'[^']*'|\S)+|"-I[^"]*")""")
_DEFINITION = '''"""{entry}, as a program launched it. See the manual's page on recording."""

from pathlib import Path

from tuner.definition import from_recording

KERNEL = from_recording(
    Path(__file__).with_suffix(".json"),
    # params={{"TILE": [8, 16, 32]}},
    # grid=lambda p, s: ((s.x, s.y), (p.TILE, p.TILE)),
    # tolerance=1e-5,
)
'''


@dataclass
class Summary:
    """One kernel's part in a run of the program."""

    name: str
    count: int = 0
    nanoseconds: Counter[str] = field(default_factory=Counter)
    """For each distinct launch."""
    launches: dict[str, dict[str, Any]] = field(default_factory=dict)
    obstacles: set[str] = field(default_factory=set)


def open_folder(folder: Path) -> Path:
    """Makes the layer's data folder, which git ignores, and removes an earlier run's logs."""
    write_atomically(folder / DATA_FOLDER / ".gitignore", b"*\n")
    for log in (folder / DATA_FOLDER).glob("*.log"):
        log.unlink()
    return folder / DATA_FOLDER


def write_definitions(folder: Path) -> list[Summary]:
    """Returns the costliest first. Existing .py and .cl files stay, as they may be edited."""
    data, summaries = folder / DATA_FOLDER, defaultdict[str, Summary](lambda: Summary(""))
    for log in data.glob("*.log"):
        with log.open("rb") as lines:
            for line in lines:
                with suppress(ValueError):  # the program may have died in the middle of it
                    entry = json.loads(line)
                    _add(summaries[entry["name"]], entry)
        log.unlink()
    for summary in summaries.values():
        if summary.launches:
            _write(folder, summary)
    _remove_unused(folder)
    return sorted(summaries.values(), key=lambda summary: -summary.nanoseconds.total())


def recorded_device(folder: Path) -> int | None:
    """The index of the device on which most of the folder's kernels ran, if this machine has it."""
    keys = Counter[str]()
    for file in folder.glob("*.json"):
        with suppress(ValueError, LookupError, TypeError):
            keys[json.loads(file.read_bytes())["device"]] += 1
    present = [each.description.key for each in local_devices()]
    return next((present.index(key) for key, _ in keys.most_common() if key in present), None)


def _remove_unused(folder: Path) -> None:
    """So that recording again and again does not fill the disk."""
    used = {name for file in folder.glob("*.json") for name in _HASH.findall(file.read_bytes())}
    for file in (folder / DATA_FOLDER).iterdir():
        if _HASH.fullmatch(name := os.fsencode(file.name)) and name not in used:
            file.unlink()


def _add(summary: Summary, entry: dict[str, Any]) -> None:
    summary.name = entry["name"]
    if "args" in entry:
        summary.launches.setdefault(entry["launch"], entry)
        return
    summary.count += 1
    summary.nanoseconds[entry["launch"]] += entry["ns"]
    summary.obstacles |= {entry["obstacle"]} - {""}


def _with_headers(data: Path, launch: Mapping[str, Any]) -> str:
    """The program may have changed or removed its headers since, so the layer's copies count."""
    folders, headers = (
        os.fsdecode((data / launch[name]).read_bytes()).split("\0")[:-1]
        for name in ("folders", "headers")
    )
    with TemporaryDirectory() as root:
        for folder in folders:
            Path(root + os.path.normpath(folder)).mkdir(parents=True, exist_ok=True)
        for name, _, path in (each.partition("/") for each in headers):
            write_atomically(Path(root, path), (data / name).read_bytes())
        source = decode_text((data / launch["source"]).read_bytes())
        return written_out(source, [Path(root + os.path.normpath(each)) for each in folders])


def _write(folder: Path, summary: Summary) -> None:
    data, first = folder / DATA_FOLDER, next(iter(summary.launches.values()))
    options, device = ((data / first[n]).read_text(errors="replace") for n in ("options", "device"))
    source = _with_headers(data, first)
    flags = re.sub(r"(^|\s)-D\s+", " -D", _INCLUDE_OPTION.sub(" ", options)).split()
    if may_have_variables(source, flags):  # a winner is a program of its own, with its own copies
        summary.launches.clear()
        summary.obstacles.add("its program has global variables")
        return

    launches = []
    for name, launch in summary.launches.items():
        for arg in (arg for arg in launch["args"] if "before" in arg):
            arg["bytes"] = (data / arg["before"]).stat().st_size
        kept = {key: launch[key] for key in ("launch", "size", "group", "offset", "args")}
        launches.append(kept | {"seconds": summary.nanoseconds[name] / 1e9})
    head = {"format": FORMAT, "version": VERSION, "name": summary.name, "entry": first["entry"]}
    document = json.dumps(
        head | {"device": device, "options": flags, "launches": launches}, indent=1
    )
    write_atomically(folder / f"{summary.name}.json", f"{document}\n".encode())
    for suffix, text in ((".cl", source), (".py", _DEFINITION.format(entry=first["entry"]))):
        if not (path := folder / f"{summary.name}{suffix}").exists():
            write_atomically(path, text.encode())
