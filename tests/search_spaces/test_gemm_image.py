import itertools
from dataclasses import replace

import numpy as np
import pytest
from pyopencl.array import to_device

from tuner.definition import Device, InputError
from tuner.definition.problem import make_problem
from tuner.definition.registry import find_kernel
from tuner.definition.space import Space
from tuner.devices.discovery import describe
from tuner.execution.launcher import Launcher, allocate
from tuner.execution.programs import build_program
from tuner.ops.matmul import gemm_image
from tuner.runtime.queues import default_queue

KERNEL = find_kernel("gemm_image")
SMALL = {"SUBGROUP_SIZE": 4, "TILE_M": 4, "TILE_N": 16, "TILE_K": 4, "GROUP_M": 2, "GROUP_N": 1}
FORMS = ("scalar", "vector", "buffer")
# trans_a, trans_b, B_FORM, whether both copies transpose
MODES = [
    (a, b, form, turn)
    for a, b, form, turn in itertools.product((0, 1), (0, 1), FORMS, (0, 1))
    if form != "buffer" or (b and not turn)
]
QUICK = [(0, 0, "scalar", 0), (1, 1, "buffer", 0), (0, 1, "vector", 1)]


@pytest.mark.device
@pytest.mark.parametrize(
    "mode", [pytest.param(m, marks=() if m in QUICK else pytest.mark.slow) for m in MODES], ids=str
)
def test_matrices_beyond_the_image_limits_are_done_in_blocks(mode):
    trans_a, trans_b, form, turn = mode
    queue = default_queue()
    device = replace(describe(queue.device), max_image_size=(20, 24))
    given = {"m": 37, "n": 35, "k": 45, "lda": 47, "ldb": 46, "ldc": 38, "aligned": 0}
    given |= {"trans_a": trans_a, "trans_b": trans_b, "beta_zero": turn, "alpha_one": trans_a}
    shape = KERNEL.shape(given, "fp16" if form == "vector" else "fp32")
    space = Space(KERNEL, shape, device)
    params = space.default | SMALL | {"B_FORM": form, "TURN_A": turn, "TURN_B": turn}
    plan = space.plan(params)
    assert space.point(params) is not None and plan.obstacle(device) is None
    assert sum(step.entry == "gemm_image" for step in plan.steps) == 3 * 3 * 3

    problem = make_problem(KERNEL, shape)
    values = {"c": np.full(problem.arrays["c"].shape, np.nan, shape.dtype), **problem.values}
    held = {n: to_device(queue, np.pad(values[n], (values[f"{n}_offset"], 0))) for n in "abc"}
    owned = {name: allocate(queue.context, each) for name, each in plan.owned.items()}
    programs = {each: build_program(queue.context, queue.device, *each) for each in plan.programs}
    launcher = Launcher(plan, programs, queue.device)
    launcher.bind(values | owned | {name: array.data for name, array in held.items()})
    launcher.enqueue(queue)

    got, wanted = held["c"].get()[values["c_offset"] :], problem.expected["c"]
    gaps = wanted.mask
    np.testing.assert_allclose(got[~gaps], wanted.compressed(), problem.error_limit, 1e-5)
    np.testing.assert_array_equal(got[gaps], values["c"][gaps])


@pytest.mark.device
@pytest.mark.parametrize("is_plain", [pytest.param(True, marks=pytest.mark.slow), False])
def test_the_operation_agrees_with_numpy(is_plain):
    rng = np.random.default_rng(0)
    a, b, c = (rng.random(size, np.float32) for size in ((9, 21), (21, 13), (9, 13)))
    if is_plain:
        np.testing.assert_allclose(gemm_image(a, b), a @ b, rtol=1e-5)
        return
    got = gemm_image(a.T.copy(), np.asfortranarray(b), c.copy(), trans_a=True, alpha=2, beta=3)
    np.testing.assert_allclose(got, 2 * a @ b + 3 * c, rtol=1e-5)


@pytest.mark.parametrize(
    ("a", "b", "dtype", "cause"),
    [
        ((2, 3), (4, 2), "float32", "inner sizes"),
        ((2, 3, 3), (3, 3), "float32", "two matrices"),
        ((3, 3), (3, 3), "float64", "astype"),
    ],
)
def test_the_operation_refuses(a, b, dtype, cause):
    with pytest.raises(InputError, match=cause):
        gemm_image(np.ones(a, dtype), np.ones(b, dtype))


@pytest.mark.parametrize("items", [1, 16, 256])
def test_the_default_fits_a_small_device(items):
    limits = {"max_work_group_size": items, "local_mem_bytes": 1024, "max_image_size": (64, 64)}
    device = Device("v", "n", "a", "i", 1, abilities=("images",), **limits)
    space = Space(KERNEL, KERNEL.shape(dict.fromkeys("mnk", 100)), device)
    plan = space.plan(space.default)
    assert plan.obstacle(device) is None
    assert "a_image" in plan.obstacle(replace(device, max_image_size=(2, 2)))


def test_a_device_without_images_is_refused():
    with pytest.raises(InputError, match="no algorithm"):
        Space(KERNEL, KERNEL.shape(dict.fromkeys("mnk", 8)), Device("v", "n", "a", "i", 1))
