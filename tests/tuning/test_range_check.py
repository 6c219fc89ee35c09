"""A range is checked at every remainder of its tiles, however large it is."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.range_kernels import twice_by_rows

import tuner
from tuner.definition.registry import find_kernel
from tuner.definition.space import Space
from tuner.devices.discovery import select_device
from tuner.tuning.range_check import RangeCheck, run_checks


def check_of(kernel, params=None, **shape):
    space = Space(kernel, kernel.shape(shape), select_device().description)
    return RangeCheck(kernel, params or space.default, space.shape, space.device, None)


def sizes_of(check):
    return [*check.own.sizes, *(check.miniature.sizes if check.miniature else ())]


pytestmark = pytest.mark.device


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    vector=st.sampled_from([1, 2, 3, 4, 6, 8, 16]),
    group=st.sampled_from([1, 8, 24, 64]),
    low=st.integers(1, 300) | st.integers(1, 10**7),
    more=st.integers(0, 40) | st.integers(0, 10**7),
    rows=st.sampled_from([1, 5, "1..40", "33..70"]),
)
def test_every_remainder_in_the_range_is_checked(vector, group, low, more, rows):
    check = check_of(twice_by_rows(vector=vector, group=group), m=rows, n=f"{low}..{low + more}")
    assert all(low <= each["n"] <= low + more for each in check.own.sizes)
    for tile in (vector * group, 16):
        wanted = {n % tile for n in range(low, low + min(more, tile) + 1)}
        assert wanted <= {each["n"] % tile for each in sizes_of(check)}
    if isinstance(rows, str) and more >= 16:
        pairs = {(each["m"] % 4, each["n"] % 4) for each in sizes_of(check)}
        assert pairs == set(itertools.product(range(4), repeat=2))


def test_a_tile_over_several_fields_gets_every_remainder():
    kernel = twice_by_rows(mode=lambda s: (s.m * s.n + 63) // 64)
    sizes = sizes_of(check_of(kernel, m="1..64", n="1..64"))
    assert {each["m"] * each["n"] % 64 for each in sizes} == set(range(64))


def test_sizes_where_the_plan_changes_are_checked():
    kernel = twice_by_rows(mode=lambda s: (s.n > 70_001) + s.n // 50_000 + min(s.n, 20_003))
    check = check_of(kernel, n="1000..90000")
    assert {20_004, 49_999, 50_000, 70_001, 70_002} <= {each["n"] for each in check.own.sizes}
    assert {"n": 1000} in check.refused


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("gemm", {"m": "1025..2048", "n": 4096, "k": 4096}),
        ("gemm_quantized", {"m": "1..512", "n": 4096, "k": 4096}),
        ("convgemm", {"n": "33..64", "h": 56, "w": 56, "c": 64, "k": 64, "r": 3, "s": 3}),
    ],
)
def test_a_large_range_takes_little_more_than_its_two_first_checks(name, shape):
    kernel, device = find_kernel(name), select_device().description
    small_tiles = Space(kernel, kernel.shape(shape), device, {"ALGORITHM": ["vector"]}).default
    check = check_of(kernel, small_tiles, **shape)
    first, rest = check.own.sizes[:2], check.own.sizes[2:]
    work = sum(map(check.own.cost, rest)) + sum(map(check.miniature.cost, check.miniature.sizes))
    assert work < sum(map(check.own.cost, first)) and len(check.miniature.sizes) >= 16


slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("fault", "shape"),
    [
        ("n % 64 == 46", {"n": "1..4096"}),
        ("n % 64 == 46", {"m": 16, "n": "100001..200000"}),
        pytest.param("n % 16 == 6 && n > 50000", {"n": "1..65536"}, marks=slow),
        pytest.param("n % 96 == 77", {"n": "1000001..2000000"}, marks=slow),
        pytest.param("m % 4 == 2 && n % 4 == 2", {"m": "101..200", "n": "999..3000"}, marks=slow),
        pytest.param("m % 16 == 14", {"m": "129..256", "n": 30000}, marks=slow),
    ],
)
def test_a_fault_at_one_remainder_is_found_inside_the_range(backend, fault, shape):
    check = check_of(twice_by_rows(fault), **shape)
    run_checks(backend, [check])
    assert check.failure.status == "wrong"
    assert all(a <= check.failed_at[n] <= b for n, (a, b) in check.own.shape.ranges.items())


def test_no_miniature_stands_in_for_a_branch_that_it_would_not_take():
    check = check_of(twice_by_rows(mode=lambda s: 1 if s.n > 9999 else 0), n="100001..200000")
    assert check.miniature is None and len({each["n"] % 64 for each in check.own.sizes}) == 64


@slow
def test_a_fault_outside_the_range_does_not_count(backend):
    check = check_of(twice_by_rows("n < 1000"), n="40000..50000")
    assert check.miniature
    run_checks(backend, [check])
    assert check.failure is None and len(check.own.sizes) >= 64


@slow
def test_a_right_configuration_wins_even_if_all_the_fastest_are_wrong():
    kernel = twice_by_rows("P < 6 && n % 64 == 46", values=range(1, 7))
    results = tuner.tune_kernel(kernel, [{"n": "1..64"}], trials=12)
    winners = {n: tuner.lookup(kernel, {"n": n}) for n in np.arange(1, 65).tolist()}
    assert results and (winners[46].params, winners[46].match) == ({"P": 6}, "exact")
