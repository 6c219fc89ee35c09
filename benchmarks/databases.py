"""Times one call of a built-in kernel as each of several databases would run it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyopencl as cl

from benchmarks.cases import Case, ours, plain_problem
from benchmarks.contest import CPU_PACE, GPU_PACE, compete
from tuner.definition import Kernel, Shape
from tuner.devices.discovery import describe


def compete_databases(
    kernel: Kernel, shape: Shape, databases: Mapping[str, Path], queue: cl.CommandQueue
) -> dict[str, dict[str, Any]]:
    """They are bound calls, so that the host's time hides as little as it can."""
    case = Case(kernel, shape, plain_problem(kernel, shape), describe(queue.device), queue)
    contenders = [ours(case, name=name, db=str(path)) for name, path in databases.items()]
    return compete(
        contenders, case.problem.error_limit, CPU_PACE if case.device.is_cpu else GPU_PACE
    )
