"""The CPUs' products by panels, on problems with several panels, parts of rows and chunks of K."""

import numpy as np
import pytest
from support.running import runner
from support.verifying import check

from tuner.definition.registry import find_kernel

pytestmark = pytest.mark.device

SMALL = {"ALGORITHM": ["panel"], "PANEL_K": [64], "ITEM_M": [48], "PANELS": [1, 2]}
LAYER = {"n": 2, "c": 34, "h": 19, "w": 21, "k": 106, "groups": 2, "bias": 1, "residual": 1}
CASES = [
    ("gemm", {"m": 101, "n": 75, "k": 135, "trans_b": 1, "beta_zero": 0, "batch": 2}),
    ("gemm", {"m": 101, "n": 75, "k": 135, "trans_a": 1, "bias": 1, "activation": "relu"}),
    ("gemm_quantized", {"m": 53, "n": 75, "k": 200, "block": 16, "zeros": "packed"}),
    ("gemm_quantized", {"m": 53, "n": 75, "k": 200, "block": 128, "bits": 8, "residual": 1}),
    ("convgemm", LAYER | {"c": 134, "r": 1, "s": 1}),
    ("convgemm", LAYER | {"r": 3, "s": 3, "stride": 2, "pad": 1}),
    ("convgemm", LAYER | {"c": 4, "r": 7, "s": 9, "pad": 3, "flip": 1}),
]


@pytest.mark.slow
@pytest.mark.parametrize(("family", "sizes"), CASES)
def test_every_panel_is_summed(family, sizes):
    kernel = find_kernel(family)
    check(kernel, 2, 0, [kernel.shape(sizes, each) for each in ("fp32", "fp16")], **SMALL)


def test_a_long_sum_rounds_as_a_short_one_does():
    kernel = find_kernel("gemm")
    run, _ = runner(kernel, kernel.shape({"m": 20, "n": 20, "k": 40000}), {"ALGORITHM": ["panel"]})
    got, exact = run()
    assert np.linalg.norm(got - exact) < 1e-6 * np.linalg.norm(exact)
