"""Python can choose all that the command can."""

import sys

import optuna
import pytest
from support import planted

import tuner

pytestmark = pytest.mark.device
SOURCE = planted.source(delay="0")


def test_a_sampler_of_ones_own_searches_the_values_that_are_set():
    class Last(optuna.samplers.RandomSampler):
        def sample_independent(self, study, trial, name, distribution):
            return getattr(distribution, "high", "")

    best = planted.tune_text(
        SOURCE, range(10, 30), sampler=Last(), set={"P": range(12, 19)}, trials=2
    )
    assert isinstance(best, tuner.Result) and isinstance(best.record, tuner.Record)
    assert sorted(trial.params["P"] for trial in best.trials) == [12, 18]


def test_one_configuration_for_weighted_shapes_on_a_remote_worker():
    [best] = planted.tune_text(
        SOURCE,
        [1],
        shapes=[{"n": 1}, {"n": 2}],
        shared=True,
        weights=[3, 1],
        effort="quick",
        via=f"{sys.executable} -m tuner.measure.worker",
    )
    assert [(each.shape, each.weight) for each in best.losses] == [({"n": 1}, 3), ({"n": 2}, 1)]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"sampeler": "tpe"}, TypeError, "did you mean sampler"),
        ({"effort": "fast"}, tuner.InputError, "unknown effort"),
        ({"weights": [1, 2]}, tuner.InputError, "one number above 0 for each shape"),
        ({"set": {"Q": 1}}, tuner.InputError, "unknown parameter"),
        ({"device": "all", "name": "twice"}, tuner.InputError, "path of its file"),
    ],
)
def test_bad_options_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        planted.tune_text(SOURCE, **options)
