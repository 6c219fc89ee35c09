"""`tune clblast`, and what is done with its winners, on the real library."""

import json
import subprocess
import sys
import zipfile

import pytest
import scripted_clock
from support.clblast_samples import FEW_FAMILIES, needs_clblast, store, winner
from support.waiting import query, wait_for

import tuner
from tuner.clblast import suite
from tuner.clblast.families import FAMILIES
from tuner.definition.registry import find_kernel
from tuner.devices.discovery import select_device
from tuner.store.database import Database
from tuner.store.reader import Reader
from tuner.tuning.budget import Comparison, Effort, Result, unobserved
from tuner.tuning.request import Request
from tuner.tuning.task_store import TaskStore

pytestmark = [pytest.mark.slow, needs_clblast]
AXPY = """
import numpy as np, pyopencl as cl
from tuner.clblast.library import Library, library_path
from tuner.devices.discovery import select_device
context = cl.Context([select_device().handle])
x, y = (cl.Buffer(context, cl.mem_flags.READ_WRITE, 4096) for _ in range(2))
Library(library_path()).call("axpy", "fp32", cl.CommandQueue(context), (9, 1.0, x, 0, 1, y, 0, 1))
"""


def trials_in(path):
    with Reader(path) as reader:
        return {
            (k.kernel, t.plan_hash): t for k in reader.problems().values() for t in reader.trials(k)
        }


def test_a_killed_run_goes_on_and_ends_with_each_routines_speed(db_path, hold):
    words = [sys.executable, "-c", FEW_FAMILIES, "xaxpy,xger", "clblast", "--precision=complex64"]
    words += ["--trials=4", "--json"]
    hold(2 * len(find_kernel("clblast:xaxpy").default_shapes(select_device().description)))
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: len(query(db_path, "SELECT id FROM trials")) >= 2)
        finally:
            process.kill()
    hold(None)
    before = trials_in(db_path)
    outcome = json.loads(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout)
    assert before.keys() < trials_in(db_path).keys()
    assert sum(each["new_trials"] for each in outcome["results"]) <= 8 - len(before)
    assert [each["routine"] for each in outcome["routines"]] == ["axpy", "ger"]


def test_a_winner_that_slows_its_routine_is_withdrawn(db_path, monkeypatch):
    def compared(backend, family, space, tuned, seconds):
        ratio = 0.8 if tuned else 1.0
        return Comparison(family.routine, {}, 1.0, ratio, (ratio, ratio))

    def milliseconds(plan, sources):
        is_stock = not plan["steps"][0]["call"]["overrides"]
        return 2.0 if is_stock else 1.0

    monkeypatch.setattr(scripted_clock, "milliseconds", milliseconds)
    monkeypatch.setattr(suite, "FAMILIES", {"xdot": FAMILIES["xdot"]})
    monkeypatch.setattr(suite, "_compared", compared)
    [result] = tuner.tune_kernel("clblast", precision="fp32", trials=6)
    assert not (result.is_default or result.stored) and "ran at 0.80x" in result.withdrawn
    assert {each.speed_up for each in result.comparisons} == {1}
    with Reader(db_path) as reader:
        assert reader.records() == []


def test_a_program_gets_the_winners_only_on_request(tune, db_path, layer):
    device = select_device().description
    store(db_path, winner("xaxpy", device, WGS=2 * device.max_work_group_size))
    program = "--", sys.executable, "-c", AXPY
    assert "CLBlast" not in tune("apply", *program).stderr
    command = [*tune.command, "apply", "--clblast", *program]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "work-group is too large" in done.stderr
    store(db_path, winner("xaxpy", device))
    assert "gave CLBlast 1 tuned families" in tune("apply", "--clblast", *program).stderr


def test_the_zip_holds_a_file_for_each_family(tune, db_path, tmp_path):
    store(db_path, *(winner(name) for name in FAMILIES))
    tune("export", "--format", "clblast-json", "-o", tmp_path / "results.zip")
    with zipfile.ZipFile(tmp_path / "results.zip") as archive:
        files = [json.loads(archive.read(name)) for name in archive.namelist()]
    assert {each["kernel_family"].rstrip("_12") for each in files} == set(FAMILIES)


def test_the_gate_and_a_fleet_take_a_librarys_kernel(tune, tmp_path):
    results = tune.json("clblast:xaxpy", "--shape=n=65536", "--device=all", "--trials=2")["results"]
    assert {each["variant"] for each in results} == {"shared"}
    tune("baseline", "-o", tmp_path / "baseline.json")
    report = tune.json("check", tmp_path / "baseline.json", "--threshold", "50")
    assert [each["kernel"] for each in report["results"]] == ["clblast:xaxpy"]


@pytest.mark.parametrize("harmful", [{"xgemm_direct"}, {"gemm_routine", "xgemm_direct"}])
def test_only_the_winners_that_do_harm_are_withdrawn(db_path, monkeypatch, harmful):
    def compared(backend, family, space, tuned, seconds):
        ratio = 0.3 if family.name == "gemm_routine" and harmful & tuned.keys() else 2.0
        return Comparison(family.routine, {}, 1.0, ratio, (ratio, ratio))

    monkeypatch.setattr(suite, "_compared", compared)
    device, names = select_device().description, {"gemm_routine", "xgemm", "xgemm_direct"}
    store(db_path, *(records := [winner(name, device) for name in sorted(names)]))
    campaign = suite.suite_campaign(Request(precision="fp32"))
    *_, closing = campaign.tasks_on(device, lambda refusal: None)
    closing = closing.following([Result(record, []) for record in records])
    with Database(db_path) as database:
        closing.run(None, Effort(), TaskStore(closing.space, database), unobserved)
    with Reader(db_path) as reader:
        kept = {record.key.kernel.partition(":")[2] for record in reader.records()}
    assert kept == names - harmful
