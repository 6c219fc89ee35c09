"""python -m benchmarks.wall_time CASE.py...: the seconds until a search has a fast configuration.

A case is a definition file that also has `PEER`, the keywords of Kernel Tuner's `tune_kernel`.
Each search starts in a new process with empty caches. Afterwards, every configuration that a
search ever took for its best is timed again beside all the others.
"""

import argparse
import json
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyopencl as cl

from benchmarks.output import ROOT, device_json, exit_code, result_path, write_result
from tuner.definition.parameters import Params
from tuner.definition.registry import find_kernel
from tuner.definition.shape import canonical_json
from tuner.definition.space import Space
from tuner.devices.discovery import LocalDevice, select_device
from tuner.measure.backend import build_all
from tuner.measure.evaluator import Evaluator
from tuner.measure.opencl import OpenCLBackend

_GOAL = 0.95
_CONTENDER = 1.6  # times the best; a slower one cannot meet the goal
_ROUNDS, _ROUNDS_FOR_ALL, _RUNS = 61, 6, 3


class Leader(NamedTuple):
    seconds: float
    params: Params
    time_ms: float


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--seconds", type=float, default=30, help="for each search")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--checkout", type=Path, action="append", default=[], help="another tuner")
    parser.add_argument("--strategy", action="append", default=[], help="one of Kernel Tuner's")
    parser.add_argument("--output", type=Path, help="default: results/wall-time-DEVICE.json")
    arguments = parser.parse_args()
    local, limit = select_device(), arguments.seconds
    platform = local.handle.platform
    indices = cl.get_platforms().index(platform), platform.get_devices().index(local.handle)
    os.environ["PYOPENCL_CTX"] = "{}:{}".format(*indices)  # for Kernel Tuner
    searches = {"This tuner": ("ours", ROOT)}
    searches |= {f"Commit {each.name}": ("ours", each) for each in arguments.checkout}
    searches |= {f"Kernel Tuner, `{each}`": (each, ROOT) for each in arguments.strategy}
    table = [["Seconds (share of the best speed at the end)"], *([name] for name in searches)]
    cases = {}
    for case in arguments.cases:
        runs: dict[str, list[list[Leader]]] = {name: [] for name in searches}
        for seed in range(arguments.seeds):
            for name, search in searches.items():
                runs[name].append(_search(case.resolve(), *search, seed, limit))
        shares = _shares(
            case, [each for own in runs.values() for run in own for each in run], local
        )
        curves = {
            name: [[(e.seconds, shares[canonical_json(e.params)]) for e in run] for run in own]
            for name, own in runs.items()
        }
        cases[case.stem] = curves
        cells = [case.stem, *(_cell(each, limit) for each in curves.values())]
        table = [[*row, cell] for row, cell in zip(table, cells, strict=True)]
        print(*table, sep="\n", flush=True)
    report = {"device": device_json(local.description), "seconds": limit, "cases": cases}
    path = arguments.output or result_path("wall-time", local.description.name)
    write_result(path, report | {"table": table})
    return 0


def _search(case: Path, search: str, checkout: Path, seed: int, seconds: float) -> list[Leader]:
    """Each result that was the search's best when it came."""
    script = Path(__file__).with_name("wall_time_search.py")
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        caches = ("TUNER_CACHE", "CUDA_CACHE_PATH", "POCL_CACHE_DIR", "XDG_CACHE_HOME")
        paths = os.pathsep.join([str(checkout), os.environ.get("PYTHONPATH", "")])
        environment = os.environ | dict.fromkeys(caches, folder) | {"PYTHONPATH": paths}
        command = [sys.executable, "-P", str(script), str(case), search, str(seed)]
        started = time.time()
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(command, cwd=folder, env=environment, stdout=log, timeout=seconds)
        log.seek(0)
        results = [json.loads(line[7:]) for line in log if line.startswith("result ")]
    leaders: list[Leader] = []
    for moment, params, time_ms in results:
        if not leaders or time_ms < leaders[-1].time_ms:
            leaders.append(Leader(round(moment - started, 2), params, time_ms))
    print(case.stem, search, checkout.name, seed, len(results), "results", leaders[-1:], flush=True)
    return leaders


def _shares(case: Path, leaders: list[Leader], local: LocalDevice) -> dict[str, float]:
    """Each one's speed over that of the best, by one measurement for all."""
    kernel = find_kernel(str(case))
    space = Space(kernel, kernel.shape({}), local.description)
    plans = {canonical_json(each.params): space.plan(each.params) for each in leaders}
    medians = dict.fromkeys(plans, math.inf)
    with OpenCLBackend(local.description, local.twin) as backend:
        build_all(backend, plans.values())
        with Evaluator.open(backend, space.problem(), space.plan(space.default)) as evaluator:
            keys = [key for key in plans if isinstance(evaluator.try_check(plans[key]), float)]
            samples: dict[str, list[float]] = {key: [] for key in keys}
            for number in range(_ROUNDS):
                random.Random(number).shuffle(keys)
                times = evaluator.time([(plans[key], _RUNS) for key in keys])
                for key, time_ms in zip(keys, times, strict=True):
                    samples[key].append(time_ms)
                    medians[key] = statistics.median(samples[key])
                if number == _ROUNDS_FOR_ALL:
                    keys = [k for k in keys if medians[k] < _CONTENDER * min(medians.values())]
    return {key: round(min(medians.values()) / each, 3) for key, each in medians.items()}


def _cell(curves: list[list[Any]], limit: float) -> str:
    """Medians over the seeds."""
    seconds = statistics.median(
        next((moment for moment, share in curve if share >= _GOAL), math.inf) for curve in curves
    )
    last = statistics.median(curve[-1][1] if curve else 0 for curve in curves)
    return f"{f'{seconds:.1f}' if seconds <= limit else f'over {limit:g}'} ({last:.2f})"


if __name__ == "__main__":
    sys.exit(exit_code(main))
