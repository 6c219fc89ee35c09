"""Which rewritings a kernel's text allows, and what a definition from a source can say."""

import numpy as np
import pyopencl as cl
import pytest

import tuner
from tuner.definition import AsImage, Launch
from tuner.recording.arrays import RecordedData
from tuner.source.folding import foldable
from tuner.source.freedom import freedom_of, may_have_variables
from tuner.source.functions import outline_of
from tuner.source.loops import loops_of
from tuner.source.macros import defined_value
from tuner.source.rewriting import without_defines

OTHER = "kernel void other(local int* t) { barrier(0); atomic_inc(t); }\n"
ID, TIED = "{ return get_local_id(0); }", (True, False, False)
UNMERGED = (True, True, False)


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
        (OTHER, "\n#if A\nif (1) {\n#else\n{\n#endif\n}", (), TIED),
        (f"#define MAKE(T) T at() {ID}\nMAKE(int)\nint g() {{}}", "*y = at();", (), TIED),
        (f"int at() __attribute__((always_inline)) {ID}", "*y = at();", (), TIED),
        (f"#define NAMED at\nint NAMED() {ID}", "*y = at();", (), TIED),
        (f"#define INLINE(x)\nint at() INLINE(1) {ID}", "*y = at();", (), TIED),
        (f"__attribute__((noinline)) int at() {ID}", "*y = 1;", (), (True, True, True)),
        ("", 'atomic_add(y, 1); printf("}");', (), (True, True, True)),
        ("int all() { return get_global_size(0); }", "*y = all();", (), TIED),
        ("", "enqueue_kernel(get_default_queue(), 0, 0, 0);", (), (False, False, False)),
        ("int at() { return I(0); }", "*y = at();", ("-DI(d)=get_global_id(d)",), UNMERGED),
        (f"struct S NAME(at)() {ID}", "*y = NAME(at)().x;", (), TIED),
        ("void f1(global int* y);", "*y = 1;", (), (True, True, True)),
        ("void f1(global int* y); kernel void g(global int* y) { f1(y); }", "", (), UNMERGED),
    ],
)
def test_only_what_the_kernel_can_reach_counts(before, body, options, allowed):
    source = f"{before}\nkernel void f1(global int* y) {{ {body} }}"
    assert freedom_of(source, "f1", options)[:3] == allowed


@pytest.mark.parametrize(
    ("before", "body", "options", "is_callable"),
    [
        (OTHER, "*y = get_local_id(0); /* local */", (), True),
        ("", "local int t[4];", (), False),
        ("#define SHARED __local\n", "SHARED int t[4];", (), False),
        ("typedef local int Tile[4];", "Tile t;", (), False),
        ("", "SHARED int t[4];", ("-DSHARED=__local",), False),
    ],
)
def test_local_memory_is_found_however_it_is_declared(before, body, options, is_callable):
    source = f"{before}\nkernel void f1(global int* y) {{ {body} }}"
    assert freedom_of(source, "f1", options).has_local_memory != is_callable


@pytest.mark.parametrize(
    ("before", "body", "value", "is_safe"),
    [
        ("", "for (int k = 0; k < n; k++) f[i] += f[(i + k) % n];", 8, True),
        ("", "if (i < n && f[i] > 0.5f) y[i] = i * n;", 0, True),
        ("", "*(global float*)(y + mad24(i, (int)sizeof(float), n)) = 1.f;", 0, True),
        ("float at(global float* p, int m) { return p[m]; }", "f[i] = at(f, n);", 3, True),
        ("", "y[i] = i / n;", 7, True),
        ("", "y[i] = i / n;", 0, False),
        ("", "y[i] = y[i % (n - 1)];", 1, False),
        ("", "int m = n - 1; y[i] = i / m;", 1, False),
        ("", "y[i] = f[i] < 0 ? (int)(1e10f * n) : 1;", 5, False),
        ("", "float a = 1, b = 2; y[i] = b / n;", 3, False),
        ("typedef double real;", "real r = n; f[i] = r;", 3, False),
        ("#define INVERSE(m) (1.0f / (m))", "y[i] = INVERSE(n);", 3, False),
        ("int twice(int m) { return 2 * m; }", "f[i] = sqrt(f[i] / twice(n));", 3, False),
        ("int part(int a, int b) { return a / b; }", "y[i] = part(i, n);", 0, False),
        ("", "for (int k = -n; k < 9; k++) f[i] += exp(0.1f * k);", 3, False),
    ],
)
def test_an_integer_is_folded_only_where_constants_change_nothing(before, body, value, is_safe):
    head = "kernel void k(global int* y, global float* f, int n)"
    source = f"{before}\n{head} {{ int i = get_global_id(0); {body} }}"
    assert foldable(source, "k", (), {"n": value}) == ({"n"} if is_safe else set())


@pytest.mark.parametrize(
    ("before", "body", "is_understood"),
    [
        ("", "if (i > 9) return; for (int k = 0; k < 4; k++) y[i] += k;", True),
        ("#define SQUARE(i) ((i) * (i))", "while (y[i] < 9) y[i] += SQUARE(i);", True),
        ("", "y[i] = 1;", False),
        ("", "for (int k = 0; k < 4; k++) if (y[k]) return;", False),
        ("#define OWN y[i]", "for (int k = 0; k < 4; k++) OWN += k;", False),
        ("#define EACH(k) for (int k = 0; k < 4; k++)", "EACH(k) { while (y[i]) y[i]--; }", False),
        ("", "for (;;) {\n#if A\nbreak;\n#endif\n}", False),
    ],
)
def test_loops_are_interleaved_only_in_a_body_that_is_understood(before, body, is_understood):
    source = f"{before}\nkernel void k(global int* y) {{ int i = get_global_id(0); {body} }}"
    assert (loops_of(source, "k", ()) is not None) == is_understood


def test_other_kernels_are_dropped_but_for_their_directives():
    other = "kernel void b() {\n#define N 2\n#pragma unroll\nfor (;;) c('}');\n}"
    source = f"kernel void c() {{}}\n{other}\nkernel void a() {{ c(N); }}"
    pruned = outline_of(source, ()).without_other_kernels(["a"])
    assert pruned == "kernel void c() {}\n\n#define N 2\n\n\n\nkernel void a() { c(N); }"


def test_a_signature_in_a_comment_is_not_the_kernels():
    source = "// void k(y)\nkernel void __attribute__((vec_type_hint(int))) k(global int* y) {}"
    assert freedom_of(source, "k", ())[:3] == UNMERGED


@pytest.mark.parametrize(
    ("before", "options", "widens"),
    [
        ("#define AT(y) mad24(y, 4, 1)", (), True),
        ("", ("-DAT(y)=mul24(y,4)",), True),
        ("#define AT(y) y\nint unused() { return mul24(1, 2); }", (), False),
        ("#ifndef mul24\n#define mul24(a, b) a * b\n#endif\n#define AT(y) mul24(y, 4)", (), False),
        ("#define AT(y) mad24(y, 4, 1)", ("-Dmad24=mad_sat",), False),
    ],
)
def test_only_the_built_in_24_bit_products_are_widened(before, options, widens):
    source = f"{before}\nkernel void k(global int* y) {{ *y = AT(*y); }}"
    assert freedom_of(source, "k", options).widens == widens


@pytest.mark.parametrize(
    ("text", "has_some"),
    [
        ("global float table[4];", True),
        ("int seen = 0;", True),
        ("struct Pair { int a, b; } last;", True),
        ("constant float* global chosen;", True),
        ("#define DECLARE(n) global int n;\nDECLARE(seen)", True),
        ("int next() { static int n = 0; return n++; }", True),
        ("constant int table[] = {1, 2}; const sampler_t near = CLK_FILTER_NEAREST;", False),
        ("#define TABLE __constant float\nstatic TABLE t[2] = {1, 2};", False),
        ("typedef global int* P; struct S; struct T { int a; }; enum { A = 1 };", False),
        ("static inline int f(global int* p); static int f(global int* p) { return *p; }", False),
    ],
)
def test_variables_that_outlast_a_launch_are_found(text, has_some):
    source = f"{text}\n{OTHER}"
    assert may_have_variables(source, ["-cl-std=CL2.0"]) == has_some
    assert not may_have_variables(source, ["-cl-std=CL1.2"])


@pytest.mark.parametrize(
    ("options", "value"), [([], "1"), (["-DBIG"], "256"), (["-DBIG", "-DTILE=4"], "4")]
)
def test_a_macros_value_is_that_of_the_branch_that_is_compiled(options, value):
    source = "#ifdef BIG\n#define TILE 256\n#else\n#define TILE 1\n#endif"
    assert defined_value(source, options, "TILE") == value


def test_a_define_is_removed_with_the_comment_that_carries_it_on():
    source = "#define F 2 /* a\n b */ + 1\n#define G 3 // /*\nint x; /* */"
    assert without_defines(source, ["F", "G"]) == "\n\n\nint x; /* */"


def test_second_inputs_differ_where_that_is_harmless(tmp_path):
    arrays = {
        "float": np.zeros(8, np.float32),
        "uchar": np.zeros(8192, np.uint8),
        "uint": np.zeros(2048, np.uint32),
        "long": np.arange(1024, dtype=np.int64),
        "int": np.arange(2048, dtype=np.int32) % 7,
        "double": np.arange(-512, 512, dtype=np.float64),
    }
    args = [
        {"name": name, "kind": "f", "element": "float", "value": list(np.float32(n).tobytes())}
        for name, n in (("zero", 0), ("one", 1))
    ]
    for name, array in arrays.items():
        array.tofile(tmp_path / name)
        args.append(dict.fromkeys(("name", "array", "before", "after"), name))
        args[-1] |= {
            "kind": "b",
            "type": f"__global {name}*",
            "element": name,
            "bytes": array.nbytes,
        }
    second = RecordedData(tmp_path, is_exact=True).second_inputs({"args": args})
    got = {name: second[name].view(array.dtype) for name, array in arrays.items()}
    zero, one = (
        np.frombuffer(bytes.fromhex(second[f"{n} bytes"]), "f")[0] for n in ("zero", "one")
    )
    assert (
        zero == 0.5 and 0.9 < one < 1 and len(set(got["float"])) == 8 and set(got["uint"]) == {0, 1}
    )
    assert got["uchar"].any() and np.isfinite(got["uchar"].view(np.float16)).all()
    assert (got["long"] == arrays["long"]).all()
    assert (got["int"] != arrays["int"]).any() and sorted(got["int"]) == sorted(arrays["int"])
    assert (got["double"] % 1).all() and (
        np.sort(np.trunc(got["double"])) == arrays["double"]
    ).all()


@pytest.mark.device
@pytest.mark.parametrize(
    "way",
    [
        {"options": "-DWIDTH=VEC"},
        {"options": lambda: "-DWIDTH=VEC"},
        {"defines": lambda: {"WIDTH": "VEC"}},
    ],
)
def test_a_parameter_reaches_the_source_through_another_macro(way):
    source = "kernel void k(global int* y) {\n#if WIDTH > 2\n*y = 1;\n#endif\n}"
    launch = {"args": [np.zeros(1, np.int32)], "expected": {0: [1]}, "grid": lambda: (1, None)}
    result = tuner.tune_source(source, "k", params={"VEC": [2, 4]}, **launch, **way)
    assert {trial.params["VEC"]: trial.status for trial in result.trials} == {2: "wrong", 4: "ok"}
    with pytest.raises(tuner.InputError, match="whole number"):
        tuner.tune_source(source, "k", params={"VEC": [4]}, offset=1.5, **launch)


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
