import os
import runpy
import subprocess
import sys

import numpy as np
import pyopencl as cl
import pytest
from pyopencl import cltypes
from support import ROOT

import tuner
from tuner.definition import AsImage, Constant, Local, from_source
from tuner.definition.kernel import as_error
from tuner.definition.problem import make_problem
from tuner.definition.registry import find_kernel
from tuner.definition.space import Space
from tuner.devices.discovery import select_device

KERNEL = "__kernel void k(__global float *y) { y[0] = T; }"


def space_of(source=KERNEL, entry="k", **options):
    usual = {
        "params": {"T": [1, 2]},
        "args": [np.zeros(4, np.float32)],
        "grid": lambda p: (4, None),
    }
    kernel, device = from_source(source, entry, **usual | options), select_device().description
    shape = kernel.shape(kernel.default_shapes(device)[0])
    kernel.check_fits(shape, device)
    return Space(kernel, shape, device)


def plan_of(*args, **options):
    space = space_of(*args, **options)
    return space.plan(space.default)


@pytest.mark.parametrize(
    "head",
    [
        "#define T 8",
        "  #  define T \\\n 8",
        "#undef T",
        "#ifdef T\n#undef T\n#endif\n#define T 8",
        "#ifndef GUARD_H\n#define GUARD_H\n#define T 8\n#endif",
        "#if BITS == 32\n#define T 8\n#endif",
        "#ifndef T\n#else\n#define T 8\n#endif",
        "#ifdef cl_khr_fp64\n#define T 8\n#endif",
    ],
)
def test_a_parameter_that_the_source_redefines_is_refused_by_name(head):
    with pytest.raises(tuner.InputError, match="redefines the parameter T,"):
        plan_of(f"{head}\n{KERNEL}", defines={"BITS": 32})


@pytest.mark.parametrize(
    "head",
    [
        "#ifndef T\n#define T 8\n#endif",
        "#if !defined(T)\n#if A\n#define T 8\n#else\n#define T 4\n#endif\n#endif",
        "#ifdef T\n#else\n#define T 8\n#endif",
        "// #define T 8\n/*\n#define T 8\n*/",
        "#if 0\n#define T 8\n#endif",
        "#if BITS == 64\n#define T 8\n#endif",
        "#ifndef BITS\n#define T 8\n#endif",
        "#ifndef __OPENCL_VERSION__\n#define T 8\n#endif",
        "#if T > 4\n#undef T\n#define T 4\n#endif",
        "#define TT 8",
    ],
)
def test_a_default_in_the_source_is_no_redefinition(head):
    assert plan_of(f"{head}\n{KERNEL}", defines={"BITS": 32}).steps[0].options == ("-DT=1",)


def test_the_example_in_opencvs_style_refuses_its_tile():
    setup = runpy.run_path(str(ROOT / "examples/python/upstream_styles.py"))["IMAGES"]
    with pytest.raises(tuner.InputError, match="TILE_M"):
        tuner.tune_source(**setup | {"params": {"GROUP": [8], "TILE_M": [1, 2]}})


def test_parameters_of_the_launch_alone_share_a_program():
    space = space_of(params={"T": [1], "WG": [2, 4]}, grid=lambda p: (4, p.WG))
    one, other = (space.plan({"T": 1, "WG": size}) for size in (2, 4))
    assert one.programs == other.programs and one.hash != other.hash
    pasted = plan_of(f"#define GET(x) SIZE_##x\n{KERNEL}", params={"T": [1], "SIZE_M": [2]})
    assert "-DSIZE_M=2" in pasted.steps[0].options


def test_included_files_count_in_the_hash(tmp_path):
    header, hashes = tmp_path / "inc" / "a.h", set()
    header.parent.mkdir()
    for text in ("#define A 1", "#define A 1 // the same", "#define A 2"):
        header.write_text(text)
        hashes.add(plan_of(f"#include <a.h>\n{KERNEL}", options=["-I", str(header.parent)]).hash)
    assert len(hashes) == 2


def test_arguments_may_be_vectors_and_depend_on_configuration_and_shape():
    args = [np.zeros(3, cltypes.float4), cltypes.make_int4(1, 2, 3, 4)]
    args += [lambda p, s: cl.LocalMemory(p["T"] * s["n"]), lambda p: np.int32(p["T"])]
    rules = [lambda p, s: p["T"] * s.n > 8]
    space = space_of(args=args, shapes=[{"n": 8}], rules=rules)
    assert space.kernel.arrays(space.shape)["arg0"].shape == (3, 4)
    assert space.plan(space.default).steps[0].args[1:] == [
        Constant("int32", [1, 2, 3, 4]),
        Local(16),
        Constant("int32", [2]),
    ]


def test_a_comparison_may_answer_yes_or_no():
    assert (as_error(np.True_), as_error(False), as_error(-0.5)) == (0, np.inf, 0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"default": {"T": 3}}, "unknown default of T"),
        ({"default": {"U": 1}}, "unknown parameter in default"),
        ({"defines": {"T": 1}}, "both params and defines"),
        ({"defines": {"A": "1\n#define B"}}, "over one line"),
        ({"rules": ["T < 2"]}, "no function"),
        ({"grid": lambda p: (4,)}, "global size, local size"),
        ({"shapes": {"n": 1}}, "list of dictionaries"),
        ({"args": [AsImage(np.zeros((2, 2, 3), np.float32))]}, "height, width"),
        ({"args": [lambda p: np.ones(p["T"])], "compare": max}, "buffer that the kernel fills"),
        ({"args": [lambda p: np.zeros(p["T"])], "expected": {0: 1}}, "pass compare="),
        ({"args": [lambda p: np.zeros(p["T"])]}, "pass compare="),
        ({"source": "missing.cl"}, "cannot read missing.cl"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(tuner.InputError, match=message):
        plan_of(**options)


DEFINITION = """from tuner.definition import *
import helpers
KERNEL = Kernel("mine", [Algorithm([Parameter("T", [1, 2])],
    lambda c, s, d: PLAN,
    [Rule("fits", lambda c, s, d: RULE)])],
    lambda s: {"y": Array([4], "float32", "output")},
    lambda s, inputs: REFERENCE,
    lambda s, rng: INPUTS)
"""
SOUND = {
    "PLAN": "Plan([Step(helpers.SOURCE, 'k', [Buffer('y')], [1], None, defines({**c}))])",
    "RULE": "c.T < 2",
    "REFERENCE": "{'y': [1, 2, 3, 4]}",
    "INPUTS": "{}",
}


def definition(folder, source=KERNEL, **parts):
    text = DEFINITION
    for name, code in (SOUND | parts).items():
        text = text.replace(name, code)
    folder.mkdir(exist_ok=True)
    (folder / "helpers.py").write_text(f"SOURCE = {source!r}\ndef fail():\n    return {{}}['key']")
    (folder / "mine.py").write_text(text)
    return folder / "mine.py"


def exercise(path):
    kernel = find_kernel(str(path))
    space = Space(kernel, kernel.shape({}), select_device().description)
    make_problem(kernel, space.shape)
    return space.plan(space.default)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"PLAN": "1 / 0"}, "mine.py, line 4: ZeroDivisionError"),
        ({"PLAN": "None"}, "mine.py, line 4: plan gives NoneType"),
        ({"RULE": "c.TT"}, "mine.py, line 5: the definition reads TT"),
        ({"RULE": "s.m"}, "mine.py, line 5: AttributeError"),
        ({"REFERENCE": "helpers.fail()"}, "helpers.py, line 3: KeyError"),
        ({"INPUTS": "rng.random(-1)"}, "mine.py, line 8: ValueError"),
        ({"REFERENCE": "1 1"}, "mine.py, line 7: SyntaxError"),
    ],
)
def test_a_definition_that_raises_is_blamed_by_file_and_line(tmp_path, parts, message):
    with pytest.raises(tuner.InputError, match=message):
        exercise(definition(tmp_path, **parts))


def test_the_command_says_so_in_one_line(tmp_path, tune):
    assert "mine.py, line 5: ZeroDiv" in tune.refusal(definition(tmp_path, RULE="c.T / 0"))


def test_each_definition_imports_its_own_siblings_as_they_are_now(tmp_path):
    for folder, text in (("a", "one"), ("b", "two"), ("a", "six")):
        assert exercise(definition(tmp_path / folder, text)).steps[0].source == text


@pytest.mark.slow
def test_an_entry_point_is_listed_and_costs_a_built_in_kernel_nothing(tmp_path, tune):
    definition(tmp_path)
    info = tmp_path / "theirs-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: theirs\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[opencl_tuner.kernels]\nmine = mine:KERNEL\nbad = no:K")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert "mine" in [each["name"] for each in tune.json("kernels", env=environment)["kernels"]]
    script = """import sys, tuner
tuner.lookup("gemm", {"m": 8, "n": 8, "k": 8})
assert not {"mine", "tuner.definition.loading"} & set(sys.modules)
assert tuner.lookup("mine").params == {"T": 1}"""
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


@pytest.mark.slow
@pytest.mark.device
def test_the_starter_tunes_and_is_never_overwritten(tmp_path, tune):
    tune("new", "axpy", cwd=tmp_path)
    [result] = tuner.tune_kernel(str(tmp_path / "axpy.py"), [{"n": 1001}], trials=1)
    assert tuner.lookup("axpy", {"n": 1001}).record.plan_hash == result.record.plan_hash
    assert "exists already" in tune.refusal("new", "axpy", cwd=tmp_path)
