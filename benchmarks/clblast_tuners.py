"""python -m benchmarks.clblast_tuners FAMILY...: our tuning beside CLBlast's own tuner programs.

Both start from nothing, on CLBlast's default problem. Their winners are then timed in turns,
through the library.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import pyopencl as cl

from benchmarks.harness import start_from_nothing
from benchmarks.output import device_json, exit_code, result_path, write_result
from tuner.clblast.calls import Setting
from tuner.clblast.definition import ClblastKernel
from tuner.clblast.families import FAMILIES, PREFIX, Overrides, overrides_of
from tuner.definition.registry import find_kernel
from tuner.definition.space import Space
from tuner.devices.discovery import LocalDevice, select_device
from tuner.measure.evaluator import Evaluator
from tuner.measure.remote import backend_on
from tuner.measure.workers import Limits

_PROGRAMS = {"copy": "copy_fast", "pad": "copy_pad", "transpose": "transpose_fast"}
_PROGRAMS |= {"padtranspose": "transpose_pad"}
_PROGRAMS |= {name: name for name in ("xaxpy", "xdot", "xger", "xconvgemm", "xgemm_direct")}
_SECONDS_OF_ROUNDS, _LEAST_ROUNDS = 6.0, 9


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="+", choices=_PROGRAMS)
    parser.add_argument("--device", default=os.environ.get("TUNER_DEVICE", "0"))
    parser.add_argument("--share", type=float, default=0.12, help="our budget, over their time")
    parser.add_argument("--output", type=Path, help="default: results/clblast-tuners-DEVICE.json")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tuner-benchmark-") as folder:
        start_from_nothing(Path(folder))
        device = select_device(arguments.device)
        rows = [_row(name, device, arguments, Path(folder)) for name in arguments.families]
    header = [
        "Family",
        "Its tuner, s",
        "Ours, s",
        "Its winner, x stock",
        "Ours, x stock",
        "Ours, x its",
    ]
    table = [
        [name, *(f"{v:.0f}" for v in row[:2]), *(f"{v:.2f}" for v in row[2:])]
        for name, *row in rows
    ]
    _, theirs, ours, *ratios = zip(*rows, strict=True)
    means = (f"{statistics.geometric_mean(each):.2f}" for each in ratios)
    last = ("sum; geometric mean", f"{sum(theirs):.0f}", f"{sum(ours):.0f}", *means)
    table = [header, *table, [f"**{cell}**" for cell in last]]
    output = arguments.output or result_path("clblast-tuners", device.description.name)
    write_result(output, {"device": device_json(device.description), "table": table})
    print(*table, sep="\n")
    return 0


def _row(name: str, device: LocalDevice, arguments: argparse.Namespace, folder: Path) -> list[Any]:
    platform = device.handle.platform
    numbers = cl.get_platforms().index(platform), platform.get_devices().index(device.handle)
    command = [
        f"clblast_tuner_{_PROGRAMS[name]}",
        "-platform",
        str(numbers[0]),
        "-device",
        str(numbers[1]),
    ]
    (folder / name).mkdir()
    their_seconds, _ = _timed(command, folder / name)
    ours = [sys.executable, "-m", "tuner", PREFIX + name, "--json", f"--device={arguments.device}"]
    our_seconds, text = _timed([*ours, f"--budget={arguments.share * their_seconds:.1f}s"], Path())
    [result] = json.loads(text)["results"]
    settings: tuple[Overrides, ...] = (
        {},
        {name: _their_winner(folder / name)},
        overrides_of(FAMILIES[name], result["params"]),
    )
    stock, theirs, own = _times(name, device, settings)
    return [name, their_seconds, our_seconds, stock / theirs, stock / own, theirs / own]


def _timed(command: list[str], folder: Path) -> tuple[float, bytes]:
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - started, done.stdout


def _their_winner(folder: Path) -> dict[str, int]:
    """Each kernel's fastest result, over the stages of its tuner."""
    results = [r for file in folder.glob("*.json") for r in json.loads(file.read_text())["results"]]
    values: dict[str, int] = {}
    for result in sorted(results, key=lambda each: -each["time"]):
        values |= result["parameters"]
    return {name: value for name, value in values.items() if name != "PRECISION"}


def _times(name: str, device: LocalDevice, settings: tuple[Overrides, ...]) -> list[float]:
    kernel = find_kernel(PREFIX + name)
    assert isinstance(kernel, ClblastKernel)
    space = Space(
        kernel, kernel.shape(kernel.default_shapes(device.description)[0]), device.description
    )
    step = space.plan(space.default).steps[0]
    stock = step.call
    assert stock is not None
    plans = [
        Setting(stock.routine, "fp32", each | stock.overrides).plan(step.args) for each in settings
    ]
    with (
        backend_on(kernel, device, Limits()) as backend,
        closing(backend.open(space.problem(1), plans[0])) as bench,
    ):
        evaluator = Evaluator(backend, bench)
        for plan in plans:
            evaluator.check(plan)
        runs = evaluator.runs_per_sample(min(bench.time([(plans[0], 1)] * 2)))
        rounds: list[list[float]] = []
        deadline = time.monotonic() + _SECONDS_OF_ROUNDS
        while len(rounds) < _LEAST_ROUNDS or time.monotonic() < deadline:
            rounds.append(bench.time([(plan, runs) for plan in plans]))
    return [statistics.median(each) for each in zip(*rounds, strict=True)]


if __name__ == "__main__":
    sys.exit(exit_code(main))
