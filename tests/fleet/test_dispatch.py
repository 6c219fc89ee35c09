"""Real agents and a real database; the machines are made up, and replay a recording."""

import os
from contextlib import nullcontext

import pytest

from benchmarks.fleet import DelayedBackend, Replay
from tuner.fleet import dispatch
from tuner.fleet.link import Slot, ThisMachine
from tuner.fleet.task import Task
from tuner.formats.tables.spaces import read_space
from tuner.measure.recorded import RECORDED_DEVICE, recorded_plan
from tuner.store.database import Database
from tuner.tuning.budget import Effort

pytestmark = pytest.mark.slow


class Machines(ThisMachine):
    def __init__(self, *names):
        self.names = names

    def slots(self):
        return [Slot(name, name, RECORDED_DEVICE) for name in self.names]


class FatalBackend(DelayedBackend):
    def check(self, plan):
        if plan.hash == recorded_plan({"p": 1}).hash:
            os._exit(9)
        return 0.0


class Fatal(Replay):
    def backend(self, slot):
        return nullcontext(FatalBackend(read_space(self.path), 0))


@pytest.fixture
def run(tmp_path, db_path, monkeypatch):
    monkeypatch.setattr(dispatch, "_SECONDS_BETWEEN_SURVEYS", 0)
    path = tmp_path / "space.csv"
    path.write_text("p,time_ms\n1,1\n2,2\n3,3\n4,4\n")

    def run(fleet, kind, count):
        recipes = [kind(path, search, 0) for search in range(count)]
        effort = Effort(trials=4, warm=False)
        tasks = [Task(each.space(RECORDED_DEVICE, tmp_path), each, effort) for each in recipes]
        notes = []
        with Database(db_path) as database:
            dispatch.Dispatcher(fleet, database, notes.append).run(tasks)
        return [task.outcome for task in tasks], notes

    return run


def test_identical_devices_share_the_shapes(run):
    results, notes = run(Machines("a", "b"), Replay, 3)
    assert [(result.params, result.new_trials) for result in results] == [({"p": 1}, 4)] * 3
    assert len(notes) == 3 and [note[-1] for note in notes[:2]] == ["a", "b"]


def test_a_candidate_that_takes_its_station_down_twice_is_a_crash(run):
    [result], notes = run(Machines("a"), Fatal, 1)
    assert sum("exit code 9" in note for note in notes) == 2
    assert [trial.params for trial in result.trials if trial.status == "crash"] == [{"p": 1}]
    assert (result.params, result.new_trials) == ({"p": 2}, 4)


def test_a_device_that_never_returns_ends_the_run(run, monkeypatch):
    monkeypatch.setattr(dispatch, "_PATIENCE_SECONDS", 0)
    [outcome], _ = run(Machines(), Replay, 1)
    assert "no such device is left" in outcome
