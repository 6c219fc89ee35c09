"""Outputs that span 12 orders of magnitude, and sums that cancel, against fixed references."""

import math
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.planted import statuses, trial_of

import tuner
from tuner.definition import Array, Buffer, Constant, Launch, Plan, Step, Tolerance
from tuner.definition.problem import Problem
from tuner.definition.shape import PRECISIONS, dtype_of
from tuner.measure.backend import CandidateError

pytestmark = pytest.mark.device

# Elements from `first` to `last` that are smaller than `below` become value * factor + offset.
# With `noise`, they are rounded as if that number had been added and taken away again.
SOURCE = """
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define EACH(j, count) for (int j = 0; j < (count); j++)
__kernel void f(__global const INPUT *x, __global const int *sizes, __global OUT *y,
                const int first, const int last, const double below, const double factor,
                const double offset, const double noise) {
  const int i = get_global_id(0), n = sizes[0];
  REAL v = 0;
  BODY
  if (i >= first && i <= last && fabs(v) < below) {
    volatile REAL sum = v * factor + offset + noise;
    v = sum - (REAL)noise;
  }
  STORE;
}"""
STORES = {
    "fp16": ("float", "half", "vstore_half(v, i, y)"),
    "bf16": ("float", "ushort", "y[i] = (as_uint(v) + 0x8000) >> 16"),
    "fp32": ("float", "float", "y[i] = v"),
    "fp64": ("double", "double", "y[i] = v"),
}
SPAN = np.log(1e12)


@dataclass
class Case:
    """`body` leaves element i in v. `terms` is the size of what an element sums, if it cancels."""

    body: str
    x: np.ndarray
    want: np.ndarray
    n: int = 0
    terms: np.ndarray | float = 0.0
    precision: str = "fp32"
    tolerance: Tolerance = field(default_factory=Tolerance)
    is_complex: bool = False
    bug_size: float = 100
    """The relative error that is planted in the small results, in limits."""

    def problem(self):
        dtype, want = dtype_of(self.precision), self.want
        if self.is_complex:
            dtype, want = np.promote_types(dtype, np.complex64), want.view(complex)
        arrays = {
            "x": Array(self.x.shape, self.x.dtype),
            "sizes": Array([1], np.int32),
            "y": Array([want.size], dtype, "output"),
        }
        values = {"x": self.x, "sizes": np.int32([self.n])}
        return Problem(arrays, values, {"y": want}, self.precision, self.tolerance)

    def plan(self, at=None, below=0.0, factor=1.0, offset=0.0, noise=0.0):
        real, out, store = STORES[self.precision]
        text = SOURCE.replace("BODY", self.body).replace("STORE", store)
        text = text.replace("INPUT", "uchar" if self.x.dtype == np.uint8 else real)
        span = (0, self.want.size) if at is None else (at, at)
        args = [
            *map(Buffer, ("x", "sizes", "y")),
            *(Constant("int32", [int(each)]) for each in span),
            *(Constant("float64", [float(each)]) for each in (below, factor, offset, noise)),
        ]
        options = [f"-DREAL={real}", f"-DOUT={out}"]
        return Plan([Step(text, "f", args, [self.want.size], None, options)])


def errors(backend, case, *plans):
    """On one bench, in this order; None for a wrong plan."""
    found = []
    with closing(backend.open(case.problem(), plans[0])) as bench:
        for plan in plans:
            try:
                found.append(bench.check(plan))
            except CandidateError as failure:
                assert failure.status == "wrong", failure.message
                found.append(None)
    return found


def assert_tells_right_from_wrong(backend, case, rng):
    """Each bug is tried before any right plan has run, as a wrong default is, and after one."""
    limit, sizes = PRECISIONS[case.precision].error_limit, np.abs(case.want)
    scales = np.maximum(sizes, case.terms)
    nonzero, later = np.flatnonzero(scales), []
    bugs = [
        case.plan(at, below=1e300, offset=100 * limit * scales[at] * rng.choice([-1, 1]))
        for at in (nonzero[scales[nonzero].argmin()], rng.choice(nonzero))
    ]
    if scales[nonzero].min() < 1e-6 * scales.max():
        small = np.sort(scales[nonzero])[len(nonzero) // 10]
        bugs.append(case.plan(below=small, factor=0))
        bugs.append(case.plan(below=small, factor=1 + case.bug_size * limit))
        # Rounding at the size of the largest results is what a right GELU does. So a plan that
        # comes first may do it, and one that follows a more accurate plan may not.
        noise = small / limit * 1e3
        (later if noise > scales.max() / 1024 else bugs).append(case.plan(below=1e300, noise=noise))
    plans = *bugs, case.plan(), *bugs, *later
    verdicts = [error is not None for error in errors(backend, case, *plans)]
    assert verdicts == [False] * len(bugs) + [True] + [False] * len(bugs + later)


def rounded(values, precision):
    """As the kernel gets them, and the same in float64."""
    x = np.asarray(values, np.float64 if precision == "fp64" else np.float32)
    return x, x.astype(np.float64)


def exponentials(rng, precision):
    x, wide = rounded(rng.uniform(0, SPAN, 3000) - rng.choice([0, 0.5, 1]) * SPAN, precision)
    return Case("v = pow(exp(x[i] / 4), 4);", x, np.exp(wide))


def softmax(rng, precision):
    x, wide = rounded(rng.uniform(0, SPAN, (40, 64)) - rng.choice([0, 0.5, 1]) * SPAN, precision)
    body = """__global const REAL *row = x + i / n * n;
        REAL top = row[0], sum = 0;
        EACH(j, n) top = fmax(top, row[j]);
        EACH(j, n) sum += exp(row[j] - top);
        v = exp(x[i] - top) / sum;"""
    return Case(body, x, (np.exp(wide) / np.exp(wide).sum(1, keepdims=True)).ravel(), 64)


def decaying_filter(rng, precision):
    """Of a signal with both signs, so its sums also cancel."""
    count, taps = 2000, 0.75 ** np.arange(16)
    envelope = np.exp(-np.linspace(0, SPAN, count + 15))
    x, wide = rounded(rng.standard_normal(count + 15) * envelope, precision)
    body = "REAL tap = 1; EACH(j, n) { v += tap * x[i + j]; tap *= 0.75f; }"
    terms = np.sqrt(np.correlate(wide**2, taps**2))
    return Case(body, x, np.correlate(wide, taps), 16, terms)


def long_sums(rng, precision, n=8192):
    x, wide = rounded(rng.uniform(-1, 1, (2**19 // n, n)), precision)
    return Case("EACH(j, n) v += x[i * n + j];", x, wide.sum(1), n, np.sqrt(n / 3))


def rectified_sums(rng, precision):
    case = long_sums(rng, precision, 512)
    case.body, case.want = case.body + "v = fmax(v, 0);", np.maximum(case.want, 0)
    return case


def differences(rng, precision):
    """Of a constant, a ramp or two plateaus, so that nearly all of them cancel to nothing."""
    signals = np.full(1002, 1.1), np.linspace(1, 2, 1002), np.repeat([0.011, 1.1], 501)
    x, wide = rounded(signals[rng.integers(3)], precision)
    body = "v = fmax((REAL)0.1 * x[i] - (REAL)0.3 * x[i + 1] + (REAL)0.2 * x[i + 2], 0);"
    return Case(body, x, np.maximum(np.correlate(wide, [0.1, -0.3, 0.2]), 0), 0, 0.4 * wide[2:])


def spectrum(rng, precision):
    """Of one tone or a constant, by plain sums."""
    n = 1024
    x, wide = rounded(np.cos(2 * np.pi * rng.choice([0, 5]) * np.arange(n) / n), precision)
    body = """EACH(j, n) {
        const REAL turn = 2 * (REAL)(i / 2 * j % n) / n;
        v += x[j] * (i % 2 ? -sinpi(turn) : cospi(turn)); }"""
    want = np.fft.fft(wide)
    terms = np.repeat(np.maximum(np.abs(want), np.sqrt(n)), 2)
    return Case(body, x, want.view(float), n, terms, is_complex=True)


def sums_around_markers(rng, precision):
    x, wide = rounded(np.where(rng.random(50_007) < 0.2, -1e30, rng.normal(size=50_007)), precision)
    body = "EACH(j, n) v += x[i + j] == (REAL)-1e30 ? 0 : x[i + j] * (REAL)0.3;"
    data, taps = np.where(wide < -1e29, 0, wide), np.full(8, 0.3)
    return Case(body, x, np.correlate(data, taps), 8, 1.0)


def bell_curve(rng, precision):
    x, wide = rounded(rng.uniform(-1, 1, 3000) * np.sqrt(SPAN), precision)
    return Case("v = exp(-x[i] * x[i]);", x, np.exp(-(wide**2)))


def logistic_tails(rng, precision):
    x, wide = rounded(rng.uniform(-SPAN, 5, 3000), precision)
    return Case("v = 1 / (1 + exp(-x[i] * (REAL)1.1));", x, 1 / (1 + np.exp(-1.1 * wide)))


def signed_exponentials(rng, precision):
    x, wide = rounded(rng.uniform(-SPAN, SPAN, 3000), precision)
    return Case("v = sinh(x[i] * (REAL)0.9);", x, np.sinh(0.9 * wide))


def running_products(rng, precision):
    x, wide = rounded(rng.uniform(0.8, 0.95, 210), precision)
    return Case("v = 1; EACH(j, i + 1) v *= x[j];", x, np.cumprod(wide))


def ringing_filter(rng, precision):
    """The impulse response of a recursive filter, whose coefficients are the input."""
    x, wide = rounded([2 * 0.9 * np.cos(rng.uniform(0.5, 2.5)), -0.81], precision)
    want = [0.0, 1.0]
    for _ in range(260):
        want.append(wide[0] * want[-1] + wide[1] * want[-2])
    body = "REAL old = 0, now; v = 1; EACH(j, i) { now = v; v = x[0] * v + x[1] * old; old = now; }"
    steps = np.arange(261)
    # Step n magnifies an error of the input n times, so 100 limits are within its noise.
    return Case(body, x, np.array(want[1:]), 0, 0.9**steps * (1 + steps), bug_size=1000)


def rows_of_many_sizes(rng, precision):
    a, b = rng.standard_normal((2, 48, 48))
    x, (a, b) = rounded([a * np.exp(rng.uniform(0, SPAN, (48, 1))), b], precision)
    body = "EACH(j, n) v += x[i / n * n + j] * x[(n + j) * n + i % n];"
    return Case(body, x, (a @ b).ravel(), 48, 2 * np.sqrt(a**2 @ b**2).ravel())


def normalised_rows(rng, precision):
    x, wide = rounded(rng.standard_normal((200, 128)) + rng.choice([0, 3]), precision)
    body = """REAL mean = 0, squares = 0;
        EACH(j, n) mean += x[i / n * n + j] / n;
        EACH(j, n) squares += (x[i / n * n + j] - mean) * (x[i / n * n + j] - mean);
        v = (x[i] - mean) * rsqrt(squares / n);"""
    want = (wide - wide.mean(1, keepdims=True)) / wide.std(1, keepdims=True)
    return Case(body, x, want.ravel(), 128, 3.0)


def running_sums(rng, precision):
    x, wide = rounded(rng.standard_normal(4000), precision)
    # They cross zero, so even the first is judged on no smaller scale than a usual term's.
    terms = np.sqrt(1 + np.cumsum(wide**2))
    return Case("EACH(j, i + 1) v += x[j];", x, np.cumsum(wide), 0, terms)


def sizes_of_sums(rng, precision):
    case = long_sums(rng, precision, 256)
    case.body, case.want = case.body + "v = fabs(v);", np.abs(case.want)
    return case


def edges_of_bytes(rng, precision):
    """The input has no floats, and has flat parts."""
    x = np.repeat(rng.integers(0, 256, 1000, np.uint8), rng.integers(1, 6, 1000))
    body = "v = x[i] * (REAL)0.1 - x[i + 1] * (REAL)0.3 + x[i + 2] * (REAL)0.2;"
    return Case(body, x, np.correlate(x, [0.1, -0.3, 0.2]), 0, 100.0)


def activations(rng, precision):
    """They subtract from a constant, which no change of the input shows."""
    x, wide = rounded(rng.standard_normal(200_000), precision)
    forms = [
        ("v = x[i] > 0 ? x[i] : exp(x[i]) - 1;", np.where(wide > 0, wide, np.expm1(wide))),
        ("v = x[i] * (1 + tanh(x[i]));", wide * 2 / (1 + np.exp(-2 * wide))),
        ("v = 2 / (1 + exp(-2 * x[i])) - 1;", np.tanh(wide)),
    ]
    body, want = forms[rng.integers(len(forms))]
    return Case(body, x, want, 0, 0.01)


def few_small_results(rng, precision):
    """Among ordinary ones of both signs, but too many to be chance."""
    x, wide = rounded(rng.standard_normal(3000) * np.r_[[1e-12] * 6, [1] * 2994], precision)
    return Case("v = x[i] * (REAL)1.7;", x, 1.7 * wide)


KINDS = [
    exponentials,
    softmax,
    decaying_filter,
    long_sums,
    rectified_sums,
    differences,
    spectrum,
    sums_around_markers,
    bell_curve,
    logistic_tails,
    signed_exponentials,
    running_products,
    ringing_filter,
    rows_of_many_sizes,
    normalised_rows,
    running_sums,
    sizes_of_sums,
    edges_of_bytes,
    activations,
    few_small_results,
]


def tried(backend, kind, precision, seed):
    rng = np.random.default_rng(seed)
    case = kind(rng, precision)
    case.precision = precision
    assert_tells_right_from_wrong(backend, case, rng)


@pytest.mark.parametrize("kind", [softmax, decaying_filter, differences])
def test_small_outputs_are_checked_and_cancelled_ones_pass(backend, kind):
    tried(backend, kind, "fp32", seed=0)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@settings(derandomize=True, max_examples=4, deadline=None)
# Hypothesis draws integers from the constants in the source, so any edit could change those.
@given(precision=st.sampled_from(["fp32", "fp64"]), seed=st.sampled_from(range(64)))
def test_no_planted_bug_passes_and_no_right_kernel_fails(backend, kind, precision, seed):
    tried(backend, kind, precision, seed)


@pytest.mark.slow
def test_a_ringing_filter_that_loses_many_digits(backend):
    tried(backend, ringing_filter, "fp32", seed=4099)


def normal_cdf(x):
    return np.vectorize(math.erfc)(-x / 2**0.5) / 2


DIFFERENCES_IN_TAILS = {
    "gelu": (-6, 6, "a / 2 * (1 + erf(a * 0.70710678f))", lambda x: x * normal_cdf(x)),
    "softplus": (-14, 14, "log(1 + exp(a))", lambda x: np.log1p(np.exp(x))),
    "versine": (0, 6, "1 - cos(a)", lambda x: 2 * np.sin(x / 2) ** 2),
    "sigmoid": (-20, 20, "(1 + tanh(a / 2)) / 2", lambda x: 1 / (1 + np.exp(-x))),
}


@pytest.mark.parametrize("name", DIFFERENCES_IN_TAILS)
def test_a_formula_that_subtracts_passes_down_to_its_rounding_noise(backend, name):
    low, high, formula, exact = DIFFERENCES_IN_TAILS[name]
    for seed in range(4):
        x, wide = rounded(np.random.default_rng(seed).uniform(low, high, 4096), "fp32")
        case = Case(f"const float a = x[i]; v = {formula};", x, exact(wide))
        bugs = case.plan(below=1e-3, factor=0), case.plan(below=1e300, offset=1e-4)
        verdicts = [error is not None for error in errors(backend, case, *bugs, case.plan(), *bugs)]
        assert verdicts == [False, False, True, False, False]


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_narrow_outputs_are_checked_down_to_their_smallest_values(backend, precision):
    rng = np.random.default_rng(0)
    x, wide = rounded(rng.uniform(-20, 10, 3000), precision)
    case = Case("v = exp(x[i]);", x, np.exp(wide), precision=precision)
    flushed, right = errors(backend, case, case.plan(below=2e-5, factor=0), case.plan())
    assert flushed is None and right is not None
    for kind in (rectified_sums, differences):
        case = replace(kind(rng, precision), precision=precision)
        assert_tells_right_from_wrong(backend, case, rng)


def test_denormals_may_be_flushed_but_other_zeros_are_exact(backend):
    x, wide = rounded([*np.linspace(-110, 0, 999), -np.inf], "fp32")
    case = Case("v = exp(x[i]);", x, np.exp(wide))
    flushed = case.plan(below=np.finfo(np.float32).tiny, factor=0)
    bugs = case.plan(below=1e-30, factor=0), case.plan(999, below=1, offset=1e-20)
    error, *verdicts = errors(backend, case, flushed, *bugs)
    assert error < 1e-6 and verdicts == [None, None]


@pytest.mark.parametrize("kind", [long_sums, rectified_sums])
def test_the_error_of_ordinary_sums_is_their_relative_l2_error(backend, kind):
    case = kind(np.random.default_rng(0), "fp32")
    [error] = errors(backend, case, case.plan(below=1e300, factor=1 + 1e-5))
    assert error == pytest.approx(1e-5, rel=0.1)


@pytest.mark.parametrize("typical", [0.0, 2.0])
def test_extreme_inputs_loosen_the_check_of_no_other_output(backend, typical):
    x = np.random.default_rng(0).standard_normal(2003)
    x[[100, 300, 500, 700]] = -1e30, np.inf, -np.inf, np.nan
    x, wide = rounded(x, "fp32")
    want = sum(wide[j : j + 2000] for j in range(4))
    case = Case("EACH(j, n) v += x[i + j];", x, want, 4, tolerance=Tolerance(typical=typical))
    bugs = [
        case.plan(101, below=1e300, offset=5e-3),
        case.plan(99, below=1e300, factor=1.002),
        replace(case, body=case.body + "if (i == 299) v = -v;").plan(),
        case.plan(below=1e9, factor=1.0001),
    ]
    error, *verdicts = errors(backend, case, case.plan(), *bugs)
    assert 1e-8 < error < 1e-7 and verdicts == [None] * 4


def test_a_typical_size_that_is_too_small_still_allows_cancellation(backend):
    rng = np.random.default_rng(0)
    case = replace(differences(rng, "fp32"), tolerance=Tolerance(typical=1e-6))
    case.x[::100], case.body = 5, case.body.replace("fmax", "fmin")
    case.want = np.minimum(np.correlate(case.x.astype(float), [0.1, -0.3, 0.2]), 0)
    assert_tells_right_from_wrong(backend, case, rng)


def test_a_kernel_that_cannot_take_other_inputs_is_judged_without_them(backend):
    x, wide = rounded(np.arange(1, 65), "fp32")
    case = Case("v = x[i] * 1.000001f; if (x[i] != i + 1) y[-1] = 0;", x, wide)
    right, wrong = errors(backend, case, case.plan(), case.plan(0, below=2, factor=1.002))
    assert right == pytest.approx(1e-6, rel=0.1) and wrong is None


@pytest.mark.parametrize(
    "reference",
    [
        "arrays",
        *(pytest.param(r, marks=pytest.mark.slow) for r in ("function", "default", "launch")),
    ],
)
def test_every_kind_of_reference_sees_small_outputs_and_allows_cancellation(reference):
    source = """void sum(__global const float *x, __global float *y, int order) {
        const int i = get_global_id(0);
        float v = 0;
        for (int j = 0; j < 64; j++) v += x[64 * i + (order == 1 ? 63 - j : j)];
        y[i] = order == 2 && fabs(v) < 1e-8f ? 0 : v;
    }
    __kernel void f(__global const float *x, __global float *y) { sum(x, y, P); }
    __kernel void plain(__global const float *x, __global float *y) { sum(x, y, 0); }"""
    x = np.random.default_rng(0).standard_normal((4096, 64)) * np.logspace(0, -12, 4096)[:, None]
    x, wide = rounded(x, "fp32")
    expected = {
        "arrays": {1: wide.sum(1)},
        "function": lambda s, args: {1: args[0].sum(1)},
        "default": None,
        "launch": Launch("plain", lambda: (4096, None)),
    }
    result = tuner.tune_source(
        source,
        "f",
        params={"P": [0, 1, 2] if reference == "default" else [2, 1, 0]},
        args=[x, np.zeros(4096, np.float32)],
        expected=expected[reference],
        grid=lambda p: (4096, None),
    )
    assert statuses(result) == {0: "ok", 1: "ok", 2: "wrong"}
    assert "Tolerance(typical=" in trial_of(result, 2).message


@pytest.mark.slow
def test_fields_of_structures_that_are_updated_in_place_get_their_own_scales():
    source = """typedef struct { int id; float a, b; } Item;
    __kernel void f(__global Item *y) {
        __global Item *own = y + get_global_id(0);
        own->a = own->a * 0.3f - own->b * 0.7f;
        if (P && fabs(own->a) < 1e-9f) own->a = 0;
    }"""
    items = np.zeros(50_000, [("id", "i4"), ("a", "f4"), ("b", "f4")])
    sizes = np.logspace(0, -12, len(items))
    items["a"], items["b"] = np.random.default_rng(0).standard_normal((2, len(items))) * sizes
    want = items.astype([("id", "i4"), ("a", "f8"), ("b", "f8")])
    want["a"] = want["a"] * 0.3 - want["b"] * 0.7
    result = tuner.tune_source(
        source,
        "f",
        params={"P": [0, 1]},
        args=[items],
        expected={0: want},
        grid=lambda p: (len(items), None),
    )
    assert statuses(result) == {0: "ok", 1: "wrong"}
