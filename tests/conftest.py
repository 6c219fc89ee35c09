import os
from pathlib import Path

import pytest
from support.command import Tune

import tuner  # noqa: F401 - makes the CPU runtime visible before any test asks for a device

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_configure():
    """The tests start thousands of processes, which should share the work of starting."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def private_files(tmp_path, monkeypatch):
    """No test sees the user's database or cache, nor the shipped records."""
    monkeypatch.setenv("TUNER_DB", str(tmp_path / "tuning.db"))
    monkeypatch.setenv("TUNER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("TUNER_SHIPPED", "0")


@pytest.fixture
def db_path():
    return Path(os.environ["TUNER_DB"])


@pytest.fixture
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are not beside the checkout")
    return SHARED_DATA


@pytest.fixture
def tune():
    return Tune()
