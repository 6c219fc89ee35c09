"""python -m benchmarks.selectors DATABASE: renews the shipped selectors of its devices.

With --budget, it first tunes shapes/selectors.csv into DATABASE, and the default shapes of the
kernels that the file lacks.
"""

import argparse
import csv
import json
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import tuner
from benchmarks.output import exit_code
from tuner.definition import Kernel
from tuner.definition.registry import builtin_kernels
from tuner.definition.shape import canonical_json
from tuner.devices.device import IDENTITY
from tuner.devices.discovery import select_device
from tuner.runtime.fitting import UnfitError, borrow
from tuner.runtime.shipped import shipped_folder
from tuner.selection.fitting import Measured, Outcome, fit
from tuner.selection.selector import DEVICE
from tuner.store.reader import Reader
from tuner.store.selectors import Evidence

SHAPES = Path(__file__).with_name("shapes") / "selectors.csv"
# These trees serve shapes far from the tuned ones, where a cut for a small gain is a risk.
_WORTH_A_CUT = 0.4


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", type=Path)
    parser.add_argument("--budget", type=float, help="seconds for each shape")
    arguments = parser.parse_args()
    os.environ["TUNER_SHIPPED"] = "0"
    for kernel in (each for each in builtin_kernels() if each.any_shape and not each.one_setting):
        if arguments.budget:
            _tune(kernel, arguments.database, arguments.budget)
        file = shipped_folder() / f"{kernel.name}.json"
        old = json.loads(file.read_bytes()) if file.exists() else []
        listed = (*old, *_fitted(kernel, arguments.database))
        if found := {(each["precision"], canonical_json(each["device"])): each for each in listed}:
            file.write_text(f"[{','.join(_written(found[key]) for key in sorted(found))}]\n")
    return 0


def _tune(kernel: Kernel, database: Path, budget: float) -> None:
    groups: dict[tuple[str, bool], list[str]] = {}
    for row in csv.DictReader(SHAPES.read_text().splitlines()):
        if (row["kernel"], row["device"]) == (kernel.name, select_device().description.type):
            for precision in row["precisions"].split():
                groups.setdefault((precision, bool(row["constraint"])), []).append(row["shape"])
    for (precision, portable), shapes in (groups or {(kernel.precisions[0], False): []}).items():
        tuner.tune_kernel(
            kernel, shapes, precision=precision, portable=portable, db=database, budget=budget
        )


def _fitted(kernel: Kernel, database: Path) -> Iterator[dict[str, Any]]:
    with Reader(database) as reader:
        keys = (each.key for each in reader.records(kernel.name))
        for precision, device in dict.fromkeys((key.precision, key.device) for key in keys):
            evidence = Evidence(reader, kernel.name, precision)
            searches = evidence.searches(device, DEVICE, wanted=evidence.usual)
            searches = [_as_adapted(each, searches, kernel, precision) for each in searches]
            if selector := fit(searches, kernel.fields, DEVICE, False, _WORTH_A_CUT):
                identity = {name: getattr(device, name) for name in (*IDENTITY, "type")}
                yield {"precision": precision, "device": identity, **selector.to_json()}


def _as_adapted(
    search: Measured, searches: Sequence[Measured], kernel: Kernel, precision: str
) -> Measured:
    """Each other shape's winner gets the time of what a lookup would make of it here."""
    shape, outcomes = kernel.shape(search.shape, precision), dict(search.outcomes)
    for winner in (each.winner for each in searches if each.winner and each is not search):
        with suppress(UnfitError):
            params, _ = borrow(kernel, winner.params, shape, search.device, repair=True)
            known = search.outcomes.get(canonical_json(params))
            if known and search.winner and winner.params != search.winner.params:
                outcomes[canonical_json(winner.params)] = Outcome(winner.params, known.loss)
    return replace(search, outcomes=outcomes)


def _written(selector: dict[str, Any]) -> str:
    """A line for each candidate and each node, for short diffs."""
    members = (
        f'"{name}": [\n ' + ",\n ".join(map(json.dumps, value)) + "]"
        if isinstance(value, list)
        else f'"{name}": {json.dumps(value)}'
        for name, value in selector.items()
    )
    return "{\n" + ",\n".join(members) + "}"


if __name__ == "__main__":
    sys.exit(exit_code(main))
