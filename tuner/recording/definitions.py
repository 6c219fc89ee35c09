"""Turns the logs that the layer wrote into one definition file for each kernel."""

import json
import os
import re
import shlex
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tuner.definition.recorded import DATA_FOLDER, FORMAT, VERSION
from tuner.definition.sources import include_folders, read_source
from tuner.devices.discovery import local_devices
from tuner.files import write_atomically

_HASH = re.compile(rb"\b[0-9a-f]{32}\b")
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
    """The folder for the layer, which git ignores, without the logs of an earlier run."""
    write_atomically(folder / DATA_FOLDER / ".gitignore", b"*\n")
    for log in (folder / DATA_FOLDER).glob("*.log"):
        log.unlink()
    return folder / DATA_FOLDER


def write_definitions(folder: Path) -> list[Summary]:
    """The costliest first. A definition file or a source that is there may have been edited, and
    stays."""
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


def _write(folder: Path, summary: Summary) -> None:
    data, first = folder / DATA_FOLDER, next(iter(summary.launches.values()))
    source, options, start, device = (
        (data / first[name]).read_text(errors="replace")
        for name in ("source", "options", "folder", "device")
    )
    flags = [each for each in re.sub(r"(^|\s)-([DI])\s+", r" -\2", options).split() if each]
    with suppress(ValueError):  # a folder's name may be quoted
        flags = shlex.split(" ".join(flags)) if re.search(r"-I[\"']", " ".join(flags)) else flags
    headers = [Path(start, each) for each in (Path(), *include_folders(flags).values())]
    source = read_source(f"{source}\n", headers).partition("\n")[2]
    is_whole = not re.search(r"#\s*include\s+\w", source)  # or a macro names a header
    flags = [f for f in flags if f[:2] != "-I"] + [f"-I{each}" for each in headers if not is_whole]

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
