"""python -m benchmarks.own_range: a user's kernel over ranges in two fields, at unlisted sizes.

Each size's configuration, from Python and from the C header, races the winner of that size alone.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import tuner
from benchmarks.harness import start_from_nothing
from benchmarks.output import device_json, exit_code, result_path, write_result
from tuner.definition.registry import find_kernel
from tuner.definition.space import Space
from tuner.devices.discovery import select_device
from tuner.measure.evaluator import Evaluator
from tuner.measure.opencl import OpenCLBackend
from tuner.measure.race import relative_time

HERE = Path(__file__).parent
DEFINITION = str(HERE.parent / "examples/picking/product.py")
LARGEST = 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=float, default=60, help="seconds for the range")
    parser.add_argument("--each", type=float, default=10, help="seconds for each single size")
    parser.add_argument("--seed", type=int, default=0, help="of the sizes")
    parser.add_argument("--output", type=Path, help="default: results/own-range-DEVICE.json")
    arguments = parser.parse_args()
    rng, local = np.random.default_rng(arguments.seed), select_device()
    drawn = np.r_[rng.uniform(1, LARGEST, (5, 2)), LARGEST ** rng.uniform(0, 1, (5, 2))]
    shapes = [{"m": m, "n": n} for m, n in drawn.astype(int).tolist()]
    table: list[list[Any]] = [["Size", "From Python", "From C", "C lookup, ns", "C++ lookup, ns"]]
    with tempfile.TemporaryDirectory(prefix="tuner-benchmark-") as folder:
        start_from_nothing(Path(folder))
        kernel, started = find_kernel(DEFINITION), time.monotonic()
        parts = tuner.tune_kernel(kernel, f"m=1..{LARGEST},n=1..{LARGEST}", budget=arguments.budget)
        seconds, single = time.monotonic() - started, Path(folder, "single.db")
        winners = [
            tuner.tune_kernel(kernel, s, db=single, budget=arguments.each)[0] for s in shapes
        ]
        lines = _from_headers(Path(folder), shapes)
        with OpenCLBackend(local.description, local.twin) as backend:
            for shape, winner, (in_c, in_cpp, *options) in zip(shapes, winners, lines, strict=True):
                space = Space(kernel, kernel.shape(shape), local.description)
                from_c = {name: int(v) for name, v in (each[2:].split("=") for each in options)}
                chosen: list[Any] = [winner.params, tuner.lookup(kernel, shape).params, from_c]
                plans = {plan.hash: plan for plan in map(space.plan, chosen)}
                own, *others = (plans[space.plan(each).hash] for each in chosen)
                with Evaluator.open(backend, space.problem(), own) as evaluator:
                    raced = evaluator.compare(list(plans.values()), 1.0)
                shares = [round(relative_time(raced[own], raced[each]), 2) for each in others]
                costs = [round(float(each)) for each in (in_c, in_cpp)]
                table.append(["{m} x {n}".format_map(shape), *shares, *costs])
    means = (statistics.geometric_mean(row[at] for row in table[1:]) for at in (1, 2))
    table.append(["**geometric mean**", *(f"**{each:.2f}**" for each in means), "", ""])
    report = {
        "device": device_json(local.description),
        "seconds": round(seconds),
        "parts": len(parts),
    }
    path = arguments.output or result_path("own-range", local.description.name)
    write_result(path, report | {"table": table})
    print(report, *table, sep="\n")
    return 0


def _from_headers(folder: Path, shapes: list[dict[str, int]]) -> list[list[str]]:
    export = [sys.executable, "-m", "tuner", "export", DEFINITION]
    for command in (
        [*export, "--format", "c", "-o", "product.h"],
        [*export, "-o", "tuned.hpp"],
        ["c++", "-std=c++17", "-O2", "-I.", str(HERE / "lookups.cpp"), "-o", "lookups"],
    ):
        subprocess.run(command, cwd=folder, check=True)
    sizes = "\n".join("{m} {n}".format_map(each) for each in shapes)
    answers = subprocess.check_output(folder / "lookups", input=sizes, text=True)
    return [line.split() for line in answers.splitlines()]


if __name__ == "__main__":
    sys.exit(exit_code(main))
