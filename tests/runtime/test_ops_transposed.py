"""`ops.conv_transpose` in both layouts, against the definition as a scatter."""

import numpy as np
import pytest

from tuner import ops
from tuner.errors import InputError

pytestmark = pytest.mark.device


def test_channels_last_gives_the_same_outputs():
    rng = np.random.default_rng(0)
    x, w, bias = (rng.random(size, np.float32) for size in ((2, 6, 4, 5), (6, 3, 3, 4), 3))
    padded = np.zeros((2, 3, 9, 12))
    for r, s in np.ndindex(3, 4):
        padded[:, :, r : r + 8 : 2, s : s + 10 : 2] += np.einsum("nchw,ck->nkhw", x, w[..., r, s])
    exact, options = padded[..., 1:-1, 1:-1] + bias[:, None, None], {"stride": 2, "pad": 1}
    np.testing.assert_allclose(ops.conv_transpose(x, w, bias=bias, **options), exact, 1e-5)
    last = [np.moveaxis(each, 1, -1) for each in (x, w, exact)]
    got = ops.conv_transpose(*last[:2], bias=bias, layout="nhwc", **options)
    np.testing.assert_allclose(got, last[2], 1e-5)
    row = ops.conv_transpose(last[0][:, 0], last[1][:, 0], layout="nhwc", stride=2)
    np.testing.assert_allclose(
        row.swapaxes(1, 2), ops.conv_transpose(x[:, :, 0], w[:, :, 0], stride=2), 1e-5
    )


def test_arrays_of_the_other_layout_are_refused_with_the_wanted_axes():
    x, w = np.ones((1, 6, 4, 5), np.float32), np.ones((6, 3, 3, 3), np.float32)
    with pytest.raises(InputError, match=r"needs \(n, h, w, c\) and \(c, r, s, k / groups\)"):
        ops.conv_transpose(x, w, layout="nhwc")
