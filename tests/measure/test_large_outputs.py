"""A large output is judged without measuring sensitivities, unless a verdict needs them."""

from unittest.mock import patch

import numpy as np
import pytest

import tuner
from tuner.measure import opencl

pytestmark = pytest.mark.device
N = 120_000
SOURCE = """
__kernel void smooth(__global float *y, __global const float *x) {
  const int i = get_global_id(0);
  float sum = 0;
  for (int j = 0; j < 9; j++) sum += x[i + j] * 0.3f;
  y[i] = P == 2 && fabs(sum) < 1e-3f ? 0 : sum;
}"""
X = np.random.default_rng(0).standard_normal(N + 8, np.float32)
SUMS = sum(X[j : j + N].astype(float) * float(np.float32(0.3)) for j in range(9))


def tune(values, **options):
    """The result, and how often sensitivities were measured."""
    with patch.object(opencl, "sensitivities", wraps=opencl.sensitivities) as measure:
        result = tuner.tune_source(
            SOURCE,
            "smooth",
            name="smooth",
            params={"P": values},
            args=[np.zeros(N, np.float32), X],
            expected={0: SUMS},
            grid=lambda p: (N, None),
            **options,
        )
    return result, measure.call_count


def test_a_bound_serves_until_the_error_matters():
    true_error = 1e-7  # nine roundings of fp32, relative to a usual sum
    bounded, measured = tune([0, 1])
    assert measured == 0 and 2 * true_error < bounded.record.error < 10 * true_error
    exact, _ = tune([0, 1], max_error=true_error)
    assert exact.new_trials == 2 and true_error / 4 < exact.record.error < true_error
    assert tune([0, 1], max_error=true_error)[0].new_trials == 0


def test_losing_its_small_values_is_still_wrong():
    result, _ = tune([0, 2])
    assert {trial.params["P"]: trial.status for trial in result.trials} == {0: "ok", 2: "wrong"}
