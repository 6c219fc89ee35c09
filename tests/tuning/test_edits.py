"""Ordinary edits of a kernel."""

import numpy as np
import pytest
from support.stored_samples import DEVICE

import tuner
from tuner.definition import Work, from_source
from tuner.definition.matching_arguments import with_arrays_of
from tuner.definition.space import Space
from tuner.store.records import Trial, versions
from tuner.tuning.edits import opening

X = np.arange(1, 257, dtype=np.float32)


def twice(signature="global const float* x, global float* y", before="", args=None, **others):
    args = args or [X, 0 * X]
    return from_source(
        f"kernel void twice({signature}) {{ {before} int i = get_global_id(0); y[i] = 2 * x[i]; }}",
        "twice",
        args=args,
        grid=lambda p: (256, p.WG),
        **{"params": {"WG": [8, 16]}, "expected": {len(args) - 1: 2 * X}} | others,
    )


@pytest.mark.device
def test_the_old_winner_runs_again_on_moved_arrays_unless_it_is_a_strangers(tmp_path, monkeypatch):
    assert tuner.tune_kernel(twice(), trials=1)[0].edit is None
    added = {"WG": [8, 16], "NEW": [0, 1]}
    edited = twice(
        "int n, global const float* x, global float* y", args=[np.int32(1), X, 0 * X], params=added
    )
    assert tuner.lookup(edited).match == "stale" and tuner.lookup(edited).params["NEW"] == 0
    edit = tuner.tune_kernel(edited, trials=1)[0].edit
    assert edit.ratio_ci[0] <= edit.ratio <= edit.ratio_ci[1] and edit.old_params == {"WG": 8}
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path / "another"))
    edit = tuner.tune_kernel(twice(before=";"), trials=1)[0].edit
    assert edit.ratio_ci is None and "not tuned on this machine" in edit.why_unpaired


@pytest.mark.slow
@pytest.mark.device
def test_work_that_is_declared_later_reaches_the_winner():
    tuner.tune_kernel(twice(), trials=1)
    [result] = tuner.tune_kernel(twice(work=Work(flops=256)), trials=1)
    assert (result.record.flops, result.edit) == (256, None)


@pytest.mark.slow
@pytest.mark.device
def test_a_hang_is_given_up_and_says_so():
    hanging = twice(before="while (WG == 16 && *(volatile global float*)x);")
    [result] = tuner.tune_kernel(hanging, trials=2)
    [hung] = (each for each in result.trials if each.params["WG"] == 16)
    assert hung.status == "timeout" and "given up after 2 s" in hung.message


def test_a_search_opens_with_the_winner_a_new_parameter_and_the_best_neighbours():
    kernel = twice(params={"WG": [1, 2, 4, 8, 16], "NEW": [0, 1]})
    times = {1: 1.01, 2: 3, 4: 1.05, 8: 1, 16: 2}
    earlier = [Trial({"WG": wg}, str(wg), "1.0", "ok", ms) for wg, ms in times.items()]
    first = opening(Space(kernel, kernel.shape({}), DEVICE), None, earlier, with_neighbours=True)
    assert [tuple(each.values()) for each in first[:4]] == [(8, 0), (8, 1), (4, 0), (1, 0)]
    assert versions([{"A": 1}, {"A": 2}, {"A": 1}, {"A": 1, "B": 0}, {"A": 2, "B": 0}]) == [0, 2, 3]


def test_arrays_follow_their_names_and_must_keep_their_types():
    def plan(kernel):
        return kernel.plan({"WG": 8}, kernel.shape({}), DEVICE)

    swapped = plan(twice("global float* y, global const float* x", expected={0: 2 * X}))
    assert [each.name for each in with_arrays_of(plan(twice()), swapped).steps[0].args] == [
        "arg1",
        "arg0",
    ]
    wider = plan(twice("global const double* x, global float* y", args=[X.astype(float), X]))
    with pytest.raises(tuner.InputError, match=r"x was float\*, and is now double\*"):
        with_arrays_of(plan(twice()), wider)


@pytest.mark.parametrize(
    ("signature", "first"),
    [
        ("global const float* x", X.astype(float)),
        ("float x", np.int32(1)),
        ("uint x", np.float32(1)),
    ],
)
def test_an_argument_that_the_kernel_would_misread_is_refused(signature, first):
    with pytest.raises(tuner.InputError, match=r"args\[0\] is \w+, and twice declares x as"):
        twice(f"{signature}, global float* y", args=[first, 0 * X])


def test_a_keyword_of_kernel_tuner_names_ours():
    with pytest.raises(TypeError, match="here, use rules"):
        tuner.tune_source("", "f", restrictions=[])
