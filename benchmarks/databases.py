"""Times one convolution as each of several databases would run it."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pyopencl as cl

from benchmarks.contest import CPU_PACE, GPU_PACE, compete, opencl_contender
from benchmarks.convgemm import tuned_call
from tuner.definition import Kernel, Shape
from tuner.definition.problem import make_problem
from tuner.devices.discovery import describe


def compete_databases(
    kernel: Kernel, shape: Shape, databases: Mapping[str, Path], queue: cl.CommandQueue
) -> dict[str, dict[str, Any]]:
    problem = make_problem(kernel, shape, seed=1)  # not the data that it was tuned on
    assert problem.expected is not None
    call = tuned_call(shape, problem, queue)
    facts = problem.expected["y"], shape.dtype, kernel.work(shape)
    contenders = [
        opencl_contender(name, queue, partial(call, db=str(database)), *facts)
        for name, database in databases.items()
    ]
    pace = CPU_PACE if describe(queue.device).is_cpu else GPU_PACE
    return compete(contenders, problem.error_limit, pace)
