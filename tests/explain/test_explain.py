"""Kernels with a planted cause each, which `tune explain` must show."""

import subprocess
import sys
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT
from support.cpp_tools import need
from support.matrix_units import nvidia

from tuner.definition import Step
from tuner.explain.mistakes import describe
from tuner.explain.resources import causes, resources_of
from tuner.measure.process import Load
from tuner.measure.verdict import Misses

PLANTED = ROOT / "tests/explain/planted.py"
LOG = """ptxas info    : Compiling entry function 'other' for 'sm_90'
ptxas info    : Used 8 registers
ptxas info    : Compiling entry function 'mine' for 'sm_90'
ptxas info    : Function properties for mine
    416 bytes stack frame, 412 bytes spill stores, 408 bytes spill loads
ptxas info    : Used 125 registers, used 0 barriers"""


@pytest.mark.slow
@pytest.mark.device
@pytest.mark.parametrize(
    ("cause", "code", "words"),
    [
        ("spills", 0, ["likely cause: planted spills"]),
        ("strided", 0, ["bandwidth:", "the limit that binds"]),
        ("few_groups", 0, ["1 work-group of 64 items"]),
        ("edge", 1, ["the last 5 of 1029 rows", "unwritten", "guard"]),
        ("tolerance", 1, ["the tolerance is too tight", "y: "]),
        ("typo", 1, ["source:4:", "source:5:"]),
    ],
)
def test_the_planted_cause_is_shown(tune, cause, code, words):
    shown = tune("explain", PLANTED, "--set", f"CAUSE={cause}", code=code).stdout
    if cause == "spills" and "spills not told" in shown:
        pytest.skip("neither this driver nor its assembly tells of spills")
    assert all(each in shown for each in words), shown
    assert len(shown.splitlines()) < 25


@pytest.mark.slow
@pytest.mark.device
def test_the_winner_is_explained_from_its_trials_and_by_its_stored_name(tune, tmp_path):
    tune("new", tmp_path / "own")
    [result] = tune.json(tmp_path / "own.py", "--trials", 12, "--shape", "n=9000")["results"]
    found = tune.json("explain", "own", "--set", "PER_ITEM=4")
    assert (found["shape"], found["params"]["GROUP"]) == ({"n": 9000}, result["params"]["GROUP"])
    [per_item] = (each for each in found["parameters"] if each["name"] == "PER_ITEM")
    assert (
        per_item["is_at_edge"]
        and per_item["lower"]["value"] == 2 < 9 * per_item["lower"]["outcome"]
    )
    assert "-DPER_ITEM=" in tune("explain", "own", "--source").stdout
    assert "one value" in tune.refusal("explain", "own", "--set", "GROUP=32,64")
    need("objdump")
    assert "saxpy" in tune("explain", "own", "--asm").stdout


def test_nvidias_log_gives_registers_spills_and_occupancy():
    step, device = Step("", "mine", [], [1024], [256]), nvidia("SM9.0")
    used = resources_of(step, {"log": LOG, "local": 100, "private": 0}, b"", device)
    assert (used.registers, used.spill_bytes, used.groups_on_a_unit) == (125, 412, 2)
    assert used.limited_by == "registers"
    assert [each.split()[1] for each in causes(used, device)] == ["spills", "has"]


def places(wrong):
    return describe("y", Misses(wrong * 1.0, wrong * 0.0, wrong * 1.0, wrong, 0.1)).where


@given(st.integers(20, 70), st.integers(32, 70), st.integers(1, 7), st.sampled_from([2, 4, 8, 16]))
def test_edges_and_periods_are_found(rows, columns, edge, period):
    row, column = np.indices((rows, columns))
    last_rows = f"the last {edge} of {rows} rows"
    assert places(row >= rows - edge) == [last_rows]
    assert places(column % period == 1) == [f"the columns at 1 of every {period}"]
    both = places((row >= rows - edge) | (column == columns - 1))
    assert both == [last_rows, f"the last 1 of {columns} columns"]


@pytest.mark.slow
def test_other_programs_on_every_core_are_noticed():
    import psutil

    spin = "import time\nend = time.time() + 3\nwhile time.time() < end: pass"
    start = f"import subprocess, sys; subprocess.Popen([sys.executable, '-c', {spin!r}])"
    for _ in range(psutil.cpu_count()):  # through a parent that ends, so that they are not ours
        subprocess.run([sys.executable, "-c", start], check=True)
    load = Load()
    time.sleep(0.5)
    assert load.really_was_shared()
