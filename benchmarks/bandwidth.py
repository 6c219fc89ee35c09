"""The device's own copy: the ceiling for a kernel that only moves data."""

import numpy as np
import pyopencl as cl
import pyopencl.array

from benchmarks.contest import Contender, opencl_contender
from tuner.definition import Work


def device_copy(queue: cl.CommandQueue, work: Work) -> Contender:
    """Moves as many bytes, read plus written, as `work` does."""
    values = np.random.default_rng(0).random(max(1, work.bytes // 8), np.float32)
    source = pyopencl.array.to_device(queue, values)

    def copy(out: pyopencl.array.Array) -> None:
        cl.enqueue_copy(queue, out.base_data, source.base_data)  # type: ignore[arg-type]

    return opencl_contender("copy", queue, copy, values, values.dtype, Work(0, 2 * values.nbytes))
