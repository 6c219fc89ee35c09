"""python -m benchmarks.runtime: the runtime's start-up, and a large database."""

import argparse
import itertools
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyopencl as cl

from benchmarks.output import result_path, write_result
from tuner import lookup
from tuner.definition import Device
from tuner.definition.registry import find_kernel
from tuner.definition.shape import canonical_json
from tuner.definition.space import Space
from tuner.runtime.queues import default_queue
from tuner.store.checksums import checksum
from tuner.store.database import Database
from tuner.store.records import Key, Record
from tuner.store.writer import compact_json

RECORDS, TRIALS_EACH = 10_000, 100
# The tiled convolution has the most parameters and rules, and so is the slowest to plan.
GPU = Device("Acme", "Benchmark GPU", "B1", "AcmeCL", 128, local_mem_bytes=49152)
_BARE_START = """
import numpy as np, pyopencl as cl, pyopencl.array
handle = cl.get_platforms()[{platform}].get_devices()[{index}]
context = cl.Context([handle]); queue = cl.CommandQueue(context)
x, w = (cl.array.to_device(queue, np.ones(s, "f")) for s in [(1, 8, 16, 16), (8, 8, 3, 3)])
"""
_OUR_START = """
import sys, tuner
tuner.ops.convgemm(x, w).get()
assert not {"optuna", "pandas", "sqlalchemy"} & set(sys.modules)
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, help="default: results/runtime-DEVICE.json")
    parser.add_argument("--large-db", type=Path, help="keeps the large database, or reuses it")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tuner-benchmark-") as folder:
        os.environ.update(TUNER_DB=f"{folder}/none.db", TUNER_CACHE=folder)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        large, name = arguments.large_db or Path(folder, "large.db"), default_queue().device.name
        if not large.exists():
            fill(large)
        report = {
            "device": name.strip(),
            "load_average": round(os.getloadavg()[0], 2),
            "start_s": _start_times(),
            "large_database": _large_database(large),
        }
    write_result(arguments.output or result_path("runtime", name), report)
    print(json.dumps(report, indent=1))
    return 0


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _start_times() -> dict[str, float]:
    """New processes, in turns. The peer makes a queue and two arrays, and builds nothing."""
    device = default_queue().device
    platform = [each.name for each in cl.get_platforms()].index(device.platform.name)
    index = device.platform.get_devices().index(device)
    bare = _BARE_START.format(platform=platform, index=index)
    scripts = {"bare": bare, "tuner": bare + _OUR_START}
    samples: dict[str, list[float]] = {name: [] for name in scripts}
    _python("-c", scripts["tuner"])  # fills the cache of binaries
    for _, (name, script) in itertools.product(range(31), scripts.items()):
        samples[name].append(_seconds(partial(_python, "-c", script)))
    return _difference(samples, 3)


def _difference(samples: dict[str, list[float]], digits: int) -> dict[str, float]:
    medians = {name: statistics.median(times) for name, times in samples.items()}
    medians["more"] = medians["tuner"] - medians["bare"]
    return {name: round(value, digits) for name, value in medians.items()}


def _python(*words: str) -> None:
    subprocess.run([sys.executable, *words], check=True, stdout=subprocess.DEVNULL)


def _large_database(path: Path) -> dict[str, float]:
    def milliseconds(shape: dict[str, int], match: str) -> float:
        start = time.perf_counter()
        assert lookup("convgemm", shape, device=GPU, db=path).match == match
        return (time.perf_counter() - start) * 1e3

    shapes = _shapes()[::97]
    exact = [milliseconds(shape, "exact") for shape in shapes]
    first, *nearest = (milliseconds(shape | {"w": shape["w"] + 1}, "nearest") for shape in shapes)
    show = partial(_python, "-m", "tuner", "show", f"--db={path}")
    figures = {
        "exact_ms": statistics.median(exact),
        "nearest_ms": statistics.median(nearest),
        "first_nearest_ms": first,
        "show_s": statistics.median(_seconds(show) for _ in range(3)),
        "show_json_s": statistics.median(_seconds(partial(show, "--json")) for _ in range(3)),
    }
    sizes = {"records": RECORDS, "trials": RECORDS * TRIALS_EACH}
    return sizes | {name: round(value, 2) for name, value in figures.items()}


def _shapes() -> list[dict[str, int]]:
    steps = itertools.product(range(1, 11), repeat=4)
    window = {"r": 3, "s": 3, "pad": 1}
    return [
        {"n": n, "c": 16 * c, "h": 12 * h, "w": 12 * h, "k": 64 * k, **window}
        for n, c, h, k in steps
    ]


def fill(path: Path) -> None:
    """All of one kernel on one device, which is the worst case: real plans, invented times."""
    kernel = find_kernel("convgemm")
    shapes = [kernel.shape(given) for given in _shapes()]
    params = Space(kernel, shapes[0], GPU).default | {"SPLIT": 1}
    plan, key = kernel.plan(params, shapes[0], GPU), Key("convgemm", "fp32", {}, GPU)
    times = 1.0, (0.9, 1.1), 1.2, tuple(1 + index / 97 for index in range(30)), "event"
    key = replace(key, shape=shapes[0].canonical)
    record = Record(
        key, params, plan, plan.hash, *times, 1e-7, "host", 1, 1, 1, "2026-01-01T00:00:00Z"
    )
    with Database(path) as database:
        database.trial_store(key, kernel.fields).save(record, None)
    with closing(sqlite3.connect(path)) as raw, raw:
        raw.row_factory = sqlite3.Row
        problem, row = (
            dict(raw.execute(f"SELECT * FROM {t}").fetchone()) for t in ("problems", "records")
        )
        for number, shape in enumerate(shapes[1:], 2):
            plan, flops = kernel.plan(params, shape, GPU), kernel.work(shape).flops
            problem |= {"id": number, "shape": canonical_json(shape.canonical)}
            row |= {"problem_id": number, "flops": flops, "plan_hash": plan.hash}
            row["plan"] = compact_json(plan.to_json())
            row["checksum"] = checksum(problem["shape"], row["params"], row["plan"])
            for table, values in (("problems", problem), ("records", row)):
                marks = ",".join("?" * len(values))
                raw.execute(f"INSERT INTO {table} VALUES ({marks})", list(values.values()))
        raw.execute(
            "WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter LIMIT ?) "
            "INSERT INTO trials (problem_id, driver, plan_hash, params, status, time_ms, message) "
            "SELECT problem_id, driver, printf('%032d', n), params, "
            "iif(n % 10, 'ok', 'build_error'), n, '' FROM records CROSS JOIN counter",
            [TRIALS_EACH],
        )


if __name__ == "__main__":
    sys.exit(main())
