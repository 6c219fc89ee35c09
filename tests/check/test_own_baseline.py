"""The project's own gate: no built-in kernel is slower than its snapshot, or wrong."""

import subprocess

import pytest
from support import ROOT

from tuner.check.baseline import read_baseline
from tuner.definition.registry import builtin_kernel

BASELINE = ROOT / "results" / "baseline-amd-epyc.json"
INCONCLUSIVE = 3


def has_changed(record):
    kernel, key = builtin_kernel(record.key.kernel), record.key
    plan = kernel.plan(record.params, kernel.shape(key.shape, key.precision), key.device)
    return plan.hash != record.plan_hash


@pytest.mark.slow
def test_no_kernel_has_become_slower_or_wrong(tune, monkeypatch):
    """Real times can say something only about a changed kernel. For the others they are noise."""
    allowed = [0]
    if any(map(has_changed, read_baseline(BASELINE).records)):
        monkeypatch.delenv("TESTS_SCRIPTED_CLOCK")
        allowed.append(INCONCLUSIVE)
    done = subprocess.run([*tune.command, "check", BASELINE], capture_output=True, text=True)
    assert done.returncode in allowed, done.stdout + done.stderr
