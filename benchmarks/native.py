"""python -m benchmarks.native --worker PATH: the same plans, timed by both kinds of worker."""

import argparse
import shlex
import statistics
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from benchmarks.output import device_json, exit_code, result_path, write_result
from tuner.definition import Device, Plan
from tuner.definition.problem import make_problem
from tuner.definition.registry import find_kernel
from tuner.definition.shape import parse_pairs
from tuner.definition.space import Space
from tuner.errors import TunerError
from tuner.measure.backend import Backend, CandidateError
from tuner.measure.evaluator import Evaluator
from tuner.measure.remote import backend_on, select_target
from tuner.measure.workers import Limits

ROUNDS = 21
_GPU_CASES = (
    ("transpose_pad", "rows=2560,cols=2560"),
    ("convgemm", "n=8,c=64,h=56,w=56,k=64,r=3,s=3,pad=1"),
    ("gemm", "m=1024,n=1024,k=1024"),
    ("convgemm", "n=32,c=128,h=28,w=28,k=128,r=3,s=3,pad=1"),
    ("gemm", "m=3072,n=3072,k=3072"),
)
_CPU_CASES = (
    ("transpose_pad", "rows=512,cols=512"),
    ("convgemm", "n=1,c=32,h=28,w=28,k=32,r=3,s=3,pad=1"),
    ("gemm", "m=256,n=256,k=256"),
)


def main() -> int:
    parser = argparse.ArgumentParser(description="Time the same plans in both kinds of worker.")
    parser.add_argument("--worker", type=Path, required=True, help="from tune build-worker")
    parser.add_argument("--device", default="0")
    parser.add_argument("--output", type=Path, help="default: results/native-DEVICE.json")
    arguments = parser.parse_args()
    try:
        report = _benchmark(arguments.worker, arguments.device)
    except CandidateError as failure:
        raise TunerError(f"a default plan failed: {failure.summary}") from failure
    write_result(arguments.output or result_path("native", report["device"]["name"]), report)
    for row in report["table"]:
        print(*row, sep="  ")
    return 0


def _benchmark(worker: Path, choice: str) -> dict[str, Any]:
    targets = [select_target(choice, via) for via in (None, shlex.quote(str(worker.resolve())))]
    device = targets[0].description
    spaces = [_space(*case, device) for case in (_CPU_CASES if device.is_cpu else _GPU_CASES)]
    plans = [space.plan(space.default) for space in spaces]
    with ExitStack() as resources:
        backends = [resources.enter_context(backend_on(None, t, Limits())) for t in targets]
        for backend in backends:  # in turn, so that the driver's cache serves the second
            for plan in plans:
                backend.submit(plan)
            while backend.next_built(None):
                pass
        rows = [_compare(backends, *case) for case in zip(spaces, plans, strict=True)]
        methods = [backend.timing_method for backend in backends]
    table = [
        [row["name"], f"{row['python_ms']:.4g}", f"{row['native_ms']:.4g}", f"{row['ratio']:.3f}"]
        for row in rows
    ]
    return {
        "device": device_json(device),
        "timing_methods": methods,
        "rounds": ROUNDS,
        "plans": rows,
        "table": [["Default plan", "Python worker, ms", "Native worker, ms", "Ratio"], *table],
    }


def _space(family: str, shape: str, device: Device) -> Space:
    kernel = find_kernel(family)
    return Space(kernel, kernel.shape(parse_pairs(shape)), device)


def _compare(backends: Sequence[Backend], space: Space, plan: Plan) -> dict[str, Any]:
    problem = make_problem(space.kernel, space.shape)
    with ExitStack() as resources:
        benches = [resources.enter_context(closing(b.open(problem, plan))) for b in backends]
        errors = [bench.check(plan) for bench in benches]
        [first_ms] = benches[0].time([(plan, 2)])
        # With two runs or more a worker warms up first, which hides the change of context.
        runs = max(2, Evaluator(backends[0], benches[0]).runs_per_sample(first_ms))
        rounds = [[bench.time([(plan, runs)])[0] for bench in benches] for _ in range(ROUNDS)]
    python_ms, native_ms = map(statistics.median, zip(*rounds, strict=True))
    return {
        "name": f"{space.kernel.name} {space.shape}",
        "python_ms": round(python_ms, 5),
        "native_ms": round(native_ms, 5),
        "ratio": round(statistics.median(native / python for python, native in rounds), 4),
        "errors": errors,
    }


if __name__ == "__main__":
    sys.exit(exit_code(main))
