"""Which rewritings a kernel's text allows, and what a definition from a source can say."""

import numpy as np
import pyopencl as cl
import pytest

import tuner
from tuner.definition import AsImage, Launch
from tuner.definition.rewriting import freedom_of

OTHER = "kernel void other(local int* t) { barrier(0); atomic_inc(t); }\n"


@pytest.mark.parametrize(
    ("before", "body", "options", "allowed"),
    [
        ("", "y[get_global_id(0)] = 1;", (), (True, True, True)),
        (OTHER, "y[get_global_id(0)] = 1; /* barrier */", (), (True, True, True)),
        ("int at() { return get_global_id(0); }", "y[at()] = 1;", (), (True, True, False)),
        ("", "y[get_global_id(0)] = get_local_size(0);", (), (True, False, False)),
        ("#define A B\n#define B get_group_id(0)\n", "y[A] = 1;", (), (True, False, False)),
        ("#define ID(x) get_##x(0)\n", "y[ID(local_id)] = 1;", (), (True, False, False)),
        ("", "y[ID(0)] = 1;", ("-DID=get_local_id",), (True, False, False)),
        (
            "int f(int x) { return sub_group_reduce_add(x); }",
            "*y = f(1);",
            (),
            (True, False, False),
        ),
        ("", "\n#if 0\nlocal int t;\n#endif\n", (), (True, False, False)),
        (OTHER, "\n#if A\nif (1) {\n#else\n{\n#endif\n}", (), (False, False, False)),
        ("", "atomic_add(y, 1);", (), (False, False, False)),
    ],
)
def test_only_what_the_kernel_can_reach_counts(before, body, options, allowed):
    source = f"{before}\nkernel void f1(global int* y) {{ {body} }}"
    assert freedom_of(source, "f1", options) == allowed


@pytest.mark.device
def test_options_macros_and_offsets_can_follow_the_configuration_and_the_shape():
    source = """#define STEP 1
    kernel void fill(global int* y) { y[get_global_id(0)] = STEP + TWICE + SIZE; }"""
    [result] = tuner.tune_source(
        source,
        "fill",
        params={"STEP": [3, 4]},
        override=["STEP"],
        shapes=[{"n": 8}],
        defines=lambda p, s: {"SIZE": s.n},
        options=lambda p: f"-DTWICE={-p.STEP}",
        offset=lambda p, s: s.n - 2,
        grid=lambda: (2, None),
        args=[np.zeros(8, np.int32)],
        expected={0: [0] * 6 + [8, 8]},
    )
    assert [trial.status for trial in result.trials] == ["ok", "ok"]


@pytest.mark.device
def test_an_image_can_have_any_format_and_a_depth():
    source = """kernel void copy(read_only image3d_t image, global float* y) {
      const int i = get_global_id(0);
      y[i] = read_imagef(image, (int4)(i % 4, i / 4 % 3, i / 12, 0)).z;
    }"""
    pixels = np.arange(96, dtype=np.uint8).reshape(2, 3, 4, 4)
    image = AsImage(pixels, cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.UNORM_INT8))
    result = tuner.tune_source(
        source,
        "copy",
        params={"P": [0]},
        grid=lambda: (24, None),
        args=[image, np.zeros(24, np.float32)],
        expected={1: pixels[..., 2].ravel() / 255},
    )
    assert result.record.error < 1e-6


@pytest.mark.device
def test_several_launches_are_one_candidate_and_another_kernel_is_the_reference():
    source = """
    #define I get_global_id(0)
    kernel void twice(global const int* x, global int* t) { t[I] = 2 * x[I]; }
    kernel void plus(global const int* t, global int* y) { y[I] = t[I] + P; }
    kernel void plain(global const int* x, global int* y) {
      for (int i = 0; i < 8; i++) y[i] = 2 * x[i] + 1;
    }
    """
    x, each = np.arange(8, dtype=np.int32), lambda: (8, None)
    result = tuner.tune_source(
        source,
        [Launch("twice", each, [0, 1]), Launch("plus", each, [1, 2])],
        params={"P": [2, 1]},
        args=[x, 0 * x, 0 * x],
        expected=Launch("plain", lambda: (1, None), [0, 2]),
    )
    assert {trial.params["P"]: trial.status for trial in result.trials} == {1: "ok", 2: "wrong"}
    assert [step.entry for step in result.record.plan.steps] == ["twice", "plus"]
