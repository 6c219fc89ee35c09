"""Metrics and energy: what wins, what is stored, and where it shows."""

import csv
import itertools
import json
import math
import sqlite3
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from support import planted
from support.searching import tune
from support.store_tools import answer, command

import tuner
from tuner.definition import Metric
from tuner.devices.discovery import select_device
from tuner.errors import InputError, NoWinnerError, TunerError
from tuner.measure import energy, sensors
from tuner.measure.opencl import OpenCLBackend
from tuner.measure.recorded import RecordedBackend, Timings
from tuner.report.charts import trade_off
from tuner.runtime.listing import read_listing
from tuner.store.reader import Reader
from tuner.tuning.budget import Effort
from tuner.tuning.objective import Objective
from tuner.tuning.simulation import RecordedSpace
from tuner.tuning.task_lists import refresh_campaign

SOURCE = planted.source("value = 0;")
METRICS = {
    "size <b>": Metric(lambda p, s, m: -abs(p["P"] - 4), maximize=True),
    "rate": Metric(lambda p, s, m: 1 / m.time_ms, maximize=True),
}


def searched(rows, metric, trials, seed=0):
    space = RecordedSpace([params for params, _, _ in rows]).starting_at_random(seed)
    space.kernel = replace(space.kernel, metrics={"own": metric})
    space.constraints = replace(space.constraints, objective="own")
    return tune(space, RecordedBackend(Timings(rows)), Effort(trials=trials, seed=seed))


@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize("shift", [-1e6, -7, 0, 1e6])
def test_no_failure_outranks_a_success(maximize, shift):
    """Half of the space fails, and that half would have the best values."""
    sign = 1 if maximize else -1
    grid = [{"A": a, "B": b} for a, b in itertools.product(range(16), range(16))]
    rows = [(p, None, "build_error") if p["A"] >= 8 else (p, 1.0 + p["B"], "ok") for p in grid]
    metric = Metric(lambda p, s, m: shift + sign * (p.A - abs(p.B - 9)), maximize)
    result = searched(rows, metric, 50)
    assert result.params == {"A": 7, "B": 9}
    assert all(not trial.metrics for trial in result.trials if trial.status != "ok")
    assert sum(trial.status != "ok" for trial in result.trials) < 25


@pytest.mark.parametrize("scale", [1e-200, 1e-100, -1e-31, 1e100, -1e200])
def test_a_metrics_scale_does_not_matter(scale):
    rows = [({"A": a}, 1.0 + abs(a - 2), "ok") for a in range(1, 5)]
    assert searched(rows, lambda p, s, m: scale * p.A, 4).params == {"A": 1 if scale > 0 else 4}


def test_a_value_that_is_not_finite_never_wins():
    rows = [({"A": a}, 1.0 + a, "ok") for a in range(4)]
    values = [float("inf"), float("nan"), 2.0, 2.0]
    assert searched(rows, Metric(lambda p, s, m: values[p.A], True), 4).params == {"A": 2}
    with pytest.raises(NoWinnerError, match="no finite value"):
        searched(rows, lambda p, s, m: 1 / m.error, 4)
    assert searched(rows, lambda p, s, m: math.log(p.A), 4).params == {"A": 1}
    with pytest.raises(InputError, match=r"metric own fails with TypeError.*at A=\d"):
        searched(rows, lambda p, s, m: None, 4)


@pytest.mark.parametrize(
    ("metric", "needs_energy"),
    [
        (lambda p, s, m: p.A if m.energy_j < 0.5 else 0, True),
        (lambda p, s, m: max(1e-9, m.energy_j), True),
        (lambda p, s, m: round(m.energy_j * 1e6), True),
        (lambda p, s, m: m.energy_j if m.time_ms < 0.5 else math.inf, True),
        (lambda p, s, m: m.energy_j if p.A == 3 else math.inf, True),
        (lambda p, s, m: m.time_ms / p.A, False),
    ],
)
def test_any_metric_that_reads_the_energy_needs_a_sensor(metric, needs_energy):
    space = RecordedSpace([{"A": a} for a in range(4)])
    space.kernel = replace(space.kernel, metrics={"own": metric})
    space.constraints = replace(space.constraints, objective="own")
    assert Objective(space).uses_energy == needs_energy


@pytest.mark.slow
@pytest.mark.device
def test_a_faulty_metric_harms_no_candidate_and_an_edited_one_is_computed_again():
    def tuned(**metrics):
        return planted.tune_text(SOURCE, (1, 3), name="edited", metrics=metrics, trials=2)

    for _ in range(2):
        with pytest.raises(InputError, match="AttributeError"):
            tuned(own=lambda p, s, m: m.time)
    assert [trial.status for trial in tuned(own=lambda p: 1).trials] == ["ok", "ok"]
    assert tuned(own=lambda p: 2).record.metrics == {"own": 2}
    assert tuned().record.metrics == {} and "metrics.own" not in tuner.trials()


@pytest.mark.slow
@pytest.mark.device
def test_a_merge_keeps_the_winner_of_more_trials_and_other_caches_stand_in(db_path, tmp_path):
    options = {"name": "far", "metrics": {"own": lambda p: -p["P"]}, "objective": "own"}
    planted.tune_text(SOURCE, (1, 3), trials=2, cache="cold", **options)
    planted.tune_text(SOURCE, (1, 3), trials=1, cache="cold", db=tmp_path / "later.db", **options)
    command("merge", tmp_path / "later.db")
    assert tuner.lookup("far", objective="own").params == {"P": 3}


@pytest.mark.device
def test_each_objective_has_its_own_winner_and_shows_everywhere(db_path, tmp_path):
    def tuned(metrics=METRICS, **options):
        given = {"name": "judged", "metrics": metrics, "trials": 4} | options
        return planted.tune_text(SOURCE, (1, 2, 3, 4), **given)

    own = tuned(objective="size <b>")
    assert (own.params["P"], own.record.metrics["size <b>"], own.fastest.params["P"]) == (4, 0, 3)
    assert tuner.lookup("judged").match == "default"
    plain = tuned()
    assert (plain.params["P"], plain.new_trials, plain.fastest) == (3, 0, None)
    assert plain.record.metrics["rate"] == pytest.approx(1 / plain.time_ms)
    found = [tuner.lookup("judged", objective=each) for each in ("size <b>", "Time", "energy")]
    assert [each.params["P"] for each in found] == [4, 3, 3]
    assert [each.match for each in found] == ["exact", "exact", "nearest"]
    assert tuner.trials()["metrics.size <b>"].fillna(9).sort_values().tolist() == [-3, -1, 0, 9]
    assert "size <b>=0" in command("show")[0]
    for objective, winners in (("size <b>", [4]), ("Time", [3]), ("energy", [])):
        listed = answer("show", "--objective", objective)["results"]
        assert [each["params"]["P"] for each in listed] == winners
    for form in ("csv", "t4", "json"):
        command("export", "--format", form, "-o", tmp_path / form)
    with (tmp_path / "csv").open() as file:
        assert [float(row["metrics.size <b>"]) for row in csv.DictReader(file)] == [-1, 0]
    measured = json.loads((tmp_path / "t4").read_text())["results"][0]["measurements"]
    assert [each["name"] for each in measured] == ["time", *METRICS]
    command("import", tmp_path / "json", "--db", tmp_path / "imported.db")
    command("merge", db_path, "--db", tmp_path / "merged.db")
    for name in ("imported.db", "merged.db"):
        with Reader(tmp_path / name) as reader:
            assert reader.record(own.record.key).metrics == own.record.metrics
    assert tuner.trials(db=tmp_path / "merged.db")["metrics.rate"].count() == 3
    command("report", "-o", tmp_path / "page.html")
    assert "size &lt;b&gt; <b>0</b>" in (tmp_path / "page.html").read_text()
    edited = tuned({"size <b>": lambda p: p["P"]}, objective="size <b>")
    assert (edited.params["P"], edited.new_trials) == (1, 0)
    assert "metrics.rate" not in tuner.trials()


def test_a_file_that_was_never_migrated_has_no_metrics(db_path, tmp_path):
    command("import", planted.ROOT / "tests/store/released/records-1.json")
    with sqlite3.connect(db_path) as connection:
        connection.executescript(
            "ALTER TABLE trials DROP metrics; ALTER TABLE records DROP metrics;"
            "UPDATE alembic_version SET version_num = '0002'; PRAGMA user_version = 1"
        )
    with Reader(db_path) as reader:
        record = reader.records()[0]
        assert (record.metrics, reader.trials(record.key)) == ({}, [])
    assert tuner.trials().empty


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"objective": "enrgy"}, "energy"),
        ({"objective": "a,b"}, "no comma"),
        ({"metrics": {"Time ": lambda p: 1}}, "no space at either end"),
        ({"metrics": {"Energy": lambda p: 1}}, "another name"),
        ({"metrics": {"x": 3}}, "no function"),
        ({"objective": "energy", "shared": True}, "tuned for time"),
        ({"objective": "edp", "cache": "cold"}, "--cache warm"),
        ({"objective": "energy"}, "no readable energy sensor"),
    ],
)
def test_what_cannot_be_done_is_refused_first(options, cause, db_path, tmp_path, monkeypatch):
    monkeypatch.setattr(sensors, "_SYSFS", tmp_path)
    monkeypatch.setattr(sensors, "_NVML", "absent")
    with pytest.raises(InputError, match=cause):
        planted.tune_text(SOURCE, name="refused", **options)
    assert not db_path.exists()


@pytest.fixture
def brief(monkeypatch):
    """A clock that steps when it is read, and each time waits for a reading of the sensor."""
    polled, ticks = threading.Event(), itertools.count()

    def monotonic():
        polled.clear()
        assert polled.wait(60)
        return next(ticks) / 8

    def perf_counter():
        polled.set()
        return time.perf_counter()

    clock = SimpleNamespace(monotonic=monotonic, perf_counter=perf_counter)
    monkeypatch.setattr(energy, "time", clock)
    monkeypatch.setattr(energy, "_SETTLING_SECONDS", 0)
    monkeypatch.setattr(energy, "_BATCH_MS", 2)


@pytest.mark.device
def test_the_slower_candidate_wins_if_it_draws_far_less_power(brief, monkeypatch, tmp_path):
    watts_of, power, measure = {"-DP=1": 30.0, "-DP=3": 300.0}, [0.0], energy._joules

    def draw_and_measure(sensor, bench, plan, *others):
        power[0] = watts_of[plan.steps[0].options[-1]]
        return measure(sensor, bench, plan, *others)

    monkeypatch.setattr(energy, "_joules", draw_and_measure)
    monkeypatch.setattr(OpenCLBackend, "sensor", lambda _: energy.Sensor(lambda: power[0], False))
    source = planted.source(delay="P == 3 ? 2000 : 6000")
    metrics = {"runs/J": Metric(lambda p, s, m: 1 / m.energy_j, maximize=True)}
    for objective in ("energy", "runs/J"):
        options = {"name": "frugal", "metrics": metrics, "objective": objective, "trials": 2}
        result = planted.tune_text(source, (1, 3), **options)
        assert (result.params["P"], result.fastest.params["P"]) == (1, 3)
        for each, watts in ((result.record, 30), (result.fastest, 300)):
            assert each.metrics["energy_j"] == pytest.approx(watts * each.time_ms / 1e3)
    assert tuner.lookup("frugal", objective="energy").params["P"] == 1
    command("report", "-o", tmp_path / "page.html")
    assert "Time against energy" in (tmp_path / "page.html").read_text()


class Idle:
    def time(self, schedule):
        return [2.0]


def test_a_counter_that_steps_rarely_gives_its_true_power(brief):
    readings = [(7 * (now // 100) / 10, now / 1e3) for now in range(37, 600, 4)]
    assert energy._slope(readings) == pytest.approx(7, rel=0.01)
    with pytest.raises(TunerError, match="does not move"):
        energy.joules(energy.Sensor(lambda: 5.0, True), Idle(), [(None, 1.0)])


def test_a_chip_that_slows_under_load_is_charged_for_its_real_time(brief):
    assert energy.joules(energy.Sensor(lambda: 700.0, False), Idle(), [(None, 1.0)]) == [1.4]


def test_only_plans_that_can_win_get_a_long_reading(monkeypatch):
    short, long, read = {"b": 9.0, "c": 5.0, "d": 6.05, "e": 7.0}, {"a": 8, "c": 6, "d": 5.9}, []

    def reading(sensor, bench, plan, time_ms, seconds):
        read.append(plan)
        return (long if seconds == energy._LONG_SECONDS else short)[plan]

    monkeypatch.setattr(energy, "_joules", reading)
    assert energy.joules(None, None, [(plan, 1.0) for plan in "abcde"]) == [8, 9, 6, 5.9, 7]
    assert "".join(read) == "bcdeacd"


@pytest.mark.device
def test_refresh_leaves_out_only_what_needs_a_missing_sensor(brief, monkeypatch, db_path, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(OpenCLBackend, "sensor", lambda _: energy.Sensor(lambda: 50.0, False))
        for objective in ("time", "energy"):
            tuner.tune_kernel(
                "transpose_pad", {"rows": 8, "cols": 8}, trials=1, objective=objective
            )
    monkeypatch.setattr(sensors, "_SYSFS", tmp_path)
    monkeypatch.setattr(sensors, "_NVML", "absent")
    listing = read_listing(db_path, None)
    monkeypatch.setattr(type(listing), "judged", lambda _: ((r, True) for r in listing.records))
    refusals = []
    tasks = refresh_campaign(None, db_path).tasks_on(select_device().description, refusals.append)
    assert [task.constraints.objective for task in tasks] == [None]
    assert ["sensor" in str(each) for each in refusals] == [True]


def test_rapl_sums_the_packages_and_survives_a_wrap(tmp_path, monkeypatch):
    device = select_device()
    if not device.description.is_cpu:
        pytest.skip("needs a CPU device")
    monkeypatch.setattr(sensors, "_SYSFS", tmp_path)
    zones = {"0": "package-0", "0:0": "core", "1": "package-1"}

    def write(microjoules):
        for number, name in zones.items():
            (zone := tmp_path / f"class/powercap/intel-rapl:{number}").mkdir(0o777, True, True)
            files = {"name": name, "energy_uj": microjoules, "max_energy_range_uj": 10**7}
            for file, content in files.items():
                (zone / file).write_text(f"{content}\n")

    write(9_000_000)
    before = (sensor := sensors.sensor_of(device)).read()
    write(500_000)
    assert sensor.read() - before == pytest.approx(3.0)


@pytest.mark.parametrize("seed", range(10))
def test_a_trade_off_draws_exactly_the_unbeaten_points(seed):
    points = [(1 + t, float(v)) for t, v in np.random.default_rng(seed).random((30, 2)).tolist()]
    unbeaten = [p for p in points if not any(q[0] < p[0] and q[1] < p[1] for q in points)]
    assert trade_off(points).front_path.count("V") == len(unbeaten) - 1
    assert trade_off([(time_ms, 0.0) for time_ms, _ in points]) is None
    assert trade_off([(1.0, 0.0), (1.0, 1e-7)]).dots_path.count("M") == 2
