"""What a busy machine measured stays marked, until a quiet one has measured it again."""

import csv
import json
from dataclasses import replace

import pytest
from support.searching import tune
from support.store_tools import add_trials, answer, command
from support.stored_samples import make_record, store

from tuner.measure.recorded import RecordedBackend, Timings
from tuner.store.database import Database
from tuner.store.reader import Reader
from tuner.store.records import Trial
from tuner.tuning.budget import Effort, key_of
from tuner.tuning.simulation import RecordedSpace

TRUE_MS = [0.5 + 0.01 * abs(p - 15) for p in range(20)]
SPACE = RecordedSpace([{"P": p} for p in range(20)])


def machine(times, stalled_share):
    rows = [({"P": p}, time_ms, "ok") for p, time_ms in enumerate(times)]
    return type("Machine", (RecordedBackend,), {"stalled_share": stalled_share})(Timings(rows))


def busy():
    """Its times are within what drift explains, but they put the true winner last."""
    return machine([0.74 - 0.5 * (each - 0.5) for each in TRUE_MS], 0.9)


def quiet():
    return machine(TRUE_MS, 0.0)


def test_the_next_quiet_run_times_everything_again(db_path):
    with Database(db_path) as database:
        trial_store = database.trial_store(key_of(SPACE), ())

        def run(backend):
            return tune(SPACE, backend, Effort(trials=20), trial_store)

        for _ in range(2):
            result = run(busy())
            assert result.busy and result.params != {"P": 15} and trial_store.record().busy
            assert [trial.busy for trial in trial_store.trials()] == [True] * 20
        result = run(quiet())
        assert (result.params, result.busy, result.new_trials) == ({"P": 15}, False, 0)
        assert not trial_store.record().busy
        for trial in trial_store.trials():
            assert not trial.busy and trial.time_ms == pytest.approx(TRUE_MS[trial.params["P"]])
        assert not run(busy()).busy  # it has nothing to measure


def test_the_mark_is_shown_exported_and_merged(tmp_path, db_path):
    record = replace(make_record(), busy=True)
    trial = Trial(record.params, record.plan_hash, "1.0", "ok", 0.5, busy=True)
    add_trials(store(tmp_path / "a.db", record), record.key, trial)
    answer("merge", tmp_path / "a.db")
    assert "(busy)" in command("show")[0]
    [row] = csv.DictReader(command("export", "--format", "csv")[0].splitlines())
    assert row["busy"] == "True"
    assert json.loads(command("export", "--format", "t4")[0])["results"][0]["busy"]
    command("export", "-o", tmp_path / "a.json")
    command("import", tmp_path / "a.json", "--db", tmp_path / "b.db")
    assert answer("show", "--db", tmp_path / "b.db")["results"][0]["busy"]

    # Other programs only lengthen a record's time, but a trial's is corrected for drift.
    answer("merge", store(tmp_path / "slower.db", make_record(3, time_ms=2 * record.time_ms)))
    assert answer("show")["results"][0]["params"] == record.params
    slower = replace(trial, time_ms=0.6, busy=False)
    add_trials(store(tmp_path / "quiet.db", make_record(2)), record.key, slower)
    answer("merge", tmp_path / "quiet.db", tmp_path / "a.db")
    with Reader(db_path) as reader:
        assert reader.record(record.key).params == {"MARK": 2}
        assert reader.trials(record.key) == [slower]


def test_a_disturbance_that_has_passed_leaves_no_doubt():
    backend = machine(TRUE_MS, 0.9)
    backend.forget_stalls = lambda: setattr(backend, "stalled_share", 0.0)
    result = tune(SPACE, backend, Effort(trials=20))
    assert result.params == {"P": 15} and not result.busy
    assert not any(trial.busy for trial in result.trials)
