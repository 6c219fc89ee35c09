"""python -m benchmarks.samplers SHAPES.csv: the default sampler against evolution, on a device.

Each tunes the convolutions from nothing, the default in less time. Then the winners take turns.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pyopencl as cl

from benchmarks.databases import compete_databases
from benchmarks.output import write_result
from tuner.definition.registry import find_kernel
from tuner.devices.discovery import select_device
from tuner.formats.tables.shapes import read_shapes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", type=Path)
    parser.add_argument("--evolution", default="8.5s", help="its budget for each shape")
    parser.add_argument("--model", default="3.8s", help="its budget for each shape")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--keep", type=Path, help="a new folder for the two databases")
    arguments = parser.parse_args()
    os.environ["TUNER_SHIPPED"] = "0"
    options = {
        # With no warm start and no early stop, which came with the model.
        "evolution": [
            "--sampler=evolution",
            "--cold",
            "--trials=1000000",
            f"--budget={arguments.evolution}",
        ],
        "model": [f"--budget={arguments.model}"],
    }
    with tempfile.TemporaryDirectory() as scratch:
        databases = {name: (arguments.keep or Path(scratch)) / f"{name}.db" for name in options}
        runs = {name: _tune(arguments.shapes, databases[name], options[name]) for name in options}
        rows = _contests(arguments.shapes, databases)
    rates = {name: [timings[name]["gflops"] for timings in rows.values()] for name in options}
    means = {name: statistics.geometric_mean(each) for name, each in rates.items()}
    table: list[list[Any]] = [["Sampler", "Tuning, s", "Trials", "GFLOPS", "Against evolution"]]
    for name, run in runs.items():
        table.append(
            [f"`{name}`", *run, f"{means[name]:,.0f}", f"{means[name] / means['evolution']:.3f}"]
        )
    print(*table, sep="\n")
    report = {"device": select_device().description.label, "options": options, "shapes": rows}
    write_result(arguments.output, report | {"table": table})
    return 0 if all(each["correct"] for row in rows.values() for each in row.values()) else 1


def _tune(shapes: Path, database: Path, options: list[str]) -> tuple[int, int]:
    """Seconds and trials, with empty caches."""
    command = [sys.executable, "-m", "tuner", "convgemm", f"--shapes={shapes}", f"--db={database}"]
    with tempfile.TemporaryDirectory() as cache:
        caches = dict.fromkeys(("TUNER_CACHE", "CUDA_CACHE_PATH", "POCL_CACHE_DIR"), cache)
        started = time.perf_counter()
        output = subprocess.check_output([*command, *options, "--json"], env=os.environ | caches)
        seconds = time.perf_counter() - started
    return round(seconds), sum(result["new_trials"] for result in json.loads(output)["results"])


def _contests(shapes: Path, databases: dict[str, Path]) -> dict[str, Any]:
    kernel, local = find_kernel("convgemm"), select_device()
    context = cl.Context([local.handle])
    queue = cl.CommandQueue(context)
    return {
        entry.name or str(entry.shape): compete_databases(kernel, entry.shape, databases, queue)
        for entry in read_shapes(shapes, kernel)
    }


if __name__ == "__main__":
    sys.exit(main())
