import itertools
from dataclasses import replace

import numpy as np
import pytest
from support.convolutions import CONVGEMM, DEVICES, LARGE_GPU, LAYER, check_reference

from tuner.definition import InputError
from tuner.definition.problem import make_problem
from tuner.definition.space import Space


def test_reference_agrees_with_plain_loops():
    rng = np.random.default_rng(0)
    for _ in range(60):
        check_reference(CONVGEMM.awkward_shape(rng))


@pytest.mark.parametrize("sizes", [{"n": 2, "h": 40, "w": 30}, {"n": 11, "h": 10, "w": 10}])
def test_reference_is_right_across_its_pieces(sizes):
    check_reference({"c": 512, "k": 2, "r": 3, "s": 3, "pad": 1, **sizes})


def test_flip_is_true_convolution():
    shape = CONVGEMM.shape(
        {"n": 1, "c": 1, "h": 1, "w": 9, "k": 1, "r": 1, "s": 4, "pad_w": 3, "flip": 1}, "fp64"
    )
    problem = make_problem(CONVGEMM, shape)
    wanted = np.convolve(problem.values["x"].ravel(), problem.values["w"].ravel())
    np.testing.assert_allclose(problem.expected["y"].ravel(), wanted, atol=1e-14)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"h": 2, "pad": 0}, "window spans 3"),
        ({"dilation_w": 8}, "window spans 17"),
        ({"pad": 40000, "stride": 40000}, "32-bit"),
        ({"n": 50000}, "32-bit"),
    ],
)
def test_impossible_shapes_are_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        CONVGEMM.shape(LAYER | change)


@pytest.mark.parametrize("device", DEVICES, ids=lambda device: device.name)
def test_every_shape_has_a_default_that_launches(device):
    device = replace(device, abilities=("cl_khr_fp64",))
    rng = np.random.default_rng(1)
    large = [LAYER, LAYER | {"r": 11, "s": 11, "n": 1}, LAYER | {"r": 1, "s": 1, "k": 1}]
    shapes = [*large, *(CONVGEMM.awkward_shape(rng) for _ in range(60))]
    for given, precision in zip(shapes, itertools.cycle(CONVGEMM.precisions)):
        space = Space(CONVGEMM, CONVGEMM.shape(given, precision), device)
        assert next(space.grids[0].starts(), None) is not None, given
        assert space.plan(space.default).obstacle(device) is None, given


def test_each_class_of_device_gets_its_algorithm():
    shape = CONVGEMM.shape(LAYER)
    chosen = [Space(CONVGEMM, shape, device).default["ALGORITHM"] for device in DEVICES]
    assert chosen == ["tiled", "tiled", "vector", "panel", "panel"]


def test_the_sum_is_split_only_where_tiles_are_few():
    few = Space(CONVGEMM, CONVGEMM.shape(LAYER | {"n": 1}), LARGE_GPU)
    many = Space(CONVGEMM, CONVGEMM.shape(LAYER | {"h": 56, "w": 56}), LARGE_GPU)
    assert few.default["SPLIT"] > 1
    assert many.default["SPLIT"] == 1
