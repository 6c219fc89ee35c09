"""python -m benchmarks.record_spaces [KERNEL...]: checks and times every configuration.

Each space becomes a file benchmarks/spaces/KERNEL__DEVICE.csv.gz, which `tune simulate` reads.
"""

import argparse
import csv
import gzip
import io
import os
import random
import statistics
import sys
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from benchmarks.output import ROOT, exit_code, result_path
from tuner.definition import Kernel, Local, from_source
from tuner.definition.registry import find_kernel
from tuner.definition.space import Narrowing, Space
from tuner.devices.discovery import LocalDevice, select_device
from tuner.files import write_atomically
from tuner.measure.backend import CandidateError, build_all
from tuner.measure.evaluator import Evaluator
from tuner.measure.opencl import OpenCLBackend
from tuner.measure.workers import Limits

FOLDER = ROOT / "benchmarks" / "spaces"
_PASSES, _LEADERS, _LEADERS_PASSES, _SAMPLE_MS, _BATCH = 3, 60, 20, 1.0, 200
_SWITCH, _POWERS = [0, 1], [2**each for each in range(11)]
_WIDTHS = [4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256]
_random = np.random.default_rng(0)


def _floats(*sizes: int) -> Any:
    return _random.random(sizes, np.float32)


def _kernel(name: str, **members: Any) -> Kernel:
    return from_source(FOLDER / "kernels" / f"{name}.cl", name, **members)


def _tiled(name: str, n: int, border: int, switch: str) -> Kernel:
    tiles = {"TILE_X": _POWERS[:4], "TILE_Y": _POWERS[:4], switch: _SWITCH}
    return _kernel(
        name,
        params={"WG_X": _WIDTHS, "WG_Y": [1, 2, 3, 4, 8, 16, 32], **tiles},
        rules=[lambda p: p.WG_X * p.WG_Y <= 512],
        args=[np.int32(n), _floats(n + border, n + border), _floats(n, n)],
        grid=lambda p: ((-(-n // p.TILE_X), -(-n // p.TILE_Y)), (p.WG_X, p.WG_Y)),
    )


def _reduction(rows: int = 256, width: int = 2048) -> Kernel:
    loops = {"VW": _POWERS[:5], "UNROLL": _POWERS[:3], "STRIDED": _SWITCH, "TREE": _SWITCH}
    return _kernel(
        "reduction",
        params={"WG": _POWERS[:8], "ROWS": [1, 2, 8, 32], **loops},
        args=[
            *(np.int32(width), lambda p: np.int32(p.ROWS), _floats(rows, width), _floats(rows)),
            lambda p: Local(4 * p.WG),
        ],
        grid=lambda p: (rows // p.ROWS * p.WG, p.WG),
    )


def _histogram(n: int = 2**17) -> Kernel:
    loops = {"VW": [1, 4, 16], "STRIDED": _SWITCH, "PRIVATE": _SWITCH}
    data = _random.binomial(63, 0.5, n).astype(np.uint8)
    return _kernel(
        "histogram",
        params={"WG": _POWERS[:8], "GROUPS": _POWERS[:7], "COPIES": [1, 4, 16], **loops},
        args=[
            *(np.int32(n), lambda p: np.int32(p.COPIES), data, np.zeros(64, np.int32)),
            lambda p: Local(256 * p.COPIES),
        ],
        grid=lambda p: (p.GROUPS * p.WG, p.WG),
    )


def _nbody(n: int = 768) -> Kernel:
    switches = dict.fromkeys(("LOCAL", "STRIDED", "RSQRT"), _SWITCH)
    return _kernel(
        "nbody",
        params={"WG": _WIDTHS, "BODIES": [1, 2, 3, 4], "UNROLL": [1, 2, 8], **switches},
        args=[np.int32(n), _floats(n, 4), _floats(n), lambda p: Local(16 * p.WG)],
        grid=lambda p: (n // p.BODIES, p.WG),
    )


def _spmv(n: int = 4096) -> Kernel:
    starts = np.r_[0, _random.geometric(1 / 40, n).cumsum()].astype(np.int32)
    matrix = starts, _random.integers(0, n, starts[-1], np.int32), _floats(int(starts[-1]))
    loops = {"LANES": _POWERS[:6], "UNROLL": _POWERS[:3], "STRIDED": _SWITCH}
    return _kernel(
        "spmv",
        params={"WG": [1, 2, 3, 4, 8, 16, 24, 32, 64], "ROWS": [1, 2, 4, 8, 32], **loops},
        rules=[lambda p: p.WG * p.LANES <= 512],
        args=[
            *(np.int32(n), lambda p: np.int32(p.ROWS), *matrix, _floats(n), _floats(n)),
            lambda p: Local(4 * p.WG * p.LANES),
        ],
        grid=lambda p: ((p.LANES, -(-n // p.ROWS)), (p.LANES, p.WG)),
    )


_CPU_KERNELS: dict[str, Callable[[], Kernel]] = {
    "stencil": partial(_tiled, "stencil", 600, 4, "STRIDED"),
    "transpose": partial(_tiled, "transpose", 512, 0, "GATHER"),
    "reduction": _reduction,
    "histogram": _histogram,
    "nbody": _nbody,
    "spmv": _spmv,
    "gemm_vector": partial(find_kernel, "gemm"),
}
# With sizes that fill a large GPU.
_GPU_KERNELS: dict[str, Callable[[], Kernel]] = {
    "stencil": partial(_tiled, "stencil", 3000, 4, "STRIDED"),
    "spmv": partial(_spmv, 2**17),
    "gemm_hopper": partial(find_kernel, "gemm"),
}
# Every configuration of a built-in family is a build of its own, so only a part is recorded.
_PARTS: dict[str, tuple[dict[str, int], str | None, Narrowing]] = {
    "gemm_vector": (
        {"m": 192, "n": 384, "k": 256},
        "fp32",
        {"ALGORITHM": ["vector"], "RELAX_WORKGROUP_SIZE": [0], "KWID": [1, 4]},
    ),
    "gemm_hopper": (
        {"m": 384, "n": 1280, "k": 2048, "trans_b": 1},
        "tf32",
        {"ALGORITHM": ["hopper"], "FORMAT": ["tf32"], "PACK_A": [0]},
    ),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", metavar="KERNEL", help="default: all")
    parser.add_argument("--device", default=os.environ.get("TUNER_DEVICE", "0"))
    arguments = parser.parse_args()
    device = select_device(arguments.device)
    label = result_path("", f"{device.description.name} {device.description.implementation}").stem
    kernels = _CPU_KERNELS if device.description.is_cpu else _GPU_KERNELS
    if unknown := set(arguments.kernels) - set(kernels):
        parser.error(f"this device has {', '.join(kernels)}, but not {', '.join(unknown)}")
    for name in arguments.kernels or kernels:
        kernel, (sizes, precision, narrowing) = kernels[name](), _PARTS.get(name, ({}, None, {}))
        space = Space(kernel, kernel.shape(sizes, precision), device.description, narrowing)
        rows = _recorded(space, device)
        text = io.StringIO()
        table = csv.DictWriter(text, rows[0], lineterminator="\n")
        table.writeheader()
        table.writerows(rows)
        path = FOLDER / f"{name}__{label.lstrip('-')}.csv.gz"
        write_atomically(path, gzip.compress(text.getvalue().encode(), mtime=0))
        print(path.name, len(rows), "configurations", flush=True)
    return 0


def _recorded(space: Space, device: LocalDevice) -> list[dict[str, Any]]:
    """Each time is a median over passes in random order, so that drift favours no region."""
    [grid] = space.grids
    configurations = [grid.params(tuple(row)) for row in grid.valid(grid.all_rows()).tolist()]
    plans = list(map(space.plan, configurations))
    statuses, samples, runs = ["ok"] * len(plans), [list[float]() for _ in plans], {}
    with OpenCLBackend(device.description, device.twin, Limits()) as backend:
        build_all(backend, plans)
        with closing(backend.open(space.problem(), space.plan(space.default))) as bench:
            evaluator = Evaluator(backend, bench)
            for index, plan in enumerate(plans):
                try:
                    evaluator.check(plan)
                    runs[index] = max(1, min(16, round(_SAMPLE_MS / bench.time([(plan, 1)])[0])))
                except CandidateError as failure:
                    statuses[index] = failure.status
            for number in range(_PASSES + _LEADERS_PASSES):
                # The lowest of many noisy times is too low, so the fastest are timed more often.
                order = sorted(runs, key=lambda each: statistics.median(samples[each] or [0]))
                order = order if number < _PASSES else order[:_LEADERS]
                random.Random(number).shuffle(order)
                for start in range(0, len(order), _BATCH):
                    batch = order[start : start + _BATCH]
                    times = bench.time([(plans[each], runs[each]) for each in batch])
                    for each, time_ms in zip(batch, times, strict=True):
                        samples[each].append(time_ms)
    return [
        {**params, "time_ms": f"{statistics.median(times):.4g}" if times else "", "status": status}
        for params, times, status in zip(configurations, samples, statuses, strict=True)
    ]


if __name__ == "__main__":
    sys.exit(exit_code(main))
