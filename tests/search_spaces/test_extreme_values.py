"""Every algorithm gives the infinities and NaNs of a direct sum, and keeps huge values local.

The judge here is the test's own, so that these results do not rest on the tuner's check.
"""

import dataclasses

import numpy as np
import pytest
from support.running import convolver, runner
from support.verifying import need_device

from tuner.definition import from_source
from tuner.definition.registry import builtin_kernels, find_kernel
from tuner.definition.shape import PRECISIONS
from tuner.devices.discovery import select_device
from tuner.errors import InputError
from tuner.tuning.verify import verify

pytestmark = pytest.mark.device

LARGEST = float(np.finfo(np.float32).max)
BLOCK_FACTORS = ("scales", "zero_points")
WINOGRAD = [("winograd", 4), ("winograd_vector", 4)]
WINOGRAD += [
    pytest.param(name, tile, marks=pytest.mark.slow)
    for name in ("winograd", "winograd_vector")
    for tile in (2, 6)
]
SPLIT_PRODUCTS = [
    ("matrix", "fp32", 0, 0),
    ("hopper", "fp32", 0, 0),
    pytest.param("hopper", "fp32", 0, 1, marks=pytest.mark.slow),
    pytest.param("hopper", "fp32", 1, 0, marks=pytest.mark.slow),
    pytest.param("matrix", "bf16x3", 1, 0, marks=pytest.mark.slow),
    pytest.param("hopper", "bf16x3", 0, 0, marks=pytest.mark.slow),
]
ALGORITHMS = [
    pytest.param(kernel.name, each.name, id=f"{kernel.name}-{each.name}")
    for kernel in builtin_kernels()
    for each in kernel.algorithms
]


def assert_direct(got, exact, typical, limit=2e-4):
    """Finite outputs are judged by their own size, or by that of an ordinary one."""
    kept = ~np.ma.getmaskarray(exact).reshape(got.shape)
    with np.errstate(all="ignore"):
        wanted = np.ma.getdata(exact).astype(got.dtype).reshape(got.shape)[kept].astype(complex)
    got = got[kept].astype(complex)
    for part in (np.real, np.imag):
        np.testing.assert_allclose(part(got), part(wanted), limit, limit * typical)


def drawn_runner(kernel, algorithm, rng):
    """For the first awkward shape, in a random precision, that the algorithm takes."""
    narrowing = {"ALGORITHM": [algorithm]} if algorithm else None
    for _ in range(300):
        try:
            shape = kernel.shape(kernel.awkward_shape(rng), str(rng.choice(kernel.precisions)))
            kernel.check_fits(shape, select_device().description)
            return shape, *runner(kernel, shape, narrowing)
        except InputError:
            continue
    pytest.skip("this device does not run the algorithm")


@pytest.mark.slow
@pytest.mark.parametrize("device", ["intel", "pocl"])
@pytest.mark.parametrize(("family", "algorithm"), ALGORITHMS)
def test_planted_values_reach_only_the_outputs_that_read_them(
    family, algorithm, device, monkeypatch
):
    need_device(device)
    monkeypatch.setenv("TUNER_DEVICE", device)
    kernel = find_kernel(family)
    rng = np.random.default_rng([*f"{family} {algorithm} {device}".encode()])
    shape, run, values = drawn_runner(kernel, algorithm, rng)
    _, clean_exact = run()
    clean = np.abs(np.ma.compressed(clean_exact).astype(complex))
    typical = max(kernel.tolerance(shape).typical, np.median(clean) if clean.size else 0)
    limit = 10 * PRECISIONS[shape.precision].error_limit
    floats = [n for n in kernel.arrays(shape) if n in values and values[n].dtype.kind in "fcV"]
    for name in floats:
        huge = -1e30
        if values[name].dtype == np.float16:
            huge = -250 if name in BLOCK_FACTORS else -1e4  # a weight must fit the type
        for extreme in (np.inf, -np.inf, np.nan, huge) * 4:
            changed = values[name].copy()
            changed.flat[rng.integers(changed.size)] = extreme
            got, exact = run(**{name: changed})
            if name in BLOCK_FACTORS and extreme == huge:
                # It enters a block of terms, which may cancel.
                readers = np.abs(exact - clean_exact) > 0
                assert_direct(got[readers], exact[readers], 2**shape.bits * abs(huge), limit)
                got, exact = got[~readers], exact[~readers]
            assert_direct(got, exact, typical, limit)


@pytest.mark.parametrize(("algorithm", "tile"), WINOGRAD)
def test_winograd_keeps_markers_of_any_size_and_extent_to_themselves(algorithm, tile):
    narrowing = {"ALGORITHM": [algorithm], "TILE_H": [tile], "TILE_W": [tile]}
    convolve, x, w = convolver(narrowing, channels=8)
    rng = np.random.default_rng(tile)
    pruned = np.where(rng.random(w.shape) < 0.6, 0, w)
    for value in (np.inf, -np.inf, np.nan, -1e30, 1e20, -LARGEST / 2):
        for image in (x, np.maximum(x, 0), np.zeros_like(x)):
            for weights in (w, pruned, np.ones_like(w)):
                changed = image.copy()
                changed[(0, *rng.integers(x.shape[1:]))] = value
                assert_direct(*convolve(changed, weights), typical=3)
        changed = w.copy()
        changed[tuple(rng.integers(w.shape))] = value
        assert_direct(*convolve(np.maximum(x, 0), changed), typical=3)

    # Finite markers of moderate size, alone or as a region, in one channel or in all.
    for value in (-9999, 65535, 1e8) * 20:
        (top, left), extent = rng.integers(18, size=2), rng.choice([1, 3, 9])
        channels = slice(None) if rng.random() < 0.5 else rng.integers(8)
        changed = x.copy()
        changed[0, channels, top : top + extent, left : left + extent] = value
        bystanders = convolve(np.float32(changed != x), np.ones_like(w))[1] == 0
        y, exact = convolve(changed, w)
        assert_direct(y[bystanders], exact[bystanders], typical=3)


@pytest.mark.parametrize(("algorithm", "precision", "packed", "across"), SPLIT_PRODUCTS)
def test_split_products_agree_with_plain_ones_for_every_pair(algorithm, precision, packed, across):
    """Parts may be zero or of opposite signs, and may overflow by themselves."""
    sizes = [0, 1, 0.3, 1.9999, 255.9, 5000.3, 4097 - 2**-10, 1e-20, 3e30, LARGEST, np.inf]
    numbers = np.array([*sizes, *np.negative(sizes), np.nan, 2], np.float32)
    # Its payload lies in the bits that the matrix units ignore.
    numbers[-1:] = np.array([0x7F800001], np.uint32).view(np.float32)
    gemm, count = find_kernel("gemm"), len(numbers)
    given = {"m": count, "n": count, "k": 4, "trans_a": across, "trans_b": 1 - across}
    narrowing = {"ALGORITHM": [algorithm], "PACK_A": [packed], "PACK_B": [packed]}
    run, _ = runner(gemm, gemm.shape(given, precision), narrowing)
    lines = np.zeros((count, 4), np.float32)
    lines[:, 2] = numbers
    lines = lines.T.copy() if across else lines
    assert_direct(*run(a=lines, b=lines, alpha=np.float32(1)), typical=1e-30, limit=1e-4)


@pytest.mark.parametrize("algorithm", ["vector", pytest.param("skinny", marks=pytest.mark.slow)])
def test_quantised_codes_do_not_overflow_before_they_are_scaled(algorithm):
    kernel = find_kernel("gemm_quantized")
    shape = kernel.shape({"m": 1, "n": 9, "k": 70, "bits": 8})
    run, values = runner(kernel, shape, {"ALGORITHM": [algorithm]})
    a = values["a"].copy()
    a[0, 66] = -LARGEST / 2
    got, exact = run(a=a)
    assert np.isfinite(got).all()
    assert_direct(got, exact, typical=1)


def test_columns_of_halves_do_not_overflow_a_sum_that_fits():
    kernel = find_kernel("conv_transpose")
    shape = kernel.shape({"n": 1, "c": 8, "h": 1, "w": 6, "k": 1, "r": 1, "s": 2}, "fp16")
    run, values = runner(kernel, shape, {"ALGORITHM": ["gemm_vector"]})
    w = np.ones_like(values["w"]) * np.float16([1, -1])
    got, _ = run(x=np.full_like(values["x"], 60000), w=w)
    assert got.ravel().tolist() == [np.inf, 0, 0, 0, 0, 0, -np.inf]


@pytest.mark.parametrize(("claims", "statuses"), [(True, {"wrong"}), (False, {"ok"})])
def test_verify_plants_them_where_a_definition_claims_to_take_them(claims, statuses):
    kernel = from_source(
        "__kernel void k(const __global float *x, __global float *y) {"
        " const int i = get_global_id(0); y[i] = clamp(x[i], -1e9f, 1e9f); }",
        "k",
        params={"WG": [8]},
        args=[np.linspace(-1, 1, 64, dtype=np.float32), np.zeros(64, np.float32)],
        expected={1: np.linspace(-1, 1, 64)},
        grid=lambda p: (64, p["WG"]),
    )
    source, target = kernel.arrays(kernel.shape({}))
    kernel = dataclasses.replace(
        kernel, reference=lambda shape, values: {target: values[source]}, extreme_values=claims
    )
    assert {finding.status for finding in verify(kernel, 1)} == statuses
