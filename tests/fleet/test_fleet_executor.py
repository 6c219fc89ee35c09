"""Real agents and a real database; the machines are made up, and replay a recording."""

import os
from contextlib import nullcontext

import pytest

from benchmarks.fleet import DelayedBackend, Replay, replay
from tuner.fleet import executor
from tuner.fleet.link import Slot, ThisMachine
from tuner.formats.tables.spaces import read_space
from tuner.measure.recorded import RECORDED_DEVICE, recorded_plan
from tuner.tuning.request import Request

pytestmark = pytest.mark.slow


class Machines(ThisMachine):
    def __init__(self, *names):
        self.names = names

    def slots(self):
        return [Slot(name, name, RECORDED_DEVICE) for name in self.names]


class Leaving(Machines):
    def slots(self):
        slots, self.names = super().slots(), ()
        return slots


class FatalBackend(DelayedBackend):
    def check(self, plan, patience=None):
        if plan.hash == recorded_plan({"p": 1}).hash:
            os._exit(9)
        return 0.0


class Fatal(Replay):
    def backend(self, place, limits):
        return nullcontext(FatalBackend(read_space(self.path), 0))


@pytest.fixture
def run(tmp_path, db_path, monkeypatch):
    monkeypatch.setattr(executor, "_SECONDS_BETWEEN_SURVEYS", 0)
    path = tmp_path / "space.csv"
    path.write_text("p,time_ms\n1,1\n2,2\n3,3\n4,4\n")

    def run(fleet, kind, count):
        tasks, notes = [kind.of(path, search, 0) for search in range(count)], []
        report = replay(fleet, tasks, Request(trials=4, cold=True, db=db_path), notes.append)
        return [state.failure or state.results[0] for state in report.states], notes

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
    monkeypatch.setattr(executor, "_PATIENCE_SECONDS", 0)
    [failure], _ = run(Leaving("a"), Fatal, 1)
    assert "no such device is left" in str(failure)
