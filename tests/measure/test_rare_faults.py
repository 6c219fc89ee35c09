"""A fault in one run of 16 must not win, by any path that stores a winner, nor pass the gate."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import planted
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tuner
from tuner.definition import Array, Buffer, Constant, Plan, Step, Tolerance
from tuner.definition.problem import Problem
from tuner.devices.discovery import select_device
from tuner.measure.backend import CandidateError
from tuner.measure.evaluator import Evaluator
from tuner.measure.opencl import OpenCLBackend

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


@pytest.fixture(scope="module")
def backend():
    device = select_device()
    if device.description.implementation != "Intel":
        pytest.skip("the counter needs variables at program scope")
    with OpenCLBackend(device.description, device.twin) as opened:
        yield opened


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
