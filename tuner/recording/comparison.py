"""Sums up the log of `tune apply --compare`."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from tuner.recording.logs import log_lines


@dataclass
class Compared:
    """The launches of one kernel. Times are in nanoseconds."""

    name: str
    launches: int = 0
    compared: int = 0
    differing: int = 0
    own: int = 0
    """Of all its launches."""
    replaced: int = 0
    """The part of `own` that has winners."""
    applied: int = 0
    """The part of `replaced` whose winners are loaded with the program."""
    winners: int = 0
    causes: Counter[str] = field(default_factory=Counter)
    """Why launches were not compared."""


@dataclass
class Comparison:
    kernels: list[Compared]
    """The costliest first."""
    differences: list[str]
    has_fault: bool
    """Whether a winner with no tolerance differed, although the kernel repeats its own results."""


def read_comparison(folder: Path) -> Comparison:
    kernels, differences, has_fault = dict[str, Compared](), [], False
    for line in log_lines(folder):
        kernel = kernels.setdefault(line["name"], Compared(line["name"]))
        kernel.launches += 1
        kernel.own += line["ns" if "obstacle" in line else "own_ns"]
        if "obstacle" in line:
            kernel.causes[line["obstacle"]] += 1
            continue
        kernel.compared += 1
        kernel.replaced += line["own_ns"]
        kernel.applied += line["own_ns"] if line["pays"] else 0
        kernel.winners += line["winner_ns"]
        kernel.differing += bool(line["differences"])
        has_fault |= bool(line["differences"] and line["repeats"] and line["is_exact"])
        size = " x ".join(map(str, line["size"]))
        differences += [
            f"{kernel.name}, launch {kernel.launches} of size {size}: "
            f"{each['count']:,} of the {each['bytes']:,} bytes of {each['argument']} differ, from "
            f"byte {each['first']:,} on" + ("" if line["repeats"] else "; so do the kernel's own")
            for each in line["differences"]
        ]
    return Comparison(sorted(kernels.values(), key=lambda k: -k.own), differences, has_fault)
