"""python -m benchmarks.gate: how often `tune check` is right, run after run.

One baseline holds a real convolution and a small kernel, both unchanged, and that small kernel
again with more steps planted in it. Each run is the real command, in new processes.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

from benchmarks import gate_kernel
from benchmarks.output import write_result
from tuner.check.judge import Verdict
from tuner.devices.discovery import select_device

_VERDICTS = get_args(Verdict)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--planted", type=float, default=15, help="percent more steps")
    parser.add_argument("--threshold", default="5")
    parser.add_argument("--load", action="store_true", help="repeat with one core kept busy")
    parser.add_argument("--output", type=Path, required=True)
    arguments = parser.parse_args()
    device = select_device().description
    table: list[list[Any]] = [["Record", "Machine", *_VERDICTS, "Median change", "s a run"]]
    with tempfile.TemporaryDirectory() as folder:
        baseline = _baseline(Path(folder), device.compute_units * (256 if device.is_cpu else 2048))
        os.environ["GATE_STEPS"] = str(round(gate_kernel.STEPS * (1 + arguments.planted / 100)))
        for loaded in (False, True)[: 1 + arguments.load]:
            with _other_process(loaded):
                table += _series(baseline, arguments, "loaded" if loaded else "quiet")
    report = {"device": device.label, "threshold": arguments.threshold, "table": table}
    write_result(arguments.output, report)


def _tune(*words: object) -> Any:
    command = [sys.executable, "-m", "tuner", *map(str, words), "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if not done.stdout:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def _baseline(folder: Path, items: int) -> Path:
    database, baseline = folder / "tuning.db", folder / "baseline.json"
    shapes = (f"--shape=n={items},planted={planted}" for planted in (0, 1))
    _tune(gate_kernel.__file__, *shapes, "--db", database)
    _tune("convgemm", "--trials", 1, "--db", database)
    _tune("baseline", "-o", baseline, "--db", database)
    return baseline


def _series(baseline: Path, arguments: argparse.Namespace, machine: str) -> Iterator[list[Any]]:
    found: dict[str, list[Any]] = {}
    started = time.monotonic()
    for _ in range(arguments.runs):
        for result in _tune("check", baseline, "--threshold", arguments.threshold)["results"]:
            change = (
                f"{arguments.planted:g}% planted" if result["shape"].get("planted") else "unchanged"
            )
            found.setdefault(f"{result['kernel']}, {change}", []).append(result)
    seconds = round((time.monotonic() - started) / arguments.runs, 1)
    for name, results in found.items():
        counts = Counter(result["verdict"] for result in results)
        ratio = statistics.median(result["ratio"] or 1 for result in results)
        row = [name, machine, *(counts[each] for each in _VERDICTS), f"{ratio - 1:+.1%}", seconds]
        print(row, flush=True)
        yield row


@contextmanager
def _other_process(running: bool) -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", f"while {running}: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


if __name__ == "__main__":
    main()
