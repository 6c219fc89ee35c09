"""A fault in one run of 16 must not win, by any path that stores a winner, nor pass the gate."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tuner.definition import Array, Buffer, Constant, Plan, Step, Tolerance
from tuner.definition.problem import Problem
from tuner.devices.discovery import select_device
from tuner.measure.backend import CandidateError
from tuner.measure.evaluator import Evaluator

pytestmark = pytest.mark.device

# A counter that outlives each run stands in for a data race, so that the tests repeat.
SOURCE = """__global uint runs = 0;
__kernel void f(__global const float *x, __global float *y, const uint phase, const uint seed) {
  const int i = get_global_id(0);
  float value = exp(x[i]);
  if (i == 0) {
    uint draw = runs++;
    if (seed) for (int n = 0; n < 3; n++) draw = (draw + seed) * 2654435761u, draw ^= draw >> 15;
    if (draw % 16 == phase) value *= 1.002f;
  }
  y[i] = value;
}"""

# P=1 is the slow default. The others are fast, so they win unless they are found wrong.
DEFINITION = """
from tuner.definition import *

SOURCE = '''#define WORK P == 1 ? 2000 : 0
__global uint runs = 0;
__kernel void f(__global const float *x, __global float *y, const int n) {
  const int i = get_global_id(0);
  if (i >= n) return;
  float value = 2 * x[i];
  if (i == 0 && ++runs % 16 == 0 && IS_FAULTY) value += 1;
  y[i] = value;
}'''

def plan(c, s, d):
    args = [Buffer("x"), Buffer("y"), Constant("int32", [s.n])]
    return Plan([Step(SOURCE, "f", args, [s.n], [16], [f"-DP={c.P}", "-cl-std=CL2.0"])])

KERNEL = Kernel(
    "rare",
    [Algorithm([Parameter("P", range(1, 7))], plan)],
    lambda s: {"x": Array([s.n], "float32"), "y": Array([s.n], "float32", "output")},
    lambda s, inputs: {"y": 2 * inputs["x"]},
    fields=[Field("n")],
    run_time_sizes=["n"],
)
"""


@pytest.fixture(autouse=True)
def needs_program_scope_variables():
    if select_device().description.implementation != "Intel":
        pytest.skip("the counter is a variable at program scope")


@settings(derandomize=True, max_examples=20, deadline=None)
@given(phase=st.integers(0, 15), seed=st.just(0) | st.integers(1, 2**31))
def test_a_periodic_or_random_fault_in_the_smallest_output_is_seen(backend, phase, seed):
    def plan(phase):
        args = [Buffer("x"), Buffer("y"), Constant("uint32", [phase]), Constant("uint32", [seed])]
        return Plan([Step(SOURCE, "f", args, [64], None, ["-cl-std=CL2.0"])])

    x = np.linspace(-28, 0, 64, dtype=np.float32)
    arrays = {"x": Array([64], x.dtype), "y": Array([64], x.dtype, "output")}
    problem = Problem(arrays, {"x": x}, {"y": np.exp(x.astype(float))}, "fp32", Tolerance())
    right = plan(phase=16)
    with closing(backend.open(problem, right)) as bench:
        evaluator = Evaluator(backend, bench)
        evaluator.check(right)
        with pytest.raises(CandidateError, match="in one of many runs, 1 values of y"):
            evaluator.check_winner(plan(phase))
        evaluator.check_winner(right)


def definition(folder, is_faulty):
    (file := folder / "rare.py").write_text(DEFINITION.replace("IS_FAULTY", is_faulty))
    return file


@pytest.mark.slow
@pytest.mark.parametrize("path", ["plain", "range", "shared"])
def test_none_of_many_rivals_with_a_rare_fault_wins(tune, tmp_path, path):
    (shapes := tmp_path / "shapes.csv").write_text("n\n200\n300\n")
    options = {
        "plain": ["--shape", "n=300"],
        "range": ["--shape", "n=200..300"],
        "shared": ["--shared", "--shapes", shapes],
    }
    command = definition(tmp_path, "P > 1"), *options[path], "--trials", 12
    assert {each["params"]["P"] for each in tune.json(*command)["results"]} == {1}
    if path == "plain":  # one run that passes does not undo a verdict
        [again] = tune.json(*command)["results"]
        assert (again["params"], again["new_trials"], again["trials"]["wrong"]) == ({"P": 1}, 0, 5)


@pytest.mark.slow
def test_the_gate_fails_a_new_rare_fault(tune, tmp_path):
    tune(definition(tmp_path, "false"), "--shape", "n=300", "--trials", 1)
    tune("baseline", "-o", baseline := tmp_path / "baseline.json")
    definition(tmp_path, "P > 0 /* now */")
    [outcome] = tune.json("check", baseline, code=1)["results"]
    assert outcome["verdict"] == "wrong" and "in one of many runs" in outcome["reason"]
