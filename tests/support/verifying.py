"""Runs `tune verify` on built-in kernels."""

import json
import shutil
import subprocess

import pytest

from tuner.tuning.verify import verify


def check(kernel, trials, seed, shapes=(), device=None, **narrowing):
    """The findings, which must all be passes."""
    findings = list(verify(kernel, trials, seed, device=device, shapes=shapes, narrowing=narrowing))
    assert [(str(f.shape), f.params, f.message) for f in findings if f.status != "ok"] == []
    assert len(findings) == trials
    return findings


def under_oclgrind(tune, *words):
    if not shutil.which("oclgrind"):
        pytest.skip("Oclgrind is not installed")
    command = ["oclgrind", "--data-races", "--uniform-writes", *tune.command, "verify"]
    words = [*map(str, words), "--device", "oclgrind", "--timeout", "10m", "--json"]
    return json.loads(subprocess.run([*command, *words], capture_output=True).stdout)
