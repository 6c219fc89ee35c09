"""Real schedulers, workers and agents, all on 127.0.0.1."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import psutil
import pytest
from support import ROOT
from support.clblast_samples import FEW_FAMILIES, needs_clblast
from support.onnx_samples import classifier, saved
from support.waiting import is_running, query, wait_for

from tuner.devices.discovery import local_devices, select_device

pytestmark = pytest.mark.slow
DASK = (sys.executable, "-P", "-m", "dask")
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
SHAPES = ("--shape", "n=1000", "--shape", "n=2000")


def trials(path):
    return query(path, "SELECT problem_id, plan_hash, status, id FROM trials")


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*words, **environment):
        log = tmp_path / f"{len(started)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                list(map(str, words)),
                stdout=output,
                stderr=output,
                env=os.environ | environment,
            )
        process.log = log
        started.append(process)
        return process

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.fixture
def scheduler(start, tmp_path):
    file = tmp_path / "scheduler.json"
    start(*DASK, "scheduler", *LOOPBACK, "--port", 0, "--scheduler-file", file)
    wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
    return json.loads(file.read_text())["address"]


@pytest.fixture
def worker(start, scheduler):
    def worker(**environment):
        process = start(*DASK, "worker", scheduler, *LOOPBACK, "--no-nanny", **environment)
        wait_for(lambda: "Registered to" in process.log.read_text())
        return process

    return worker


@pytest.fixture
def mine(tune, tmp_path):
    tune("new", tmp_path / "mine")
    return tmp_path / "mine.py"


def test_every_local_device_gets_every_shape_and_ctrl_c_stops_it_all(
    tune, mine, start, db_path, hold
):
    hold(1)
    command = (mine, "--device", "all", *SHAPES, "--trials", 3)
    client = start(*tune.command, *command)
    wait_for(lambda: trials(db_path))
    helpers = psutil.Process(client.pid).children(recursive=True)
    client.send_signal(signal.SIGINT)
    assert client.wait(180) == 130
    assert "Traceback" not in client.log.read_text()
    wait_for(lambda: not any(map(is_running, helpers)))
    hold(None)
    assert helpers and query(db_path, "SELECT count(*) FROM attempts") == [(0,)]

    before = trials(db_path)
    results = tune.json(*command)["results"]
    kinds = {device.description.key for device in local_devices()}
    assert len({(r["device"], r["implementation"], r["shape"]["n"]) for r in results}) == (
        2 * len(kinds)
    )
    assert sum(result["new_trials"] for result in results) == 6 * len(kinds) - len(before)
    assert set(before) < set(trials(db_path))


def test_no_trial_is_lost_or_repeated_when_a_worker_and_then_the_client_are_killed(
    tune, mine, start, scheduler, worker, db_path, hold
):
    hold(2)
    workers = [worker(), worker()]
    device = select_device().description.label
    command = (mine, "--cluster", scheduler, "--device", device, *SHAPES, "--trials", 8)
    client = start(*tune.command, *command)
    wait_for(lambda: len(trials(db_path)) >= 2)
    first = trials(db_path)
    # Both see the one device, so only one of them may be at work.
    [busy] = [each for each in workers if psutil.Process(each.pid).children()]
    orphans = psutil.Process(busy.pid).children(recursive=True)
    busy.kill()
    wait_for(lambda: "resumes from its stored trials" in client.log.read_text())
    at_the_loss = trials(db_path)
    wait_for(lambda: not any(map(is_running, orphans)))
    hold(6)
    wait_for(lambda: len(trials(db_path)) > len(at_the_loss) + 1)
    client.kill()
    client.wait()
    hold(None)
    assert "Traceback" not in client.log.read_text()

    before = trials(db_path)
    results = tune.json(*command)["results"]
    assert [result["trials"]["ok"] for result in results] == [8, 8]
    assert sum(result["new_trials"] for result in results) == 16 - len(before) > 0
    assert set(first) <= set(at_the_loss) < set(before) < set(trials(db_path))
    assert len(trials(db_path)) == 16
    [shown] = tune.json("show", mine, "--shape", "n=1000")["results"]
    assert shown["match"] == "exact"


def test_clusters_that_are_of_no_use_get_one_line(tune, scheduler, worker, tmp_path, db_path):
    def refusal(code):
        return tune.refusal("prelu", "--cluster", scheduler, code=code, timeout=180)

    assert "has no worker" in refusal(3)
    (tmp_path / "no-drivers").mkdir()
    worker(OCL_ICD_VENDORS=str(tmp_path / "no-drivers"))
    assert "no OpenCL device found" in refusal(3)

    for folder in ("tuner", "search_spaces", "kernels"):
        shutil.copytree(ROOT / folder, tmp_path / "other" / folder)
    with (tmp_path / "other/tuner/errors.py").open("a") as file:
        file.write("# changed\n")
    worker(PYTHONPATH=str(tmp_path / "other"))
    assert "install the same version" in refusal(2)
    assert not db_path.exists()


def test_addresses_that_lead_nowhere_get_one_line(tune):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert "no Dask scheduler" in tune.refusal("prelu", "--cluster", address, code=3)
        closed.listen()  # now open, and silent
        assert "no Dask" in tune.refusal("prelu", "--cluster", address, code=3, timeout=180)
    assert "write it as" in tune.refusal("prelu", "--cluster", "tcp://127.0.0.1:port")
    assert "is empty" in tune.refusal("prelu", "--cluster", "")


@needs_clblast
def test_every_kind_of_campaign_runs_on_a_cluster(tune, mine, scheduler, worker, tmp_path):
    worker()
    cluster = "--cluster", scheduler, "--device", select_device().description.label
    model = saved(tmp_path, classifier())
    [device] = tune.json("model", model, "--plain", "--trials", 2, *cluster)["devices"]
    assert [each["kernel"] for each in device["results"]] == ["convgemm", "gemm"]

    done = tune.json("gemm", "--shape", "m=1..4,n=4,k=4", "--trials", 2, *cluster)
    assert done["results"][-1]["shape"]["m"].endswith("..4")

    [result] = tune.json(tmp_path, "--trials", 2, *cluster)["results"]
    assert result["kernel"] == "mine"

    words = [sys.executable, "-c", FEW_FAMILIES, "xaxpy", "clblast", "--precision", "fp32"]
    output = subprocess.check_output([*words, "--trials=2", "--json", *cluster])
    assert [each["routine"] for each in json.loads(output)["routines"]] == ["axpy"]
