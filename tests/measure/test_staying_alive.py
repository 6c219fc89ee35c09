import signal
import subprocess

import psutil
import pyopencl as cl
import pytest
from support import planted
from support.planted import NULL_WRITE, SPIN, source, statuses, trial_of, tune_kernel, tune_text
from support.waiting import is_running, query, wait_for

from tuner import NoDeviceError
from tuner.devices.discovery import select_device
from tuner.store.database import Database

pytestmark = pytest.mark.device


def test_a_crash_is_recorded_and_a_healthy_candidate_wins():
    cl.Context([select_device().handle])  # forking from here would hang
    best = tune_text(source(NULL_WRITE))
    assert statuses(best) == {1: "ok", 2: "crash", 3: "ok"}
    assert best.params == {"P": 3}


def test_an_endless_kernel_is_killed_and_no_process_is_left(limit_only):
    limit_only("-DP=2")
    before = set(psutil.Process().children(recursive=True))
    best = tune_text(source(SPIN), timeout=0.3, build_timeout=120)
    assert statuses(best) == {1: "ok", 2: "timeout", 3: "ok"}
    assert "the run" in trial_of(best, 2).message
    assert set(psutil.Process().children(recursive=True)) <= before


def test_an_endless_build_has_its_own_limit(limit_only):
    limit_only("-DP=2")
    macros = "".join(f"#define S{n + 1} S{n} S{n} S{n} S{n}\n" for n in range(14))
    text = "#define S0 value = sin(value);\n" + macros + source("S14")
    best = tune_text(text, build_timeout=0.5)
    assert statuses(best) == {1: "ok", 2: "timeout", 3: "ok"}
    assert "the build" in trial_of(best, 2).message


def test_a_spoiled_worker_is_replaced():
    best = tune_kernel(planted.kernel(source(), (1, 2, 3, 4)), worker=["Spoiled"])
    assert statuses(best) == {1: "ok", 2: "launch_error", 3: "ok", 4: "ok"}
    assert best.params == {"P": 3}


def test_a_lost_device_stops_the_run_and_blames_no_one(tmp_path, db_path):
    definition = planted.kernel(source(), (1, 2, 3, 4))
    with Database(db_path) as database, pytest.raises(NoDeviceError, match="passed before"):
        tune_kernel(definition, worker=["Spoiled", tmp_path / "lost"], database=database)
    assert set(query(db_path, "select status from trials")) == {("ok",)}


@pytest.mark.parametrize("worker", ["AbortsInCleanUp", "AbortsAfterResult"])
def test_a_crash_after_the_result_changes_nothing(worker):
    definition = planted.kernel(source(delay="0"), (1, 2, 3, 4))
    best = tune_kernel(definition, worker=[worker])
    assert set(statuses(best).values()) == {"ok"}
    assert best.params == {"P": 2}


@pytest.mark.parametrize(
    ("stop", "code"),
    [(signal.SIGKILL, -9), pytest.param(signal.SIGINT, 130, marks=pytest.mark.slow)],
)
def test_a_stopped_run_resumes_without_repeats(tune, tmp_path, db_path, hold, stop, code):
    words = [planted.definition_file(tmp_path, source(), range(3, 40)), "--trials", "20"]
    hold(9)
    with subprocess.Popen([*tune.command, *words], stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: len(query(db_path, "select id from trials")) >= 9)
        workers = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
        assert process.wait() == code
    hold(None)
    wait_for(lambda: not any(map(is_running, workers)))
    kept = query(db_path, "select id, plan_hash, status from trials")
    [result] = tune.json(*words)["results"]
    assert result["trials"]["ok"] == 20
    assert result["new_trials"] == 20 - len(kept)
    assert query(db_path, "select id, plan_hash, status from trials")[: len(kept)] == kept
    [again] = tune.json(*words)["results"]
    assert (again["new_trials"], again["trials"]) == (0, result["trials"])


@pytest.mark.slow
def test_a_candidate_that_takes_the_machine_down_is_not_tried_for_ever(tune, tmp_path, db_path):
    file = planted.definition_file(tmp_path, source(SPIN), (1, 2))
    unfinished = "select * from attempts where plan_hash not in (select plan_hash from trials)"
    for deaths in (1, 2):
        with subprocess.Popen([*tune.command, file], stderr=subprocess.DEVNULL) as process:
            wait_for(lambda: query(db_path, "select id from trials"))
            wait_for(lambda n=deaths: len(query(db_path, unfinished)) == n)
            workers = psutil.Process(process.pid).children(recursive=True)
            process.kill()
        wait_for(lambda left=workers: not any(map(is_running, left)))
    [result] = tune.json(file)["results"]
    assert (result["trials"]["ok"], result["trials"]["crash"]) == (1, 1)
