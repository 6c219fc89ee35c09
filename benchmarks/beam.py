"""python -m benchmarks.beam SHAPES.csv: `tuner.ops.gemm` beside tinygrad's BEAM search."""

import ctypes
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import replace

from benchmarks import gemm
from benchmarks.contest import Contender
from benchmarks.harness import Case, main
from tuner.locations import cache_folder


def contenders(case: Case) -> Iterator[Contender]:
    ours = next(gemm.contenders(case))
    yield ours
    # tinygrad reads these when it is imported. The benchmark's cache folder starts empty.
    os.environ.update(DEV="CL", CACHEDB=str(cache_folder() / "tinygrad.db"))
    os.environ.setdefault("BEAM", "4")
    from tinygrad import Device, Tensor, TinyJit
    from tinygrad.runtime.autogen.opencl import cl_device_id
    from tinygrad.runtime.ops_cl import CLDevice

    # By itself, it takes the first platform, which may be another runtime than ours.
    CLDevice.device_ids = [ctypes.cast(case.queue.device.int_ptr, cl_device_id)]
    shape = case.shape
    a, b = (Tensor(case.problem.values[name]).realize() for name in "ab")

    def product(left: Tensor, right: Tensor) -> Tensor:
        left = left.transpose(-1, -2) if shape.trans_a else left
        return (left @ (right.transpose(-1, -2) if shape.trans_b else right)).realize()

    compiled = TinyJit(product)

    def run(count: int) -> None:
        for _ in range(count):
            compiled(a, b)
        Device["CL"].synchronize()

    start = time.perf_counter()
    run(3)  # it searches, captures the launches, and replays them
    yield replace(
        ours,
        name="tinygrad",
        run=run,
        output=lambda: compiled(a, b).numpy(),
        search_seconds=time.perf_counter() - start,
    )


if __name__ == "__main__":
    sys.exit(main("gemm", contenders, "beam"))
