"""python -m benchmarks.wide: every function of `tuner.ops` beside its fastest peer.

It tunes the rows of shapes/wide.csv from nothing, and times them. Their results replace those of
the same rows in the result file. Starts and cost models are fitted only on the half marked so.
"""

import argparse
import csv
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyopencl as cl

from benchmarks import vendor
from benchmarks.cases import Case, ours, plain_problem
from benchmarks.contest import CPU_PACE, GPU_PACE, compete, noting
from benchmarks.cpp_call import compile_program, cpp_contender
from benchmarks.harness import entrants, keep_database, library_versions, start_from_nothing, tune
from benchmarks.output import device_json, exit_code, result_path, write_result
from benchmarks.peers import peers
from benchmarks.tables.results import OURS, Report
from benchmarks.tables.wide import worst_first
from tuner.definition import Kernel, Shape
from tuner.definition.constraints import Constraints
from tuner.definition.problem import Problem
from tuner.definition.registry import find_kernel
from tuner.devices.discovery import select_device
from tuner.errors import InputError
from tuner.store.records import Variant

_SHAPES = Path(__file__).with_name("shapes") / "wide.csv"


@dataclass(frozen=True)
class Row:
    kind: str
    name: str
    half: str
    kernel: Kernel
    shape: Shape
    settings: dict[str, Any]
    """`portable` and `max_error`, where they are given."""
    has_ways: bool
    """Whether ordinary calls, NumPy arrays and C++ are timed too."""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="REGEX", help="of a row's kind and name")
    parser.add_argument("--half", choices=("kept", "fitted", "both"), default="kept")
    parser.add_argument("--shapes", type=Path, default=_SHAPES, help="another file of such rows")
    parser.add_argument("--device", default=os.environ.get("TUNER_DEVICE", "0"))
    parser.add_argument("--budget", default="10s", help="tuning time for each row")
    parser.add_argument("--output", type=Path, help="default: results/wide-DEVICE.json")
    parser.add_argument("--keep-db", type=Path, help="copy the tuned database to this file")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tuner-benchmark-") as folder:
        start_from_nothing(Path(folder))
        measured = _benchmark(arguments, Path(folder))
    print(worst_first(measured))
    wrong = [row["name"] for row in measured if not row["timings"][OURS]["correct"]]
    print(*(f"WRONG: {name}\n" for name in wrong), sep="", end="")
    return 1 if wrong else 0


def _benchmark(arguments: argparse.Namespace, folder: Path) -> list[Report]:
    local = select_device(arguments.device)
    device = local.description
    rows = list(_read_rows(arguments, "cpu" if device.is_cpu else "gpu"))
    if not rows:
        raise InputError(f"no row of {arguments.shapes} fits; change --only or --half")
    problems: Iterable[Problem] = (plain_problem(row.kernel, row.shape) for row in rows)
    with ThreadPoolExecutor(1 if device.is_cpu else 2) as pool:
        tuning = pool.submit(_tuned, rows, arguments, folder)
        if any(row.has_ways for row in rows):
            pool.submit(compile_program, folder)  # a failure is noted where the program is needed
        if not device.is_cpu:  # there, this work would disturb the timings
            with noting("torch", {}):  # it fails again, and is noted, where it is needed
                vendor.import_torch(device)
            problems = list(problems)
        tuned = tuning.result()
    if arguments.keep_db:
        keep_database(arguments.keep_db)
    context = cl.Context([local.handle])  # named, since Intel's queues do not keep theirs alive
    queue, output = cl.CommandQueue(context), arguments.output or result_path("wide", device.name)
    measured, stored = [], {}
    with suppress(FileNotFoundError):
        stored = {(row["kind"], row["name"]): row for row in json.loads(output.read_text())["rows"]}
    for row, problem, result in zip(rows, problems, tuned, strict=True):
        case = Case(row.kernel, row.shape, problem, device, queue)
        measured.append(
            _measured(row, case, folder) | {"budget": arguments.budget, "tuning": result}
        )
        stored[row.kind, row.name] = measured[-1]
        report = {"device": device_json(device), "versions": library_versions()}
        write_result(output, report | {"rows": list(stored.values())})
    return measured


def _read_rows(arguments: argparse.Namespace, device: str) -> Iterator[Row]:
    for cells in csv.DictReader(arguments.shapes.read_text().splitlines()):
        is_wanted = re.search(arguments.only, f"{cells['kind']}: {cells['name']}")
        if is_wanted and cells["device"] == device and arguments.half in (cells["half"], "both"):
            kernel = find_kernel(cells["kernel"])
            shape = kernel.shape(",".join(cells["shape"].split()), cells["precision"])
            pairs = (word.split("=") for word in cells["options"].split())
            settings = {name: json.loads(value) for name, value in pairs}
            has_ways = bool(settings.pop("ways", 0))
            yield Row(
                cells["kind"], cells["name"], cells["half"], kernel, shape, settings, has_ways
            )


def _tuned(rows: list[Row], arguments: argparse.Namespace, folder: Path) -> list[Report]:
    """One command for each kernel tunes all its rows."""
    results, file = [], folder / "shapes.csv"
    for name in dict.fromkeys(row.kernel.name for row in rows):
        own = (row for row in rows if row.kernel.name == name)
        lines = [
            {**row.shape.canonical, "precision": row.shape.precision, **row.settings} for row in own
        ]
        with file.open("w", newline="") as text:
            writer = csv.DictWriter(text, list({column: 0 for line in lines for column in line}))
            writer.writeheader()
            writer.writerows(lines)
        results += tune(name, shapes=file, device=arguments.device, budget=arguments.budget)[0]

    def result_of(row: Row) -> Report:
        variant = Variant.of(Constraints(**row.settings).for_kernel(row.kernel)).text
        key = row.kernel.name, row.shape.precision, row.shape.canonical, variant
        names = "kernel", "precision", "shape", "variant"
        found = next(each for each in results if tuple(map(each.get, names)) == key)
        return {name: found[name] for name in ("params", "time_ms", "trials", "seconds")}

    return list(map(result_of, rows))


def _measured(row: Row, case: Case, folder: Path) -> Report:
    failures: dict[str, str] = {}
    with ExitStack() as processes:
        field = entrants(ours(case, **row.settings), peers(case), failures)
        if row.has_ways:
            field += [
                ours(case, way, f"{OURS}, {way}", **row.settings) for way in ("ordinary", "numpy")
            ]
            with noting("cpp", failures):
                field.append(processes.enter_context(cpp_contender(case, folder)))
        pace = CPU_PACE if case.device.is_cpu else GPU_PACE
        timings = compete(field, case.problem.error_limit, pace, failures)
    if failures:
        print(f"{row.name}: left out {failures}", file=sys.stderr)
    names = {"kind": row.kind, "name": row.name, "half": row.half, "kernel": row.kernel.name}
    facts = {"precision": row.shape.precision, "shape": row.shape.canonical, **row.settings}
    return names | facts | {"work": vars(case.work), "timings": timings}


if __name__ == "__main__":
    sys.exit(exit_code(main))
