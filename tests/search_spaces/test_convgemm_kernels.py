import pytest
from support.verifying import check

from tuner.definition.registry import find_kernel

pytestmark = pytest.mark.device
CONVGEMM = find_kernel("convgemm")
METHODS = ["single", "packed", "taps", "im2col"]


def test_tiled_on_awkward_shapes():
    findings = check(CONVGEMM, 16, 0, ALGORITHM=["tiled"])
    assert {finding.params["SPLIT"] > 1 for finding in findings} == {False, True}


def test_vector_on_awkward_shapes():
    check(CONVGEMM, 12, 0, ALGORITHM=["vector"])


@pytest.mark.parametrize(("window", "depths"), [(3, [9, 18]), (7, [7, 14])])
def test_tiles_of_whole_windows_or_rows(window, depths):
    given = {
        "n": 2,
        "c": 5,
        "h": 9,
        "w": 11,
        "k": 19,
        "r": window,
        "s": window,
        "pad": 2,
        "flip": 1,
    }
    narrowing = {"WGD_K": depths, "NDIMBD": [0], "WGD_N": [128], "MDIMCD": [4], "NDIMCD": [16]}
    check(CONVGEMM, 2, 0, [CONVGEMM.shape(given)], METHOD=["single", "packed"], **narrowing)


def test_steps_far_larger_than_the_image():
    given = {
        "n": 2,
        "c": 3,
        "h": 5,
        "w": 6,
        "k": 3,
        "r": 1,
        "s": 3,
        "stride_w": 2**31 - 1,
        "dilation_h": 2**31 - 1,
    }
    findings = check(CONVGEMM, 5, 0, [CONVGEMM.shape(given)], ALGORITHM=["tiled", "vector"])
    assert {finding.params["ALGORITHM"] for finding in findings} == {"tiled", "vector"}


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_each_method_at_length(method):
    check(CONVGEMM, 20, 1, ALGORITHM=["tiled"], METHOD=[method])


@pytest.mark.slow
def test_vector_at_length():
    check(CONVGEMM, 40, 1, ALGORITHM=["vector"])
