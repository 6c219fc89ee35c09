"""python -m benchmarks.energy: how well `--objective energy` repeats, and what it saves.

Each repeat searches from an empty database with a seed of its own.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import tuner
from benchmarks.harness import start_from_nothing
from benchmarks.output import device_json, exit_code, result_path, write_result
from tuner.definition.metrics import ENERGY
from tuner.devices.discovery import select_device

_LAYER = {"n": 32, "c": 128, "h": 28, "w": 28, "k": 128, "r": 3, "s": 3, "pad": 1, "layout": "nhwc"}
_CASES: dict[str, tuple[str, dict[str, Any], str]] = {
    "gemm 3072 x 3072 x 3072, fp16": ("gemm", dict.fromkeys("mnk", 3072), "fp16"),
    "gemm 2048 x 2048 x 2048, fp32": ("gemm", dict.fromkeys("mnk", 2048), "fp32"),
    "convgemm res3-3x3, fp32": ("convgemm", _LAYER, "fp32"),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--trials", type=int, default=40, help="of each search")
    parser.add_argument("--output", type=Path, help="default: results/energy-DEVICE.json")
    arguments = parser.parse_args()
    table = [["Shape", "Energy winner, mJ", "µs", "Spread", "Time winner, mJ", "µs"]]
    cases = {}
    with tempfile.TemporaryDirectory(prefix="tuner-benchmark-") as folder:
        start_from_nothing(Path(folder))
        for number, (name, case) in enumerate(_CASES.items()):
            runs = cases[name] = [
                _run(*case, Path(folder, f"{number}-{seed}.db"), arguments.trials, seed)
                for seed in range(arguments.repeats)
            ]
            joules = [run["energy"]["joules"] for run in runs]
            spread = f"{max(joules) / min(joules) - 1:.1%}"
            table.append([name, *_cells(runs, "energy"), spread, *_cells(runs, "time")])
            print(*table[-1], sep="  ", flush=True)
    device = select_device().description
    report = {"device": device_json(device), "trials": arguments.trials, "cases": cases}
    write_result(arguments.output or result_path("energy", device.name), report | {"table": table})
    return 0


def _run(
    kernel: str, shape: dict[str, Any], precision: str, db: Path, trials: int, seed: int
) -> dict[str, Any]:
    [result] = tuner.tune_kernel(
        kernel, [shape], precision=precision, db=db, trials=trials, seed=seed, objective="energy"
    )
    assert result.fastest is not None
    return {
        name: {"joules": each.metrics[ENERGY], "time_ms": each.time_ms, "params": each.params}
        for name, each in (("energy", result.record), ("time", result.fastest))
    }


def _cells(runs: list[dict[str, Any]], winner: str) -> list[str]:
    medians = (statistics.median(run[winner][key] for run in runs) for key in ("joules", "time_ms"))
    return [f"{1e3 * each:.1f}" for each in medians]


if __name__ == "__main__":
    sys.exit(exit_code(main))
