"""No caller blames a plan for the damage that its worker had already taken."""

import sys

import pytest
from support import stand_in_workers

from tuner.definition import (
    Algorithm,
    Array,
    Buffer,
    Constant,
    Field,
    Kernel,
    Parameter,
    Plan,
    Step,
)
from tuner.definition.problem import make_problem
from tuner.devices.discovery import select_device
from tuner.measure.backend import CandidateError
from tuner.measure.evaluator import Evaluator
from tuner.measure.opencl import OpenCLBackend
from tuner.tuning import verify
from tuner.tuning.range_check import RangeCheck, run_checks
from tuner.tuning.shared import validate

pytestmark = pytest.mark.device

RIGHT, WRONG = {"P": 2}, {"P": 3}
SOURCE = """
kernel void twice(global const float* x, global float* y, int n, int factor) {
  for (int i = 0; i < n; i++) y[i] = factor * x[i];
}
"""


def twice(factors=(2, 3)):
    def plan(c, s, device):
        args = [Buffer("x"), Buffer("y"), Constant("int32", [s.n]), Constant("int32", [c.P])]
        return Plan([Step(SOURCE, "twice", args, [1])])

    return Kernel(
        "twice",
        [Algorithm([Parameter("P", factors)], plan)],
        lambda s: {"x": Array([s.n], s.dtype), "y": Array([s.n], s.dtype, "output")},
        lambda s, given: {"y": 2.0 * given["x"]},
        fields=[Field("n")],
        run_time_sizes=["n"],
    )


KERNEL = twice()
SHAPE = KERNEL.shape({"n": 8})


@pytest.fixture
def marker(tmp_path):
    """While this file is missing, the next check or timing finds its worker damaged."""
    return tmp_path / "damaged"


def backend_with(marker):
    device = select_device()
    command = (sys.executable, stand_in_workers.__file__, "FirstIsDamaged", str(marker))
    return OpenCLBackend(device.description, device.twin, command=command, builders=1)


@pytest.fixture
def backend(marker):
    with backend_with(marker) as opened:
        yield opened
    assert marker.exists()


def test_a_range_check_blames_only_the_wrong_configuration(backend):
    shape = KERNEL.shape({"n": "7..8"})
    right, wrong = (RangeCheck(KERNEL, p, shape, backend.device, None) for p in (RIGHT, WRONG))
    run_checks(backend, [right, wrong])
    assert right.failure is None
    assert wrong.failure.status == "wrong"


def test_a_shared_setting_is_refused_for_its_own_fault(backend):
    with pytest.raises(CandidateError, match="at n=8") as failure:
        validate(backend, [(KERNEL, SHAPE)], WRONG, default=RIGHT)
    assert failure.value.status == "wrong"


def test_verify_finds_no_fault_in_a_right_kernel(marker, monkeypatch):
    monkeypatch.setattr(verify, "backend_on", lambda *_: backend_with(marker))
    findings = verify.verify(twice([2]), 2, shapes=[SHAPE])
    assert [each.status for each in findings] == ["ok", "ok"]
    assert marker.exists()


def test_a_timing_moves_to_a_new_worker(backend, marker):
    right, wrong = (KERNEL.plan(params, SHAPE, backend.device) for params in (RIGHT, WRONG))
    marker.touch()
    with Evaluator.open(backend, make_problem(KERNEL, SHAPE), right) as evaluator:
        assert list(evaluator.compare([right], 0, rivals=[wrong])) == [right]
        marker.unlink()
        assert evaluator.rough_ms(right) > 0
