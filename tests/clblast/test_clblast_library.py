"""The real library. It compiles for seconds, so these run on PoCL, which keeps its builds."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support.clblast_samples import needs_clblast, store, winner
from support.cpp_tools import need, run

from tuner.clblast import apply
from tuner.clblast.families import FAMILIES, SWITCH
from tuner.clblast.library import has_routine, library_path
from tuner.definition import Plan
from tuner.definition.problem import make_problem
from tuner.definition.registry import find_kernel
from tuner.devices.discovery import local_devices, select_device
from tuner.measure.backend import CandidateError
from tuner.measure.remote import backend_on
from tuner.measure.workers import Limits
from tuner.store.reader import Reader
from tuner.tuning.shared import validate

pytestmark = [pytest.mark.slow, needs_clblast]
EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "clblast_overrides"
STOCK = {"ALGORITHM": "stock"}
OVERSIZED = {"PAD_DIMX": 256, "PAD_DIMY": 32}
APPLY = """
import numpy as np, pyopencl as cl, tuner.clblast
from tuner.clblast.library import Library, library_path
from tuner.devices.discovery import select_device
device = select_device("pocl").handle
print(tuner.clblast.apply(device))
context = cl.Context([device])
src, dst = (cl.Buffer(context, cl.mem_flags.READ_WRITE, 4096) for _ in range(2))
arguments = np.int32(101), np.int32(111), 8, 8, 1.0, src, 1, 8, dst, 1, 8
Library(library_path()).call("omatcopy", "fp32", cl.CommandQueue(context), arguments)
"""


@pytest.fixture
def pocl():
    found = [each for each in local_devices() if each.description.implementation == "PoCL"]
    return found[0] if found else pytest.skip("needs PoCL")


def settings(params):
    return "--set", ",".join(f"{name}={value}" for name, value in params.items())


def test_the_stock_setting_stays_stock_beside_an_override(pocl):
    kernel = find_kernel("clblast:pad")
    shape = kernel.shape({"rows": 9, "cols": 33})
    stock, broken = (
        kernel.plan(params, shape, pocl.description)
        for params in (STOCK, {**FAMILIES["pad"].safe, **OVERSIZED})
    )
    with backend_on(kernel, pocl, Limits()) as backend:
        bench = backend.open(make_problem(kernel, shape), stock)
        for _ in range(2):
            with pytest.raises(CandidateError, match="work-group"):
                bench.check(broken)
            assert bench.check(stock) == 0


def test_apply_reaches_the_programs_own_library(pocl, db_path, tmp_path, monkeypatch):
    store(db_path, winner("pad", pocl.description, **OVERSIZED))
    done = subprocess.run([sys.executable, "-c", APPLY], capture_output=True, text=True)
    assert "'PAD_DIMX': 256" in done.stdout and "work-group is too large" in done.stderr
    (tmp_path / "other.so").write_bytes(library_path().read_bytes() + b"\0")
    monkeypatch.setenv("TUNER_CLBLAST", str(tmp_path / "other.so"))
    done = subprocess.run([sys.executable, "-c", APPLY], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "{}\n") and "another build" in done.stderr


def test_a_broken_gemm_setting_is_recorded_and_never_exported(pocl, tune, db_path):
    if ".so.1.5." not in library_path().name:
        pytest.skip("later versions have mended it")
    sizes = {"GEMMK": 1, "MWG": 32, "NWG": 16, "KREG": 1, "VWM": 1, "VWN": 1, "MDIMC": 8}
    command = ("clblast:xgemm", "-d", "pocl", "--shape", "m=128,n=128,k=128,indirect=1")
    [result] = tune.json(*command, *settings(sizes | {"NDIMC": 8}), "--trials", 2)["results"]
    assert result["trials"]["wrong"] + result["trials"]["crash"] == 1
    assert (result["params"], result["variant"]) == (STOCK, "shared")
    with Reader(db_path) as reader:
        assert [record.timing_method for record in reader.records()] == ["wall"]
    assert "stock" in tune.refusal("export", "--format", "clblast-json")


def test_gemm_passes_in_both_layouts_and_has_the_wall_clocks_time(pocl):
    kernel, params = find_kernel("clblast:xgemm"), {**FAMILIES["xgemm"].safe, SWITCH: 0}
    with backend_on(kernel, pocl, Limits(60, 120)) as backend:
        for layout in (0, 1):
            sizes = {"m": 50, "n": 33, "k": 20, "trans_a": 1, "lda": 51, "beta_zero": 0}
            shape = kernel.shape(sizes | {"column_major": layout})
            plan = kernel.plan(params, shape, pocl.description)
            bench = backend.open(make_problem(kernel, shape), plan)
            assert bench.check(plan) < 1e-6
        [(event, wall)] = backend.read(bench._number, [(plan, 1)])
    assert event == 0 < wall


def test_a_cpp_program_multiplies_with_the_exported_overrides(pocl, tune, db_path, tmp_path):
    need("cmake")
    store(db_path, winner("xgemm", pocl.description, **{SWITCH: 0}))
    done = tune("export", "--format", "clblast-overrides", "-o", tmp_path, "--json")
    assert json.loads(done.stdout)["files"] == [str(tmp_path / "clblast_overrides.hpp")]
    run("cmake", "-S", EXAMPLE, "-B", tmp_path, "-DCMAKE_CXX_FLAGS=-Wall -Wextra -Werror")
    run("cmake", "--build", tmp_path)
    assert run(tmp_path / "with_overrides") == "applied: 2 families\nchecked: 8710 elements\n"


def test_a_setting_that_breaks_only_another_routine_fails_the_exam(pocl):
    kernel = find_kernel("clblast:xgemm")
    tile = {"ALGORITHM": "registers", "GEMMK": 1, "MWG": 16, "NWG": 16, "KWG": 1, "KWI": 1}
    params = {**FAMILIES["xgemm"].safe, SWITCH: 0, **tile}
    with (
        backend_on(kernel, pocl, Limits(60, 120)) as backend,
        pytest.raises(CandidateError, match="routine=syrk"),
    ):
        validate(backend, kernel.validation("fp32", pocl.description)[:1], params, STOCK)


@pytest.mark.parametrize("family", ["copy", "xaxpy", "xdot", "xger", "xgemv"])
def test_the_stock_setting_gives_every_other_routines_reference(family):
    device, tuned = select_device(), find_kernel(f"clblast:{family}")
    with backend_on(tuned, device, Limits(60, 120)) as backend:
        for kernel, given in tuned.siblings:
            # Version 1.5.3 is wrong for amax with an offset.
            if has_routine(given["routine"], "fp32") and given["routine"] != "amax":
                shape = kernel.shape(given)
                plan = kernel.plan(STOCK, shape, device.description)
                assert backend.open(make_problem(kernel, shape), plan).check(plan) < 2e-6, shape


def test_a_winner_from_before_that_exam_is_neither_exported_nor_applied(pocl, tune, db_path):
    record = winner("pad", pocl.description)
    step = record.plan.steps[0]
    plan = Plan([replace(step, call=replace(step.call, library=""))])
    store(db_path, replace(record, plan=plan, plan_hash=plan.hash))
    assert "tune it again" in tune.refusal("export", "--format", "clblast-overrides")
    with pytest.warns(UserWarning, match="by an older opencl-tuner"):
        assert apply(pocl.handle) == {}
