import numpy as np
import pytest
from support import planted
from support.planted import N, X, source, statuses, trial_of, tune_kernel, tune_text
from support.searching import tune_on_device

import tuner
from tuner.definition import (
    Algorithm,
    Array,
    Buffer,
    Constant,
    Field,
    Kernel,
    Parameter,
    Plan,
    Step,
    defines,
)
from tuner.definition.space import Space
from tuner.devices.discovery import select_device
from tuner.store.database import Database
from tuner.tuning.budget import Effort
from tuner.tuning.verify import verify

pytestmark = pytest.mark.device
FAULTS = {
    "half unwritten": ("if (i & 1) return;", "128 values of y"),
    "one NaN": ("if (i == 77) value = NAN;", "1 values of y"),
    "one infinity": ("if (i == 77) value = INFINITY;", "1 values of y"),
    "one element a little off": ("if (i == 77) value *= 1.0003f;", "1 values of y"),
    "all slightly off": ("value *= 1.0001f;", "over the limit"),
    "past the end": ("if (i == 0) y[256] = 1;", "outside the bounds of y"),
    "before the start": ("if (i == 0) y[-1] = 1;", "outside the bounds of y"),
    "a stray read, copied out": ("if (i == 0) y[256] = x[256];", "outside the bounds of y"),
    "a stray read, used": ("value += 0 * x[i + 1];", "1 values of y"),
    "its input changed": ("((__global float *)x)[i] = value = 0;", "256 values of y"),
}


def test_each_wrong_answer_is_caught_although_it_follows_a_correct_one():
    branches = "".join(
        f"#if P == {p}\n{fault}\n#endif\n" for p, (fault, _) in enumerate(FAULTS.values(), 10)
    )
    text = source().replace("  y[i] = value;", branches + "y[i] = value;")
    best = tune_kernel(planted.kernel(text, [1, *range(10, 10 + len(FAULTS)), 3]))
    for p, (name, (_, message)) in enumerate(FAULTS.items(), 10):
        assert trial_of(best, p).status == "wrong", name
        assert message in trial_of(best, p).message, name
    assert best.params == {"P": 3}


def test_in_place_data_is_restored_and_the_callers_arrays_are_untouched():
    text = """__kernel void saxpy(const float a, __global const float *x, __global float *y) {
      for (int i = get_global_id(0); i < 256; i += 256 / WPT) y[i] += a * x[i];
    }"""
    x, y = X.copy(), np.ones_like(X)
    best = tuner.tune_source(
        text,
        "saxpy",
        params={"WPT": [1, 2, 4]},
        args=[np.float32(3), x, y],
        expected={2: 1 + 3 * X.astype(np.float64)},
        grid=lambda p: ((N // p["WPT"],), None),
    )
    assert [trial.status for trial in best.trials] == ["ok"] * 3
    assert np.array_equal(x, X) and np.all(y == 1)


def test_a_bug_that_every_candidate_shares_leaves_no_winner(db_path):
    definition = planted.kernel(source().replace("2 * x[i]", "2 * x[i] + 1"), (1, 3))
    with Database(db_path) as database, pytest.raises(tuner.TunerError, match=r"2 of 2 .* wrong"):
        tune_kernel(definition, database=database)
    assert tuner.lookup(definition, {}).match == "default"


def test_a_kernel_with_no_edge_guard_is_offered_only_where_it_passed(db_path):
    text = """__kernel void copy(const int n, __global const int *x, __global int *y) {
      if (TILE == 16 || get_global_id(0) < n) y[get_global_id(0)] = x[get_global_id(0)];
    }"""

    def plan(c, s, device):
        args = [Constant("int32", [s.n]), Buffer("x"), Buffer("y")]
        return Plan([Step(text, "copy", args, (s.n,), (c.TILE,), defines({**c}))])

    copy = Kernel(
        "copy",
        [Algorithm([Parameter("TILE", [8, 16])], plan)],
        lambda s: {"x": Array([s.n], np.int32), "y": Array([s.n], np.int32, "output")},
        lambda s, inputs: {"y": inputs["x"]},
        fields=[Field("n")],
    )
    device, narrowing = select_device(), {"TILE": [16]}
    space = Space(copy, copy.shape({"n": 64}), device.description, narrowing)
    tune_on_device(space, Effort(trials=1), db_path)
    assert tuner.lookup(copy, {"n": 64}).params == {"TILE": 16}
    for n in (65, 1):
        assert tuner.lookup(copy, {"n": n}).params == {"TILE": 8}
        [finding] = verify(copy, 1, shapes=[copy.shape({"n": n})], narrowing=narrowing)
        assert finding.status == "wrong"


def test_masked_elements_must_stay_untouched():
    text = source().replace("y[i] = value;", "if (i > 0 || P == 2) y[i] = value;")
    expected = np.ma.masked_array(2 * X, np.arange(N) == 0)
    assert statuses(tune_text(text, expected={1: expected})) == {1: "ok", 2: "wrong", 3: "ok"}


def test_without_a_reference_the_default_is_one():
    best = tune_text(source("value += 1;"), expected=None)
    assert statuses(best) == {1: "ok", 2: "wrong", 3: "ok"}
    assert best.record.reference == "self"


def test_a_definition_may_compare_for_itself():
    def compare(shape, outputs, expected):
        return abs(outputs["y"].sum(dtype=np.float64) / expected["total"] - 1)

    text = source("value = 0;").replace("y[i] =", "y[(i + P) % 256] =")
    definition = planted.kernel(
        text, compare=compare, reference=lambda s, inputs: {"total": 2.0 * inputs["x"].sum()}
    )
    assert statuses(tune_kernel(definition)) == {1: "ok", 2: "wrong", 3: "ok"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"expected": {1: np.ones(3)}}, "has 3 elements"),
        ({"expected": {5: X}}, "no array"),
        ({"expected": {}}, "there must be one"),
        ({"args": [X, 3]}, r"args\[1\] is int"),
        ({"params": {"P": ["1 -w"]}}, "cannot be passed with -D"),
        ({"params": {"P": []}}, "no list of values"),
    ],
)
def test_arguments_that_cannot_be_checked_are_refused(options, message):
    with pytest.raises(tuner.InputError, match=message):
        tune_text(source(), **options)
