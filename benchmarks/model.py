"""python -m benchmarks.model NET.onnx: `tune model` from nothing, then its layers beside cuDNN."""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyopencl as cl

from benchmarks import vendor
from benchmarks.cases import Case, ours, plain_problem
from benchmarks.contest import Schedule, compete, noting
from benchmarks.harness import entrants, keep_database, library_versions, start_from_nothing
from benchmarks.output import device_json, exit_code, write_result
from benchmarks.peers import peers
from benchmarks.tables.results import OURS
from tuner.definition.problem import Problem
from tuner.devices.discovery import select_device
from tuner.errors import InputError
from tuner.onnx.network import Layer
from tuner.onnx.reader import Options, read_network

PEER = "cudnn"
_PACE = Schedule(0.015, 0.0)
Report = dict[str, Any]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--budget", default="200s", help="tuning time for the whole model")
    parser.add_argument("--max-error", default="2e-6", help="tune under this limit on the error")
    parser.add_argument("--device", default=os.environ.get("TUNER_DEVICE", "0"))
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--keep-db", type=Path, help="copy the tuned database to this file")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tuner-benchmark-") as folder:
        start_from_nothing(Path(folder))
        report = _benchmark(arguments)
    print(*(" | ".join(row) for row in report["table"]), sep="\n")
    print(f"tuned in {report['tuning_seconds']} s; wrote {arguments.output}")
    return 0 if report["all_correct"] and not report["tuning"]["exit_code"] else 1


def _benchmark(arguments: argparse.Namespace) -> Report:
    """The file is written before the first contest and after each, so a crash loses little."""
    network = read_network(arguments.model, Options(arguments.batch, plain=True))
    layers = [layer for layer in network.layers if layer.kernel.name == "convgemm"]
    local = select_device(arguments.device)
    device = local.description
    problems: Iterable[Problem] = (plain_problem(x.kernel, x.shape) for x in layers)
    with ThreadPoolExecutor(1) as pool:
        tuning = pool.submit(_tune, arguments)
        if not device.is_cpu:  # there, this work would disturb the timings
            with noting("torch", {}):  # it fails again, and is noted, where it is needed
                vendor.import_torch(device)
            problems = list(problems)
        tuned, seconds = tuning.result()
    results = tuned.get("results", [])
    rows = [_row(layer, results) for layer in layers]
    kept = ("exit_code", "default_time_ms", "time_ms", "unreached", "failed")
    report = {
        "model": arguments.model.name,
        "batch": network.batch,
        "device": device_json(device),
        "budget": arguments.budget,
        "max_error": arguments.max_error,
        "tuning_seconds": round(seconds, 1),
        "trials": sum(sum(each["trials"].values()) for each in results),
        "tuning": {key: tuned.get(key) for key in kept},
        "layers": rows,
    }

    def save() -> None:
        with noting("versions", {}):  # asking for cuDNN's loads it, which can fail
            report["versions"] = library_versions()
        report.update(_summary(rows), table=_table(report, rows))
        write_result(arguments.output, report)

    save()
    if arguments.keep_db:
        keep_database(arguments.keep_db)
    context = cl.Context([local.handle])  # named, since Intel's queues do not keep theirs alive
    queue = cl.CommandQueue(context)
    for layer, row, problem in zip(layers, rows, problems, strict=True):
        with noting(OURS, row["failures"]):
            _contest(row, Case(layer.kernel, layer.shape, problem, device, queue))
        if row["failures"]:
            print(f"{layer.shape}: {row['failures']}", file=sys.stderr)
        save()
    return report


def _tune(arguments: argparse.Namespace) -> tuple[Report, float]:
    """If it fails part of the way, what it stored is still timed."""
    command = [sys.executable, "-m", "tuner", "model", str(arguments.model), "--plain", "--json"]
    command += [f"--{name}={getattr(arguments, name)}" for name in ("batch", "budget", "device")]
    command.append(f"--max-error={arguments.max_error}")
    started = time.perf_counter()
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    seconds = time.perf_counter() - started
    if not Path(os.environ["TUNER_DB"]).exists():
        raise InputError("nothing was tuned, so there is nothing to time")
    return json.loads(done.stdout or "{}") | {"exit_code": done.returncode}, seconds


def _row(layer: Layer, results: list[Report]) -> Report:
    key = {"shape": layer.shape.canonical, "precision": layer.shape.precision}
    found = (each for each in results if all(each[name] == key[name] for name in key))
    record = next(found, {})
    kept = ("params", "time_ms", "default_time_ms", "trials", "seconds")
    row = {"name": layer.name, **key, "repeats": layer.repeats}
    return row | {"tuning": {n: record.get(n) for n in kept}, "timings": {}, "failures": {}}


def _contest(row: Report, case: Case) -> None:
    wanted = itertools.islice(peers(case), 0 if case.device.is_cpu else 1)
    entered = entrants(ours(case), wanted, row["failures"])
    row["timings"] = compete(entered, case.problem.error_limit, _PACE, row["failures"])


def _summary(rows: list[Report]) -> Report:
    """A contender has a sum only if it ran every layer."""
    names = [name for name in (OURS, PEER) if rows and all(name in row["timings"] for row in rows)]
    sums = {
        name: sum(row["repeats"] * row["timings"][name]["time_ms"] for row in rows)
        for name in names
    }
    errors = {name: [row["timings"][name]["error"] for row in rows] for name in names}
    return {
        "all_correct": OURS in sums and all(row["timings"][OURS]["correct"] for row in rows),
        "sum_ms": {name: round(value, 4) for name, value in sums.items()},
        "speedup": round(sums[PEER] / sums[OURS], 3) if len(sums) == 2 else None,
        "largest_error": {n: None if None in each else max(each) for n, each in errors.items()},
    }


def _table(report: Report, rows: list[Report]) -> list[list[str]]:
    def cells(times: dict[str, float], errors: dict[str, float | None]) -> list[str]:
        names = (OURS, PEER)
        return [
            *(f"{times[name]:.4g}" if name in times else "" for name in names),
            f"{times[PEER] / times[OURS]:.2f}" if set(names) <= set(times) else "",
            *("" if errors.get(name) is None else f"{errors[name]:.1e}" for name in names),
        ]

    title = f"{report['model']} at batch {report['batch']}, ms"
    table = [[title, "Repeats", "Tuned", "cuDNN", "x cuDNN", "Error", "cuDNN's error"]]
    for row in rows:
        times, errors = (
            {n: t[key] for n, t in row["timings"].items()} for key in ("time_ms", "error")
        )
        shape = " ".join(f"{name}={value}" for name, value in row["shape"].items() if name != "n")
        table.append([shape, str(row["repeats"]), *cells(times, errors)])
    summary = _summary(rows)
    label = f"sum, after {report['tuning_seconds']:.0f} s of tuning"
    total = [label, str(sum(row["repeats"] for row in rows))]
    total += cells(summary["sum_ms"], summary["largest_error"])
    return [*table, [cell and f"**{cell}**" for cell in total]]


if __name__ == "__main__":
    sys.exit(exit_code(main))
