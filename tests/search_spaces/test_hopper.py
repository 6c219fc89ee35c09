"""The Hopper algorithm: on the CPU its plain body runs, with the same tiles, maps and packing."""

from dataclasses import replace

import numpy as np
import pytest
from support.cpp_tools import build, compiled_to_ptx, run
from support.matrix_units import AMPERE, LAYER, names, nvidia
from support.stored_samples import make_record, mirror_kernel, store
from support.verifying import check, under_oclgrind

from tuner.definition import Config, Plan
from tuner.definition.constraints import Constraints
from tuner.definition.plan import ptx_target
from tuner.definition.registry import find_kernel
from tuner.definition.space import Space, is_valid
from tuner.devices.discovery import select_device
from tuner.execution.programs import edit_ptx
from tuner.runtime.fitting import borrow
from tuner.runtime.operation import Operation

CONVGEMM, GEMM = find_kernel("convgemm"), find_kernel("gemm")
HOPPER, H100 = {"ALGORITHM": ["hopper"]}, nvidia("SM9.0")
each_kernel = pytest.mark.parametrize("kernel", [CONVGEMM, GEMM], ids=["convgemm", "gemm"])
EDITOR = """
#include <iostream>
#include <iterator>
#include <tuned/resources.hpp>
int main() {
  std::cout << tuned::detail::edit_ptx({std::istreambuf_iterator<char>(std::cin), {}}, "sm_90a");
}
"""


def test_it_is_searched_only_on_hopper_and_where_vendor_code_is_welcome():
    space = Space(CONVGEMM, CONVGEMM.shape(LAYER), H100)
    assert "hopper" in names(space) and space.default["ALGORITHM"] == "tiled"
    assert "hopper" not in names(space.under(Constraints(portable=True)))
    for device in (AMPERE, nvidia("SM10.0")):
        assert "hopper" not in names(Space(CONVGEMM, space.shape, device))


def test_resident_work_groups_never_convert_in_a_ring_of_two():
    shape = GEMM.shape("m=1024,n=768,k=3072")
    faulting = {"ALGORITHM": "hopper", "FORMAT": "tf32x3", "TEAMS": 1, "BLOCKS": 1, "TILE_N": 128}
    faulting |= {"RESIDENT": 2, "SPLIT": 3, "SHARE": 1, "PACK_A": 0, "PACK_B": 0}
    assert not is_valid(GEMM, faulting, shape, H100)
    for change in ({"RESIDENT": 1}, {"TILE_N": 64}, {"PACK_A": 1, "PACK_B": 1}):
        assert is_valid(GEMM, faulting | change, shape, H100)


@each_kernel
def test_any_shape_has_a_start_and_can_borrow_with_run_time_sizes(kernel):
    rng = np.random.default_rng(0)
    large = LAYER if kernel is CONVGEMM else dict.fromkeys("mnk", 2048)
    lent = Space(kernel, kernel.shape(large, "fp16"), H100, HOPPER).default
    for _ in range(12):
        given = kernel.awkward_shape(rng) | ({"groups": 1, "c": 24} if kernel is CONVGEMM else {})
        shape = kernel.shape(given, "fp16")
        if not kernel.algorithm_of(lent).offered(shape, H100):
            assert max(shape.stride_h, shape.stride_w) > 8
            continue
        _, plan = borrow(kernel, lent, shape, H100, repair=True, run_time=True)
        assert plan.sizing.admits(shape.values) and ptx_target(plan.steps[-1].options) == "sm_90a"


@pytest.mark.parametrize(
    ("given", "precision", "asked", "entries"),
    [
        ({}, "fp16", "", ["product"]),
        ({"trans_b": 1}, "tf32", "", ["product"]),
        ({}, "tf32", "", ["product"]),
        ({}, "fp32", "", ["product"]),
        ({}, "tf32", "B", ["pack_b", "product"]),
        ({"lda": 4097}, "bf16", "", ["pack_a", "product"]),
        ({}, "bf16x3", "", ["pack_ab", "product"]),
        ({"prepared": 1}, "fp32", "AB", ["pack_a", "pack_b", "product"]),
    ],
)
def test_it_packs_only_what_it_must_or_is_asked_to(given, precision, asked, entries):
    fixed = HOPPER | {f"PACK_{side}": [int(side in asked)] for side in "AB"} | {"TILE_N": [128]}
    space = Space(GEMM, GEMM.shape(dict.fromkeys("mnk", 4096) | given, precision), H100, fixed)
    steps = space.plan(space.default).steps
    assert [step.entry.removeprefix("hopper_") for step in steps] == entries
    assert [step.entry for step in steps if step.once] == ["hopper_pack_b"] * ("prepared" in given)


@pytest.mark.device
def test_an_awkward_convolution():
    check(CONVGEMM, 2, 0, **HOPPER)


@pytest.mark.slow
@pytest.mark.device
@each_kernel
def test_at_length(kernel):
    check(kernel, 16, 1, **HOPPER)


@pytest.mark.slow
@pytest.mark.device
def test_operands_that_are_read_in_place_and_sums_that_are_split():
    products = [
        GEMM.shape({"m": 72, "n": 136, "k": 200, "batch": 2, "trans_a": a, "trans_b": b}, "fp16")
        for a, b in ((0, 0), (1, 1))
    ]
    check(GEMM, 4, 0, products, TILE_N=[64, 128], SPLIT=[1, 3], **HOPPER)
    layer = {"n": 3, "c": 40, "h": 9, "w": 8, "k": 24, "layout": "nhwc"}
    windows = {"r": 3, "s": 3, "pad": 1, "stride_h": 2}, {"r": 1, "s": 1}
    check(CONVGEMM, 4, 0, [CONVGEMM.shape(layer | each, "tf32") for each in windows], **HOPPER)


@pytest.mark.slow
@pytest.mark.device
def test_floats_that_are_converted_in_place_and_results_that_leave_in_strips():
    fused = {"m": 72, "n": 136, "k": 44, "bias": 1, "activation": "relu"}
    products = [GEMM.shape(fused | {"trans_a": a, "trans_b": a}, "fp32") for a in (0, 1)]
    check(GEMM, 3, 0, products, TILE_N=[32, 64], SPLIT=[1], PACK_A=[0], PACK_B=[0], **HOPPER)


@pytest.mark.slow
@pytest.mark.device
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_the_taps_of_a_column_share_one_copy(layout):
    layer = {"n": 3, "c": 36, "h": 8, "w": 8, "k": 40, "r": 3, "s": 2, "pad": 2, "dilation": 2}
    shape = CONVGEMM.shape(layer | {"flip": 1, "bias": 1, "layout": layout}, "fp32")
    tile = {"TEAMS": [1], "BLOCKS": [1], "TILE_N": [64], "BOX_W": [8], "BOX_H": [4, 8]}
    space = Space(CONVGEMM, shape, H100, HOPPER | tile)
    assert any(each.endswith("_TURNS=3") for each in space.plan(space.default).steps[-1].options)
    check(CONVGEMM, 3, 0, [shape], **tile, **HOPPER)


@pytest.mark.slow
def test_oclgrind_finds_no_stray_access_or_race():
    words = ["--trials", 2, "--shape", "n=2,c=5,h=5,w=6,k=19,r=2,s=1,pad=1,stride=2,aligned=0"]
    words += ["--set", "ALGORITHM=hopper", "--set", "TILE_N=16", "--set", "TEAMS=1"]
    report = under_oclgrind("convgemm", *words)
    assert (report["checked"], report["failures"]) == (2, [])


@pytest.mark.slow
def test_the_ptx_body_compiles_and_python_and_cpp_edit_it_alike(tmp_path):
    space = Space(CONVGEMM, CONVGEMM.shape(LAYER), H100, HOPPER)
    step = space.plan(space.default).steps[-1]
    macros = [option for option in step.options if option.startswith("-D")]
    ptx = compiled_to_ptx(step.source, "-DPTX_EDITED=1", *macros)
    edited = edit_ptx(ptx.encode(), "sm_90a").decode()
    assert "\nwgmma.mma_async" in edited and "\nwgmma.mma_async" not in ptx
    assert "\n.target sm_90a" in edited and "//edit" not in edited
    (tmp_path / "editor.cpp").write_text(EDITOR)
    assert run(build(tmp_path / "editor.cpp", tmp_path), input=ptx) == edited


@pytest.mark.device
def test_a_call_falls_back_where_the_driver_gives_no_ptx(db_path):
    plain = mirror_kernel()

    def plan(c, shape, device):
        steps = plain.algorithms[0].plan(c, shape, device).steps
        extra = ("-DPTX_TARGET=sm_90a",) * (c.MARK == 1)
        return Plan([replace(step, options=(*step.options, *extra)) for step in steps])

    kernel = replace(plain, algorithms=[replace(plain.algorithms[0], plan=plan)])
    mirror = Operation(kernel, ("x", "y"), lambda x: {"n": x.size})
    for mark, runs in ((2, 2), (1, 0)):
        store(db_path, make_record(mark, select_device().description, kernel=kernel, n=4 + mark))
        assert (mirror((np.zeros(4 + mark, np.float32),), ()) == runs).all()


@each_kernel
def test_whatever_the_rules_allow_fits_a_compute_unit(kernel):
    rng = np.random.default_rng(0)
    given = LAYER | {"layout": "nhwc"} if kernel is CONVGEMM else dict.fromkeys("mnk", 768)
    for precision in ("fp32", "fp16"):
        space = Space(kernel, kernel.shape(given, precision), H100, HOPPER)
        for row in space.grids[0].sample(30, rng).tolist():
            options = space.plan(space.grids[0].params(row)).steps[-1].options
            pairs = (each[2:].split("=") for each in options)
            c = Config({name: int(value) for name, value in pairs if value.isdigit()})
            ring = 0
            for side, lines in (("A", 64 * c.TEAMS * c.BLOCKS), ("B", c.TILE_N)):
                buffers = -((1 - c.SLOTS) // c[f"{side}_TURNS"]) + 1
                ring += (
                    buffers * (lines + c[f"{side}_HALO"]) * (256 if precision == "fp32" else 128)
                )
            outgoing = 4 * c.TEAMS * (2048 * c.STRIPS or 2560)
            assert c.SLOTS >= 2 and c.RESIDENT * (ring + outgoing + 2048) <= 228 << 10
