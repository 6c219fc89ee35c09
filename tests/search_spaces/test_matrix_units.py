"""The matrix algorithm: on the CPU its plain bodies run, with the same tiling and indexing."""

import numpy as np
import pytest
from support.cpp_tools import compiled_to_ptx
from support.matrix_units import AMPERE, LAYER, names, nvidia
from support.running import convolver
from support.verifying import check, under_oclgrind

from tuner.definition.constraints import Constraints
from tuner.definition.registry import find_kernel
from tuner.definition.space import Space
from tuner.devices.device import Device
from tuner.runtime.fitting import borrow

CONVGEMM, GEMM = find_kernel("convgemm"), find_kernel("gemm")
MATRIX = {"ALGORITHM": ["matrix"]}
PIPELINES = ["swap", "copy", "ring"]


def test_it_is_searched_only_where_the_units_exist_and_vendor_code_is_welcome():
    shape = CONVGEMM.shape(LAYER)
    space = Space(CONVGEMM, shape, AMPERE)
    assert "matrix" in names(space) and space.default["ALGORITHM"] == "tiled"
    assert "matrix" not in names(space.under(Constraints(portable=True)))
    for device in (nvidia("SM7.5"), Device("Any", "GPU", "", "Any", 64)):
        assert "matrix" not in names(Space(CONVGEMM, shape, device))
    for other in (CONVGEMM.shape(LAYER, "fp64"), CONVGEMM.shape(LAYER | {"groups": 2})):
        assert "matrix" not in names(Space(CONVGEMM, other, AMPERE))


@pytest.mark.parametrize("kernel", [CONVGEMM, GEMM], ids=["convgemm", "gemm"])
def test_any_shape_has_a_start_and_can_borrow_without_changing_the_format(kernel):
    rng = np.random.default_rng(0)
    large = LAYER if kernel is CONVGEMM else dict.fromkeys("mnk", 2048)
    lent = Space(kernel, kernel.shape(large), AMPERE, MATRIX | {"FORMAT": ["tf32x3"]}).default
    for _ in range(25):
        shape = kernel.shape({k: v for k, v in kernel.awkward_shape(rng).items() if k != "groups"})
        space = Space(kernel, shape, AMPERE, MATRIX)
        plan = space.plan(space.default)
        assert plan.obstacle(AMPERE) is None and tuple(plan.needs) == ("ptx",)
        assert borrow(kernel, lent, shape, AMPERE, repair=True)[0]["FORMAT"] == "tf32x3"


@pytest.mark.parametrize(
    ("form", "depth", "carries"),
    [("bf16x3", 1360, False), ("bf16x3", 1376, True), ("tf32x3", 8, True)],
)
def test_long_sums_are_carried_outside_the_unit(form, depth, carries):
    shape = GEMM.shape({"m": 64, "n": 64, "k": depth}, "bf16x3" if form == "bf16x3" else "fp32")
    space = Space(GEMM, shape, AMPERE, MATRIX | {"FORMAT": [form], "WARPS_K": [1]})
    assert f"-DCARRY={carries:d}" in space.plan(space.default).steps[-1].options


@pytest.mark.device
@pytest.mark.parametrize(("kernel", "pipeline"), [(CONVGEMM, "ring"), (GEMM, "swap")])
def test_awkward_shapes(kernel, pipeline):
    check(kernel, 2, 0, PIPELINE=[pipeline], **MATRIX)


@pytest.mark.device
@pytest.mark.parametrize(
    ("form", "precision", "least", "most"),
    [
        ("bf16x3", "bf16x3", 2e-6, 6e-6),
        pytest.param("tf32x3", "fp32", 0, 4e-7, marks=pytest.mark.slow),
        pytest.param("tf32", "tf32", 2e-4, 4e-4, marks=pytest.mark.slow),
    ],
)
def test_errors_of_each_format(form, precision, least, most):
    convolve, x, w = convolver(MATRIX | {"FORMAT": [form]}, 8, precision)
    clean, exact = convolve(x, w)
    assert least < np.linalg.norm(clean - exact) / np.linalg.norm(exact) < most

    scales = np.exp2(np.arange(-40, 40, 10), dtype=np.float32)[:, None, None]
    if form != "bf16x3":
        assert np.array_equal(convolve(x * scales, w / scales)[0], clean)
        return
    # From 256 up, its high parts are cut and not rounded.
    for large in ((x * scales, w / scales), (x * 2**20, w * 2**20)):
        y, exact = convolve(*large)
        assert np.linalg.norm(y - exact) / np.linalg.norm(exact) < 1.5e-5


@pytest.mark.slow
@pytest.mark.device
@pytest.mark.parametrize("pipeline", PIPELINES)
@pytest.mark.parametrize("kernel", [CONVGEMM, GEMM], ids=["convgemm", "gemm"])
def test_at_length(kernel, pipeline):
    check(kernel, 6, 1, PIPELINE=[pipeline], **MATRIX)


@pytest.mark.slow
@pytest.mark.device
@pytest.mark.parametrize("pipeline", PIPELINES)
def test_oclgrind_finds_no_stray_access_or_race(pipeline):
    words = ["--trials", 2, "--shape", "n=2,c=17,h=5,w=6,k=19,r=3,s=3,pad=1,stride=2,aligned=0"]
    words += ["--set", "ALGORITHM=matrix", "--set", f"PIPELINE={pipeline}", "--set", "WARPS_K=1,2"]
    report = under_oclgrind("convgemm", *words)
    assert (report["checked"], report["failures"]) == (2, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("precision", "pipeline", "instruction"),
    [("tf32", "ring", "cp.async"), ("fp16", "swap", "f16.f16"), ("bf16x3", "copy", "bf16.bf16")],
)
def test_the_ptx_bodies_compile(precision, pipeline, instruction):
    space = Space(
        CONVGEMM, CONVGEMM.shape(LAYER, precision), AMPERE, MATRIX | {"PIPELINE": [pipeline]}
    )
    step = space.plan(space.default).steps[-1]
    ptx = compiled_to_ptx(step.source, *step.options)
    assert "mma.sync" in ptx and instruction in ptx


def test_doubles_use_the_units_only_from_hopper_on():
    shape = GEMM.shape(dict.fromkeys("mnk", 1024), "fp64")
    assert names(Space(GEMM, shape, nvidia("SM9.0"))) == {"tiled", "matrix"}
    assert names(Space(GEMM, shape, AMPERE)) == {"tiled"}


@pytest.mark.slow
@pytest.mark.device
def test_doubles_keep_their_digits():
    for kernel in (GEMM, CONVGEMM):
        rng = np.random.default_rng(0)
        sizes = (
            kernel.awkward_shape(rng) | ({"groups": 1} if kernel is CONVGEMM else {})
            for _ in range(3)
        )
        shapes = [kernel.shape(each, "fp64") for each in sizes]
        check(kernel, 3, 0, shapes, ALGORITHM=["matrix"])
