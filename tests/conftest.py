import os
import shutil
import signal
from pathlib import Path

import controlled_workers
import hypothesis
import pytest
from support import ROOT
from support.command import Tune
from support.cpp_tools import WORKER_WARNINGS, need

import tuner  # noqa: F401 - makes the CPU runtime visible before any test asks for a device

SHARED_DATA = ROOT.parent / "shared" / "data"

controlled_workers.install()
# By default, Hypothesis draws new examples in each run, and fails those that take too long.
hypothesis.settings.register_profile(
    "steady",
    derandomize=True,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("steady")


def pytest_configure():
    # A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The tests start thousands of processes, which should share the work of starting.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    paths = [str(Path(controlled_workers.__file__).parent), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    os.environ["TESTS_SCRIPTED_CLOCK"] = "1"


@pytest.fixture(scope="session", autouse=True)
def session_folder(tmp_path_factory):
    """It is shared by all of the session's processes, and holds what they have compiled."""
    own = tmp_path_factory.getbasetemp()
    folder = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    (folder / "builds").mkdir(exist_ok=True)
    os.environ["TESTS_BUILDS"] = str(folder / "builds")
    return folder


@pytest.fixture(autouse=True)
def real_clock_if_marked(request, monkeypatch):
    if request.node.get_closest_marker("real_clock"):
        monkeypatch.delenv("TESTS_SCRIPTED_CLOCK")


@pytest.fixture
def hold(tmp_path, monkeypatch):
    """After `hold(n)`, a new tuner process tries n candidates and waits. After `hold(text)`, it
    waits at the first plan that has the text. `hold(None)` frees it."""
    file = tmp_path / "hold"
    monkeypatch.setenv("TESTS_HOLD", str(file))
    return lambda stop: file.unlink() if stop is None else file.write_text(str(stop))


@pytest.fixture
def limit_only(monkeypatch):
    """After `limit_only("-DP=2")`, no other candidate misses a time limit, however short it is."""
    return lambda text: monkeypatch.setenv("TESTS_LIMITED", text)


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


@pytest.fixture(scope="module")
def backend():
    from tuner.devices.discovery import select_device
    from tuner.measure.opencl import OpenCLBackend

    device = select_device()
    with OpenCLBackend(device.description, device.twin) as opened:
        yield opened


@pytest.fixture
def queue():
    """A new one, in the context that `tuner.ops` uses."""
    import pyopencl as cl

    from tuner.runtime.queues import default_queue

    return cl.CommandQueue(default_queue().context)


@pytest.fixture(scope="session")
def native(session_folder, tmp_path_factory):
    """The native worker. Each process has its own copy, so a test can tell its workers by path."""
    from tuner.measure.remote import build_worker

    need("cmake")
    need("g++")
    if not (program := session_folder / "tune-worker").exists():
        build_worker(program, None, [WORKER_WARNINGS])
    return str(shutil.copy(program, tmp_path_factory.mktemp("worker")))


@pytest.fixture
def layer(session_folder, private_files, monkeypatch):
    """The library of `tune record` and `tune apply`, built once and put into this test's cache."""
    from tuner.recording.layer import layer_library

    need("c++")
    with monkeypatch.context() as patch:
        patch.setenv("TUNER_CACHE", str(session_folder))
        library = layer_library()
    shutil.copytree(library.parent, Path(os.environ["TUNER_CACHE"], library.parent.name))
    return library
