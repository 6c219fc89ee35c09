"""A kernel from a source that claims to be right at other sizes."""

import math

import numpy as np
import pytest
from support.stored_samples import DEVICE

import tuner
from tuner.definition import Constant, Work, from_source
from tuner.definition.space import Space

SOURCE = """
kernel void twice(int n, global const float* x, global float* y) {
  for (int i = get_global_id(0) * STEP; i < (get_global_id(0) + 1) * STEP; i++)
    if (i < (STEP >= %d ? n / STEP * STEP : n)) y[i] = 2 * x[i];
}"""


def twice(faulty_from=99, count=lambda s: np.int32(s.n), **others):
    arguments = {
        "params": {"STEP": [1, 4, 16]},
        "shapes": [{"n": 128}],
        "args": lambda s: [count(s), np.arange(1, s.n + 1, dtype="f"), np.zeros(s.n, "f")],
        "expected": lambda s, a: {2: 2 * a[1]},
        "grid": lambda p, s: (math.ceil(s.n / p.STEP), None),
    }
    return from_source(SOURCE % faulty_from, "twice", **arguments | others)


@pytest.mark.device
def test_only_a_tested_claim_lends_and_a_faulty_configuration_cannot_win():
    tuner.tune_kernel(twice(4), trials=3)
    claimed = twice(4, any_shape=True, work=lambda s: Work(flops=s.n))
    assert tuner.lookup(claimed, "n=127").match == "default"
    [result] = tuner.tune_kernel(claimed, trials=3)
    assert (result.params, result.record.flops) == ({"STEP": 1}, 128)
    assert tuner.lookup(claimed, "n=127").match == tuner.lookup("twice", "n=127").match == "nearest"


@pytest.mark.slow
@pytest.mark.device
def test_a_false_claim_is_refused():
    with pytest.raises(tuner.TunerError, match=r"any_shape=True, but fails at n=5"):
        tuner.tune_kernel(twice(4, any_shape=True, params={"STEP": [4, 16]}), trials=2)


@pytest.mark.slow
@pytest.mark.device
def test_a_range_is_tuned_and_checked_at_its_remainders():
    kernel = twice(16, run_time_sizes=["n"])
    assert all(
        each.params["STEP"] < 16 for each in tuner.tune_kernel(kernel, "n=1..3000", trials=6)
    )
    choice = tuner.lookup("twice", "n=1234")
    assert choice.match == "exact" and list(choice.plan.steps[0].args[0].values) == [1234]


@pytest.mark.slow
@pytest.mark.device
def test_the_winners_of_several_shapes_are_timed_on_each_other():
    kernel = twice(any_shape=True, params={"STEP": list(range(1, 300))})
    results = tuner.tune_kernel(kernel, ["n=64", "n=400000"], budget=8, cold=True)
    assert [each.record.key.shape for each in results] == [{"n": 64}, {"n": 400000}]
    assert results[1].params in [trial.params for trial in results[0].trials]


@pytest.mark.parametrize(
    ("count", "value"),
    [
        (lambda s: np.int32(3 * s.n * s.n - 1), 3 * 77 * 77 - 1),
        (lambda s: np.int32(9), 9),
        (lambda s: lambda p, s: Constant("int32", [(s.n + 3) // 4]), 20),
        (lambda s: np.int32((s.n + 3) // 4), None),
        (lambda s: np.int32(max(s.n, 64)), None),
        (lambda s: np.int32(1000 // s.n), None),
    ],
)
def test_an_argument_follows_the_sizes_or_is_named(count, value):
    kernel = twice(count=count, run_time_sizes="n")
    space = Space(kernel, kernel.shape("n=1..100"), DEVICE)
    if value is None:
        with pytest.raises(tuner.InputError, match=r"args\[0\] changes with the sizes"):
            _ = space.default
        return
    [step] = space.plan({"STEP": 4}).sized({"n": 77}).steps
    assert (list(step.args[0].values), step.global_size) == ([value], (20,))
