"""An unchanged C++ program is recorded, tuned, and run with the winners."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from cpp_tools import build

import tuner
from tuner.devices.discovery import select_device
from tuner.recording.layer import layer_library

pytestmark = pytest.mark.slow
SOURCE = """
#include "side.h"
#define AT (get_global_id(1) * SIDE + get_global_id(0))
kernel void scale(global const float* x, global float* y, int add, float times) {
  y[AT] = times * x[AT] + add + get_global_size(0) + get_global_offset(1);
}
kernel void sample(read_only image3d_t image, sampler_t wrap, global float* y) {
  const float4 place = (float4)(get_global_id(0) / 16.f, get_global_id(1) / 8.f, .7f, 0);
  y[AT] = read_imagef(image, wrap, place).y;
}
kernel void tiled(global const float* x, global float* y) {
  local float tile[TILE][TILE];
  tile[get_local_id(1)][get_local_id(0)] = x[AT];
  barrier(CLK_LOCAL_MEM_FENCE);
  y[(get_group_id(0) * TILE + get_local_id(1)) * SIDE + get_group_id(1) * TILE + get_local_id(0)] =
      tile[get_local_id(0)][get_local_id(1)];
}
kernel void tally(global const float* x, global int* y) { atomic_add(y, (int)x[AT]); }
// With the recorded data, it looks as if LUCKY made no difference.
#define LUCKY 0
kernel void lucky(global const float* x, global float* y) { y[AT] = LUCKY ? AT % 251 + 1 : x[AT]; }
"""
MERGED = {"GROUP_X": 8, "GROUP_Y": 4, "WORK_X": 2, "WORK_Y": 4, "REQUIRE_GROUP": 1, "RESTRICT": 1}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("app")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TUNER_CACHE", str(folder))
        return build(Path(__file__).with_name("app.cpp"), folder, "-lOpenCL"), layer_library()


class App:
    def __init__(self, tune, program):
        self._tune, self._words = tune.command, [program, select_device().handle.platform.name]

    def run(self, *cases, number=1, under=(), **environment):
        words = [*self._tune, *under, "--"] * bool(under) + [*self._words, number, *cases]
        options = {"capture_output": True, "text": True, "env": os.environ | environment}
        return subprocess.run(list(map(str, words)), timeout=120, **options)

    def record(self, *cases, options=(), number=1):
        done = self.run(*cases, number=number, under=["record", "-o", "kernels", *options])
        plain = self.run(*cases, number=number)
        assert (done.returncode, done.stdout) == (plain.returncode, plain.stdout), done.stderr
        return done

    def replaced(self, *cases, number=1, under=("apply",), **environment):
        done = self.run(*cases, number=number, under=under, **environment)
        assert (done.returncode, done.stdout) == (0, self.run(*cases, number=number).stdout)
        return int(re.search(r"tune: replaced (\d+) of", done.stderr)[1])


@pytest.fixture
def app(built, tune, tmp_path, monkeypatch):
    program, layer = built
    monkeypatch.chdir(tmp_path)
    shutil.copytree(layer.parent, Path(os.environ["TUNER_CACHE"], "layer"))
    Path("include").mkdir()
    Path("include/side.h").write_text("#define SIDE 64\n")
    Path("app.cl").write_text(SOURCE)
    return App(tune, program)


def definition(entry):
    [file] = Path("kernels").glob(f"{entry}_*.py")
    return file


def test_a_winner_replaces_just_the_launches_that_it_was_verified_on(app, db_path, built):
    table = app.record("scale", "sample").stderr
    assert re.search(r"scale_\w+ +4 .* 2\n", table) and "real data" in table
    assert Path("kernels/data/.gitignore").read_text() == "*\n"
    assert app.replaced("scale") == 0  # there is no database yet
    for entry, folds in (("scale", 1), ("sample", 0)):
        tuner.tune_kernel(str(definition(entry)), trials=1, set=MERGED | {"FOLD": folds})
    assert app.replaced("scale", "sample", "late", "tiled") == 4 + 2 + 4
    for variable in ("OPENCL_LAYERS", "LD_PRELOAD"):
        assert app.replaced("scale", under=(), **{variable: str(built[1])}) == 4

    assert app.replaced("scale", number=2) == app.replaced("overlap") == 0
    Path("include/side.h").write_text("#define SIDE 63\n")
    assert app.replaced("scale") == 0
    Path("include/side.h").write_text("#define SIDE 64\n")
    db_path.write_bytes(db_path.read_bytes()[:9000])
    assert app.replaced("scale") == 0


def test_only_buffers_that_no_other_argument_shares_are_restricted(app):
    app.record("scale")
    results = tuner.tune_kernel(str(definition("scale")), trials=1, set={"RESTRICT": 1})
    counts = [each.record.plan.steps[0].source.count(" restrict tuned_") for each in results]
    assert sorted(counts) == [0, 2]  # the second launch works in place


def test_two_added_lines_tune_a_programs_own_tiles(app):
    app.record("tiled")
    file = definition("tiled")
    file.write_text(re.sub(r"# (params|grid)", r"\1", file.read_text()))
    [result] = tuner.tune_kernel(str(file), trials=4)
    assert result.trials[0].params["TILE"] == 2 and result.trials[0].params["FOLD"] == 0
    [result] = tuner.tune_kernel(str(file), trials=1, set={"TILE": 16})
    assert [trial.status for trial in result.trials] == ["ok"]
    assert app.replaced("tiled") == 2 * (
        tuner.lookup(str(file), result.record.key.shape).params["TILE"] != 2
    )


def test_a_candidate_that_is_right_only_on_the_recorded_data_cannot_win(app):
    app.record("lucky")
    file = definition("lucky")
    file.write_text(re.sub(r"# params=.*", 'params={"LUCKY": [1]},', file.read_text()))
    fixed = {"GROUP_X": 0, "REQUIRE_GROUP": 0, "RESTRICT": 0}
    [result] = tuner.tune_kernel(str(file), trials=2, set=fixed)
    assert result.params["LUCKY"] == 0
    assert {(t.params["LUCKY"], t.status) for t in result.trials} <= {(0, "ok"), (1, "wrong")}


def test_a_folder_is_tuned_without_the_kernels_that_must_stay(app, tune):
    done = app.record("tally", "overlap", "late", "tiled", number=7)
    assert done.returncode == 7
    assert "sub-buffers that overlap" in done.stderr and "a user event was open" in done.stderr
    done = subprocess.run(
        [*tune.command, "kernels/", "--trials", "6"], capture_output=True, text=True
    )
    assert done.returncode == 0 and re.search(r"left out: tally_\w+ has nothing", done.stderr)
    assert "tiled_" in done.stdout and "tally_" not in done.stdout


def test_only_the_named_kernels_are_recorded_and_their_data_is_needed(app):
    app.record("scale", "tiled", options=["--kernel", "tiled"])
    assert [file.name[:5] for file in Path("kernels").glob("*.py")] == ["tiled"]
    Path("kernels/data", "0" * 32).touch()  # as an earlier recording may leave it
    app.record("tiled")
    assert len(list(Path("kernels/data").glob("[0-9a-f]*"))) == 3  # x, and y before and after
    shutil.rmtree("kernels/data")
    with pytest.raises(tuner.InputError, match="run tune record again"):
        tuner.tune_kernel(str(definition("tiled")), trials=1)


@pytest.mark.parametrize("under", [["record", "-o", "kernels"], ["apply"]])
def test_a_signal_reaches_the_program_and_ends_the_command(app, tune, under):
    waiter = "import time; print(flush=True); time.sleep(60)"
    words = [*tune.command, *under, "--", sys.executable, "-c", waiter]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(30) == -signal.SIGTERM
