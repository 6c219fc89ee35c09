from dataclasses import replace

import numpy as np
import pytest
from support.convolutions import CONVGEMM, DEVICES, LARGE_GPU, LAYER, check_reference
from support.verifying import check

from search_spaces.convgemm.depthwise import awkward_groups
from tuner.definition import InputError
from tuner.definition.registry import find_kernel
from tuner.definition.space import Space
from tuner.runtime.fitting import UnfitError, borrow

DEPTHWISE = LAYER | {"groups": 256}
SMALL = {"n": 2, "c": 21, "h": 7, "w": 6, "k": 51, "r": 3, "s": 3, "pad": 1, "groups": 3}
TILED = {"ALGORITHM": ["tiled"]}


def grouped(count, seed, *, depthwise=None):
    rng, shapes = np.random.default_rng(seed), []
    while len(shapes) < count:
        given = CONVGEMM.awkward_shape(rng) | {"layout": "nchw"}
        given = given if "groups" in given else awkward_groups(rng, given)
        if given.get("groups", 1) > 1 and depthwise in (None, given["groups"] == given["c"]):
            shapes.append(given)
    return shapes


def in_each_precision(shapes):
    precisions = ("fp32", "fp16", "fp64")
    return [CONVGEMM.shape(given, precisions[i % 3]) for i, given in enumerate(shapes)]


def default(given, device=LARGE_GPU, narrowing=None):
    space = Space(CONVGEMM, CONVGEMM.shape(given), device, narrowing)
    return space.default, space.plan(space.default)


def test_reference_agrees_with_plain_loops():
    for given in grouped(30, 0):
        check_reference(given)
    check_reference(SMALL | {"c": 512, "k": 2, "groups": 2, "h": 40, "w": 12})  # in two pieces


@pytest.mark.parametrize("device", DEVICES, ids=lambda device: device.name)
def test_every_grouped_shape_has_a_start_that_launches(device):
    device = replace(device, abilities=("cl_khr_fp64",))
    wide = [{"r": 31, "s": 31, "pad": 15}, {"dilation": 500, "pad": 500}, {"k": 256 * 300}]
    for shape in in_each_precision([*(DEPTHWISE | each for each in wide), *grouped(15, 1)]):
        space = Space(CONVGEMM, shape, device)
        assert next(space.grids[0].starts(), None) is not None, shape
        assert space.plan(space.default).obstacle(device) is None, shape


def test_depthwise_shapes_search_one_algorithm_of_one_launch():
    spaces = [Space(CONVGEMM, CONVGEMM.shape(DEPTHWISE), device) for device in DEVICES]
    searched = [grid.algorithm.name for space in spaces for grid in space.grids]
    assert searched == ["depthwise"] * 3 + ["depthwise_vector"] * 2
    assert all(len(space.plan(space.default).steps) == 1 for space in spaces)


@pytest.mark.parametrize(("size", "method"), [(7, "staged"), (14, "staged"), (56, "direct")])
def test_large_or_small_planes_move_by_whole_vectors(size, method):
    params, plan = default(DEPTHWISE | {"h": size, "w": size})
    names = ("X", "Y") if method == "staged" else ("READ", "WRITE")
    assert params["METHOD"] == method
    assert {f"-D{name}_WIDTH=4" for name in names} <= set(plan.steps[0].options)


def test_borrowing_across_group_counts():
    dense, _ = default(LAYER, narrowing=TILED)
    fitted, plan = borrow(
        CONVGEMM, dense, CONVGEMM.shape(LAYER | {"groups": 32}), LARGE_GPU, repair=True
    )
    assert (fitted["WGD"], plan.steps[-1].global_size[2]) == (16, 32)
    for params, given in ((dense, DEPTHWISE), (default(DEPTHWISE)[0], LAYER)):
        with pytest.raises(UnfitError):
            borrow(CONVGEMM, params, CONVGEMM.shape(given), LARGE_GPU, repair=True)


def test_a_borrowed_block_is_fitted_to_the_plane():
    large = CONVGEMM.shape(DEPTHWISE | {"h": 112, "w": 112})
    fitted, _ = borrow(CONVGEMM, default(DEPTHWISE)[0], large, LARGE_GPU, repair=True)
    assert (fitted["METHOD"], fitted["COLUMNS"]) == ("direct", 4)


def test_prepared_weights_are_packed_once_even_for_a_small_layer():
    _, prepared = default(LAYER | {"n": 1, "prepared": 1}, narrowing=TILED)
    _, changing = default(LAYER, narrowing=TILED | {"METHOD": ["packed"]})
    assert [step.entry for step in prepared.steps if step.once] == ["convgemm_pack"]
    assert not any(step.once for step in changing.steps)


@pytest.mark.parametrize(("channels", "size"), [(64, 56), (128, 28), (256, 14), (512, 7)])
def test_one_image_still_fills_a_large_gpu(channels, size):
    given = LAYER | {"n": 1, "c": channels, "k": channels, "h": size, "w": size}
    step = default(given, narrowing=TILED)[1].steps[0]
    assert np.prod(step.global_size) / np.prod(step.local_size) >= LARGE_GPU.compute_units


@pytest.mark.parametrize(("name", "value"), [("groups", 2), ("prepared", 1)])
def test_clblast_has_neither_mode(name, value):
    theirs, rng = find_kernel("clblast:xconvgemm"), np.random.default_rng(0)
    with pytest.raises(InputError, match=f"has no {name}={value}"):
        theirs.shape(LAYER | {name: value})
    assert all(name not in theirs.awkward_shape(rng) for _ in range(50))


@pytest.mark.device
@pytest.mark.parametrize(
    "narrowing",
    [
        {"METHOD": ["im2col"], "SPLIT": [2]},
        {"ALGORITHM": ["vector"]},
    ],
)
def test_groups_in_the_products(narrowing):
    check(CONVGEMM, 1, 0, [CONVGEMM.shape(SMALL)], **narrowing)


DEPTHWISE_FORMS = [
    {"METHOD": ["direct"]},
    {"METHOD": ["staged"]},
    {"ALGORITHM": ["depthwise_vector"]},
]


@pytest.mark.device
@pytest.mark.parametrize("narrowing", DEPTHWISE_FORMS)
def test_depthwise_with_a_multiplier(narrowing):
    given = SMALL | {"c": 3, "k": 6, "w": 12, "stride": 2, "flip": 1}
    check(CONVGEMM, 1, 0, [CONVGEMM.shape(given)], **narrowing)


@pytest.mark.slow
@pytest.mark.device
@pytest.mark.parametrize("narrowing", DEPTHWISE_FORMS)
def test_depthwise_at_length(narrowing):
    check(CONVGEMM, 24, 1, in_each_precision(grouped(24, 2, depthwise=True)), **narrowing)


@pytest.mark.slow
@pytest.mark.device
def test_groups_at_length():
    shapes = in_each_precision(grouped(12, 3, depthwise=False))
    check(CONVGEMM, 16, 1, shapes, **TILED)
    check(CONVGEMM, 2, 1, [CONVGEMM.shape(SMALL)], METHOD=["taps"])
    check(CONVGEMM, 12, 1, shapes, ALGORITHM=["vector"])
