import numpy as np
import pytest
from pyopencl.array import to_device
from support.convolutions import W, X, correlate

from tuner import InputError, ops
from tuner.runtime.queues import default_queue

pytestmark = pytest.mark.device


def test_numpy_arrays_with_every_option():
    y = ops.convgemm(X, W, stride=[2, 1], pad=(1, 2), dilation=2, flip=True)
    expected = correlate(X, W[:, :, ::-1, ::-1], (2, 1), (1, 2), (2, 2))
    assert y.dtype == np.float32
    np.testing.assert_allclose(y, expected, atol=1e-4)


@pytest.mark.parametrize("start", [4, 1])
def test_device_arrays_at_aligned_and_unaligned_offsets(start):
    def placed(array):
        whole = to_device(default_queue(), np.pad(array.ravel(), start))
        return whole, whole[start:-start].reshape(array.shape)

    expected = correlate(X, W)
    whole, out = placed(np.zeros(expected.shape, np.float32))
    assert ops.convgemm(placed(X)[1], placed(W)[1], out=out) is out
    np.testing.assert_allclose(whole.get(), np.pad(expected.ravel(), start), atol=1e-4)


@pytest.mark.parametrize(
    ("x", "w", "options", "cause"),
    [
        (X[0, 0], W, {}, r"needs \(n, c, h, w\)"),
        (X, W[:, :2], {}, "the same c"),
        (X, W.astype(np.float64), {}, "w is float64"),
        (X.astype(np.uint8), W, {}, "x is uint8"),
        (X[:0], W, {}, "n=0"),
        (X, W, {"stride": 0}, "stride_h=0"),
        (X, W, {"pad": (1, 2, 3)}, "one number or two"),
        (X, W, {"pad": "same"}, "pad=same"),
    ],
)
def test_bad_arguments_are_named(x, w, options, cause):
    with pytest.raises(InputError, match=cause):
        ops.convgemm(x, w, **options)
