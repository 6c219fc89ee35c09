"""Arguments, parameters and headers as other people's programs have them."""

import json
import warnings

import numpy as np
import pytest

import tuner
from tuner.definition import ColumnMajor, SameAs, from_source
from tuner.definition.space import Space
from tuner.devices.device import Device
from tuner.search.searcher import Searcher
from tuner.source.macros import code_of

GPU = Device("Acme", "One", "", "Acme", 4)
Y = np.ones(64, np.float32)
TWICE = "__kernel void f(__global float *y) { y[get_global_id(0)] *= 2; }"
USUAL = {"params": {"P": [0, 1]}, "args": [Y], "expected": {0: 2 * Y}, "grid": lambda p: (64, None)}
on_device = pytest.mark.device


def space_of(source=TWICE, narrowing=None, **options):
    kernel = from_source(source, "f", **USUAL | options)
    return Space(kernel, kernel.shape({}), GPU, narrowing)


def plan_of(source=TWICE, **options):
    space = space_of(source, **options)
    return space.plan(space.default)


def test_what_pyopencl_would_pass_otherwise_gets_a_warning():
    matrix = np.ones((8, 8), np.float32)
    with pytest.warns(UserWarning, match=r"args\[0\] is in Fortran order.*ColumnMajor"):
        space_of(args=[matrix.T])
    for again in (Y, Y[8:]):
        with pytest.warns(UserWarning, match=r"args\[1\] shares memory.*SameAs\(0\)"):
            space_of(args=[Y, again])
    with warnings.catch_warnings(action="error"):
        space_of(args=[ColumnMajor(matrix.T), SameAs(0), *np.ones((2, 8)), Y[::2], Y[1::2]])
    with pytest.raises(tuner.InputError, match="no array"):
        space_of(args=[Y, SameAs(2), np.int32(1)])


@on_device
def test_fortran_order_one_buffer_twice_and_null_pointers():
    source = """__kernel void f(__global const float *src, __global float *dst,
                                __global float *none, __global float *empty) {
      const int row = get_global_id(0);  // exchanges two columns
      const float left = src[row], right = src[64 + row];
      dst[row] = none || empty ? 0 : right;
      dst[64 + row] = P ? src[row] : left;
    }"""
    a = np.asfortranarray(np.arange(128, dtype=np.float32).reshape(64, 2))
    args, expected = [ColumnMajor(a), SameAs(0), None, Y[:0]], {1: a[:, ::-1], 3: Y[:0]}
    best = tuner.tune_source(
        source, "f", **USUAL | {"args": args, "expected": expected}, options="-cl-opt-disable"
    )
    assert [trial.status for trial in best.trials] == ["ok", "wrong"]


@on_device
def test_any_name_and_any_json_value_is_tuned_resumed_and_exported(tune, tmp_path):
    params = {
        "ALGORITHM": [0, 1],
        "keys": [(8, 8)],
        "group size": [None, [16]],
        "TYPE": ["unsigned int"],
        "_extra": [{"a": (1, float("inf"))}],
    }
    source = """__kernel void f(const float most, __global float *y) {
      y[get_global_id(0)] = fmin((TYPE)2 + 0 * ALGORITHM * ((int2)keys).y, most);
    }"""
    given = {"params": params, "args": [np.float32("inf"), Y], "expected": {1: 2 * Y}, "name": "f"}
    given["grid"] = lambda p: (64, p["group size"])
    first = tuner.tune_source(source, "f", **given)
    assert [trial.status for trial in first.trials] == ["ok"] * 4
    assert tuner.tune_source(source, "f", **given).new_trials == 0
    assert len(tuner.study("f", {}).trials) == len(tuner.trials()) == 4
    for name in ("out.json", "out.csv", "out.hpp"):
        tune("export", "-o", tmp_path / name)
    json.loads((tmp_path / "out.json").read_text(), parse_constant=pytest.fail)
    tune("import", tmp_path / "out.json", "--db", tmp_path / "other.db")
    definition = from_source(source, "f", **given)
    assert tuner.lookup(definition, {}, db=tmp_path / "other.db").match == "exact"


def test_a_parameter_named_algorithm_can_be_set():
    space = space_of(params={"ALGORITHM": ["a", "b"]}, narrowing={"ALGORITHM": ["b"]})
    assert space.default == {"ALGORITHM": "b"}


def searched(space, count):
    searcher, found = Searcher(space), []
    while len(found) < count and (params := searcher.ask()):
        searcher.tell(params, 1.0 + len(found) % 5)
        found.append(params)
    return found


@pytest.mark.parametrize("values", [range(1, 40_000), [f"v{n}" for n in range(40_000)]])
def test_a_long_list_of_values_is_searched(values):
    assert len(searched(space_of(params={"P": values}), 18)) == 18


def test_a_sparse_space_is_searched_to_its_end():
    rules = [
        lambda p: p.A + p.B == 21,
        lambda p: p.A < 8 and p.C == p.B,
        lambda p: p.D * p.E == 6,
        lambda p: p.F == p.D and p.G == p.C and p.H == p.A,
    ]
    found = searched(space_of(params=dict.fromkeys("ABCDEFGH", range(1, 21)), rules=rules), 99)
    assert len({tuple(params.values()) for params in found}) == len(found) == 7 * 4


@pytest.mark.parametrize("form", ['-I "{}"', ["-I {}"], ["-I", "{}"], ["-I{}"]])
@pytest.mark.parametrize("include", ['"two.h"', "<two.h>", "HEADER"])
def test_headers_count_in_the_hash_however_their_folder_is_given(tmp_path, form, include):
    (folder := tmp_path / "my headers").mkdir()
    options = (
        form.format(folder) if isinstance(form, str) else [each.format(folder) for each in form]
    )
    plans = []
    for value in (2, 3):
        (folder / "two.h").write_text(f"#define TWO {value}\n")
        plans.append(plan_of(f"#include {include}\n{TWICE}", options=options))
    assert plans[0].hash != plans[1].hash
    assert include == "HEADER" or not plans[0].steps[0].options


@pytest.mark.parametrize(
    ("head", "counts"),
    [
        ('#define NAMED "two.def"\n#include NAMED', True),
        ('/* a\n */ #include "two.def" /* b\n */\n#define MORE', True),
        ('/* Use it so:\n#include "two.def"\n*/', False),
    ],
)
def test_a_header_counts_whatever_its_suffix_unless_a_comment_holds_it(tmp_path, head, counts):
    steps = []
    for value in (2, 3):
        (tmp_path / "two.def").write_text(f"/* its own */\n#define TWO {value}\n")
        steps.append(plan_of(f"{head}\n{TWICE}", options=["-I", str(tmp_path)]).steps[0])
    assert (steps[0] != steps[1]) == counts
    assert "*/" not in code_of(steps[0].source) and TWICE in code_of(steps[0].source)


@on_device
def test_a_lookup_finds_a_sources_headers_where_the_tuning_did(tmp_path):
    source = f'#include "two.h"\n{TWICE}'
    (tmp_path / "two.h").write_text("#define TWO 2\n")
    tuner.tune_source(source, "f", **USUAL, name="f", options=f"-I{tmp_path}", trials=1)
    assert tuner.lookup("f", source=source).match == "exact"
    (tmp_path / "two.h").write_text("#define TWO 3\n")
    assert tuner.lookup("f", source=source).match == "stale"


def test_values_that_only_c_tells_apart_are_not_merged_unseen():
    with pytest.warns(UserWarning, match="2.0 and 2"):
        space_of(params={"P": [2.0, 2]})


@on_device
def test_printf_and_every_compiler_error_are_shown(capfd):
    chatty = TWICE.replace("{", '{ if (!get_global_id(0)) printf("hello %d\\n", P);')
    tuner.tune_source(chatty, "f", **USUAL, printf=True, trials=1)
    assert "[-DP=0]\nhello 0" in capfd.readouterr().err
    with pytest.raises(tuner.TunerError, match=r"first_name.*second_name"):
        tuner.tune_source(TWICE.replace("2;", "first_name;\n y[0] = second_name;"), "f", **USUAL)
