"""The command that every family's benchmark shares: tune from nothing, compete, write JSON."""

import argparse
import importlib.metadata
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyopencl as cl

from benchmarks import vendor
from benchmarks.contest import CPU_PACE, GPU_PACE, Contender, compete, noting
from benchmarks.output import device_json, exit_code, result_path, write_result
from tuner.definition import Device, Shape, Work
from tuner.definition.problem import Problem, make_problem
from tuner.definition.registry import find_kernel
from tuner.devices.discovery import select_device
from tuner.formats.tables.shapes import read_shapes

OURS = "tuner"


@dataclass(frozen=True)
class Case:
    shape: Shape
    problem: Problem
    work: Work
    device: Device
    queue: cl.CommandQueue


Contenders = Callable[[Case], Iterable[Contender]]
"""A family's part of a benchmark: `OURS` first, then whichever peers are present."""


def main(family: str, contenders: Contenders, name: str = "") -> int:
    """`name` takes the family's place in the name of the result file."""
    parser = argparse.ArgumentParser(description=f"Tune {family}, then time it beside its peers.")
    parser.add_argument("shapes", type=Path, help="a CSV file of shapes")
    parser.add_argument("--device", default=os.environ.get("TUNER_DEVICE", "0"))
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--portable", action="store_true", help="tune without vendor code")
    parser.add_argument("--max-error", help="tune under this limit on the error")
    parser.add_argument("--without", action="append", default=[], metavar="PEER", help="skip it")
    parser.add_argument("--budget", default="12s", help="tuning time for each shape")
    parser.add_argument("--output", type=Path, help="default: results/FAMILY-DEVICE.json")
    parser.add_argument("--keep-db", type=Path, help="copy the tuned database to this file")
    return exit_code(lambda: _run(family, contenders, name or family, parser.parse_args()))


def _run(family: str, contenders: Contenders, name: str, arguments: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory(prefix="tuner-benchmark-") as folder:
        report = _benchmark(family, contenders, arguments, Path(folder))
    modes = "" if arguments.precision == "fp32" else f"-{arguments.precision}"
    modes += "-portable" if arguments.portable else ""
    output = arguments.output or result_path(name + modes, report["device"]["name"])
    write_result(output, report)
    print(f"geometric mean: {json.dumps(report['geometric_mean'])}")
    print(f"tuned in {report['tuning_seconds']} s; wrote {output}")
    return 0 if report["all_correct"] else 1


def _benchmark(
    family: str, contenders: Contenders, arguments: argparse.Namespace, folder: Path
) -> dict[str, Any]:
    kernel = find_kernel(family)
    entries = read_shapes(arguments.shapes, kernel, arguments.precision)
    start_from_nothing(folder)
    local = select_device(arguments.device)
    device = local.description
    # Not the data that it is tuned on.
    problems: Iterable[Problem] = (make_problem(kernel, each.shape, seed=1) for each in entries)
    with ThreadPoolExecutor(1) as pool:
        tuning = pool.submit(tune_shapes, family, arguments)
        if not device.is_cpu:  # there, this work would disturb the timings
            with noting("torch", {}):  # it fails again, and is noted, where it is needed
                vendor.import_torch(device)
            problems = list(problems)
        tuned, seconds = tuning.result()
    if arguments.keep_db:
        shutil.copyfile(os.environ["TUNER_DB"], arguments.keep_db)
    context = cl.Context([local.handle])  # named, since Intel's queues do not keep theirs alive
    queue = cl.CommandQueue(context)
    rows = []
    for entry, problem in zip(entries, problems, strict=True):
        case = Case(entry.shape, problem, kernel.work(entry.shape), device, queue)
        pace = CPU_PACE if device.is_cpu else GPU_PACE
        failures: dict[str, str] = {}
        entered = entrants(contenders(case), arguments.without, failures)
        timings = compete(entered, problem.error_limit, pace, failures)
        record = next(each for each in tuned if each["shape"] == entry.shape.canonical)
        kept = ("params", "time_ms", "default_time_ms", "trials", "seconds")
        row = {"name": entry.name or str(entry.shape), "shape": entry.shape.canonical}
        rows.append(row | {"tuning": {key: record[key] for key in kept}, "timings": timings})
        print(row["name"], *(_cell(*each) for each in timings.items()), sep="  ", flush=True)
        if failures:
            rows[-1]["failures"] = failures
            print(f"  left out: {failures}", flush=True)
    timed: list[Any] = [row["timings"] for row in rows]
    return {
        "kernel": family,
        "precision": arguments.precision,
        "portable": arguments.portable,
        "max_error": arguments.max_error,
        "device": device_json(device),
        "versions": library_versions(),
        "budget": arguments.budget,
        "tuning_seconds": round(seconds, 1),
        "all_correct": all(timings[OURS]["correct"] for timings in timed),
        "geometric_mean": _means(timed),
        "shapes": rows,
    }


def entrants(
    contenders: Iterable[Contender], unwanted: list[str], failures: dict[str, str]
) -> list[Contender]:
    """Ours, and the peers up to one that cannot be set up."""
    each = iter(contenders)
    entered = [next(each)]
    with noting("setting up a peer", failures):
        entered.extend(peer for peer in each if peer.name not in unwanted)
    return entered


def start_from_nothing(folder: Path) -> None:
    """Must come before this process first uses OpenCL, since drivers read these once."""
    for name in ("TUNER_CACHE", "CUDA_CACHE_PATH", "POCL_CACHE_DIR"):
        (folder / name).mkdir()
        os.environ[name] = str(folder / name)
    os.environ.update(TUNER_DB=str(folder / "tuning.db"), TUNER_SHIPPED="0", PYOPENCL_NO_CACHE="1")


def tune_shapes(family: str, arguments: argparse.Namespace) -> tuple[list[dict[str, Any]], float]:
    command = [sys.executable, "-m", "tuner", family, "--json"]
    command += ["--portable"] if arguments.portable else []
    for option in ("shapes", "device", "precision", "budget", "max_error"):
        if value := getattr(arguments, option):
            command.append(f"--{option.replace('_', '-')}={value}")
    start = time.perf_counter()
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)["results"], time.perf_counter() - start


def rate_of(timing: dict[str, Any]) -> float:
    return float(timing["gflops"] or timing["gb_per_s"])


def _cell(name: str, timing: dict[str, Any]) -> str:
    unit = "GFLOPS" if timing["gflops"] else "GB/s"
    verdict = "" if timing["correct"] else " WRONG" if name == OURS else " over our limit"
    return f"{name} {rate_of(timing):,.1f} {unit} (error {timing['error']}{verdict})"


def _means(rows: list[dict[str, Any]]) -> dict[str, dict[str, float]]:
    """Each contender's rate, and ours over it, on the shapes that it ran."""
    means = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        pairs = [(rate_of(row[OURS]), rate_of(row[name])) for row in rows if name in row]
        if ratios := [ours / theirs for ours, theirs in pairs if ours and theirs]:
            means[name] = {
                "rate": round(statistics.geometric_mean(rate for _, rate in pairs if rate), 1),
                "speedup": round(statistics.geometric_mean(ratios), 3),
                "least_speedup": round(min(ratios), 3),
            }
    return means


def library_versions() -> dict[str, str]:
    versions = {name: importlib.metadata.version(name) for name in ("numpy", "pyopencl")}
    if "tinygrad" in sys.modules:
        versions["tinygrad"] = importlib.metadata.version("tinygrad")
    if torch := sys.modules.get("torch"):
        versions |= {"torch": str(torch.__version__), "cudnn": str(torch.backends.cudnn.version())}
    return versions
