"""Ranked candidates for untuned devices, and picking among them."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.stored_samples import DEVICE, KERNEL, mirror_kernel
from support.tuned_elsewhere import store_searches

import tuner
from tuner.definition import Field, from_source
from tuner.devices.discovery import select_device
from tuner.report.comparisons import comparisons
from tuner.selection.covering import cover
from tuner.selection.shapes import holds
from tuner.selection.tree import grow, leaf_of, leaves

ANY = mirror_kernel(any_shape=True, any_device=True)
NEW = replace(DEVICE, name="Fourth")
PICKING = """
import sys, numpy as np, tuner
from test_candidates import faulty_kernel
from tuner.runtime.operation import Operation
tuner.on_miss("pick=20s")
twice = Operation(faulty_kernel(), ["arg0", "arg1"], lambda x: {"n": len(x)})
print(twice((np.ones(4096, "f"),), ()).sum())
"""


def marks(*times):
    return [({"MARK": mark}, time_ms) for mark, time_ms in enumerate(times)]


@pytest.fixture
def three(db_path):
    """MARK=3 wins nowhere, and loses least."""
    rows = (1, 2, 3, 1.1), (2, 1, None, 1.1), (3, 2, 1, 1.3)
    for number, times in enumerate(rows):
        store_searches(db_path, ANY, replace(DEVICE, name=f"Kin {number}"), "n=8", marks(*times))


def test_the_first_loses_least_and_the_others_cover_what_it_misses(three):
    found = [each.params["MARK"] for each in tuner.candidates(ANY, "n=8", device=NEW)]
    assert found[:2] == [3, 2] and sorted(found) == [0, 1, 2, 3]
    assert len(tuner.candidates(ANY, "n=8", device=NEW, count=2)) == 2
    choice = tuner.lookup(ANY, "n=8", device=NEW)
    assert (choice.match, choice.params, choice.record) == ("similar_device", {"MARK": 3}, None)
    assert tuner.lookup(ANY, "n=9", device=NEW).record  # a runner-up serves only its own shape
    assert tuner.lookup(KERNEL, "n=8", device=NEW).match == "default"
    assert tuner.candidates(KERNEL, "n=8", device=NEW)[0].params == {"MARK": 3}
    with pytest.raises(tuner.InputError, match="from 1 up"):
        tuner.candidates(ANY, "n=8", count=0)


def test_devices_are_shown_side_by_side(three, db_path, tune, tmp_path):
    [compared] = comparisons(db_path)
    assert [each["losses"] for each in compared["choices"][:2]] == [
        [0.1, 0.1, 0.3],
        [2, "failed", 0],
    ]
    assert "+10%" in tune("show", "mirror").stdout
    tune("report", "-o", tmp_path / "r.html")
    assert "+30%" in (tmp_path / "r.html").read_text()


def test_measured_times_overrule_distance(db_path):
    store_searches(db_path, ANY, DEVICE, "n=8", marks(1.0, 1.01))
    store_searches(db_path, ANY, DEVICE, "n=4096", marks(2.0, 1.0))
    assert tuner.lookup(ANY, "n=9", device=DEVICE).params == {"MARK": 1}
    store_searches(db_path, ANY, DEVICE, "n=16", marks(1.0, 1.5))
    assert tuner.lookup(ANY, "n=9", device=DEVICE).params == {"MARK": 0}


@given(st.integers(0, 999), st.integers(1, 30))
def test_a_tree_tiles_its_box_and_never_does_worse_than_one_choice(seed, count):
    rng = np.random.default_rng(seed)
    points, losses = rng.integers(1, 9, (count, 2)), rng.random((count, 5))
    tree = grow(points, losses, 0.01, 8, lambda field, low, high: low)
    boxes = list(leaves(tree, [(1, 8), (1, 8)]))
    for row, point in enumerate(points.tolist()):
        [rows] = [rows for box, rows in boxes if holds(box, point)]
        assert row in rows and rows == leaf_of(tree, point)
    [best] = cover(losses, 1)
    total = sum(losses[rows].sum(axis=0).min() for _, rows in boxes)
    assert len(boxes) <= 8 and total <= losses[:, best].sum() + 1e-9


def faulty_kernel():
    """0 is slow, 1 is wrong, 2 crashes and 3 is good."""
    kernel = from_source(
        """kernel void twice(global const float* x, global float* y) {
          const int i = get_global_id(0);
          volatile float spin = 0;
          for (int k = 0; k < (MARK ? 0 : 3000); k++) spin += 1;
          if (MARK == 2) ((global volatile float*)y)[-(long)(i + 1) << 40] = 1;
          y[i] = 2 * x[i] + (MARK == 1 && i == 5);
        }""",
        "twice",
        params={"MARK": [0, 1, 2, 3]},
        shapes=[{"n": 4096}],
        args=lambda s: [np.ones(s.n, "f"), np.zeros(s.n, "f")],
        expected=lambda s, a: {1: 2 * a[0]},
        grid=lambda p, s: (s.n, None),
    )
    return replace(kernel, fields=[Field("n")])


@pytest.mark.slow
@pytest.mark.device
def test_picking_outlives_a_crash_and_refuses_a_wrong_candidate(db_path, tmp_path, request):
    here = select_device().description
    if not here.is_cpu:
        pytest.skip("only a CPU's fault ends the process")
    for mark in (1, 2, 3):
        kin = replace(here, name=f"Kin {mark}")
        store_searches(db_path, faulty_kernel(), kin, "n=4096", [({"MARK": mark}, 1.0)])
    paths = [str(request.path.parent), str(request.path.parents[1])]
    script = f"import sys; sys.path += {paths}\n{PICKING}"

    def start():
        return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert start().returncode < 0
    assert start().stdout == "8192.0\n"
    [file] = (tmp_path / "cache/picks").iterdir()
    known, written = json.loads(file.read_text()), file.stat().st_ino
    trials = {each["params"]["MARK"]: each for each in known["trials"]}
    assert [trials[mark]["status"] for mark in range(4)] == ["ok", "wrong", "crash", "ok"]
    assert known["picked"] == trials[3]["id"]
    assert start().stdout == "8192.0\n" and file.stat().st_ino == written
