"""Reads what the layer logged during one run of a program."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class KernelLog:
    """One kernel's part in the run."""

    name: str
    counts: Counter[str] = field(default_factory=Counter)
    """By the saved launch that stands for them; the empty name has the others."""
    nanoseconds: Counter[str] = field(default_factory=Counter)
    saved: dict[str, dict[str, Any]] = field(default_factory=dict)
    changed: set[int] = field(default_factory=set)
    obstacles: set[str] = field(default_factory=set)
    kept: int = 0
    """How many of its launches the folder holds in the end."""


def log_lines(folder: Path) -> Iterator[dict[str, Any]]:
    for log in sorted(folder.glob("*.log")):
        with log.open("rb") as lines:
            for line in lines:
                with suppress(ValueError):  # the program may have died in the middle of it
                    yield json.loads(line)


def kernel_logs(folder: Path) -> list[KernelLog]:
    """The costliest first."""
    logs: dict[str, KernelLog] = {}
    for line in log_lines(folder):
        log = logs.setdefault(line["name"], KernelLog(line["name"]))
        if "args" in line:
            log.saved[line["launch"]] = line
            continue
        log.counts[line["launch"]] += 1
        log.nanoseconds[line["launch"]] += line["ns"]
        log.changed.update(line.get("changed", ()))
        log.obstacles |= {line["obstacle"], line.get("program", {}).get("obstacle", "")} - {""}
    return sorted(logs.values(), key=lambda log: -log.nanoseconds.total())


def as_bytes(text: str) -> bytes:
    """The layer writes each byte as one character."""
    return text.encode("latin-1")
