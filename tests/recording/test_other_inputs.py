"""A pyopencl program is recorded at some inputs, and run with its winners at others."""

import json
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import tuner
from tuner.definition.registry import find_kernel
from tuner.definition.space import Space
from tuner.devices.discovery import select_device
from tuner.locations import database_path
from tuner.recording import parameters
from tuner.store.database import Database

pytestmark = pytest.mark.slow
START = """
import hashlib, os, sys, time, warnings
import numpy as np, pyopencl as cl
from tuner.runtime.queues import default_queue
warnings.simplefilter("ignore")
queue = default_queue()
context, (n, taps, steps) = queue.context, map(int, sys.argv[1:])
def buffer(count):
    data = np.random.default_rng(n).random(count, "f")
    return cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=data)
x, y = buffer(4 * n), buffer(n)
"""
END = """
cl.enqueue_copy(queue, host := np.empty(n, "f"), y)
print(hashlib.sha256(host).hexdigest())
"""
SOURCE = """
typedef float real;
typedef int count_t;
#define HALO 64
#define GROUP 4
kernel void smear(global const real (*x)[4], global real* y, count_t n, count_t taps, int step,
                  real gain) {
  const int i = get_global_id(0);
  for (int k = 0; k < min(taps, HALO); k++) y[i] += gain * x[(i + k + step) % n][k & 3];
}
"""
LAUNCH = """
for step in range(steps):
    gain = np.float32(os.environ.get("GAIN", 1))
    kernel(queue, (n,), (4,), x, y, *np.int32([n, taps, step]), gain)
    time.sleep(float(os.environ.get("PAUSE", 0)))
"""
PLAIN = f'kernel = cl.Program(context, """{SOURCE}""").build(os.environ.get("OPTIONS", "")).smear'
RELOADED = f"""
if not os.path.exists("cached"):
    built = cl.Program(context, '''{SOURCE}''')
    built.int_ptr
    open("cached", "wb").write(built.build().binaries[0])
kernel = cl.Program(context, [queue.device], [open("cached", "rb").read()]).build().smear
"""
LINKED = f"""
header = cl.Program(context, "float twice(float v);")
source = '#include <twice.h>\\n' + '''{SOURCE}'''.replace("gain * x", "twice(gain) * x")
texts = {{source: [], "float twice(float v) {{ return BY * v; }}": ["-DBY=2"]}}
parts = [cl.Program(context, text).compile(options, headers=[("twice.h", header)])
         for text, options in texts.items()]
kernel = cl.link_program(context, parts).smear
"""
IMAGES = """
kernel = cl.Program(context, '''kernel void look(read_only image1d_buffer_t wide,
    read_only image1d_t line, read_only image2d_array_t layers,
    global const float* x, global float* y) {
  const int i = get_global_id(0);
  y[i] = read_imagef(wide, i).z + read_imagef(line, i % 8).x + x[i]
       + read_imagef(layers, (int4)(i % 2, i % 3, i % 4, 0)).w;
}''').build().look
form, flags = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT), cl.mem_flags
def image(*shape, **more):
    data = np.random.default_rng(1).random(96, "f")
    return cl.create_image(context, flags.COPY_HOST_PTR, form, shape, hostbuf=data, **more)
wide = cl.create_image(context, flags.READ_WRITE, form, (n,), buffer=x)
line, layers = image(8), image(2, 3, 4, is_array=True)
kernel(queue, (n,), None, wide, line, layers, x, y)
"""
REGROUPED = {"GROUP_X": 16, "RESTRICT": 1}


class Program:
    def __init__(self, tune):
        self._tune = tune.command
        self.write(PLAIN + LAUNCH)

    def write(self, middle):
        Path("app.py").write_text(START + middle + END)

    def run(self, under, n=1000, taps=8, steps=2, code=0, **environment):
        words = [*self._tune, *under, "--"] * bool(under) + [sys.executable, "app.py"]
        words += map(str, (n, taps, steps))
        done = subprocess.run(words, capture_output=True, text=True, env=os.environ | environment)
        assert done.returncode == code, done.stderr
        return done

    def record(self, **inputs):
        return self.run(["record", "-o", "launches"], **inputs).stderr

    def applied(self, **inputs):
        """How many launches were replaced, and what the layer said. The output must not change."""
        done = self.run(["apply"], **inputs)
        assert done.stdout == self.run([], **inputs).stdout
        return int(re.search(r"replaced (\d+)", done.stderr)[1]), done.stderr

    @property
    def file(self):
        [file] = Path("launches").glob("*.py")
        return file

    @property
    def saved(self):
        return json.loads(self.file.with_suffix(".json").read_bytes())

    def add(self, arguments):
        self.file.write_text(self.file.read_text().replace("# tolerance=1e-5,", arguments))

    def tune(self, **values):
        return tuner.tune_kernel(str(self.file), trials=1, set=values)


@pytest.fixture
def program(layer, tune, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "programs"))
    monkeypatch.delenv("PYOPENCL_NO_CACHE", raising=False)
    return Program(tune)


def store_again(result, file, **changes):
    """As if the winner had raced the program's own launch, with these times and terms."""
    record, terms = result.record, changes.pop("terms", {})
    plan = record.plan.with_meta({"recorded": record.plan.meta["recorded"] | terms})
    with Database(database_path()) as database:
        store = database.trial_store(record.key, find_kernel(str(file)).fields, str(file.resolve()))
        assert store.save(replace(record, plan=plan, **changes), store.record())


def test_a_folded_winner_falls_back_for_other_sizes_and_integers(program, tune):
    program.run([])  # pyopencl's cache is older than the recording
    program.record(steps=20)
    assert '"HALO": [32, 64, 128]' in program.file.read_text()
    [result] = program.tune(FOLD=1, **REGROUPED)
    folded = [
        [each["index"] for each in own.record.plan.meta["recorded"]["folded"]]
        for own in (result, *result.fallbacks)
    ]
    assert folded == [[2, 3], [3], []]  # n and taps, but never the step
    for inputs in ({}, {"n": 700}, {"n": 2900, "taps": 3, "GAIN": "nan"}):
        assert program.applied(steps=30, **inputs)[0] == 30
    count, said = program.applied(n=100)
    assert count == 0 and "2 passed through, as no tuned launch has a similar size" in said
    exported = subprocess.run([*tune.command, "export"], capture_output=True, text=True)
    assert "values of the recorded program's arguments" in exported.stderr


def test_a_second_run_adds_its_launches_and_shows_which_integers_change(program, tune):
    program.record()
    program.tune(FOLD=1, **REGROUPED)
    program.record(n=8000)
    assert sorted({each["size"][0] for each in program.saved["launches"]}) == [1000, 8000]
    stale = {str(e["shape"].get("general")) for e in tune.json("show")["results"] if e["stale"]}
    assert stale == {"None"} and program.applied()[0] == 2  # by the fallback
    results = program.tune(FOLD=1, **REGROUPED)
    assert [len(each.record.plan.meta["recorded"]["folded"]) for each in results] == [1, 1]
    assert program.applied(n=2000)[0] == program.applied(n=12000)[0] == 2


def test_values_that_are_not_compiled_in_stay_out_of_an_export(program, tune):
    program.record(taps=0x1234567)
    program.tune(FOLD=0, **REGROUPED)
    exported = subprocess.run([*tune.command, "export"], capture_output=True, text=True)
    text = json.dumps(json.loads(exported.stdout))
    assert not exported.stderr and "tuned_launch" in text
    assert not re.search(f"{0x1234567}|67452301|103, 69, 35", text)


def test_a_users_parameter_serves_only_the_recorded_values_unless_it_says_so(program):
    program.record(steps=1)
    program.add('params={"HALO": [8]},')
    program.tune(HALO=8)
    assert program.applied(steps=1)[0] == 1
    for inputs in ({"taps": 20}, {"GAIN": "2"}, {"n": 1200}):
        assert program.applied(steps=1, **inputs)[0] == 0


def test_with_any_shape_a_grid_follows_the_size(program):
    program.record()
    grid = "grid=lambda p, s: ((s.x,), (p.GROUP if s.x % 8 == 0 else 4,))"
    program.add(f'params={{"GROUP": [8]}}, {grid}, any_shape=True,')
    program.tune(GROUP=8)
    assert (program.applied(n=1208, taps=3)[0], program.applied(n=1204)[0]) == (2, 0)


def test_a_winner_stops_when_its_definition_is_edited_until_it_is_tuned_again(program, tune):
    program.record()
    program.tune(**REGROUPED)
    program.add("tolerance=1e-3,")
    assert all(each["stale"] for each in tune.json("show")["results"])
    assert "2 passed through, as the winner is stale" in program.applied()[1]
    program.tune(**REGROUPED)
    assert program.applied()[0] == 2


def test_a_new_automatic_parameter_makes_no_winner_stale(program, monkeypatch):
    program.record()
    [result] = program.tune(**REGROUPED)
    row = parameters.AUTOMATIC[-1]._replace(name="NEW", values=(0, 1), is_offered=lambda *_: True)
    monkeypatch.setattr(parameters, "AUTOMATIC", [*parameters.AUTOMATIC, row])
    assert tuner.lookup(str(program.file), result.record.key.shape).match == "exact"
    [again] = program.tune(**REGROUPED)
    assert again.new_trials == 0 and "NEW" not in again.params


def test_under_fast_math_only_a_tolerance_allows_what_can_change_rounding(program):
    program.record(OPTIONS="-cl-fast-relaxed-math")
    device, varied = select_device().description, []
    for _ in range(2):
        kernel = find_kernel(str(program.file))
        [grid] = Space(kernel, kernel.usual_shapes(device)[0], device).grids
        varied.append({name for name, size in zip(grid.names, grid.sizes, strict=True) if size > 1})
        program.add("tolerance=1e-5,")
    assert varied[1] - varied[0] == {"FOLD", "RESTRICT", "WORK_X", "INTERLEAVE", "UNROLL"}


def test_a_winner_is_loaded_only_if_the_run_repays_it(program):
    program.record()
    [result] = program.tune(FOLD=0, **REGROUPED)
    times = {"time_ms": 1.0, "default_time_ms": 1.5, "terms": {"is_forced": False, "load_ms": 2}}
    store_again(result, program.file, **times)
    assert "2 passed through, as the gain would not have repaid" in program.applied()[1]
    assert 0 < program.applied(steps=300, PAUSE="0.005")[0] <= 260
    store_again(result, program.file, **times | {"default_time_ms": 2.5})
    assert program.applied()[0] == 2


def test_a_comparison_replaces_nothing_and_names_each_difference(program):
    program.record()
    program.add('params={"HALO": [8]}, any_shape=True,')  # which is untrue
    program.tune(HALO=8)
    assert "0 of 2 compared launches differ" in program.run(["apply", "--compare"], n=900).stderr
    done = program.run(["apply", "--compare"], taps=9, code=1)
    assert done.stdout == program.run([], taps=9).stdout
    assert len(re.findall(r"launch \d of size 1000: .* of the 4,000 bytes of y", done.stderr)) == 2
    assert re.search(r"smear_\w+ +2 +2 +2 +[\d.]+ +[\d.]+ +[\d.]+x", done.stderr)


def test_a_binary_is_known_once_the_layer_has_seen_it_built(program):
    program.write(RELOADED + LAUNCH)
    program.run([])
    assert "clear the cache" in program.record() and "clear the cache" in program.applied()[1]
    Path("cached").unlink()
    program.record()
    program.tune(**REGROUPED)
    assert program.applied(n=800)[0] == 2


@pytest.mark.parametrize(
    ("middle", "count"), [(LINKED + LAUNCH, 2), (IMAGES, 1)], ids=["linked", "images"]
)
def test_linked_parts_and_all_kinds_of_image_are_reached(program, middle, count):
    program.write(middle)
    assert "not recorded" not in program.record()
    program.tune(GROUP_X=16)
    assert program.applied(n=800)[0] == count
    assert f"0 of {count} compared" in program.run(["apply", "--compare"], n=800).stderr


def test_the_native_worker_takes_such_images_and_any_value(program, native):
    for middle in (IMAGES, PLAIN + LAUNCH):
        program.write(middle)
        program.record()
    for file in Path("launches").glob("*.py"):
        [result] = tuner.tune_kernel(str(file), trials=2, via=native)
        assert [trial.status for trial in result.trials] == ["ok", "ok"]


def test_two_recordings_at_one_time_lose_nothing(program, tune):
    program.write(f"{PLAIN}{LAUNCH}\nif n == 9000: print(flush=True); input()")
    words = [
        *tune.command,
        "record",
        "-o",
        "launches",
        "--",
        sys.executable,
        "app.py",
        "9000",
        "8",
        "1",
    ]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        program.record(steps=1)
        first.communicate(b"\n")
    assert [each["size"] for each in program.saved["launches"]] == [[1000], [9000]]
    assert len(program.tune(**REGROUPED)) == 2


def test_a_name_in_angle_brackets_is_not_looked_for_beside_its_includer(program):
    Path("include/lib").mkdir(parents=True)
    for name, text in (("lib/a.h", "#include <b.h>"), ("b.h", "// right"), ("lib/b.h", "// wrong")):
        Path("include", name).write_text(f"{text}\n")
    source = f'#include "lib/a.h"\n{SOURCE}'
    program.write(f"kernel = cl.Program(context, {source!r}).build('-I include').smear{LAUNCH}")
    program.record()
    assert "// right" in program.file.with_suffix(".cl").read_text()
