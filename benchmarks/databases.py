"""Times one call of gemm or convgemm as each of several databases would run it."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pyopencl as cl

from benchmarks import convgemm, gemm
from benchmarks.contest import CPU_PACE, GPU_PACE, Contender, compete, opencl_contender
from tuner.definition import Kernel, Shape
from tuner.definition.problem import make_problem
from tuner.devices.discovery import describe


def compete_databases(
    kernel: Kernel, shape: Shape, databases: Mapping[str, Path], queue: cl.CommandQueue
) -> dict[str, dict[str, Any]]:
    return compete_calls(kernel, {name: (shape, path) for name, path in databases.items()}, queue)


def compete_calls(
    kernel: Kernel, calls: Mapping[str, tuple[Shape, Path]], queue: cl.CommandQueue
) -> dict[str, dict[str, Any]]:
    """They are bound calls, so that the host's time hides as little as it can."""
    contenders: list[Contender] = []
    # Not the data that it was tuned on.
    problems = {shape: make_problem(kernel, shape, seed=1) for shape, _ in calls.values()}
    for name, (shape, database) in calls.items():
        problem = problems[shape]
        assert problem.expected is not None
        family = gemm if kernel.name == "gemm" else convgemm
        call = partial(family.tuned_call(shape, problem, queue), db=str(database))
        [expected] = problem.expected.values()
        facts = expected, shape.dtype, kernel.work(shape)
        contenders.append(opencl_contender(name, queue, call, *facts, bound=True))
    pace = CPU_PACE if describe(queue.device).is_cpu else GPU_PACE
    return compete(contenders, problem.error_limit, pace)
