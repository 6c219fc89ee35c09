"""python -m benchmarks.model NET.onnx: `tune model` from nothing, then its layers beside cuDNN."""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import pyopencl as cl

from benchmarks import convgemm
from benchmarks.contest import Contender, Pace, compete
from benchmarks.harness import OURS, Case, _start_from_nothing, _versions
from tuner.definition import Device
from tuner.definition.problem import make_problem
from tuner.definition.registry import find_kernel
from tuner.devices.discovery import select_device
from tuner.files import write_atomically

PEER = "cudnn"
_PACE = Pace(0.015, 0.0)
Report = dict[str, Any]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--batch", default="32")
    parser.add_argument("--budget", default="200s", help="tuning time for the whole model")
    parser.add_argument("--device", default=os.environ.get("TUNER_DEVICE", "0"))
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--keep-db", type=Path, help="copy the tuned database to this file")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tuner-benchmark-") as folder:
        _start_from_nothing(Path(folder))
        started = time.perf_counter()
        done = _tune(arguments)
        seconds = time.perf_counter() - started
        if arguments.keep_db and Path(os.environ["TUNER_DB"]).exists():
            _keep_database(arguments.keep_db)
        if not done.stdout:  # `tune` has said why
            return done.returncode or 1
        report = _benchmark(arguments, json.loads(done.stdout), seconds)
    print(*(" | ".join(row) for row in report["table"]), sep="\n")
    print(f"tuned in {report['tuning_seconds']} s; wrote {arguments.output}")
    return 0 if report["all_correct"] and not done.returncode else 1


def _tune(arguments: argparse.Namespace) -> subprocess.CompletedProcess[bytes]:
    command = [sys.executable, "-m", "tuner", "model", str(arguments.model), "--json"]
    command += [f"--{name}={getattr(arguments, name)}" for name in ("batch", "budget", "device")]
    return subprocess.run(command, stdout=subprocess.PIPE, check=False)


def _keep_database(path: Path) -> None:
    """Through SQLite, since a tuner that died leaves its last commits in the log."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder) / "copy.db"
        with closing(sqlite3.connect(os.environ["TUNER_DB"])) as database:
            database.execute("VACUUM INTO ?", (str(copy),))
        write_atomically(path, copy.read_bytes())


def _benchmark(arguments: argparse.Namespace, tuned: Report, seconds: float) -> Report:
    """The file is written before the first contest and after each, so a crash loses only one."""
    records = {
        (each["kernel"], each["precision"], str(each["shape"])): each for each in tuned["results"]
    }
    rows = []
    for layer in tuned["layers"]:
        if layer["kernel"] == "convgemm":
            record = records.get((layer["kernel"], layer["precision"], str(layer["shape"])), {})
            kept = ("params", "time_ms", "default_time_ms", "trials", "seconds")
            row = {key: layer[key] for key in ("name", "precision", "shape", "repeats")}
            tuning = {key: record.get(key) for key in kept}
            rows.append(row | {"tuning": tuning, "timings": {}, "failures": []})
    report = {
        "model": arguments.model.name,
        "batch": tuned["batch"],
        "budget": arguments.budget,
        "tuning_seconds": round(seconds, 1),
        "trials": sum(sum(each["trials"].values()) for each in tuned["results"]),
        "tuning": {
            key: tuned[key] for key in ("default_time_ms", "time_ms", "unreached", "failed")
        },
        "layers": rows,
    }

    def save() -> None:
        report.update(_summary(rows), table=_table(report, rows))
        write_atomically(arguments.output, f"{json.dumps(report, indent=1)}\n")

    save()
    local = select_device(arguments.device)
    context = cl.Context([local.handle])  # named, since Intel's queues do not keep theirs alive
    device, queue = local.description, cl.CommandQueue(context)
    report["device"] = {"name": device.name, "key": device.key, "driver": device.driver}
    for row, case in zip(rows, _cases(rows, device, queue), strict=True):
        _contest(row, case)
        report["versions"] = _versions()
        save()
    return report


def _cases(rows: list[Report], device: Device, queue: cl.CommandQueue) -> Iterator[Case]:
    kernel = find_kernel("convgemm")
    for row in rows:
        shape = kernel.shape(row["shape"], row["precision"])
        problem = make_problem(kernel, shape, seed=1)  # not the data it was tuned on
        yield Case(shape, problem, kernel.work(shape), device, queue)


def _contest(row: Report, case: Case) -> None:
    """A contender that fails is recorded, and costs the others nothing."""
    entrants: list[Contender] = []
    try:
        entrants.extend(x for x in convgemm.contenders(case) if x.name in (OURS, PEER))
    except Exception as error:
        _note_failure(row, error)
    for field in [entrants] + [[each] for each in entrants if len(entrants) > 1]:
        try:
            row["timings"] |= compete(field, case.problem.error_limit, _PACE)
        except Exception as error:
            _note_failure(row, error)
        if len(row["timings"]) == len(entrants):
            return


def _note_failure(row: Report, error: Exception) -> None:
    traceback.print_exception(error)
    row["failures"].append(f"{type(error).__name__}: {error}"[:500])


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
    sys.exit(main())
