import shlex
import struct
import subprocess
import time
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest
from support import planted
from support.cpp_tools import WORKER_WARNINGS, need
from support.planted import NULL_WRITE, SPIN, source
from support.waiting import query, wait_for

from tuner import NoDeviceError
from tuner.definition.problem import make_problem
from tuner.definition.space import Space
from tuner.measure import clock, remote
from tuner.measure.backend import CandidateError
from tuner.measure.process import PYTHON_WORKER, SilenceError
from tuner.measure.protocol import write_frame
from tuner.measure.remote import RemoteBackend, select_target
from tuner.measure.workers import Limits

pytestmark = pytest.mark.slow


def frame(text):
    return b"OCLT" + struct.pack("<I", len(text)) + text


BAD_FRAMES = {
    "truncated": (frame(b'{"blobs": [9]}') + b"abc", "in the middle of a frame"),
    "long header": (b"OCLT\xff\xff\xff\xff", "over the size limit"),
    "long blob": (frame(b'{"blobs": [99999999999999]}'), "over the size limit"),
    "malformed": (frame(b"[1"), "malformed"),
    "a greeting": (b"Welcome to the board\n", "not a frame"),
}


def statuses(db_path):
    return [status for (status,) in query(db_path, "select status from trials order by params")]


def test_both_workers_describe_the_devices_as_the_tuner_does(tune, native):
    here = tune.json("devices")
    assert tune.json("devices", "--via", native) == here
    assert tune.json("devices", "--via", shlex.join(PYTHON_WORKER)) == here


def test_tuning_verifying_and_checking_over_ssh(tune, native, ssh, tmp_path, db_path):
    faults = (
        f'if (i == 0) printf("OCLT noise\\n");\n#elif P == 5\n{NULL_WRITE}\n#elif P == 6\n{SPIN}'
    )
    text = source(faults, delay="P == 3 ? 0 : 15000")
    file, via = planted.definition_file(tmp_path, text, (1, 2, 3, 5, 6)), f"{ssh} {native}"
    [result] = tune.json(file, "--via", via, "--trials", 5, "--timeout", "3s")["results"]
    assert result["params"] == {"P": 3}
    assert statuses(db_path) == ["ok", "ok", "ok", "crash", "timeout"]
    assert tune.json("verify", file, "--via", via, "--set", "P=3", "--trials", 1)["failed"] == 0
    tune("baseline", "-o", tmp_path / "baseline.json")
    assert len(tune.json("check", tmp_path / "baseline.json", "--via", via)["results"]) == 1
    wait_for(lambda: native not in [p.info["exe"] for p in psutil.process_iter(["exe"])])


def test_a_link_that_is_cut_again_and_again_blames_no_one(tune, native, tmp_path, db_path, hold):
    down, refused, script = (tmp_path / name for name in ("down", "refused", "link.sh"))
    script.write_text(f"test -e {down} && touch {refused} && exit 255\nexec {native}\n")
    file = planted.definition_file(tmp_path, source(), range(3, 15))
    words = [*tune.command, file, "--trials", "12", "--via", f"sh {script}"]
    hold(2)
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as process:
        for done, next_stop in ((2, 6), (6, None)):
            wait_for(lambda n=done: len(statuses(db_path)) >= n)
            refused.unlink(missing_ok=True)
            down.touch()
            workers = psutil.Process(process.pid).children()
            for worker in workers:
                worker.kill()
            hold(next_stop)
            wait_for(refused.exists)
            assert workers and process.poll() is None
            down.unlink()
    assert process.returncode == 0
    assert statuses(db_path) == ["ok"] * 12


def test_a_link_that_stays_down_stops_the_run(monkeypatch):
    monkeypatch.setattr(remote, "_RECONNECT_SECONDS", 0)
    with (
        closing(remote.RemoteWorker(["false"])) as down,
        pytest.raises(NoDeviceError, match="lost the link"),
    ):
        down.request({"op": "version"}, limit=1, doing="start-up")


@pytest.mark.parametrize("ending", ["its limit", "the end of input"])
@pytest.mark.parametrize("worker", ["native", "python"])
def test_the_far_side_ends_an_endless_kernel_by_itself(native, worker, ending):
    target = select_target(None, native if worker == "native" else shlex.join(PYTHON_WORKER))
    kernel = planted.kernel(source(SPIN))
    space = Space(kernel, kernel.shape({}), target.description)
    endless = space.plan({"P": 2})
    with RemoteBackend(target, Limits(run=2, build=60)) as backend:
        bench = backend.open(make_problem(kernel, space.shape, 0), space.plan({"P": 1}))
        bench.check(space.plan({"P": 1}))
        backend._load(backend._worker, endless)
        process = backend._worker._process
        if ending == "its limit":
            with pytest.raises(CandidateError, match="limit of 2 s") as caught:
                bench.check(endless)
            assert not isinstance(caught.value, SilenceError)
        else:
            request = {"op": "check", "problem": bench._number, "plan": endless.hash, "read": []}
            write_frame(process.stdin, request)
            time.sleep(0.5)
            assert process.poll() is None
            process.stdin.close()
            assert process.wait(50) == 0


@pytest.mark.parametrize("fault", BAD_FRAMES)
def test_either_side_names_a_bad_frame(tune, native, tmp_path, fault):
    data, cause = BAD_FRAMES[fault]
    (tmp_path / "frame").write_bytes(data)
    assert cause in tune.refusal("devices", "--via", f"cat {tmp_path}/frame", code=3, timeout=50)
    done = subprocess.run([native], input=data, capture_output=True, timeout=50)
    [line] = done.stderr.decode().splitlines()
    assert (done.returncode, done.stdout) == (2, b"") and cause in line


@pytest.mark.parametrize(
    ("via", "code", "cause"),
    [
        ("cat", 3, "not a worker's"),
        ("sh -c 'sleep 60 &'", 3, "limit of 10 s"),
        ("sh -c 'echo no route >&2; exit 255'", 3, "no route"),
        ("./absent", 2, "cannot run"),
        ("ssh 'board", 2, "no closing quotation"),
        (" ", 2, "empty"),
    ],
)
def test_a_command_that_is_no_worker(tune, db_path, via, code, cause):
    assert cause in tune.refusal("gemm", "--via", via, code=code, timeout=50)
    assert not db_path.exists()


def test_another_version_and_a_missing_driver(tune, native, tmp_path):
    (tmp_path / "frame").write_bytes(frame(b'{"version": 99, "blobs": []}'))
    assert "version 99" in tune.refusal("gemm", "--via", f"cat {tmp_path}/frame", timeout=50)
    via = f"env TUNER_OPENCL={tmp_path}/absent.so {native}"
    assert "no OpenCL library" in tune.refusal("devices", "--via", via, code=3, timeout=50)


@pytest.mark.parametrize("worker", ["native", "python"])
def test_a_long_launch_is_rejected(tune, native, tmp_path, db_path, worker):
    # Only a real launch can show that the native worker reads its clock, so that one is long.
    is_native = worker == "native"
    file = planted.definition_file(
        tmp_path, source(delay=f"P == 6 ? {is_native * 20_000_000} : 0"), (1, 6)
    )
    via = ("--via", native) if is_native else planted.via("Scripted")
    tune(file, "--trials", 2, "--max-launch-ms", 300, *via)
    assert statuses(db_path) == ["ok", "timeout"]
    assert "limit of 300 ms" in str(query(db_path, "select message from trials"))


def test_a_throttled_reading_is_taken_again_after_a_pause(monkeypatch):
    pauses, times = [], iter([1, 1.1, 2, 2, 1, 3, 3, 3, 3, 3.1])
    monkeypatch.setattr(clock.time, "sleep", pauses.append)
    monitor = clock.ThrottleMonitor(7)
    kept = [monitor.read(["plan"], lambda: [(next(times), 9)])[0][0] for _ in range(5)]
    assert (kept, pauses) == ([1, 1.1, 1, 3, 3.1], [7] * 5)


def test_cooldown_reaches_the_device(monkeypatch):
    pauses = []
    monkeypatch.setattr(clock, "time", SimpleNamespace(sleep=pauses.append))
    kernel = planted.kernel(source(delay="0"), (1, 3))
    planted.tune_kernel(kernel, worker=["Throttled"], cooldown=7)
    assert 7 in pauses


@pytest.mark.parametrize(
    ("system", "compiler", "program", "mark"),
    [
        ("Linux", "aarch64-linux-gnu-g++", "tune-worker", b"\xb7\x00\x01\x00"),
        ("Windows", "x86_64-w64-mingw32-g++-posix", "tune-worker.exe", b"PE\0\0\x64\x86"),
    ],
)
def test_cross_compiling(tune, tmp_path, system, compiler, program, mark):
    need("cmake")
    need(compiler)
    toolchain = tmp_path / "toolchain.cmake"
    toolchain.write_text(f"set(CMAKE_SYSTEM_NAME {system})\nset(CMAKE_CXX_COMPILER {compiler})\n")
    tune("build-worker", "--toolchain", toolchain, "-D", WORKER_WARNINGS, cwd=tmp_path)
    assert mark in (tmp_path / program).read_bytes()[:256]  # the header's machine field
