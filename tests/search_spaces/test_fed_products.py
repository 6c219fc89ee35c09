"""Hopper's products whose A is fed: on the CPU their plain body fills and reads real buffers."""

import itertools

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support.cpp_tools import compiled_to_ptx
from support.matrix_units import AMPERE, LAYER, names, nvidia
from support.running import runner
from support.verifying import check

from tuner.definition.plan import Scratch
from tuner.definition.registry import find_kernel
from tuner.definition.space import Space
from tuner.errors import InputError
from tuner.execution.programs import edit_ptx
from tuner.runtime.fitting import borrow

CONVGEMM, TRANSPOSED = find_kernel("convgemm"), find_kernel("conv_transpose")
GEMM, QUANTIZED = find_kernel("gemm"), find_kernel("gemm_quantized")
PATCH, HOPPER, H100 = {"ALGORITHM": ["patch"]}, {"ALGORITHM": ["hopper"]}, nvidia("SM9.0")
SMALL = {"TEAMS": [1], "RESIDENT": [1], "HELPERS": [3]}
UPSAMPLING = LAYER | {"r": 4, "s": 4, "stride": 2}
DECODING = {"m": 48, "n": 4096, "k": 4096}
FED = [(CONVGEMM, LAYER, PATCH), (TRANSPOSED, UPSAMPLING, PATCH), (QUANTIZED, DECODING, HOPPER)]
each_fed = pytest.mark.parametrize(
    ("kernel", "sizes", "algorithm"), FED, ids=[each[0].name for each in FED]
)


def macros_of(plan):
    pairs = (each[2:].split("=") for each in plan.steps[-1].options if each.startswith("-D"))
    return {name: int(value) for name, value in pairs if value.lstrip("-").isdigit()}


@each_fed
def test_scratch_memory_holds_no_copy_of_the_large_array(kernel, sizes, algorithm):
    space = Space(kernel, kernel.shape(sizes, "fp16"), H100, algorithm | {"SHARE": [1]})
    owned = space.plan(space.default).owned.values()
    large = kernel.arrays(space.shape)["weights" if kernel is QUANTIZED else "x"].bytes
    assert sum(each.bytes for each in owned if isinstance(each, Scratch)) < large / 3


def test_weights_are_expanded_only_where_nothing_dequantises_on_its_way():
    shape = QUANTIZED.shape(DECODING | {"m": 700}, "fp16")
    assert names(Space(QUANTIZED, shape, H100)) == {"tiled", "hopper"}
    assert names(Space(QUANTIZED, shape, AMPERE)) == {"tiled", "gemm_matrix"}


@each_fed
def test_a_winner_serves_other_sizes_at_launch(kernel, sizes, algorithm):
    lent = Space(kernel, kernel.shape(sizes, "fp16"), H100, algorithm).default
    field = kernel.run_time_sizes[0]
    shape = kernel.shape(sizes | {field: 3 * sizes[field]}, "fp16")
    _, plan = borrow(kernel, lent, shape, H100, repair=True, run_time=True)
    assert plan.sizing.admits(shape.values | {field: 5 * sizes[field]})


@settings(derandomize=True, max_examples=60, deadline=None)
@given(seed=st.sampled_from(range(4096)), teams=st.integers(1, 3), window=st.integers(0, 1))
def test_a_patch_holds_every_pixel_that_any_tile_reads(seed, teams, window):
    rng = np.random.default_rng(seed)
    kernel = (CONVGEMM, TRANSPOSED)[seed % 2]
    sizes = kernel.awkward_shape(rng) | {"n": int(rng.integers(1, 40))}
    try:
        fixed = PATCH | {"TEAMS": [teams], "WINDOW": [window], "BLOCKS": [1], "SHARE": [1]}
        space = Space(kernel, kernel.shape(sizes, "fp16"), H100, fixed)
        m = macros_of(space.plan(space.default))
    except InputError:
        assume(False)
    image, row, column = np.indices((m["BATCH"], m["OUT_H"], m["OUT_W"])).reshape(3, -1)
    top = row * m["STRIDE_H"] + m["LEAD_H"] - m["PAD_H"] if window else row
    corners = (image * m["ROWS"] + top) * m["PITCH"] + column * m["STRIDE_W"]
    corners += m["LEAD_W"] - m["PAD_W"]
    reach = (m["TAPS_W"] - 1) * m["DILATION_W"]
    reach += window * (m["TAPS_H"] - 1) * m["DILATION_H"] * m["PITCH"]
    assert corners.min() >= 0 and (np.diff(corners) > 0).all()
    for first in range(0, len(corners), 64 * teams):
        tile = corners[first : first + 64 * teams]
        assert tile[-1] + reach - (tile[0] - tile[0] % max(1, m["X_WIDTH"])) < m["PATCH_LINES"]


@pytest.mark.device
@pytest.mark.parametrize("layout", ["nchw", pytest.param("nhwc", marks=pytest.mark.slow)])
def test_groups_that_share_a_line_keep_their_infinities_to_themselves(layout):
    sizes = {"n": 2, "c": 80, "h": 5, "w": 6, "k": 80, "r": 3, "s": 3, "pad": 1, "groups": 10}
    shape = CONVGEMM.shape(sizes | {"layout": layout}, "fp16")
    tile = PATCH | SMALL | {"TILE_N": [64], "BLOCKS": [1]}
    space = Space(CONVGEMM, shape, H100, tile)
    assert macros_of(space.plan(space.default))["SECTIONS"] == 4
    run, values = runner(CONVGEMM, shape, tile)
    x = values["x"].copy()
    x.flat[17] = np.inf
    for got, exact in (run(), run(x=x)):
        np.testing.assert_allclose(got, exact, 2e-3, 2e-3)
    assert 0 < np.isinf(got).sum() <= 9 * 8


@pytest.mark.slow
@pytest.mark.device
@pytest.mark.parametrize(("kernel", "algorithm"), [(each[0], each[2]) for each in FED])
def test_at_length(kernel, algorithm):
    check(kernel, 10, 1, **algorithm)


@pytest.mark.slow
@pytest.mark.device
def test_each_kind_of_code_and_zero_point_is_decoded():
    kinds = itertools.product((4, 8), ("none", "packed", "float"))
    for at, (bits, zeros) in enumerate(kinds):
        sizes = {"m": 9, "n": 70, "k": 320, "bits": bits, "zeros": zeros}
        shapes = [QUANTIZED.shape(sizes, ("fp16", "bf16")[at // 2 % 2])]
        check(QUANTIZED, 1, at, shapes, **HOPPER, **SMALL)
        check(QUANTIZED, 1, at, shapes, ALGORITHM=["matrix"])


@pytest.mark.slow
@pytest.mark.device
def test_a_last_wave_that_is_shared_sums_every_round_once():
    products = [GEMM.shape({"m": m, "n": 16, "k": 450}, "fp16") for m in (60, 130, 300)]
    tile = {"TEAMS": [1], "BLOCKS": [1], "TILE_N": [16], "RESIDENT": [2], "SHARE": [2, 3, 4]}
    check(GEMM, 6, 0, products, **tile, **HOPPER)
    check(
        QUANTIZED, 2, 0, [QUANTIZED.shape({"m": 5, "n": 130, "k": 1300}, "fp16")], **tile, **HOPPER
    )


def test_a_record_with_no_share_gets_none():
    space = Space(
        GEMM, GEMM.shape(dict.fromkeys("mnk", 2048), "fp16"), H100, HOPPER | {"SHARE": [1]}
    )
    older = {name: value for name, value in space.default.items() if name != "SHARE"}
    assert space.point(older) and space.plan(older).hash == space.plan(space.default).hash


@pytest.mark.slow
@each_fed
@pytest.mark.parametrize("precision", ["fp16", "fp32"])
def test_the_ptx_body_compiles(kernel, sizes, algorithm, precision):
    space = Space(kernel, kernel.shape(sizes, precision), H100, algorithm | {"SHARE": [2]})
    step = space.plan(space.default).steps[-1]
    macros = [option for option in step.options if option.startswith("-D")]
    ptx = compiled_to_ptx(step.source, "-DPTX_EDITED=1", *macros)
    edited = edit_ptx(ptx.encode(), "sm_90a").decode()
    assert all(
        word in edited for word in ("\nwgmma.mma_async", "st.release.gpu", "cp.async.mbarrier")
    )
