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
from functools import partial
from pathlib import Path
from typing import Any

import pyopencl as cl

from benchmarks.contest import CPU_PACE, GPU_PACE, compete, opencl_contender
from benchmarks.convgemm import tuned_call
from tuner import lookup
from tuner.definition import Kernel, Shape
from tuner.definition.problem import make_problem
from tuner.definition.registry import find_kernel
from tuner.devices.discovery import describe, select_device
from tuner.errors import InputError, TunerError
from tuner.files import write_atomically
from tuner.formats.shapes import read_shapes
from tuner.runtime.queues import state_of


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
    try:
        with tempfile.TemporaryDirectory(prefix="tuner-benchmark-") as folder:
            report = _benchmark(arguments, Path(folder))
        device = "-".join(report["device"]["name"].lower().replace("/", " ").split())
        output = arguments.output or Path("results") / f"nearest-{device}.json"
        write_atomically(output, f"{json.dumps(report, indent=1)}\n")
    except TunerError as error:
        print(error, file=sys.stderr)
        return 2
    except subprocess.CalledProcessError as error:  # `tune` has said why
        return error.returncode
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
        "device": {"name": device.name, "key": device.key, "driver": device.driver},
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
    problem, device = make_problem(kernel, shape, seed=1), describe(queue.device)
    assert problem.expected is not None
    call = tuned_call(shape, problem, queue)
    facts = problem.expected["y"], shape.dtype, kernel.work(shape)
    contenders = [
        opencl_contender(name, queue, partial(call, db=str(db)), *facts)
        for name, db in databases.items()
    ]
    timings = compete(contenders, problem.error_limit, CPU_PACE if device.is_cpu else GPU_PACE)
    for (name, db), ran in zip(databases.items(), state_of(queue).calls.values(), strict=True):
        choice = lookup(kernel, shape.canonical, device=device, db=db)
        timings[name] |= {
            "share": round(timings["tuned"]["time_ms"] / timings[name]["time_ms"], 3),
            "match": choice.match if choice.plan.hash == ran.launcher.plan.hash else "not built",
            "from": choice.record and choice.record.key.shape,
            "params": choice.params,
        }
    return timings


if __name__ == "__main__":
    sys.exit(main())
