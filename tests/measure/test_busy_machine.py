"""Timing on a simulated machine whose processor is taken away again and again."""

import random
from dataclasses import replace

import pytest
from support.searching import tune

from tuner.measure.evaluator import MOST_DRIFT
from tuner.measure.recorded import RecordedBackend, Timings
from tuner.store.database import Database
from tuner.tuning.budget import Effort, key_of
from tuner.tuning.simulation import RecordedSpace

ROWS = [({"P": p}, 0.5 + 0.1 * abs(p - 20), "ok") for p in range(30)]
SPACE = RecordedSpace([params for params, _, _ in ROWS])


class Busy(RecordedBackend):
    """It loses the processor for 9 ms after each 3 ms of work."""

    def __init__(self, seed):
        super().__init__(Timings(ROWS))
        self.device, self.random, self.schedules = (
            replace(self.device, type="cpu"),
            random.Random(seed),
            [],
        )

    def time(self, schedule):
        self.schedules.append(schedule)
        pairs = zip(super().time(schedule), schedule, strict=True)
        return [
            ms + 9 * int((self.random.uniform(0, 3) + ms * runs) / 3) / runs
            for ms, (_, runs) in pairs
        ]


@pytest.mark.parametrize("seed", range(8))
def test_no_trial_falls_far_below_its_true_time_and_the_user_is_told(seed):
    result = tune(SPACE, Busy(seed), Effort(trials=30, sampler="random"))
    for trial in result.trials:
        assert trial.time_ms >= ROWS[trial.params["P"]][1] / MOST_DRIFT - 1e-9
    assert result.busy


def test_a_quiet_machine_is_not_called_busy():
    assert not tune(SPACE, RecordedBackend(Timings(ROWS)), Effort(trials=30)).busy


def test_false_times_in_a_database_give_way_to_the_true_winner(db_path):
    def run():
        return tune(SPACE, RecordedBackend(Timings(ROWS)), Effort(trials=30), trial_store)

    with Database(db_path) as database:
        trial_store = database.trial_store(key_of(SPACE), ())
        first = run()
        false = [trial for trial in first.trials if trial.params["P"] < 12]
        for rank, trial in enumerate(false):
            trial_store.finish(replace(trial, time_ms=0.1 / 2**rank))
        plan = SPACE.plan({"P": 3})
        wrong = replace(first.record, params={"P": 3}, plan=plan, plan_hash=plan.hash, time_ms=2.2)
        trial_store.save(wrong, first.record)

        again = run()
        assert (again.params, again.new_trials) == ({"P": 20}, 0)
        assert all(t.time_ms == pytest.approx(ROWS[t.params["P"]][1]) for t in trial_store.trials())
