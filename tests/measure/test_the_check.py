"""Planted bugs of 100 times the tolerance, in outputs of every type and scale."""

from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyopencl import cltypes

import tuner
from tuner.definition import (
    Array,
    Buffer,
    Constant,
    Launch,
    Plan,
    SameAs,
    Scalar,
    Step,
    Tolerance,
    from_source,
)
from tuner.definition.problem import Problem, make_problem
from tuner.definition.shape import PRECISIONS, precision_of
from tuner.definition.space import Space
from tuner.measure.backend import CandidateError
from tuner.measure.verdict import Expectation

pytestmark = pytest.mark.device

# Marks pass through. With `spoil`, the element `at` is replaced, or left unwritten.
SOURCE = """
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
__kernel void apply(__global const REAL *x, __global const uchar *marked, __global OUT *y,
                    const int form, const int n, const int at, const int spoil, const REAL wrong) {
  const int i = get_global_id(0);
  if (marked[i] == 2 && i != at) return;
  REAL value = x[i], sum = 0;
  for (int j = 1; j < 5; j++)
    sum += marked[(i + j) % n] ? 0 : x[(i + j) % n] * (j % 2 ? 0.3 : -0.7);
  if (!marked[i]) value = form == 0 ? value * 1.7 : form == 1 ? sum : fmax(sum, (REAL)0);
  if (i == at && spoil == 2) return;
  STORE(i == at && spoil ? wrong : value);
}"""
TYPES = {
    "float16": ("-DREAL=float", "-DOUT=half", "-DSTORE(v)=vstore_half(v,i,y)"),
    "float32": ("-DREAL=float", "-DOUT=float", "-DSTORE(v)=y[i]=v"),
    "float64": ("-DREAL=double", "-DOUT=double", "-DSTORE(v)=y[i]=v"),
}


def passes(bench, plan):
    try:
        return bench.check(plan) >= 0
    except CandidateError as failure:
        assert failure.status == "wrong", failure.message
        return False


@settings(derandomize=True, max_examples=50, deadline=None)
@given(
    dtype=st.sampled_from(list(TYPES)),
    form=st.integers(0, 2),
    n=st.sampled_from([64, 64, 1024, 80_000]),
    marks=st.sampled_from(["none", "largest", "mask", "added", "nan", "inf", "leftover", "mixed"]),
    share=st.sampled_from([0.02, 0.5, 0.85]),
    seed=st.integers(0, 2**32),
)
def test_no_planted_bug_passes_and_no_right_kernel_fails(
    backend, dtype, form, n, marks, share, seed
):
    rng, top = np.random.default_rng(seed), float(np.finfo(dtype).max)
    real = np.promote_types(dtype, np.float32)
    scale = 10.0 ** rng.uniform(
        *{"float16": (-2, 1), "float32": (-20, 20), "float64": (-99, 99)}[dtype]
    )
    x = rng.standard_normal(n) * scale
    marked = (rng.random(n) < share) & (np.arange(n) > 12) & (marks != "none")
    huge = {
        "mask": -3000 * scale,
        "added": x - 3000 * scale,
        "nan": np.nan,
        "inf": np.inf * np.sign(x),
        "mixed": rng.choice([top, -3000 * scale, np.nan, -np.inf], n),
        "leftover": 10 ** rng.uniform(-np.log10(top), np.log10(top), n),
    }
    x = np.where(marked, huge.get(marks, top), x).astype(real)
    plain = np.where(marked, 0, x).astype(np.float64)
    sums = sum(np.roll(plain, -j) * (0.3 if j % 2 else -0.7) for j in range(1, 5))
    want = np.where(marked, x, [plain * 1.7, sums, np.maximum(sums, 0)][form])
    values = {"x": x, "marked": marked * np.uint8(1 + (marks == "leftover")), "form": form, "n": n}
    arrays = {
        "x": Array([n], real),
        "marked": Array([n], np.uint8),
        "y": Array([n], dtype, "output"),
    }
    if marks == "leftover":
        arrays["y"], values["y"] = Array([n], dtype, "inout"), np.where(marked, x, 0).astype(dtype)
        want = np.where(marked, values["y"], want)

    def plan(at=-1, spoil=0, wrong=0.0):
        args = [*map(Buffer, arrays), Scalar("form"), Scalar("n")]
        args += [Constant("int32", [at]), Constant("int32", [spoil])]
        bits = np.array([wrong], real).view(np.int32).tolist()  # a plan cannot hold a NaN
        return Plan(
            [Step(SOURCE, "apply", [*args, Constant("int32", bits)], [n], None, TYPES[dtype])]
        )

    limit, usual = (
        PRECISIONS[precision_of(dtype)].error_limit,
        np.sqrt(np.mean(want[~marked] ** 2.0)),
    )
    problem = Problem(arrays, values, {"y": want}, "fp32", Tolerance())
    with closing(backend.open(problem, plan())) as bench:
        assert passes(bench, plan())
        for at in map(int, (rng.choice(np.flatnonzero(~marked)), rng.integers(n))):
            off = 100 * limit * max(abs(want[at]), usual) * (-1 if want[at] > 0 else 1)
            assert not passes(bench, plan(at, 1, want[at] + off if np.isfinite(want[at]) else 1.0))
            if not np.isnan(want[at]):
                assert not passes(bench, plan(at, 1, np.nan))
            if marks != "leftover":
                assert not passes(bench, plan(at, 2))


def host_verdict(got, want):
    """As a structure's field, which is compared on the host."""
    kind = np.dtype([("value", np.float32), ("tag", np.int8)])
    output, expected = (
        np.zeros(len(got), kind),
        np.zeros(len(got), [("value", "f8"), ("tag", "i1")]),
    )
    output["value"], expected["value"] = got, want
    arrays = {"y": Array(output.shape, kind, "output")}
    expectation = Expectation(Problem(arrays, {}, {"y": expected}, "fp32", Tolerance()))
    try:
        return expectation.judge({"outputs": {}}, {"y": output}) >= 0
    except CandidateError:
        return False


@pytest.mark.parametrize("count", [64, 1 << 20])
@pytest.mark.parametrize("sentinel", [-1e5, 1e9, np.finfo("f4").max])
@pytest.mark.parametrize("real", [[0.0], [1.0], [50.0, 0.0, 53.5]])
def test_a_few_real_values_among_sentinels_are_checked(count, sentinel, real):
    want = np.full(count, sentinel)
    want[7 : 7 + len(real)] = real
    assert host_verdict(want * (1 - 1e-7), want)
    got = want.copy()
    got[7] += 2e-3 * max(1, real[0])
    assert not host_verdict(got, want)


def verdicts(backend, body, declarations, args, expected, **options):
    """Whether BUG=0 and BUG=1 pass."""
    source = f"""{options.pop("types", "")}
        __kernel void f({declarations}) {{ const int i = get_global_id(0); {body} }}"""
    kernel = from_source(
        source,
        "f",
        params={"BUG": [0, 1]},
        args=args,
        expected=expected,
        grid=lambda p: (64, None),
        **options,
    )
    space = Space(kernel, kernel.shape({}), backend.device)
    with closing(backend.open(make_problem(kernel, space.shape), space.plan({"BUG": 0}))) as bench:
        bench.check(space.plan({"BUG": 0}))
        with pytest.raises(CandidateError) as failure:
            bench.check(space.plan({"BUG": 1}))
    assert failure.value.status == "wrong"
    return failure.value.message


X = np.random.default_rng(0).uniform(1, 2, 64).astype(np.float32)


def test_each_output_has_the_tolerance_of_its_own_type(backend):
    body = "y[i] = x[i] * (BUG ? 3.0003f : 3.0f); vstore_half(x[i], i, small);"
    declarations = "__global const float *x, __global float *y, __global half *small"
    args, expected = [X, 0 * X, np.zeros(64, np.float16)], {1: 3.0 * X, 2: X}
    assert "limit of 2e-05" in verdicts(backend, body, declarations, args, expected)


@pytest.mark.parametrize("self_checked", [False, True])
def test_structures_are_compared_field_by_field_and_their_padding_is_not(backend, self_checked):
    kind = np.dtype([("id", "i1"), ("far", "f4"), ("near", "f4")], align=True)
    want = np.zeros(64, kind)
    want["id"], want["far"], want["near"] = np.arange(64), X * 1e3, X / 3.0
    body = """for (int at = 1; at < 4; at++) ((__global char *)(y + i))[at] = -1;
        y[i].id = i; y[i].far = x[i] * 1e3f;
        y[i].near = x[i] * (BUG && i == 9 ? 0.334f : 1 / 3.0f);"""
    message = verdicts(
        backend,
        body,
        "__global const float *x, __global Item *y",
        [X, np.zeros(64, kind)],
        None if self_checked else {1: want},
        types="typedef struct { char id; float far, near; } Item;",
    )
    assert "1 values of arg1.near" in message


@pytest.mark.parametrize("output", [np.zeros(64, cltypes.float3), np.zeros((64, 4), np.float32)])
@pytest.mark.parametrize(("lanes", "name"), [(3, "float3"), (4, "float3"), (4, "Point")])
def test_the_fourth_lane_of_a_3_vector_is_padding(backend, output, lanes, name):
    body = "((__global float4 *)y)[i] = (float4)(x[i], x[i], x[i] + BUG, 77);"
    declarations, want = f"__global const float *x, __global {name} *y", np.tile(X[:, None], lanes)
    types = "typedef float3 Point;"
    assert "64 values" in verdicts(backend, body, declarations, [X, output], {1: want}, types=types)


def test_launches_reach_an_output_by_any_of_its_indices():
    source = """#define U(n) U##n
    kernel void f(global float3 *y) {
    #if U(1)
      *y = 2;
    #else
      *(global float4 *)y = (float4)(1, 1, 1, 77);
    #endif
    }
    kernel void plain(global float3 *y) { *y = 1; }"""
    result = tuner.tune_source(
        source,
        [Launch("f", lambda: (1, None), [0])],
        params={"U1": [1, 0]},
        args=[np.zeros(4, np.float32), SameAs(0)],
        expected=Launch("plain", lambda: (1, None), [1]),
    )
    assert {trial.params["U1"]: trial.status for trial in result.trials} == {1: "wrong", 0: "ok"}


def test_a_float_reference_for_integers_is_rounded_and_true_fractions_are_named(backend):
    args, whole = [np.zeros(64, np.int32)], np.nextafter(np.arange(64.0), -1)
    assert "not whole" not in verdicts(
        backend, "y[i] = i - BUG;", "__global int *y", args, {0: whole}
    )
    with pytest.warns(UserWarning, match="cut towards zero"):
        halves = {0: np.arange(64) / 2}
        assert "not whole" in verdicts(
            backend, "y[i] = (i + BUG) / 2;", "__global int *y", args, halves
        )


@pytest.mark.parametrize("variable", ["PYOPENCL_BUILD_OPTIONS", "POCL_EXTRA_BUILD_FLAGS"])
def test_the_environment_changes_no_candidate_unseen(monkeypatch, variable):
    monkeypatch.setenv(variable, "-cl-fast-relaxed-math -DUNSEEN")
    source = """__kernel void f(__global float *y) {
        #ifdef UNSEEN
        y[get_global_id(0)] = BUG ? as_float(0x7fc00000) : 2;
        #else
        y[get_global_id(0)] = BUG ? as_float(0x7fc00000) : 1;
        #endif
    }"""
    is_seen = variable.startswith("PYOPENCL")
    with pytest.warns(RuntimeWarning, match=variable):
        best = tuner.tune_source(
            source,
            "f",
            params={"BUG": [0, 1]},
            args=[0 * X],
            expected={0: np.full(64, 1 + is_seen)},
            grid=lambda p: (64, None),
        )
    assert [trial.status for trial in best.trials] == ["ok", "wrong"]
    assert ("-DUNSEEN" in best.record.plan.steps[0].options) == is_seen
