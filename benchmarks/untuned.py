"""python -m benchmarks.untuned: what a shape loses by not being tuned.

It tunes the shapes of shapes/untuned.csv, which no selector was fitted on. Then it times each
winner in turns with what `tuner.ops` runs where there is no database.
"""

import argparse
import csv
import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import pyopencl as cl

import tuner
from benchmarks.databases import compete_databases
from benchmarks.output import device_json, exit_code, result_path, write_result
from tuner.definition.registry import find_kernel
from tuner.devices.discovery import describe
from tuner.runtime.queues import default_queue

SHAPES = Path(__file__).with_name("shapes") / "untuned.csv"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=float, default=15, help="seconds for each shape")
    parser.add_argument("--output", type=Path, help="default: results/untuned-DEVICE.json")
    parser.add_argument("--tuned-db", type=Path, help="keeps the winners; if it exists, no tuning")
    arguments = parser.parse_args()
    os.environ["TUNER_SHIPPED"] = "1"  # so tuning starts from what it is compared with
    device = describe(default_queue().device)
    listed = [
        r for r in csv.DictReader(SHAPES.read_text().splitlines()) if r["device"] == device.type
    ]
    rows, table = [], [["Kind", "Shapes", "Share of the tuned speed", "Worst shape", "Its share"]]
    with tempfile.TemporaryDirectory(prefix="tuner-benchmark-") as folder:
        tuned = arguments.tuned_db or Path(folder, "tuned.db")
        budget = None if tuned.exists() else arguments.budget
        for precision in ["fp32"] if device.is_cpu else ["fp32", "fp16"]:
            for kernel in ("gemm", "convgemm"):
                own = [each for each in listed if each["kernel"] == kernel]
                if budget:
                    shapes = [each["shape"] for each in own]
                    tuner.tune_kernel(kernel, shapes, precision=precision, db=tuned, budget=budget)
                databases = {"tuned": tuned, "shipped": Path(folder, "none.db")}
                timed = [_timed(each, precision, databases) for each in own]
                table.append(_summary(f"{kernel} in {precision}", timed))
                rows += timed
    table.append(_summary("**All**", rows))
    report = {"device": device_json(device), "shapes": rows, "table": table}
    write_result(arguments.output or result_path("untuned", device.name), report)
    print(*table, sep="\n")
    return 0 if all(t["correct"] for row in rows for t in row["timings"].values()) else 1


def _timed(row: dict[str, str], precision: str, databases: dict[str, Path]) -> dict[str, Any]:
    kernel, queue = find_kernel(row["kernel"]), cl.CommandQueue(default_queue().context)
    timings = compete_databases(kernel, kernel.shape(row["shape"], precision), databases, queue)
    for name, db in databases.items():
        choice = tuner.lookup(kernel, row["shape"], precision=precision, db=db)
        timings[name]["algorithm"] = choice.params["ALGORITHM"]
    share = round(timings["tuned"]["time_ms"] / timings["shipped"]["time_ms"], 3)
    print(precision, row["name"], share, *(t["algorithm"] for t in timings.values()), flush=True)
    return row | {"precision": precision, "share": share, "timings": timings}


def _summary(kind: str, rows: list[dict[str, Any]]) -> list[str]:
    mean = statistics.geometric_mean(each["share"] for each in rows)
    worst = min(rows, key=lambda each: each["share"])
    return [kind, str(len(rows)), f"{mean:.2f}", worst["name"], f"{worst['share']:.2f}"]


if __name__ == "__main__":
    sys.exit(exit_code(main))
