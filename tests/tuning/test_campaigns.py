"""Several kernels within one budget, started from Python."""

import pytest
from support import planted
from support.onnx_samples import classifier, saved

import tuner
from tuner.tuning import scheduler

pytestmark = pytest.mark.device


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "several").mkdir()
    for name in "abc":
        file = planted.definition_file(folder, planted.source(), (1, 3))
        text = file.read_text().replace("[1, 3])", f"[1, 3], name={name!r})")
        file.rename(folder / f"{name}.py").write_text(text)
    return folder


def names(results):
    return [result.record.key.kernel for result in results]


def test_a_budget_that_is_too_small_is_kept_and_the_same_call_goes_on(folder, monkeypatch):
    monkeypatch.setattr(scheduler, "_GRACE_SECONDS", 0)
    for expected, left in (("a", 2), ("ab", 1)):
        with pytest.warns(RuntimeWarning, match=f"too small: it ended before {left} of 3 shapes"):
            assert names(tuner.tune_kernel(folder, budget=1e-6)) == list(expected)
    assert names(tuner.tune_kernel(folder, budget=1e-6)) == list("abc")


def test_a_total_of_trials_is_shared_and_a_repeat_adds_none(folder):
    assert [result.new_trials for result in tuner.tune_kernel(folder, trials=6)] == [2, 2, 2]
    assert [result.new_trials for result in tuner.tune_kernel(folder, trials=6)] == [0, 0, 0]
    with pytest.raises(tuner.InputError, match="cannot cover 3 shapes"):
        tuner.tune_kernel(folder, trials=2)


def test_refresh_renews_only_the_winner_of_an_edited_kernel(folder):
    tuner.tune_kernel(folder, trials=3)
    assert tuner.refresh() == []
    file = folder / "b.py"
    file.write_text(file.read_text().replace("2 * x[i]", "x[i] + x[i]"))
    assert names(tuner.refresh()) == ["b"]
    assert tuner.refresh() == []


def test_a_model_is_tuned_from_python(tmp_path):
    results = tuner.tune_model(saved(tmp_path, classifier()), batch=2, plain=True, trials=2)
    assert names(results) == ["convgemm", "gemm"]
    assert results[0].record.key.shape["n"] == 2
    with pytest.raises(TypeError, match="batch"):
        tuner.tune_model(tmp_path / "net.onnx", bacth=2)


@pytest.mark.device
def test_a_settled_built_in_shape_starts_no_worker(monkeypatch):
    [first] = tuner.tune_kernel("gemm", "m=8,n=8,k=8", trials=2)
    monkeypatch.setattr("tuner.measure.workers.Workers._spawn", lambda _: pytest.fail("started"))
    [again] = tuner.tune_kernel("gemm", "m=8,n=8,k=8", trials=2)
    assert (again.params, again.new_trials) == (first.params, 0)
