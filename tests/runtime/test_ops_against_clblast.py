"""The same calls through the installed CLBlast, whose conventions the kernels follow."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyopencl.array import to_device

from benchmarks import clblast
from tuner.definition.problem import make_problem
from tuner.definition.registry import find_kernel
from tuner.devices.discovery import describe
from tuner.ops.convolution import col2im, convgemm, im2col
from tuner.ops.matmul import gemm
from tuner.ops.transposition import transpose
from tuner.runtime.queues import default_queue

pytestmark = [
    pytest.mark.device,
    pytest.mark.slow,
    pytest.mark.skipif(clblast.library() is None, reason="CLBlast is not installed"),
]
IMAGE = {"c": 3, "h": 17, "w": 22, "r": 2, "s": 3}
each_window = pytest.mark.parametrize(
    "steps",
    [
        {"stride": (1, 1), "pad": (1, 1), "dilation": (1, 1), "flip": 0},
        {"stride": (2, 3), "pad": (0, 2), "dilation": (3, 2), "flip": 1},
        {"stride": (2, 4), "pad": (3, 1), "dilation": (2, 6), "flip": 1},
    ],
)


def window(steps):
    pairs = {name: pair for name, pair in steps.items() if name != "flip"}
    fields = {
        f"{n}_{axis}": v for n, pair in pairs.items() for axis, v in zip("hw", pair, strict=True)
    }
    return IMAGE | fields | {"flip": steps["flip"]}


def by_clblast(family, routine, fields, *factors, precision="fp32"):
    """A random problem's arrays, and what CLBlast makes of them."""
    kernel, queue = find_kernel(family), default_queue()
    shape = kernel.shape(fields, precision)
    if precision == "complex128" and not describe(queue.device).has("cl_khr_fp64"):
        pytest.skip("the device has no fp64")
    problem = make_problem(kernel, shape)
    arrays = [
        problem.values.get(name, np.zeros(array.shape, array.dtype))
        for name, array in problem.arrays.items()
    ]
    copies = [to_device(queue, array) for array in arrays]
    routine(queue, shape, *factors, *copies)
    return *arrays, copies[-1].get()


@each_window
def test_convgemm(steps):
    x, w, _, theirs = by_clblast("convgemm", clblast.convgemm, window(steps) | {"n": 2, "k": 5})
    assert_allclose(convgemm(x, w, **steps), theirs, atol=1e-5)


@each_window
def test_im2col(steps):
    x, _, theirs = by_clblast("im2col", clblast.im2col, window(steps))
    assert_array_equal(im2col(x, (2, 3), **steps), theirs)


@each_window
def test_col2im(steps):
    # Where stride and dilation share a divisor, Debian's CLBlast is wrong and writes out of
    # bounds. The adjoint identity covers those cases instead.
    if max(map(math.gcd, steps["stride"], steps["dilation"])) > 1:
        steps = steps | {"dilation": (1, 3)}
    col, x, theirs = by_clblast("col2im", clblast.col2im, window(steps))
    assert_allclose(col2im(col, out=x, **steps), theirs, atol=1e-5)


@pytest.mark.parametrize(
    ("precision", "alpha", "conjugate"),
    [("fp32", -1.5, 0), ("complex64", 0.5 - 2j, 0), ("complex128", 0.5 - 2j, 1)],
)
def test_transpose(precision, alpha, conjugate):
    fields = {"rows": 37, "cols": 66, "conjugate": conjugate}
    x, _, theirs = by_clblast(
        "transpose_pad", clblast.transpose, fields, alpha, precision=precision
    )
    assert_array_equal(transpose(x, alpha, conjugate=conjugate), theirs)


@pytest.mark.parametrize("trans_a", [False, True])
@pytest.mark.parametrize("trans_b", [False, True])
def test_gemm(trans_a, trans_b):
    forms = {"trans_a": trans_a, "trans_b": trans_b}
    a, b, _, theirs = by_clblast("gemm", clblast.gemm, {"m": 33, "n": 47, "k": 19, **forms})
    assert_allclose(gemm(a, b, **forms), theirs, atol=1e-5)
