import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest
from pyopencl.array import to_device
from support.builtin_records import LAYER, builtin_record, store_builtin
from support.stored_samples import KERNEL, make_record, store

import tuner
from tuner.definition.constraints import Constraints
from tuner.definition.registry import builtin_kernel
from tuner.formats.tables.shapes import by_settings, read_shapes
from tuner.runtime import binaries, queues
from tuner.runtime.misses import SETTING_COLUMNS
from tuner.runtime.operation import USUAL, Operation
from tuner.runtime.queues import default_queue, state_of
from tuner.store.file import count_change

MIRROR = Operation(KERNEL, ("x", "y"), lambda x: {"n": x.size})


@pytest.fixture
def builds(monkeypatch):
    """The options of each compilation from source."""
    seen, build = [], binaries.build_program
    monkeypatch.setattr(binaries, "build_program", lambda *a: seen.append(a[3]) or build(*a))
    return seen


def run_as_new_process(size=8):
    queues.built_program.cache_clear()
    x = np.arange(size, dtype=np.float32)
    result = MIRROR((x,), (), None, (cl.CommandQueue(default_queue().context), None, None, USUAL))
    np.testing.assert_array_equal(result, 2 * x[::-1])


@pytest.mark.device
def test_a_binary_is_reused_and_a_damaged_one_rebuilt(builds, tmp_path):
    run_as_new_process()
    run_as_new_process()
    assert len(builds) == 1
    [file] = (tmp_path / "cache" / "binaries").iterdir()
    whole = file.read_bytes()
    for count, damaged in enumerate([whole[:-9], whole[:99] + b"?!" + whole[101:], b""], 2):
        file.write_bytes(damaged)
        run_as_new_process()
        run_as_new_process()
        assert len(builds) == count


@pytest.mark.device
def test_the_cache_is_bounded_and_optional(builds, tmp_path, monkeypatch):
    run_as_new_process()
    [old] = (tmp_path / "cache" / "binaries").iterdir()
    os.utime(old, (0, 0))
    monkeypatch.setattr(binaries, "MAX_BYTES", old.stat().st_size * 3 // 2)
    run_as_new_process(9)
    [kept] = old.parent.iterdir()
    assert kept != old
    monkeypatch.setenv("TUNER_CACHE", str(kept))  # a file, so that nothing can be written in it
    run_as_new_process(9)
    assert len(builds) == 3


@pytest.mark.device
def test_misses_are_logged_once_as_a_shapes_file(tmp_path, monkeypatch, db_path):
    monkeypatch.setenv("TUNER_ON_MISS", f"log={tmp_path / 'log'}")
    store(db_path, make_record(0, tuner.devices.discovery.describe(default_queue().device), n=10))
    for size in (8, 9, 8, 10):
        run_as_new_process(size)
    entries = read_shapes(tmp_path / "log" / "mirror-fp32.csv", KERNEL)
    assert [entry.shape.n for entry in entries] == [8, 9]
    monkeypatch.setenv("TUNER_ON_MISS", f"log={db_path}")
    with pytest.warns(UserWarning, match="could not log mirror n=8"):
        run_as_new_process()


@pytest.mark.device
def test_a_log_from_before_the_kernel_gained_fields_keeps_its_columns(tmp_path, monkeypatch):
    monkeypatch.setenv("TUNER_ON_MISS", f"log={tmp_path}")
    (tmp_path / "mirror-fp32.csv").write_text("n\n7\n")
    run_as_new_process(8)
    assert (tmp_path / "mirror-fp32.csv").read_text() == "n\n7\n8\n"


@pytest.mark.slow
@pytest.mark.device
def test_tuning_the_log_helps_every_call_in_it(tune, tmp_path, monkeypatch):
    calls = [{}, {"cache": "cold"}, {"portable": True, "max_error": 1e-5}, {"precision": "tf32"}]

    def missed(folder):
        monkeypatch.setenv("TUNER_ON_MISS", f"log={folder}")
        queue, a = cl.CommandQueue(default_queue().context), np.ones((8, 8), np.float32)
        for settings in calls:
            tuner.ops.gemm(a, a, queue=queue, **settings)
        return list(folder.glob("*.csv"))

    with pytest.warns(UserWarning, match="no record shows"):
        logs = missed(tmp_path / "first")
    results = [tune.json("gemm", "--shapes", log, "--trials", 1)["results"] for log in logs]
    assert sum(map(len, results)) == len(calls)
    count_change()
    assert not missed(tmp_path / "second")


def test_a_rows_settings_hold_unless_an_option_is_given(tmp_path):
    gemm, file = builtin_kernel("gemm"), tmp_path / "log.csv"
    file.write_text(
        "m;n;k;precision;cache;portable;max_error;objective\n"
        "8;8;8;;;;;\n8;8;8;fp16;Cold;TRUE;1,0E-03;energy\n8;8;8;fp32;warm;0;;time\n"
    )
    assert list(by_settings(read_shapes(file, gemm), Constraints())) == [
        ("fp32", Constraints()),
        ("fp16", Constraints(True, 1e-3, "cold", "energy")),
        ("fp32", Constraints(cache="warm")),
    ]
    groups = by_settings(read_shapes(file, gemm, "bf16"), Constraints(cache="warm"))
    assert {settings: list(shapes.values()) for settings, shapes in groups.items()} == {
        ("bf16", Constraints(cache="warm")): [2.0],
        ("bf16", Constraints(True, 1e-3, "warm", "energy")): [1.0],
    }
    for column in SETTING_COLUMNS:
        file.write_text(f"m,n,k,{column}\n8,8,8,soon\n")
        with pytest.raises(tuner.InputError, match=r"line 2: .*soon"):
            read_shapes(file, gemm)


@pytest.mark.slow
@pytest.mark.device
def test_a_miss_is_tuned_when_asked(tmp_path, monkeypatch):
    (tmp_path / "typer.py").write_text("raise SystemExit('a file of the current folder ran')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [each for each in sys.path if each])
    a = np.ones((8, 8), np.float32)
    tuner.on_miss("tune=1s")
    try:
        np.testing.assert_array_equal(tuner.ops.gemm(a, a), 8 * a)
    finally:
        tuner.on_miss(None)
    assert tuner.lookup("gemm", "m=8,n=8,k=8").match == "exact"


@pytest.mark.parametrize("setting", ["yes", "tune=0", "tune=soon", "log", "log=", True])
def test_an_unknown_miss_setting_is_refused(setting):
    with pytest.raises(tuner.InputError, match="log=FOLDER"):
        tuner.on_miss(setting)


@pytest.mark.device
def test_calls_share_equal_images():
    queue = cl.CommandQueue(default_queue().context)
    if not queue.device.image_support:
        pytest.skip("the device has no images")
    a = to_device(queue, np.ones((16, 16), np.float32))
    first = tuner.ops.gemm_image(a, a)
    second = tuner.ops.gemm_image(first, a, out=cl.array.empty_like(a))
    assert (first.get() == 16).all() and (second.get() == 256).all()
    one, other = state_of(queue).calls.values()
    assert one.images and all(one.owned[name] is other.owned[name] for name in one.images)


def test_show_explains_a_lookup(tune, db_path):
    store_builtin(db_path, builtin_record("convgemm", LAYER))
    words = "show", "--shape", "n=8,c=64,h=56,w=56,k=64,r=1,s=1", "--device", "rocket"
    text = tune(*words, "--explain").stdout
    assert ": nearest" in text and "took n=32,c=512" in text and "adapted to this case" in text
    [answer] = tune.json(*words, "convgemm")["results"]
    assert (answer["match"], answer["record"]["shape"]) == ("nearest", LAYER)
    assert "name the kernel" in tune.refusal("show", "--shape", "q=1", "--device", "rocket")


@pytest.mark.slow
@pytest.mark.device
def test_processes_fill_one_cache_at_once(tmp_path):
    script = "import numpy, tuner; a = numpy.ones((8, 8), 'f'); print(tuner.ops.gemm(a, a).sum())"
    command = [sys.executable, "-W", "error::UserWarning", "-c", script]
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(subprocess.check_output, [command] * 5)) == {b"512.0\n"}
    files = list((tmp_path / "cache" / "binaries").iterdir())
    assert files and all(binaries._read(file) for file in files)


@pytest.mark.device
def test_device_arrays_of_any_rank_keep_their_shape():
    x, slope = np.arange(-12, 12, dtype=np.float32).reshape(2, 3, 4), np.float32([1, 2, 3])
    on_x, on_slope = (to_device(default_queue(), each) for each in (x, slope))
    np.testing.assert_array_equal(tuner.ops.binary(on_x, on_x).get(), 2 * x)
    expected = np.where(x < 0, x * slope[:, None], x)
    np.testing.assert_array_equal(tuner.ops.prelu(on_x, on_slope).get(), expected)
