import itertools

import numpy as np
import pytest
from support.verifying import check

from tuner import InputError
from tuner.definition.problem import make_problem
from tuner.definition.registry import find_kernel
from tuner.definition.space import Space
from tuner.devices.device import Device
from tuner.devices.discovery import select_device

GEMM = find_kernel("gemm")


def by_loops(shape, values):
    """Each result by its place in c, from the meaning of the fields alone."""
    stored = {
        "a": (shape.k, shape.m) if shape.trans_a else (shape.m, shape.k),
        "b": (shape.n, shape.k) if shape.trans_b else (shape.k, shape.n),
        "c": (shape.m, shape.n),
    }

    def place(name, product, row, column):
        rows, columns = stored[name]
        ld, stride = shape.values[f"ld{name}"] or columns, shape.values[f"stride_{name}"]
        if shape.values.get(f"trans_{name}"):
            row, column = column, row
        return product * (rows * ld if stride < 0 else stride) + row * ld + column

    def read(name, *where):
        return float(values[name].flat[place(name, *where)])

    results = {}
    for p, i, j in itertools.product(range(shape.batch), range(shape.m), range(shape.n)):
        total = sum(read("a", p, i, k) * read("b", p, k, j) for k in range(shape.k))
        old = 0 if shape.beta_zero else float(values["beta"]) * read("c", p, i, j)
        results[place("c", p, i, j)] = float(values["alpha"]) * total + old
    return results


@pytest.mark.parametrize(("trans_a", "trans_b"), list(itertools.product((0, 1), repeat=2)))
@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"batch": 2, "beta_zero": 0, "stride_b": 0},
        {"batch": 3, "lda": 7, "ldb": 6, "ldc": 9, "stride_a": 2, "stride_c": 40, "beta_zero": 0},
        {"batch": 2, "ldc": 9, "stride_c": 4},
    ],
)
def test_the_reference_agrees_with_plain_loops(trans_a, trans_b, layout):
    shape = GEMM.shape({"m": 3, "n": 4, "k": 5, "trans_a": trans_a, "trans_b": trans_b} | layout)
    problem = make_problem(GEMM, shape)
    expected, results = problem.expected["c"].ravel(), by_loops(shape, problem.values)
    assert np.flatnonzero(~np.ma.getmaskarray(expected)).tolist() == sorted(results)
    np.testing.assert_allclose(expected[list(results)], list(results.values()), atol=1e-12)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"lda": 4}, "lda=4 is less than the 5 columns"),
        ({"trans_b": 1, "ldb": 4}, "ldb=4 is less than the 5 columns"),
        ({"batch": 2, "stride_c": 11}, "overlap"),
        ({"batch": 2, "stride_c": 0}, "overlap"),
        ({"ldc": 2**30}, "32-bit"),
    ],
)
def test_impossible_layouts_are_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        GEMM.shape({"m": 3, "n": 4, "k": 5} | given)


@pytest.mark.device
def test_every_algorithm_on_awkward_shapes():
    for algorithm in GEMM.algorithms:
        found = check(GEMM, 2, 0, ALGORITHM=[algorithm.name])
        assert {finding.params["ALGORITHM"] for finding in found} == {algorithm.name}


@pytest.mark.slow
@pytest.mark.device
@pytest.mark.parametrize("algorithm", ["tiled", "vector", "skinny"])
def test_each_algorithm_at_length(algorithm):
    check(GEMM, 40, 1, ALGORITHM=[algorithm])


@pytest.mark.slow
@pytest.mark.device
@pytest.mark.parametrize(("trans_a", "trans_b"), list(itertools.product((0, 1), repeat=2)))
def test_vector_loads_from_unpacked_operands(trans_a, trans_b):
    given = {"m": 36, "n": 100, "k": 44, "batch": 2, "trans_a": trans_a, "trans_b": trans_b}
    check(GEMM, 6, 2, [GEMM.shape(given | {"beta_zero": 0})], PACK_A=[0], PACK_B=[0])


def test_a_few_rows_times_a_transposed_matrix_are_not_tiled_by_default():
    for device in (Device("Any", "GPU", "", "Any", 64), select_device().description):
        for given, is_skinny in (
            ({"m": 1}, True),
            ({"m": 1, "prepared": 1}, False),
            ({"m": 17}, False),
        ):
            shape = GEMM.shape({"n": 512, "k": 512, "trans_b": 1} | given)
            assert (Space(GEMM, shape, device).default["ALGORITHM"] == "skinny") == is_skinny
