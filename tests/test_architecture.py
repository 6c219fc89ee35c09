"""The shape of the tree: the direction of imports, the public names, and what a family touches."""

import importlib
import inspect
import json
import os
import pkgutil
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import pytest
from support import import_rules as rules
from support.dense_idioms import dense_idioms

from tuner import definition
from tuner.definition.registry import builtin_kernels
from tuner.formats.table import FORMATS

ROOT = Path(__file__).resolve().parents[1]
RULES = {
    "layers": rules.against_the_layers,
    "cycles": rules.cycles,
    "SQL": lambda modules: rules.misplaced(
        modules, r"\b(SELECT|INSERT|DELETE|sqlalchemy)\b", "tuner.store"
    ),
    "CLBlast": lambda modules: rules.misplaced(modules, r"\bclblast\b", *rules.MAY_NAME_CLBLAST),
    "public API": partial(rules.private_doors, public=definition.__all__),
    "families": partial(rules.named_families, families=[each.name for each in builtin_kernels()]),
    "light runtime": partial(
        rules.reached_libraries, starts=("tuner.runtime", "tuner.ops"), libraries=rules.HEAVY
    ),
    "simulation without OpenCL": partial(
        rules.reached_libraries,
        starts=["tuner.tuning.simulation", "tuner.formats.tables.spaces"],
        libraries=["pyopencl"],
    ),
    "private names": rules.borrowed_private_names,
    "idioms": dense_idioms,
}
RELEASED = {
    "tuner": "InputError NoDeviceError TunerError lookup on_miss ops study trials tune_kernel "
    "tune_source",
    "tuner.clblast": "apply",
    "tuner.definition": "EXACT Algorithm Argument Array AsImage Buffer Config Constant Device "
    "Field Image InputError Kernel Local Parameter Plan Rule Scalar Scratch Shape Step Tolerance "
    "Values Work defines from_source load_source prelude",
    "tuner.ops": "Packed Prepared binary col2im convgemm gemm gemm_image im2col prelu prepare "
    "transpose",
}


@pytest.fixture(scope="module")
def modules():
    return rules.read_modules(ROOT, "tuner", "search_spaces", "benchmarks", "examples", "db")


@pytest.mark.parametrize("rule", RULES)
def test_the_tree_keeps_the_rule(modules, rule):
    assert list(RULES[rule](modules)) == []


@pytest.mark.parametrize(
    ("rule", "module", "planted", "cause"),
    [
        ("layers", "tuner.store.new", "from tuner.tuning import loop", "tuner.tuning.loop"),
        ("layers", "tuner.store.new", "def f():\n from ..search import base", "tuner.search.base"),
        ("layers", "tuner.runtime.new", "import tuner.clblast.families", "tuner.clblast"),
        ("layers", "tuner.formats.new", "from tuner import lookup", "tuner.lookup"),
        ("layers", "tuner.ops.new", "from search_spaces import gemm", "search_spaces.gemm"),
        ("cycles", "tuner.store.file", "def f():\n from .reader import Reader", "store.reader"),
        ("SQL", "tuner.report.new", "rows = query('SELECT 1')", "SELECT"),
        ("CLBlast", "tuner.cli.new", "if name.startswith('clblast:'): pass", "clblast:"),
        ("layers", "tuner.extras", "", "no layer"),
        ("public API", "search_spaces.new", "from tuner.definition.grid import Grid", "Grid"),
        ("public API", "search_spaces.new", "from tuner.clblast import calls", "calls"),
        ("families", "tuner.tuning.new", "if kernel.name == 'gemm': pass", "gemm"),
        ("light runtime", "tuner.ops.new", "def f():\n import pandas", "pandas"),
        ("light runtime", "tuner.runtime.new", "from tuner.search import samplers", "optuna"),
        ("light runtime", "tuner.runtime.new", "import tuner.store.database", "sqlalchemy"),
        ("private names", "tuner.cli.new", "from tuner.files import _helper", "_helper"),
        ("private names", "benchmarks.new", "from . import harness as h\nh._cell", "harness._cell"),
        ("idioms", "tuner.new", "noun = 'shape' + 's' * (count > 1)", "condition"),
        ("idioms", "tuner.new", "where = shape.prepared * f' on {device}'", "condition"),
        ("idioms", "tuner.new", "lines += [line] * is_wanted", "condition"),
        ("idioms", "tuner.new", "end = '\\n' * (not text.endswith('\\n'))", "condition"),
        ("idioms", "tuner.new", "for name in extra: raise KeyError(name)", "only raises"),
    ],
)
def test_a_planted_breach_is_found(modules, rule, module, planted, cause):
    breaches = RULES[rule](modules | {module: rules.Module(module, planted)})
    assert any(cause in breach for breach in breaches)


def test_repeating_by_a_count_is_allowed():
    text = "rule, ones, marks = '-' * width, [1] * rank, 's' * 13"
    assert list(dense_idioms({"new": rules.Module("new", text)})) == []


@pytest.mark.parametrize("package", RELEASED)
def test_released_names_stay_public(package):
    module = importlib.import_module(package)
    assert set(RELEASED[package].split()) <= set(module.__all__)
    assert [name for name in module.__all__ if not hasattr(module, name)] == []


@pytest.mark.parametrize("package", RELEASED)
def test_no_public_function_returns_any(package):
    module = importlib.import_module(package)
    functions = filter(inspect.isfunction, (getattr(module, name) for name in module.__all__))
    assert [f for f in functions if f.__annotations__.get("return", Any) is Any] == []


@pytest.mark.parametrize("each", FORMATS, ids=lambda each: each.name)
def test_the_functions_of_a_format_exist(each):
    names = [name for name in (each.exporter, each.importer) if name]
    assert names and all(callable(pkgutil.resolve_name(name)) for name in names)


FAMILY = """
from tuner.definition import Algorithm, Array, Field, Kernel, Parameter, Plan, Step, Work
from tuner.definition import defines, load_source

from .shared.common import ALIGNED, precision_define, trial_offsets, with_offset


def plan(config, shape, device):
    options = defines({"N": shape.n, **precision_define(shape)})
    args = [*with_offset("x"), *with_offset("y")]
    return Plan([Step(load_source("halve.cl"), "halve", args, [shape.n], [config.GROUP], options)])


KERNEL = Kernel(
    name="halve",
    summary="y = x / 2",
    algorithms=[Algorithm([Parameter("GROUP", (8, 16))], plan)],
    fields=[Field("n"), ALIGNED],
    arrays=lambda s: {"x": Array([s.n], s.dtype), "y": Array([s.n], s.dtype, "output")},
    inputs=lambda shape, rng: trial_offsets(shape, "xy"),
    reference=lambda shape, values: {"y": values["x"] / 2},
    work=lambda shape: Work(bytes=2 * shape.n * shape.dtype.itemsize),
    default_shapes=lambda device: [{"n": 4096}],
    awkward_shape=lambda rng: {"n": int(rng.integers(1, 100)), "aligned": int(rng.integers(2))},
    any_shape=True,
)
"""
SOURCE = """
#include "common.h"
__kernel void halve(const __global real *x, int x_offset, __global real *y, int y_offset) {
  const int i = get_global_id(0);
  if (i < N) y[y_offset + i] = x[x_offset + i] / 2;
}
"""
USE = """
import numpy as np, tuner
from tuner.runtime.operation import Operation

halve = Operation("halve", ("x", "y"), lambda x: {"n": x.size})
print(*(tuner.lookup("halve", {"n": n}).match for n in (4096, 77)))
print(*halve((np.float32([2, 5]),), ()))
"""


@pytest.fixture
def grown_tree(tmp_path):
    """A copy of the project with one more family: two new files, and no other change."""
    tree = tmp_path / "tree"
    for folder in ("tuner", "search_spaces", "kernels", "db", "cpp"):
        shutil.copytree(ROOT / folder, tree / folder)
    (tree / "search_spaces/halve.py").write_text(FAMILY)
    (tree / "kernels/halve.cl").write_text(SOURCE)
    return tree


def python_in(tree, *words):
    environment = os.environ | {"PYTHONPATH": str(tree)}
    command = [sys.executable, *words]
    done = subprocess.run(command, cwd=tree, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def tune_in(tree, command):
    return json.loads(python_in(tree, "-m", "tuner", *command.split(), "--json"))


@pytest.mark.device
def test_a_new_family_is_tuned_by_its_name(grown_tree):
    [result] = tune_in(grown_tree, "halve --trials 1")["results"]
    assert (result["shape"], result["trials"]["ok"]) == ({"n": 4096}, 1)


@pytest.mark.slow
def test_a_new_family_reaches_every_reader_of_records(grown_tree):
    assert "halve" in [each["name"] for each in tune_in(grown_tree, "kernels")["kernels"]]
    tune_in(grown_tree, "halve --trials 2")
    assert python_in(grown_tree, "-c", USE).splitlines() == ["exact nearest", "1.0 2.5"]
    verified = tune_in(grown_tree, "verify halve --trials 2")
    assert (verified["checked"], verified["failed"]) == (2, 0)
    for command in ("export --format json", "export --format cpp", "report"):
        tune_in(grown_tree, f"{command} -o written")
        assert "halve" in (grown_tree / "written").read_text("utf-8"), command
        (grown_tree / "written").unlink()
