"""python -m benchmarks.recording NAME -- PROGRAM...: what recording gains at unrecorded sizes.

In PROGRAM, {size} stands for the words of a size and {seed} for a number that chooses its data. A
line `seconds N` in its output is its own timer. The result joins those of other programs.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.harness import start_from_nothing
from benchmarks.output import device_json, exit_code, result_path, write_result
from tuner.devices.discovery import select_device
from tuner.devices.icd import users_environment
from tuner.errors import InputError
from tuner.locations import database_path
from tuner.recording.comparison import read_comparison
from tuner.recording.folder import recordings_in
from tuner.recording.layer import layer_library

TUNE = (sys.executable, "-m", "tuner")
_TIMER = re.compile(r"^seconds (\S+)\n", re.MULTILINE)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    parser.add_argument("program", nargs="+")
    parser.add_argument("--record", action="append", required=True, metavar="SIZE")
    parser.add_argument("--run", action="append", required=True, metavar="SIZE")
    parser.add_argument("--budget", default="1m", help="tuning time for all its kernels")
    parser.add_argument("--pairs", type=int, default=7, help="timed runs in each manner")
    parser.add_argument("--no-compare", action="store_true", help="leave out the kernels' times")
    parser.add_argument("--output", type=Path, help="default: results/recording-DEVICE.json")
    arguments = parser.parse_args()

    def command(size: str, seed: int) -> list[str]:
        words = (size.split() if each == "{size}" else [each] for each in arguments.program)
        return [word.replace("{seed}", str(seed)) for some in words for word in some]

    with tempfile.TemporaryDirectory(prefix="tuner-benchmark-") as name:
        start_from_nothing(Path(name))
        del os.environ["PYOPENCL_NO_CACHE"]
        os.environ["XDG_CACHE_HOME"] = name  # the program's own caches are on, and start empty
        for size in arguments.record:
            printed(*TUNE, "record", "-o", Path(name, "recorded"), "--", *command(size, 0))
        device = select_device().description
        if others := {each["device"] for each in recordings_in(Path(name, "recorded"))} - {
            device.key
        }:
            raise InputError(
                f"the program ran on {min(others)}, not {device.key}; set TUNER_DEVICE"
            )
        print(printed(*TUNE, Path(name, "recorded"), "--budget", arguments.budget), flush=True)
        runs = []
        for seed, size in enumerate(arguments.run, 1):
            compared = {} if arguments.no_compare else _compared(command(size, seed))
            timed = _timed(command(size, seed), 1 if size in arguments.record else arguments.pairs)
            runs.append({"size": size, **compared, **timed})
    row = {"recorded": arguments.record, "budget": arguments.budget, "runs": runs}
    add_result(arguments.output, "programs", arguments.name, row)
    print(*({name: each[name] for name in each if name != "kernels"} for each in runs), sep="\n")
    return 0


def add_result(given: Path | None, section: str, name: str, value: object) -> None:
    device = select_device().description
    path = given or result_path("recording", device.name)
    report = json.loads(path.read_bytes()) if path.exists() else {}
    report.setdefault(section, {})[name] = value
    write_result(path, report | {"device": device_json(device)})


def printed(*words: object, **settings: str) -> str:
    environment = users_environment() | settings
    return subprocess.run(
        list(map(str, words)), stdout=subprocess.PIPE, text=True, check=True, env=environment
    ).stdout


def with_layer() -> dict[str, str]:
    library = str(layer_library())
    return {"OPENCL_LAYERS": library, "LD_PRELOAD": library, "TUNER_DB": str(database_path())}


def _compared(command: Sequence[str]) -> dict[str, Any]:
    """What `tune apply --compare` sums up."""
    with tempfile.TemporaryDirectory() as folder:
        printed(*command, **with_layer(), TUNER_LOG=folder)
        kernels = read_comparison(Path(folder)).kernels
    return {"kernels": [vars(each) for each in kernels]}


def _timed(command: Sequence[str], pairs: int) -> dict[str, Any]:
    """Medians, with the manners taking turns. The first round warms the caches."""
    manners = {
        "plain": ([], {}),
        "layer": ([], with_layer()),
        "command": ([*TUNE, "apply", "--"], {}),
    }
    seconds, own, outputs = ({name: list[Any]() for name in manners} for _ in range(3))
    for turn in range(pairs + 1):
        for name in list(manners)[:: 1 if turn % 2 else -1]:
            started = time.perf_counter()
            output = printed(*manners[name][0], *command, **manners[name][1])
            seconds[name].append(time.perf_counter() - started)
            own[name] += map(float, _TIMER.findall(output))
            outputs[name].append(_TIMER.sub("", output))
    plain = seconds["plain"][1:]
    return {
        "is_steady": len(set(outputs["plain"])) == 1,
        "is_identical": {*outputs["layer"], *outputs["command"]} <= set(outputs["plain"]),
        "plain_seconds": statistics.median(plain),
        "added_seconds": {
            name: statistics.median(a - b for a, b in zip(seconds[name][1:], plain, strict=True))
            for name in ("layer", "command")
        },
        "own_seconds": {name: statistics.median(own[name][1:]) for name in own if own[name]},
    }


if __name__ == "__main__":
    sys.exit(exit_code(main))
