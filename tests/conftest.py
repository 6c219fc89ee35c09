import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tuner  # noqa: F401 - makes the CPU runtime visible before any test asks for a device

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(autouse=True)
def private_files(tmp_path, monkeypatch):
    """No test sees the user's database or cache, nor the shipped records."""
    monkeypatch.setenv("TUNER_DB", str(tmp_path / "tuning.db"))
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TUNER_SHIPPED", "0")


@pytest.fixture
def db_path():
    return Path(os.environ["TUNER_DB"])


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return SHARED_DATA


class Tune:
    """Runs the real command in a new process."""

    command = (sys.executable, "-m", "tuner")

    def __call__(self, *words, code=0, **options):
        done = subprocess.run(
            [*self.command, *map(str, words)], capture_output=True, text=True, **options
        )
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    def json(self, *words, **options):
        return json.loads(self(*words, "--json", **options).stdout)

    def refusal(self, *words, code=2, **options):
        """The one line that the command fails with."""
        done = self(*words, code=code, **options)
        assert done.stdout == ""
        [line] = done.stderr.splitlines()
        return line


@pytest.fixture
def tune():
    return Tune()
