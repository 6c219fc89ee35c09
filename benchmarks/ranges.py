"""python -m benchmarks.ranges KERNEL RANGES.csv: a tuned range beside tuning each size by itself.

The sizes are drawn after the range is tuned: half of them evenly, and half on a logarithmic scale.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

import tuner
from benchmarks.databases import compete_databases
from benchmarks.harness import start_from_nothing
from benchmarks.output import device_json, exit_code, result_path, write_result
from tuner.definition import Kernel, Shape
from tuner.definition.registry import find_kernel
from tuner.devices.discovery import describe
from tuner.formats.tables.shapes import read_shapes
from tuner.runtime.queues import default_queue


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernel", choices=("gemm", "convgemm"))
    parser.add_argument("ranges", type=Path, help="a CSV file of shapes with ranges")
    parser.add_argument("--budget", type=float, default=60, help="seconds for each range")
    parser.add_argument("--each", type=float, default=10, help="seconds for each single size")
    parser.add_argument("--sizes", type=int, default=4, help="drawn from each range")
    parser.add_argument("--seed", type=int, default=0, help="of the sizes")
    parser.add_argument("--output", type=Path, help="default: results/ranges-KERNEL-DEVICE.json")
    arguments = parser.parse_args()
    kernel, rng = find_kernel(arguments.kernel), np.random.default_rng(arguments.seed)
    with tempfile.TemporaryDirectory(prefix="tuner-benchmark-") as folder:
        start_from_nothing(Path(folder))
        databases = {"range": Path(os.environ["TUNER_DB"]), "single": Path(folder, "single.db")}
        ranges = [
            {"name": entry.name, **_compared(kernel, entry.shape, databases, arguments, rng)}
            for entry in read_shapes(arguments.ranges, kernel)
        ]
    shares = [size["share"] for each in ranges for size in each["sizes"]]
    table: list[list[Any]] = [
        ["Range", "Tuned in", "Parts", "Winners", "Share of the speed at each size"]
    ]
    for each in ranges:
        cells = ", ".join(f"{size['share']:.2f} at {size['at']}" for size in each["sizes"])
        winners = len({str(part["params"]) for part in each["parts"]})
        table.append([each["name"], f"{each['seconds']:.0f} s", len(each["parts"]), winners, cells])
    mean = f"**{statistics.geometric_mean(shares):.2f}**"
    table.append(["**geometric mean**", "", "", "", mean])
    device = describe(default_queue().device)
    report = {"device": device_json(device), "each_seconds": arguments.each, "ranges": ranges}
    path = arguments.output or result_path(f"ranges-{kernel.name}", device.name)
    write_result(path, report | {"table": table})
    print(*table, sep="\n")
    timings = (t for each in ranges for size in each["sizes"] for t in size["timings"].values())
    return 0 if all(timing["correct"] for timing in timings) else 1


def _compared(
    kernel: Kernel,
    whole: Shape,
    databases: dict[str, Path],
    arguments: argparse.Namespace,
    rng: np.random.Generator,
) -> dict[str, Any]:
    start, budget = time.perf_counter(), arguments.budget
    parts = tuner.tune_kernel(kernel, [whole.canonical], db=databases["range"], budget=budget)
    seconds = time.perf_counter() - start
    drawn = [
        {name: _drawn(*span, rng, evenly=bool(turn % 2)) for name, span in whole.ranges.items()}
        for turn in range(arguments.sizes)
    ]
    shapes = [kernel.shape(whole.values | sizes) for sizes in drawn]
    given = [shape.canonical for shape in shapes]
    singles = tuner.tune_kernel(kernel, given, db=databases["single"], budget=arguments.each)
    winners = {str(each.record.key.shape): each.params for each in singles}
    rows = []
    for sizes, shape in zip(drawn, shapes, strict=True):
        timings = compete_databases(
            kernel, shape, databases, cl.CommandQueue(default_queue().context)
        )
        share = round(timings["single"]["time_ms"] / timings["range"]["time_ms"], 3)
        at = " x ".join(map(str, sizes.values()))
        params = winners[str(shape.canonical)]
        rows.append({"at": at, "share": share, "timings": timings, "single_params": params})
        print(shape, share, flush=True)
    kept = [{"shape": p.record.key.shape, "time_ms": p.time_ms, "params": p.params} for p in parts]
    return {
        "seconds": round(seconds, 1),
        "trials": len(parts[0].trials),
        "parts": kept,
        "sizes": rows,
    }


def _drawn(low: int, high: int, rng: np.random.Generator, *, evenly: bool) -> int:
    if evenly:
        return int(rng.integers(low, high + 1))
    return int(np.exp(rng.uniform(np.log(low), np.log(high + 1))))


if __name__ == "__main__":
    sys.exit(exit_code(main))
