"""python -m benchmarks.gemm_image SHAPES.csv: the tuned product beside OpenCV's fixed choice.

The peer is this project's kernel with OpenCV's parameters, not OpenCV's own code.
"""

import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyopencl.array

import tuner
from benchmarks.contest import Contender, opencl_contender
from benchmarks.harness import OURS, Case, main
from tuner.definition.parameters import Params
from tuner.definition.registry import find_kernel
from tuner.definition.space import Space
from tuner.execution.launcher import Launcher, allocate
from tuner.execution.programs import build_program
from tuner.ops.matmul import gemm_image

_OPENCV: Params = {"SUBGROUP_SIZE": 8, "TILE_M": 32, "TILE_N": 8, "TILE_K": 8}
_OPENCV |= {"GROUP_M": 1, "GROUP_N": 1, "TURN_A": 0, "TURN_B": 0, "RELAX_WORKGROUP_SIZE": 0}


def _rivals(case: Case, space: Space) -> Iterator[tuple[str, Params]]:
    fixed = space.default | _OPENCV  # the default has the device's best subgroup body
    yield "opencv-choice", fixed | {"B_FORM": "scalar"}
    if case.shape.trans_b:
        for form in ("vector", "buffer"):
            yield f"opencv-choice-{form}", fixed | {"B_FORM": form}
    best = tuner.lookup(
        space.kernel, case.shape.canonical, precision=case.shape.precision, device=case.device
    ).params
    yield "relax-flipped", best | {"RELAX_WORKGROUP_SIZE": int(not best["RELAX_WORKGROUP_SIZE"])}


def _call(case: Case, space: Space, params: Params, inputs: dict[str, Any]) -> Any:
    plan, context, device = space.plan(params), case.queue.context, case.queue.device
    programs = {each: build_program(context, device, *each) for each in plan.programs}
    launcher = Launcher(plan, programs, device)
    memory = inputs | {name: allocate(context, owned) for name, owned in plan.owned.items()}

    def call(out: Any) -> None:
        launcher.bind(memory | {"c": out.data})
        launcher.enqueue(case.queue)

    return call


def contenders(case: Case) -> Iterator[Contender]:
    shape, queue, values = case.shape, case.queue, case.problem.values
    assert case.problem.expected is not None
    contender = partial(
        opencl_contender, expected=case.problem.expected["c"], dtype=shape.dtype, work=case.work
    )
    a, b = (pyopencl.array.to_device(queue, values[name]) for name in "ab")
    modes = {"trans_a": shape.trans_a, "trans_b": shape.trans_b, "alpha": float(values["alpha"])}
    yield contender(OURS, queue, partial(gemm_image, a, b, **modes))

    space = Space(find_kernel("gemm_image"), shape, case.device)
    inputs = {"a": a.data, "b": b.data, "alpha": values["alpha"], "beta": 0}
    inputs |= {f"{name}_offset": 0 for name in "abc"}
    for name, params in _rivals(case, space):
        if space.point(params) is not None:
            yield contender(name, queue, _call(case, space, params, inputs))


if __name__ == "__main__":
    sys.exit(main("gemm_image", contenders))
