import numpy as np
import pytest
from support import running
from support.verifying import check, need_device, under_oclgrind

from search_spaces.convgemm.winograd import awkward_winograd
from tuner.definition.registry import find_kernel
from tuner.definition.space import Space
from tuner.devices.device import Device
from tuner.devices.discovery import select_device
from tuner.errors import InputError

CONVGEMM = find_kernel("convgemm")
ALGORITHMS = ["winograd", "winograd_vector"]
GPU = Device("Any", "GPU", "", "Any", 64, local_mem_bytes=49152)
CPU = Device("Any", "CPU", "", "Any", 4, type="cpu", vector_bytes=32)
LAYER = {"n": 8, "c": 64, "h": 28, "w": 28, "k": 64, "pad": 1}
AWKWARD = [
    {"n": 3, "c": 17, "h": 7, "w": 7, "k": 33, "pad": 1, "aligned": 0},
    {"n": 2, "c": 33, "h": 13, "w": 8, "k": 5, "pad": 1, "flip": 1, "prepared": 1},
    {"n": 1, "c": 1, "h": 1, "w": 1, "k": 1, "pad": 1},
    {"n": 2, "c": 3, "h": 5, "w": 12, "k": 17, "pad_h": 4, "pad_w": 3},
    {"n": 3, "c": 8, "h": 19, "w": 18, "k": 16, "flip": 1},
    {"n": 2, "c": 4, "h": 25, "w": 14, "k": 7, "pad_h": 2, "pad_w": 1, "dilation_h": 2},
    {"n": 2, "c": 9, "h": 9, "w": 14, "k": 20, "pad": 2, "dilation_h": 2, "dilation_w": 3},
    {"n": 1, "c": 20, "h": 11, "w": 4, "k": 3, "pad_w": 2, "dilation_h": 5, "prepared": 1},
]


def shape_of(given, precision="fp32"):
    return CONVGEMM.shape({"r": 3, "s": 3} | given, precision)


def awkward_shapes(device):
    precisions = ["fp32", "tf32", "fp16"]
    if device.description.has("cl_khr_fp64"):
        precisions.append("fp64")
    return [shape_of(given, precision) for given in AWKWARD for precision in precisions]


def convolver(algorithm, tile, channels):
    narrowing = {"ALGORITHM": [algorithm], "TILE_H": [tile], "TILE_W": [tile]}
    return running.convolver(narrowing, channels)


def searched(given, device):
    return {grid.algorithm.name for grid in Space(CONVGEMM, shape_of(given), device).grids}


@pytest.mark.parametrize(("device", "name"), [(GPU, "winograd"), (CPU, "winograd_vector")])
def test_each_class_of_device_searches_its_own_where_it_can_win(device, name):
    assert searched(LAYER, device) & set(ALGORITHMS) == {name}
    for change in ({"stride_w": 2}, {"r": 5}, {"c": 3}, {"n": 1, "h": 4, "w": 4}):
        assert not searched(LAYER | change, device) & set(ALGORITHMS)


@pytest.mark.parametrize("name", ALGORITHMS)
@pytest.mark.parametrize(
    "change",
    [{"groups": 2}, {"n": 4096}, {"n": 1, "c": 1, "k": 1, "pad": 15000, "dilation": 15000}],
)
def test_not_offered_for_groups_or_past_memory_or_indices(name, change):
    algorithm = CONVGEMM.algorithm_of({"ALGORITHM": name})
    assert algorithm.offered(shape_of(LAYER), CPU)
    assert not algorithm.offered(shape_of(LAYER | change), CPU)


@pytest.mark.parametrize(("name", "launches"), [("winograd", 3), ("winograd_vector", 2)])
def test_only_prepared_weights_have_a_step_of_their_own(name, launches):
    spaces = (
        Space(CONVGEMM, shape_of(LAYER | {"prepared": prepared}), CPU, {"ALGORITHM": [name]})
        for prepared in (0, 1)
    )
    plain, prepared = (space.plan(space.default).steps for space in spaces)
    assert [step.once for step in plain] == [False] * launches
    assert [step.once for step in prepared] == [True] + [False] * launches
    assert [arg.name for arg in prepared[0].args] == ["w", "w_offset", "winograd_windows"]
    # The last step reads the weights again only for a tile that it sums directly.
    assert not any(arg.name == "w" for step in prepared[1:-1] for arg in step.args)


@pytest.mark.parametrize(("device", "name"), [(GPU, "winograd"), (CPU, "winograd_vector")])
def test_every_awkward_window_is_offered_and_has_a_start(device, name):
    rng = np.random.default_rng(0)
    for _ in range(20):
        shape = shape_of(awkward_winograd(rng) | {"n": 2, "c": 3, "k": 5})
        space = Space(CONVGEMM, shape, device, {"ALGORITHM": [name]})
        assert space.plan(space.default).obstacle(device) is None


@pytest.mark.device
def test_awkward_shapes():
    check(CONVGEMM, 4, 0, awkward_shapes(select_device()), ALGORITHM=ALGORITHMS)


@pytest.mark.slow
@pytest.mark.device
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_channels_of_very_different_scales_do_no_harm(algorithm):
    convolve, x, w = convolver(algorithm, 4, channels=8)
    clean, _ = convolve(x, w)
    scales = np.exp2(np.arange(-40, 40, 10), dtype=np.float32)[:, None, None]
    assert np.array_equal(convolve(x * scales, w / scales)[0], clean)


@pytest.mark.slow
@pytest.mark.device
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(("tile", "most"), [(4, 2048), (6, 256)])
def test_the_longest_sum_of_a_tile_stays_within_half_the_limit(algorithm, tile, most):
    convolve, x, w = convolver(algorithm, tile, channels=most)
    y, exact = convolve(x, w)
    assert np.linalg.norm(y - exact) < 1e-5 * np.linalg.norm(exact)
    assert np.abs(y - exact).max() < 1e-4 * exact.std()
    with pytest.raises(InputError, match="TILE_H"):
        convolver(algorithm, tile, channels=most + 1)


@pytest.mark.slow
@pytest.mark.device
@pytest.mark.parametrize(("device", "trials"), [("intel", 16), ("pocl", 4)])
def test_at_length(device, trials):
    need_device(device)
    chosen = select_device(device)
    check(CONVGEMM, trials, 1, awkward_shapes(chosen), chosen, ALGORITHM=ALGORITHMS)


@pytest.mark.slow
@pytest.mark.device
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_oclgrind_finds_no_stray_access_or_race(algorithm):
    words = ["--trials", 3, "--set", f"ALGORITHM={algorithm}"]
    for given in AWKWARD[1:4]:
        words += ["--shape", shape_of(given)]
    report = under_oclgrind("convgemm", *words)
    assert (report["checked"], report["failures"]) == (3, [])


@pytest.mark.slow
@pytest.mark.device
@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_around_gemm_a_marker_reaches_only_the_outputs_that_read_it(layout):
    sizes = {"n": 2, "c": 11, "h": 13, "w": 12, "k": 37, "r": 3, "s": 3, "pad": 1, "layout": layout}
    shape = CONVGEMM.shape(sizes)
    run, values = running.runner(CONVGEMM, shape, {"ALGORITHM": ["winograd_gemm_tiled"]})
    for at, marker in enumerate((0, np.inf, np.nan, -1e30, 65535)):
        x = values["x"].copy()
        x.flat[701 * at] = marker
        np.testing.assert_allclose(*run(x=x), 2e-4, 1e-2 if marker == 65535 else 2e-4)
