"""python -m benchmarks.recording -- PROGRAM...: what recording and tuning gain for a program.

It also measures what the layer adds to the host's time for one launch.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tuner
from benchmarks.harness import start_from_nothing
from benchmarks.output import device_json, exit_code, result_path, write_result
from tuner.devices.discovery import select_device
from tuner.errors import InputError

_TUNE = (sys.executable, "-m", "tuner")
_LARGE_GAIN = 1.2
_KEPT = ("kernel", "default_time_ms", "time_ms", "params", "trials")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="+")
    parser.add_argument("--budget", default="3m", help="tuning time for all its kernels")
    parser.add_argument("--output", type=Path, help="default: results/recording-DEVICE.json")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tuner-benchmark-") as name:
        start_from_nothing(Path(name))
        bare, unknown, replaced = _host_microseconds(Path(name))
        count, tuned = _tuned(arguments.program, Path(name, "kernels"), arguments.budget)
    # From the tuner's final comparisons. A launch that is left as it is counts as 1.
    gains = [round(each["default_time_ms"] / each["time_ms"], 3) for each in tuned]
    gains += [1.0] * (count - len(gains))
    table = [
        ["Recorded program", ""],
        ["Distinct launches", len(gains)],
        ["Speed-up, geometric mean", f"{statistics.geometric_mean(gains):.2f}"],
        [f"Launches that gain {_LARGE_GAIN}x or more", sum(g >= _LARGE_GAIN for g in gains)],
        ["Least and largest speed-up", f"{min(gains):.2f}, {max(gains):.2f}"],
        ["Host time of a launch without the layer, µs", f"{bare:.2f}"],
        ["Added for one that passes through, µs", f"{unknown - bare:.2f}"],
        ["Added for one that is replaced, µs", f"{replaced - bare:.2f}"],
    ]
    device = select_device().description
    report = {"device": device_json(device), "budget": arguments.budget, "gains": gains}
    path = arguments.output or result_path("recording", device.name)
    write_result(path, report | {"launches": tuned, "table": table})
    print(*table, sep="\n")
    return 0


def _printed(*words: object) -> str:
    return subprocess.run(
        list(map(str, words)), stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def _tuned(program: Sequence[str], folder: Path, budget: str) -> tuple[int, list[dict[str, Any]]]:
    """The number of distinct launches, and the results of those that were tuned."""
    _printed(*_TUNE, "record", "-o", folder, "--", *program)
    count = sum(len(json.loads(each.read_bytes())["launches"]) for each in folder.glob("*.json"))
    results = json.loads(_printed(*_TUNE, folder, "--budget", budget, "--json"))["results"]
    device = select_device().description
    if others := {"{device} ({implementation})".format(**r) for r in results} - {device.label}:
        raise InputError(f"the program ran on {min(others)}, not {device.label}; set TUNER_DEVICE")
    return count, [{key: each[key] for key in _KEPT} for each in results]


def _host_microseconds(folder: Path) -> list[float]:
    """Without the layer, with it and no record, and with a winner. They take turns."""
    program = [folder / "launches", select_device().handle.platform.name]
    _printed("c++", "-O2", Path(__file__).with_name("launches.cpp"), "-lOpenCL", "-o", program[0])
    _printed(*_TUNE, "record", "-o", folder / "add", "--", *program)
    tuner.tune_kernel(str(next((folder / "add").glob("*.py"))), trials=1, set={"FOLD": 1})
    starts = [(), (*_TUNE, "apply", "--db", folder / "none.db", "--"), (*_TUNE, "apply", "--")]
    rounds = [[float(_printed(*start, *program)) for start in starts] for _ in range(7)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


if __name__ == "__main__":
    sys.exit(exit_code(main))
