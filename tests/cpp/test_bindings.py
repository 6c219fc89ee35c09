"""The executor does what `bind` asks, or refuses and names the fix."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support.cpp_tools import INCLUDE, build, run
from support.stored_samples import make_record

from tuner.definition import Plan, SameAs, from_source
from tuner.definition.registry import builtin_kernels, find_kernel
from tuner.definition.space import Space
from tuner.devices.discovery import select_device
from tuner.formats.cpp.header import export_cpp
from tuner.store.database import Database
from tuner.tuning.budget import key_of

pytestmark = [pytest.mark.slow, pytest.mark.device]

OWN = from_source(
    """kernel void add(global const float* x, global float* y, global const float* bias, int by,
                       int n) {
        if (get_global_id(0) < n) y[get_global_id(0)] = x[get_global_id(0)] + by;
    }""",
    "add",
    params={"P": [0]},
    args=[np.zeros(8, np.float32), SameAs(0), None, np.int32(1), np.int32(8)],
    shapes=[{"n": 8}],
    grid=lambda: (8, None),
)
DEFINED = replace(find_kernel("prelu"), name="mine")
PACKING = {"PACK_A": [0], "PACK_B": [1]}
WINOGRAD = {"ALGORITHM": ["winograd_vector"]}
# The kernel, shape, precision and narrowing of each plan. The part of a range comes last.
PLANS = {
    "plain": ("gemm", "m=64,n=64,k=64", "fp32", {}),
    "full": ("gemm", "m=64,n=64,k=64,beta_zero=0,bias=1,aligned=0", "fp32", {}),
    "half": ("gemm", "m=8,n=8,k=8", "fp16", {}),
    "prepared": ("gemm", "m=64,n=64,k=64,prepared=1", "fp32", PACKING),
    "image": ("gemm_image", "m=8,n=8,k=8", "fp32", {}),
    "quantized": ("gemm_quantized", "m=1,n=8,k=32,aligned=0", "fp32", {}),
    "comparison": ("binary", "n=1,c=1,h=1,w=64,op=lt", "fp16", {}),
    "own": (OWN, "n=8", "fp32", {}),
    "defined": (DEFINED, "n=1,c=1,h=1,w=8", "fp32", {}),
    "winograd": ("convgemm", "n=1,c=16,h=8,w=8,k=16,r=3,s=3,prepared=1", "fp32", WINOGRAD),
    "hopper": ("gemm", "m=9,n=9,k=9", "fp32", {}),
    "strided": ("gemm", "m=8,n=64,k=64,ldb=64..128,prepared=1", "fp32", PACKING),
}
PRODUCT = [("fill a 1", "ok"), ("fill b 1", "ok"), ("fill c 100", "ok"), ("set alpha 1", "ok")]
# A plan, and commands of bindings.cpp with a part of the line that each must print.
CASES = {
    "beta": (
        "plain",
        *PRODUCT,
        ("set beta 0", "ok"),
        ("set beta 1", "takes only beta=0; tune and look up the shape with beta_zero=0"),
        ("run c", "the plan needs beta"),
        ("set beta nan", "beta_zero=0"),
        ("set beta -0.0", "ok"),
        ("run c", " 64"),
    ),
    "absent": (
        "plain",
        ("fill bias 5", "has no bias; tune and look up the shape with bias=1"),
        ("fill residual 5", "with residual=1"),
        ("set bias_offset 4", "no number named bias_offset"),
        ("set aplha 2", "no number named aplha (it has a_offset, alpha, b_offset, beta, c_offset)"),
        ("fill C 1", "no buffer named C (it has a, b, c)"),
        ("set lda 128", "with lda=128"),
        ("set m 32", "with m=32"),
        ("set activation 1", "another activation"),
        ("null bias", "ok"),
        ("set bias_offset 0", "ok"),
        ("set m 64", "ok"),
    ),
    "of another configuration": (
        "defined",
        ("fill table 1", "ok"),
        ("set rounds 3", "ok"),
        ("set beta 0", "ok"),
        ("set beta 1", "no number named beta"),
        ("fill bias 1", "no buffer named bias"),
        ("set table_offset 4", "no number named table_offset"),
        ("set w 9", "with w=9"),
    ),
    "honoured": (
        "full",
        *PRODUCT,
        ("set beta 1", "ok"),
        ("fill bias 5", "ok"),
        ("run c", " 169"),
        ("set bias_offset 4097", "ok"),
        ("run c", " 236"),
        ("set a_offset -1", "must not be negative"),
    ),
    "offsets": (
        "plain",
        ("set a_offset 4", "ok"),
        ("set c_offset 2", "multiple of 4 (16 bytes) from 0 up; tune and look up"),
        ("set b_offset -4", "from 0 up"),
    ),
    "half offsets": ("half", ("set a_offset 8", "ok"), ("set a_offset 4", "aligned=0")),
    "byte offsets": (
        "quantized",
        ("set a_offset 1", "ok"),
        ("set weights_offset 16", "ok"),
        ("set weights_offset 4", "multiple of 16"),
    ),
    "int offsets": ("comparison", ("set out_offset 4", "ok"), ("set a_offset 4", "aligned=0")),
    "alpha": ("image", ("set alpha 1", "ok"), ("set alpha 2", "alpha_one=0")),
    "weights": (
        "prepared",
        *PRODUCT,
        ("set beta 0", "ok"),
        ("run c", "2 64"),
        ("again b b", "ok"),
        ("fill a 2", "ok"),
        ("run c", "1 128"),
        *(each for v in range(2, 9) for each in ((f"fill b {v}", "ok"), ("run c", f"2 {128 * v}"))),
        ("set b_offset 4096", "ok"),
        ("run c", "2 384"),
    ),
    "filters": (
        "winograd",
        ("fill w 0", "ok"),
        ("fill y 9", "ok"),
        ("fill x 1.001", "ok"),
        ("run y", " 0"),
        ("fill w 2", "ok"),
        ("run y", " 288"),
        ("fill x 2.001", "ok"),
        ("run y", " 576"),
        ("set w_offset 4096", "ok"),
        ("run y", " 864"),
    ),
    "strides": (
        "strided",
        *PRODUCT,
        ("set beta 0", "ok"),
        ("set ldb 128", "give it to resize"),
        ("resize lbd 64", "no field lbd"),
        ("resize ldb 64", "ok"),
        ("run c", "2 64"),
        ("resize ldb 128", "ok"),
        ("run c", "2 128"),
        ("resize ldb 128", "ok"),
        ("run c", "1 128"),
    ),
    "own": (
        "own",
        ("fill x 5", "ok"),
        ("run x", "1 6"),
        ("again arg1 x", "ok"),
        ("null bias", "ok"),
        ("set by 2", "ok"),
        ("set n 9", "covers only n=8"),
        ("set arg4 9", "covers only n=8"),
        ("set n 4", "ok"),
        ("run x", "1 8"),
        ("fill bias 1", "no buffer named bias (it has x, y)"),
        ("fill y 0", "ok"),
        ("run y", "one buffer for x and another argument"),
    ),
}


@pytest.fixture(scope="module")
def obey(tmp_path_factory):
    """Takes commands, and gives what they print. The header and the database must agree."""
    folder, device = tmp_path_factory.mktemp("bindings"), select_device().description
    records, fields = [], {}
    with Database(folder / "t.db") as database:
        for name, (given, sizes, precision, narrowing) in PLANS.items():
            kernel = find_kernel(given)
            space = Space(kernel, kernel.shape(sizes, precision), device, narrowing)
            plan = kernel.as_stored(space.plan(space.default), space.shape, device)
            if name == "hopper":
                plan = Plan([replace(s, options=("-DPTX_TARGET=sm_90a",)) for s in plan.steps])
            record = replace(make_record(), key=key_of(space), plan=plan, plan_hash=plan.hash)
            if space.shape.ranges:
                database.replace_range(record.key, [record], kernel.fields, "")
            else:
                assert database.trial_store(record.key, kernel.fields).save(record, None)
            records.append((record, False))
            fields[kernel.name] = kernel.fields
    (folder / "tuned.hpp").write_text(export_cpp(records, fields, plans=True))
    exported = sorted(zip(PLANS, records, strict=True), key=lambda each: each[1][0].key.kernel)
    numbered = {f"plan {name}": f"plan {at}" for at, (name, _) in enumerate(exported)}
    program = build(Path(__file__).with_name("bindings.cpp"), folder, "-lOpenCL", "-lsqlite3")

    def printed(*commands):
        commands = [numbered.get(each, each) for each in commands]
        lines = run(program, folder / "t.db", device.key, input="\n".join(commands)).splitlines()
        assert lines[: len(commands)] == lines[len(commands) :]
        return lines[: len(commands)]

    return printed


@pytest.mark.parametrize("case", CASES)
def test_an_argument_is_honoured_or_refused(obey, case):
    name, *script = CASES[case]
    built, *lines = obey(f"plan {name}", *(command for command, _ in script))
    assert built == "ok"
    for (command, expected), line in zip(script, lines, strict=True):
        assert line == "ok" if expected == "ok" else expected in line, (command, line)


def test_the_library_knows_every_built_in_family():
    listed = re.search(r"built_in\[\] = {(.*?)}", (INCLUDE / "tuned/binding.hpp").read_text(), re.S)
    assert set(re.findall(r"\w+", listed[1])) == {each.name for each in builtin_kernels()}


def test_an_old_nvidia_driver_runs_no_edited_ptx(obey):
    plan = "plan hopper"
    _, old, _, new = obey("driver 550.54.15", plan, "driver 555.42", plan)
    assert old.count("needs NVIDIA driver 555 or later, not 550.54.15") == 2
    assert "driver 555" not in new


@pytest.mark.parametrize("order", [1, -1])
def test_a_header_with_other_types_is_refused(tmp_path, order):
    header = re.sub(r"(?<=types_version )(=+) \d+", r"\1 1", export_cpp([], {}))
    (tmp_path / "old.hpp").write_text(header)
    includes = ['#include "old.hpp"\n', "#include <tuned/database.hpp>\n"][::order]
    (tmp_path / "main.cpp").write_text("".join(includes))
    words = "g++", "-std=c++17", "-fsyntax-only", "-I", INCLUDE, tmp_path / "main.cpp"
    assert "export again" in run(*words, code=1)
