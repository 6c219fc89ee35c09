"""`--cache cold`: what the workers do, and how its records stay apart."""

from contextlib import closing
from dataclasses import replace

import pytest
from support import planted
from support.store_tools import execute

import tuner
from tuner import InputError
from tuner.definition import Buffer, Plan, Scratch, Step
from tuner.definition.problem import make_problem
from tuner.devices.discovery import select_device
from tuner.measure import opencl
from tuner.measure.opencl import OpenCLBackend

pytestmark = pytest.mark.device
# `twice` reports through y what `mark` has counted since it last ran.
SOURCE = """
kernel void mark(global int *count) { *count += 1; }
kernel void twice(global const float *x, global float *y, global int *count) {
  const int i = get_global_id(0);
  y[i] = 2 * x[i];
  if (i == 0 && *count == 4) y[-1] = 0;
}
"""


def test_the_caches_are_emptied_before_every_timed_run(monkeypatch):
    count = Scratch("count", 4)  # a check leaves it at -1
    monkeypatch.setattr(opencl, "eviction", lambda _: Plan([Step(SOURCE, "mark", [count], [1])]))
    plan = Plan([Step(SOURCE, "twice", [Buffer("x"), Buffer("y"), count], [planted.N])])
    kernel, device = planted.kernel(SOURCE), select_device()
    problem = replace(make_problem(kernel, kernel.shape({})), cold=True)
    with (
        OpenCLBackend(device.description, device.twin) as backend,
        closing(backend.open(problem, plan)) as bench,
    ):
        bench.check(plan)
        bench.time([(plan, 1)] * 4)
        bench.check_guards()
        bench.time([(plan, 1)])
        with pytest.raises(opencl.CandidateError, match="y"):
            bench.check_guards()


def test_cold_trials_and_records_are_kept_apart(tune, tmp_path, db_path):
    file = planted.definition_file(tmp_path, planted.source(), [1, 3])
    [cold] = tune.json(file, "--cache", "COLD", "--trials", 2)["results"]
    [warm] = tuner.tune_kernel(str(file), trials=2)
    assert (cold["variant"], cold["params"], warm.new_trials) == ("cold", {"P": 3}, 2)
    assert tuner.lookup("twice").record.key.variant.text == ""
    assert tuner.lookup("twice", {}, cache="cold").record.key.variant.text == "cold"
    for cache, variant in (("Cold", "cold"), ("warm", "")):
        [listed] = tune.json("show", "--cache", cache)["results"]
        assert listed["variant"] == variant
    stored = execute(db_path, "SELECT precision, variant FROM problems ORDER BY 2")
    assert stored == [("fp32", ""), ("fp32", "cold")]
    assert tuner.trials().groupby(["precision", "variant"]).size().tolist() == [2, 2]
    with pytest.raises(InputError, match="unknown cache 'hot'"):
        tuner.lookup("twice", cache="hot")
