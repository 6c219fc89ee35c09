import itertools
from dataclasses import replace

import numpy as np
import pytest

from tuner.definition import Device, InputError
from tuner.definition.problem import make_problem
from tuner.definition.registry import find_kernel
from tuner.definition.space import Space

CONVGEMM = find_kernel("convgemm")
LAYER = {"n": 32, "c": 256, "h": 14, "w": 14, "k": 256, "r": 3, "s": 3, "pad": 1}
LARGE_GPU = Device(
    "NVIDIA", "large", "SM9.0", "NVIDIA", 132, max_work_group_size=1024, local_mem_bytes=49152
)
DEVICES = [
    LARGE_GPU,
    Device("ARM", "phone", "", "ARM", 2, max_work_group_size=64, local_mem_bytes=16384),
    Device("any", "embedded", "", "any", 1, max_work_group_size=8, local_mem_bytes=1024),
    Device("any", "avx2", "", "any", 4, type="cpu", vector_bytes=32),
    Device("any", "scalar", "", "any", 1, type="cpu", max_work_group_size=1),
]


def by_loops(shape, x, w):
    y = np.zeros(CONVGEMM.arrays(shape)["y"].shape)
    channels, filters = shape.c // shape.groups, shape.k // shape.groups
    seen = [[k // filters * channels + c for c in range(channels)] for k in range(shape.k)]
    for oh, ow, r, s in itertools.product(*map(range, (*y.shape[2:], shape.r, shape.s))):
        ih = oh * shape.stride_h + r * shape.dilation_h - shape.pad_h
        iw = ow * shape.stride_w + s * shape.dilation_w - shape.pad_w
        if 0 <= ih < shape.h and 0 <= iw < shape.w:
            weights = w[:, :, -1 - r, -1 - s] if shape.flip else w[:, :, r, s]
            y[:, :, oh, ow] += (x[:, :, ih, iw][:, seen].astype(float) * weights).sum(axis=2)
    return y


def check_reference(given):
    given = {name: value for name, value in given.items() if name not in CONVGEMM.minor_fields}
    shape = CONVGEMM.shape(given)
    problem = make_problem(CONVGEMM, shape)
    order = (0, 3, 1, 2) if shape.layout == "nhwc" else (0, 1, 2, 3)
    plain = CONVGEMM.shape(given | {"layout": "nchw"})
    wanted = by_loops(plain, *(problem.values[name].transpose(order) for name in "xw"))
    wanted = wanted.transpose(np.argsort(order))
    np.testing.assert_allclose(problem.expected["y"], wanted, rtol=0, atol=1e-11, err_msg=shape)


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
    assert chosen == ["tiled", "tiled", "vector", "vector", "vector"]


def test_the_sum_is_split_only_where_tiles_are_few():
    few = Space(CONVGEMM, CONVGEMM.shape(LAYER | {"n": 1}), LARGE_GPU)
    many = Space(CONVGEMM, CONVGEMM.shape(LAYER | {"h": 56, "w": 56}), LARGE_GPU)
    assert few.default["SPLIT"] > 1
    assert many.default["SPLIT"] == 1
