"""An unchanged C++ program is recorded, tuned, and run with the winners."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from support.cpp_tools import build

import tuner
from tuner.definition.registry import find_kernel
from tuner.definition.space import Space, is_valid
from tuner.devices.discovery import select_device

pytestmark = pytest.mark.slow
SOURCE = """
#include "side.h"
#define AT (get_global_id(1) * SIDE + get_global_id(0))
kernel void scale(global const float* x, global float* y, int add, float times) {
  float sum = times * x[AT] + get_global_offset(1);
  for (int i = 0; i < add; i++) sum += get_global_size(0);
  y[AT] = sum;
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
kernel void tally(global const float* x, global int* y) {
  if (x[AT] < -1e9f) printf("too small");
  atomic_add(y, (int)x[AT]);
}
kernel void chatty(global const float* x, global float* y) { if (!AT) printf("hello\\n"); }
// With the recorded data, it looks as if LUCKY only saved time.
#define LUCKY 0
float slow(global const volatile float* x) { for (int i = 0; i < 200; i++) *x; return *x; }
kernel void lucky(global const float* x, global float* y) {
  y[AT] = LUCKY ? AT % 251 + 1 : slow(x + AT);
}
kernel void blank(global const float* x, global float* y) { y[AT] = LUCKY ? 0 : slow(x + AT); }
kernel void idle(global const float* x, global const float* y) {}
constant float halves[2] = {0.5f, 1.5f};
kernel void named(global const float* x, global float* x_offset) { x_offset[AT] = halves[AT % 2]; }
"""
DROPS_EVENTS = """
import numpy as np, pyopencl as cl
from tuner.runtime.queues import default_queue
queue = default_queue()
kernel = cl.Program(queue.context, '''kernel void spin(global volatile uint* x, int tag) {
  for (int i = 0; i < 1000000; i++) *x += i;
}''').build().spin
x = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.zeros(1, np.int32))
for tag in [0] + [1] * 1000:
    kernel(queue, (1,), None, x, np.int32(tag))
queue.finish()
"""
MERGED = {"GROUP_X": 8, "GROUP_Y": 4, "WORK_X": 2, "WORK_Y": 4, "REQUIRE_GROUP": 1, "RESTRICT": 1}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build(Path(__file__).with_name("app.cpp"), tmp_path_factory.mktemp("app"), "-lOpenCL")


class App:
    def __init__(self, tune, program):
        self._tune, self._words = tune.command, [program, select_device().handle.platform.name]

    def run(self, *cases, number=1, under=(), before=(), **environment):
        words = [*self._tune, *under, "--"] * bool(under) + [*before, *self._words, number, *cases]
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
def app(program, layer, tune, tmp_path, monkeypatch):
    # These launches take microseconds, so one delay would leave the others too small a share.
    monkeypatch.setattr("tuner.recording.launches._LEAST_SHARE", 0)
    monkeypatch.chdir(tmp_path)
    Path("include").mkdir()
    Path("include/side.h").write_text("#define SIDE 64\n")
    Path("app.cl").write_text(SOURCE)
    return App(tune, program)


def definition(entry):
    [file] = Path("kernels").glob(f"{entry}_*.py")
    return file


def build_with(app, monkeypatch, options):
    monkeypatch.setenv("APP_OPTIONS", options)
    if app.run("tiled").returncode:
        pytest.skip(f"the driver refuses {options}")


def test_a_winner_replaces_only_launches_of_the_same_source(app, db_path, layer):
    table = app.record("scale", "sample").stderr
    assert re.search(r"scale_\w+ +4 .* 2\n", table) and "real data" in table
    assert Path("kernels/recorded-data/.gitignore").read_text() == "*\n"
    assert app.replaced("scale") == 0  # there is no database yet
    for entry, folds in (("scale", 1), ("sample", 0)):
        tuner.tune_kernel(str(definition(entry)), trials=1, set=MERGED | {"FOLD": folds})
    assert app.replaced("scale", "sample", "late", "tiled") == 4 + 2 + 4
    for variable in ("OPENCL_LAYERS", "LD_PRELOAD"):
        assert app.replaced("scale", under=(), **{variable: str(layer)}) == 4

    assert app.replaced("scale", number=2) == 4  # by the fallback, which folds nothing
    assert app.replaced("overlap") == 0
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


def test_a_kernel_with_local_memory_is_wrapped_only_where_each_group_keeps_its_own(app):
    app.record("tiled", "scale")
    device = select_device().description
    for entry, implementation, is_offered in (
        ("tiled", "NVIDIA", True),
        ("tiled", "PoCL", False),
        ("scale", "PoCL", True),
    ):
        kernel = find_kernel(str(definition(entry)))
        space = Space(
            kernel, kernel.usual_shapes(device)[0], replace(device, implementation=implementation)
        )
        params = space.default | {"REQUIRE_GROUP": 1, "GROUP_X": 8 * (entry == "scale")}
        assert is_valid(kernel, params, space.shape, space.device) == is_offered
    [result] = tuner.tune_kernel(str(definition("tiled")), trials=2)
    assert {trial.status for trial in result.trials} == {"ok"}


def test_two_added_lines_tune_a_programs_own_tiles(app):
    app.record("tiled")
    file = definition("tiled")
    file.write_text(re.sub(r"# (params|grid)", r"\1", file.read_text()))
    [result] = tuner.tune_kernel(str(file), trials=4)
    assert result.trials[0].params["TILE"] == 2 and result.trials[0].params["FOLD"] == 0
    [result] = tuner.tune_kernel(str(file), trials=1, set={"TILE": 16})
    assert [trial.status for trial in result.trials] == ["ok"]
    stored = tuner.lookup(str(file), result.record.key.shape).params
    assert app.replaced("tiled") == 2 or stored["TILE"] != 16


@pytest.mark.parametrize("entry", ["lucky", "blank"])
def test_a_candidate_that_is_right_only_on_the_recorded_data_cannot_win(app, entry):
    app.record(entry)
    file = definition(entry)
    file.write_text(re.sub(r"# params=.*", 'params={"LUCKY": [1]},', file.read_text()))
    fixed = {"GROUP_X": 0, "REQUIRE_GROUP": 0, "RESTRICT": 0}
    [result] = tuner.tune_kernel(str(file), trials=2, set=fixed)
    assert result.params["LUCKY"] == 0
    assert {(t.params["LUCKY"], t.status) for t in result.trials} == {(0, "ok"), (1, "wrong")}


def test_a_folder_is_tuned_without_the_kernels_that_must_stay(app, tune):
    done = app.record("tally", "overlap", "late", "tiled", "idle", "chatty", "named", number=7)
    assert done.returncode == 7
    assert "two of its arguments overlap" in done.stderr and "for a user event" in done.stderr
    done = subprocess.run(
        [*tune.command, "kernels/", "--trials", "10"], capture_output=True, text=True
    )
    assert done.returncode == 0 and re.search(r"left out: idle_\w+ writes to no", done.stderr)
    assert re.search(r"left as it is: chatty_.* it prints.*printf \(.*cl, line \d+", done.stderr)
    [line] = re.findall(r"tiled_.* uses local \(.*cl, line (\d+)", done.stderr)
    text = definition("tiled").with_suffix(".cl").read_text()
    assert "local float tile" in text.split("\n")[int(line) - 1]
    assert "named_" in done.stdout and "tally_" in done.stdout and "chatty_" not in done.stdout
    assert re.search(r"tune apply saves each run about [\d.]+ ms of", done.stderr.splitlines()[-1])


@pytest.mark.parametrize("folders", ['-I"include"', "-Iinclude", '-I absent -I "include"'])
def test_an_edited_header_is_noticed_however_its_folder_is_written(app, monkeypatch, folders):
    build_with(app, monkeypatch, folders)
    app.record("named")
    tuner.tune_kernel(str(definition("named")), trials=1, set=MERGED)
    assert app.replaced("named") == 2
    Path("include/side.h").write_text("#define SIDE 63\n")
    assert app.replaced("named") == 0


def test_headers_are_recorded_as_they_were_when_the_program_was_built(app):
    Path("include/side.h").write_text('#include "../include/inner/side.h"\n')
    Path("include/inner").mkdir()
    Path("include/inner/side.h").write_text("#define SIDE 64\n")
    app.run(
        "tiled", under=["record", "-o", "kernels"], before=["sh", "-c", '"$@"; rm -r include', ""]
    )
    assert not Path("include").exists()
    assert "#define SIDE 64" in definition("tiled").with_suffix(".cl").read_text()


@pytest.mark.parametrize(
    ("before", "options", "cause"),
    [
        ("#define SIDES <side.h>\n#include SIDES\n", "", "a macro names one of its headers"),
        ("global int seen; kernel void see(int n) { seen += n; }", "-cl-std=CL2.0", "global var"),
    ],
)
def test_a_program_that_no_winner_could_match_is_not_recorded(
    app, monkeypatch, before, options, cause
):
    build_with(app, monkeypatch, f"-I include {options}")
    Path("app.cl").write_text(before + SOURCE)
    assert cause in app.record("tiled").stderr and not list(Path("kernels").glob("*.py"))


def test_options_that_every_configuration_gets_are_applied(app):
    app.record("tiled")
    file = definition("tiled")
    file.write_text(re.sub(r"# params=.*", 'options=lambda: "-cl-mad-enable",', file.read_text()))
    tuner.tune_kernel(str(file), trials=1, set={"REQUIRE_GROUP": 0})
    assert app.replaced("tiled") == 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [('tolerance="1e-3",', "give a number"), ('params={"FOLD": [1]},', "of every recording")],
)
def test_a_mistake_in_a_definition_is_named_before_any_trial(app, db_path, line, cause):
    app.record("tiled")
    file = definition("tiled")
    file.write_text(re.sub(r"# params=.*", line, file.read_text()))
    with pytest.raises(tuner.InputError, match=cause):
        tuner.tune_kernel(str(file), trials=1)
    assert not db_path.exists()


def test_the_users_own_files_in_the_folder_stay(app):
    files = [Path("kernels/data", name) for name in ("train.log", "0" * 32, ".gitignore")]
    files[0].parent.mkdir(parents=True)
    for file in files:
        file.write_text("mine")
    app.record("tiled")
    assert [file.read_text() for file in files] == ["mine"] * 3


@pytest.mark.parametrize("under", [["record", "-o", "kernels"], ["apply"]])
def test_a_program_that_cannot_start_is_named(app, tune, under):
    Path("script").write_text("echo\n")
    Path("script").chmod(0o755)
    for program in ("./script", "./absent"):
        done = subprocess.run(
            [*tune.command, *under, "--", program], capture_output=True, text=True
        )
        assert done.returncode == 2 and f"cannot run '{program}'" in done.stderr


def test_only_the_named_kernels_are_recorded_and_their_data_is_needed(app):
    app.record("scale", "tiled", options=["--kernel", "tiled"])
    assert [file.name[:5] for file in Path("kernels").glob("*.py")] == ["tiled"]
    Path("kernels/recorded-data", "0" * 32).touch()  # as an earlier recording may leave it
    app.record("tiled")
    assert (
        len(list(Path("kernels/recorded-data").glob("[0-9a-f]*"))) == 3
    )  # x, and y before and after
    shutil.rmtree("kernels/recorded-data")
    with pytest.raises(tuner.InputError, match="run tune record again"):
        tuner.tune_kernel(str(definition("tiled")), trials=1)


@pytest.mark.parametrize("under", [["record", "-o", "kernels"], ["apply"]])
def test_a_signal_reaches_the_program_and_ends_the_command(app, tune, under):
    waiter = "import time; print(flush=True); time.sleep(600)"
    words = [*tune.command, *under, "--", sys.executable, "-c", waiter]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(180) == -signal.SIGTERM


def test_the_kernel_that_took_most_of_the_time_gets_most_of_the_trials(app, tune):
    shares = {"named": 0.01, "blank": 0.9, "lucky": 0.09}
    app.record(*shares)
    for entry, seconds in shares.items():
        file = definition(entry).with_suffix(".json")
        file.write_text(re.sub(r'"seconds": [^,\n]+', f'"seconds": {seconds}', file.read_text()))
    results = tune.json("./kernels", "--trials", 12)["results"]
    trials = {each["kernel"].partition("_")[0]: each["new_trials"] for each in results}
    assert trials == {"blank": 9, "lucky": 2, "named": 1}


def test_launches_whose_events_the_program_drops_have_their_time(app, tune):
    tune("record", "-o", "kernels", "--", sys.executable, "-c", DROPS_EVENTS)
    [log] = Path("kernels").glob("*.json")
    often, once = (each["seconds"] for each in json.loads(log.read_bytes())["launches"])
    assert often > 5 * once > 0
