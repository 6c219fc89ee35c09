"""python -m benchmarks.calls: what a repeated call costs the host, and what a new size does."""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import empty, to_device

from benchmarks.harness import start_from_nothing
from benchmarks.output import device_json, result_path, write_result
from tuner import ops
from tuner.devices.discovery import describe
from tuner.runtime import queues

_SMALL_CALLS = {
    "convgemm": [(1, 8, 16, 16), (8, 8, 3, 3)],
    "gemm": [(32, 32), (32, 32)],
    "binary": [(1024,), (1024,)],
    "prelu": [(1, 8, 16, 16), (8,)],
    "transpose": [(32, 32)],
}
_SIZES, _MOST_ROWS, _WIDTH = 200, 2048, 384


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the sizes")
    parser.add_argument("--output", type=Path, help="default: results/calls-DEVICE.json")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="tuner-benchmark-") as folder:
        start_from_nothing(Path(folder))
        device = describe(queues.default_queue().device)
        report = {
            "device": device_json(device),
            "new_sizes": _new_sizes(np.random.default_rng(arguments.seed)),
            "host_us": {n: _host_time(getattr(ops, n), each) for n, each in _SMALL_CALLS.items()},
        }
    write_result(arguments.output or result_path("calls", device.name), report)
    print(report)
    return 0


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _new_sizes(rng: np.random.Generator) -> dict[str, float]:
    """Each size's first call beside its second, each to the end of its kernels."""
    queue = cl.CommandQueue(queues.default_queue().context)
    a, b = (to_device(queue, np.ones((n, _WIDTH), np.float32)) for n in (_MOST_ROWS, _WIDTH))
    c, likelihood = empty(queue, a.shape, a.dtype), 1 / np.arange(1, _MOST_ROWS + 1) ** 0.5
    c.set(a.get())  # drivers allocate on first use
    added, compiling = list[float](), list[float]()

    def run(*arrays: Any) -> None:
        ops.gemm(*arrays)
        queue.finish()

    for m in 1 + rng.choice(_MOST_ROWS, _SIZES, False, likelihood / likelihood.sum()):
        call, before = partial(run, a[:m], b, c[:m]), queues.built_program.cache_info().misses
        first, second = _seconds(call), _seconds(call)
        assert (c[:m].get() == _WIDTH).all()
        has_compiled = queues.built_program.cache_info().misses > before
        (compiling if has_compiled else added).append(1e3 * (first - second))
    figures = {
        "sizes": _SIZES,
        "compiles": queues.built_program.cache_info().misses,
        "compiling_ms": sum(compiling),
        "median_ms": statistics.median(added),
        "most_ms": max(added),
        "over_1_ms": sum(each > 1 for each in added),
    }
    return {name: round(value, 2) for name, value in figures.items()}


def _host_time(function: Any, shapes: Any) -> dict[str, float]:
    """The peer launches the same kernels with their arguments already set. The queue is held
    back meanwhile, so that a CPU device does not compete with the host."""
    queue = cl.CommandQueue(queues.default_queue().context)
    inputs = [to_device(queue, np.ones(shape, np.float32)) for shape in shapes]
    out = function(*inputs)
    launches = next(iter(queues.state_of(queue).calls.values())).launcher.repeated

    def bare() -> None:
        for kernel, size, group in launches:
            cl.enqueue_nd_range_kernel(queue, kernel, size, group)

    calls: dict[str, Any] = {
        "bare": bare,
        "bound": ops.bind(function, *inputs, out=out),
        "ordinary": partial(function, *inputs, out=out),
    }
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for _, (name, call) in itertools.product(range(20), calls.items()):
        gate = cl.UserEvent(queue.context)
        cl.enqueue_barrier(queue, wait_for=[gate])
        samples[name] += [_seconds(call) * 1e6 for _ in range(100)]
        gate.set_status(cl.command_execution_status.COMPLETE)
        queue.finish()
    return {name: round(statistics.median(times), 2) for name, times in samples.items()}


if __name__ == "__main__":
    sys.exit(main())
