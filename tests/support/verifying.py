"""Runs `tune verify` on built-in kernels."""

import json
import subprocess
import sys

import pytest

from support.cpp_tools import need
from tuner.devices.discovery import local_devices, names_device
from tuner.tuning.verify import verify

# Oclgrind interprets every run. One on extreme values is enough to reach a kernel's slow paths.
BRIEF_TUNE = """
from unittest import mock
from tuner.cli import main
with mock.patch("tuner.tuning.verify._EXTREME_PROBLEMS", 1):
    main()
"""


def check(kernel, trials, seed, shapes=(), device=None, **narrowing):
    """The findings, which must all be passes."""
    findings = list(verify(kernel, trials, seed, device=device, shapes=shapes, narrowing=narrowing))
    assert [(str(f.shape), f.params, f.message) for f in findings if f.status != "ok"] == []
    assert len(findings) == trials
    return findings


def under_oclgrind(*words):
    need("oclgrind")
    command = [
        "oclgrind",
        "--data-races",
        "--uniform-writes",
        sys.executable,
        "-c",
        BRIEF_TUNE,
        "verify",
    ]
    words = [*map(str, words), "--device", "oclgrind", "--timeout", "10m", "--json"]
    return json.loads(subprocess.run([*command, *words], capture_output=True).stdout)


def need_device(name):
    if not any(names_device(name, each.description) for each in local_devices()):
        pytest.skip(f"no {name} device")
