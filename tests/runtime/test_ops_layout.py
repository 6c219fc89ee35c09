import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from pyopencl.array import to_device

from tuner import InputError
from tuner.ops.convolution import col2im, convgemm, im2col
from tuner.ops.matmul import gemm
from tuner.ops.transposition import transpose
from tuner.runtime.queues import default_queue

pytestmark = pytest.mark.device
RNG = np.random.default_rng(0)
X = RNG.standard_normal((3, 19, 22), np.float32)
STEPS = {"stride": (2, 4), "pad": (1, 2), "dilation": (3, 2), "flip": True}


def test_plain_unfolding_and_folding():
    windows = sliding_window_view(X, (2, 2), axis=(1, 2)).transpose(0, 3, 4, 1, 2)
    assert_array_equal(im2col(X, 2), windows)
    counts = np.outer([1, *[2] * 17, 1], [1, *[2] * 20, 1])
    assert_allclose(col2im(windows), X * counts, rtol=1e-6)


def test_col2im_adds_the_adjoint_of_im2col():
    col = im2col(X, (2, 3), **STEPS)
    other, image = RNG.standard_normal(col.shape, np.float32), np.ones_like(X)
    assert col2im(other, out=image, **STEPS) is image
    assert np.vdot(X, image - 1) == pytest.approx(np.vdot(col, other), abs=1e-3)


def test_im2col_then_gemm_is_convgemm():
    w = RNG.standard_normal((5, 3, 2, 3), np.float32)
    product = gemm(w.reshape(5, 18), im2col(X, (2, 3), **STEPS).reshape(18, -1))
    assert_allclose(product, convgemm(X[None], w, **STEPS).reshape(5, -1), atol=1e-4)


def test_transposes_of_matrices_and_batches():
    assert_array_equal(transpose(X[0]), X[0].T)
    assert_array_equal(transpose(X[:1]), X[:1].swapaxes(1, 2))
    padded = np.pad(2 * X.swapaxes(1, 2), [(0, 0), (0, 2), (0, 1)])
    assert_array_equal(transpose(X, 2, shape=(24, 20)), padded)


def test_a_cropped_triangle_leaves_the_rest():
    out = np.full((17, 18), 7, np.float32, order="F")
    assert transpose(X[0], out=out, triangle="lower") is out
    assert_array_equal(out, np.where(np.tri(17, 18), X[0].T[:17, :18], 7))
    assert_array_equal(transpose(X[0], shape=(17, 18), triangle="lower"), np.tril(out))


def test_complex_conjugate_and_infinity():
    z = X[0] + 1j * X[1]
    assert_allclose(transpose(z, 2 - 3j, conjugate=True), (2 - 3j) * z.conj().T, atol=1e-5)
    z[0, 1] = z[18, 21] = complex(np.inf, 1)
    assert_array_equal(transpose(z, conjugate=True), z.conj().T)


def test_device_views_with_gaps():
    x, whole = (to_device(default_queue(), a) for a in (X, np.ones((2, 30, 20), np.float32)))
    transpose(x[::2, 1:, 3:20], out=whole[:, 2:19, 1:19])
    expected = np.ones(whole.shape, np.float32)
    expected[:, 2:19, 1:19] = X[::2, 1:, 3:20].swapaxes(1, 2)
    assert_array_equal(whole.get(), expected)


def test_lists_of_device_matrices():
    x, whole = (to_device(default_queue(), a) for a in (X, np.ones((8, 20), np.float32)))
    sources = [x[2, :4, :8], x[0, 5:9, 1:9]]
    transpose(sources, out=[whole[:, 9:13], whole[:, 2:6]])
    expected = np.ones(whole.shape, np.float32)
    expected[:, 9:13], expected[:, 2:6] = X[2, :4, :8].T, X[0, 5:9, 1:9].T
    assert_array_equal(whole.get(), expected)
    with pytest.raises(InputError, match="overlap"):
        transpose(sources, out=[whole[:, 5:9], whole[:, 2:6]])
    with pytest.raises(InputError, match="out must list views"):
        transpose(sources)
    with pytest.raises(InputError, match="contiguous rows"):
        transpose(x[0, :, ::2])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: im2col(X[None], 3), "reshape a batch"),
        (lambda: im2col(X, 20), "the window spans 20"),
        (lambda: im2col(X, (1, 2, 3)), "one number or two"),
        (lambda: col2im(X), r"needs \(c, r, s, oh, ow\)"),
        (lambda: col2im(X[:, None, None], size=5), "col is float32 of shape"),
        (lambda: col2im(X[:, None, None], stride="x"), "stride_h=x"),
        (lambda: transpose(X[0, 0]), r"needs \(rows, cols\)"),
        (lambda: transpose(X[:0]), "none of them 0"),
        (lambda: transpose(X.astype(np.int8)), "is int8"),
        (lambda: transpose(X, 1j), "a real number"),
        (lambda: transpose(X, shape=3), "two numbers"),
        (lambda: transpose(X, shape=(0, 3)), "shape=0"),
        (lambda: transpose(X, triangle="left"), "left"),
        (lambda: transpose(X, out=X[:2].copy()), "this call needs"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
