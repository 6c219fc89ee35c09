"""python -m benchmarks.nearest DATABASE SHAPES.csv: what a shape loses by not being tuned.

Looks each shape up in DATABASE, which must not hold it, and tunes it into another database. Then
it times the nearest match, the default and the tuned winner in turns, through `tuner.ops`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import pyopencl as cl

from benchmarks.databases import compete_databases
from benchmarks.output import device_json, exit_code, result_path, write_result
from tuner import lookup
from tuner.definition import Kernel, Shape
from tuner.definition.registry import find_kernel
from tuner.devices.discovery import describe, select_device
from tuner.errors import InputError
from tuner.formats.tables.shapes import read_shapes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", type=Path, help="the records to borrow from")
    parser.add_argument("shapes", type=Path, help="a CSV file of other convolution shapes")
    parser.add_argument("--device", default=os.environ.get("TUNER_DEVICE", "0"))
    parser.add_argument("--budget", default="12s", help="tuning time for each shape")
    parser.add_argument("--output", type=Path, help="default: results/nearest-DEVICE.json")
    parser.add_argument("--tuned-db", type=Path, help="keeps the winners; if it exists, no tuning")
    arguments = parser.parse_args()
    os.environ["TUNER_SHIPPED"] = "0"
    with tempfile.TemporaryDirectory(prefix="tuner-benchmark-") as folder:
        report = _benchmark(arguments, Path(folder))
    output = arguments.output or result_path("nearest", report["device"]["name"])
    write_result(output, report)
    print(f"share of the tuned speed: {json.dumps(report['share_of_tuned'])}; wrote {output}")
    return 0 if report["all_correct"] else 1


def _benchmark(arguments: argparse.Namespace, folder: Path) -> dict[str, Any]:
    kernel, local = find_kernel("convgemm"), select_device(arguments.device)
    entries, device = read_shapes(arguments.shapes, kernel), local.description
    databases = {
        "nearest": arguments.database,
        "default": folder / "none.db",
        "tuned": arguments.tuned_db or folder / "tuned.db",
    }
    for entry in entries:
        found = lookup(kernel, entry.shape.canonical, device=device, db=arguments.database)
        if found.match not in ("nearest", "similar_device"):
            raise InputError(
                f"{arguments.database} answers {entry.shape} with {found.match}; give a database "
                "of other shapes for this device"
            )
    if not databases["tuned"].exists():
        options = [f"--{name}={vars(arguments)[name]}" for name in ("shapes", "device", "budget")]
        command = [sys.executable, "-m", "tuner", "convgemm", f"--db={databases['tuned']}"]
        subprocess.run([*command, *options], stdout=subprocess.DEVNULL, check=True)
    context = cl.Context([local.handle])
    rows: list[dict[str, Any]] = []
    for entry in entries:
        timings = _timings(kernel, entry.shape, databases, cl.CommandQueue(context))
        name = entry.name or str(entry.shape)
        rows.append({"name": name, "shape": entry.shape.canonical, "timings": timings})
        print(name, *(f"{n} {t['share']:.2f}" for n, t in timings.items()), sep="  ", flush=True)
    shares = {name: [row["timings"][name]["share"] for row in rows] for name in databases}
    return {
        "device": device_json(device),
        "budget": arguments.budget,
        "all_correct": all(each["correct"] for row in rows for each in row["timings"].values()),
        "share_of_tuned": {
            name: {"geometric_mean": round(statistics.geometric_mean(each), 3), "least": min(each)}
            for name, each in shares.items()
            if name != "tuned"
        },
        "shapes": rows,
    }


def _timings(
    kernel: Kernel, shape: Shape, databases: dict[str, Path], queue: cl.CommandQueue
) -> dict[str, dict[str, Any]]:
    timings, device = compete_databases(kernel, shape, databases, queue), describe(queue.device)
    for name, db in databases.items():
        choice = lookup(kernel, shape.canonical, device=device, db=db)
        timings[name] |= {
            "share": round(timings["tuned"]["time_ms"] / timings[name]["time_ms"], 3),
            "match": choice.match,
            "from": choice.record and choice.record.key.shape,
            "params": choice.params,
        }
    return timings


if __name__ == "__main__":
    sys.exit(exit_code(main))
