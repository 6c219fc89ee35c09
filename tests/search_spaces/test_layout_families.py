"""The data-moving families: references against plain loops, and kernels against references."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.verifying import check

from tuner import InputError
from tuner.definition import Device
from tuner.definition.problem import make_problem
from tuner.definition.registry import find_kernel
from tuner.definition.space import Space

IM2COL, COL2IM, TRANSPOSE, CONVGEMM = map(
    find_kernel, ["im2col", "col2im", "transpose_pad", "convgemm"]
)
each_family = pytest.mark.parametrize("kernel", [IM2COL, COL2IM, TRANSPOSE], ids=lambda k: k.name)


def seeded(test):
    return settings(max_examples=40, derandomize=True, deadline=None)(
        given(seed=st.integers(0, 2**32))(test)
    )


def awkward(kernel, seed, precision="fp64"):
    shape = kernel.shape(kernel.awkward_shape(np.random.default_rng(seed)), precision)
    return shape, make_problem(kernel, shape, seed)


@seeded
def test_im2col_reference_reads_the_pixel_under_each_tap(seed):
    s, problem = awkward(IM2COL, seed)
    col, x = problem.expected["col"], problem.values["x"]
    for c, r, t, oh, ow in np.random.default_rng(seed).integers(col.shape, size=(200, 5)):
        h = oh * s.stride_h + (s.r - 1 - r if s.flip else r) * s.dilation_h - s.pad_h
        w = ow * s.stride_w + (s.s - 1 - t if s.flip else t) * s.dilation_w - s.pad_w
        assert col[c, r, t, oh, ow] == (x[c, h, w] if 0 <= h < s.h and 0 <= w < s.w else 0)


@seeded
def test_col2im_reference_is_the_adjoint_of_im2col(seed):
    shape, forward = awkward(IM2COL, seed)
    back = make_problem(COL2IM, COL2IM.shape(shape.values, "fp64"), seed + 1)
    added = back.expected["x"] - back.values["x"]
    assert np.vdot(forward.expected["col"], back.values["col"]) == pytest.approx(
        np.vdot(forward.values["x"], added), abs=1e-9
    )


@seeded
def test_im2col_then_a_product_is_the_convgemm_reference(seed):
    shape, unfolded = awkward(IM2COL, seed)
    w = np.random.default_rng(seed).standard_normal((3, shape.c, shape.r, shape.s))
    whole = CONVGEMM.shape({**shape.values, "n": 1, "k": 3}, "fp64")
    y = CONVGEMM.reference(whole, {"x": unfolded.values["x"][None], "w": w})["y"]
    np.testing.assert_allclose(np.tensordot(w, unfolded.expected["col"], 3), y[0], atol=1e-12)


@seeded
def test_transpose_reference_against_plain_loops(seed):
    s, problem = awkward(TRANSPOSE, seed, "complex128")
    values, expected = problem.values, {}
    src = values["src"].ravel().conj() if s.conjugate else values["src"].ravel()
    alpha = complex(values["alpha"], values["alpha_imag"])
    for n, i, j in itertools.product(range(s.batch), range(s.dst_rows), range(s.dst_cols)):
        read, written = values["offsets"][n] if s.listed else (n * s.src_stride, n * s.dst_stride)
        if {"full": True, "upper": j >= i, "lower": j <= i}[s.triangle]:
            value = alpha * src[read + j * s.src_ld + i] if j < s.rows and i < s.cols else 0
            expected[written + i * s.dst_ld + j] = value
    found = np.ma.masked_array(problem.expected["dst"]).ravel().tolist()
    assert {at: value for at, value in enumerate(found) if value is not None} == expected


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"src_ld": 4}, "src_ld is less than the 5"),
        ({"dst_cols": 9, "dst_ld": 8}, "dst_ld is less than the 9"),
        ({"batch": 2, "dst_stride": 14}, "overlap"),
        ({"src_size": 99}, "add listed=1"),
        ({"listed": 1, "src_stride": 99}, "no src_stride"),
        ({"listed": 1, "src_size": 14}, "less than one matrix"),
        ({"listed": 1, "batch": 2, "dst_size": 29}, "cannot hold 2"),
    ],
)
def test_impossible_layouts_are_named(fields, cause):
    with pytest.raises(InputError, match=cause):
        TRANSPOSE.shape({"rows": 3, "cols": 5, **fields})


@each_family
@pytest.mark.parametrize("items", [1, 64, 1024])
def test_the_default_fits_small_devices(kernel, items):
    device = Device("v", "n", "a", "i", 2, max_work_group_size=items, local_mem_bytes=1024)
    space = Space(kernel, kernel.shape(kernel.default_shapes(device)[0]), device)
    assert space.plan(space.default).obstacle(device) is None


@pytest.mark.device
@each_family
@pytest.mark.slow
def test_kernels_on_awkward_shapes(kernel):
    findings = check(kernel, 10, 0)
    assert len({finding.params["ALGORITHM"] for finding in findings}) == 2


@pytest.mark.slow
@pytest.mark.device
@pytest.mark.parametrize("kernel", [IM2COL, COL2IM], ids=lambda k: k.name)
@pytest.mark.parametrize(
    "fields",
    [
        {"h": 5, "w": 6, "r": 1, "s": 3, "stride_w": 2**31 - 1, "dilation_h": 2**31 - 1},
        {"h": 1, "w": 400_000, "r": 1, "s": 3, "stride_w": 100_003, "dilation_w": 7},
        {"h": 40, "w": 41, "r": 16, "s": 17, "stride": 3, "pad": 20, "flip": 1},
    ],
)
def test_huge_steps_and_windows(kernel, fields):
    findings = check(kernel, 6, 0, [kernel.shape({"c": 2, **fields})])
    assert len({finding.params["ALGORITHM"] for finding in findings}) == 2
