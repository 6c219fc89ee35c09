"""The fault scenarios of tests/measure, word for word, with the native worker over a pipe."""

import sys
from pathlib import Path

import pytest
from measure import test_in_place, test_staying_alive, test_wrong_answers, test_wrong_timings
from measure.test_small_outputs import (
    test_every_kind_of_reference_sees_small_outputs_and_allows_cancellation,  # noqa: F401
)

from tuner.definition.registry import builtin_kernels
from tuner.measure.opencl import OpenCLBackend
from tuner.measure.process import PYTHON_WORKER
from tuner.measure.remote import RemoteWorker
from tuner.tuning.verify import verify

pytestmark = [pytest.mark.slow, pytest.mark.device]
for suite in (test_in_place, test_staying_alive, test_wrong_answers, test_wrong_timings):
    globals().update({n: test for n, test in vars(suite).items() if n.startswith("test_")})


@pytest.fixture(autouse=True)
def every_worker_is_native(native, tune, monkeypatch):
    def spawn(backend):
        if backend._command == PYTHON_WORKER:
            return RemoteWorker([native])
        relay = Path(__file__).parents[1] / "support" / "native_stand_ins.py"
        return RemoteWorker([sys.executable, str(relay), *backend._command[2:]])

    monkeypatch.setenv("NATIVE_WORKER", native)
    monkeypatch.setattr(OpenCLBackend, "_spawn", spawn)
    tune.command = (*tune.command, "--via", native)


@pytest.mark.parametrize("kernel", builtin_kernels(), ids=lambda kernel: kernel.name)
def test_every_family_passes(kernel):
    assert [(each.status, each.message) for each in verify(kernel, 3, seed=7)] == [("ok", "")] * 3
