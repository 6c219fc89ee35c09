"""gemm and convgemm as layers: fused, prepared, strided, of any size, and bound."""

import math
import sys

import numpy as np
import pyopencl as cl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyopencl.array import to_device, zeros
from support.convolutions import correlate
from support.cpp_tools import run

import tuner
from tuner import InputError, ops
from tuner.definition.registry import find_kernel
from tuner.ops.strides import new_stack, product_fields, result_axes, stack_of
from tuner.runtime import queues
from tuner.runtime.queues import default_queue

pytestmark = pytest.mark.device
RNG = np.random.default_rng(0)
ACTIVATIONS = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "silu": lambda x: x / (1 + np.exp(-x)),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}


def random(*sizes):
    return RNG.standard_normal(sizes, np.float32)


@pytest.fixture
def programs(monkeypatch):
    """All that the calls of a test need."""
    seen, build = set(), queues.built_program
    monkeypatch.setattr(queues, "built_program", lambda *key: seen.add(key) or build(*key))
    return seen


def close(result, expected):
    result = result if isinstance(result, np.ndarray) else result.get()
    assert result.shape == expected.shape
    np.testing.assert_allclose(result, expected, atol=2e-4)


def convolved(x, w, pads, stride=1):
    """Channels first."""
    return correlate(np.pad(x, [(0, 0), (0, 0), *pads]), w, (stride, stride))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_fused_product(activation):
    a, b, bias, residual = random(2, 7, 19), random(19, 37), random(37), random(2, 7, 37)
    a[0, 0, 0] = np.nan  # no activation hides one
    fused = ops.gemm(a, b, alpha=0.5, bias=bias, residual=residual, activation=activation)
    close(fused, ACTIVATIONS[activation](0.5 * a @ b + bias + residual))


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("channels", [5, 16])  # 16 is enough for Winograd
def test_a_fused_convolution_with_uneven_padding(layout, channels):
    x, w, bias = random(2, channels, 9, 11), random(20, channels, 3, 3), random(20)
    sums = convolved(x, w, [(0, 1), (2, 1)])
    residual, order = random(*sums.shape), (0, 2, 3, 1) if layout == "nhwc" else (0, 1, 2, 3)
    expected = np.clip(sums + bias[:, None, None] + residual, 0, 6).transpose(order)
    x, w, residual = (each.transpose(order) for each in (x, w, residual))
    for weights, pad in ((w, ((0, 1), (2, 1))), (ops.prepare(w), [0, 2, 1, 1])):
        fused = {"bias": bias, "residual": residual, "activation": "relu6"}
        close(ops.convgemm(x, weights, pad=pad, layout=layout, **fused), expected)


def test_a_convolution_along_one_axis():
    x, w = random(2, 3, 30), random(4, 3, 5)
    for pad, pair in ((2, (2, 2)), ((4, 0), (4, 0)), ([1], (1, 1))):
        expected = convolved(x[:, :, None], w[:, :, None], [(0, 0), pair], 2)[:, :, 0]
        close(ops.convgemm(x, w, 2, pad), expected)
    last = ops.convgemm(x.swapaxes(1, 2), w.swapaxes(1, 2), (2,), 1, layout="NHWC")
    close(last, expected.swapaxes(1, 2))


def test_attention_reads_and_writes_its_heads_in_place(queue):
    batch, tokens, heads, width = 2, 9, 3, 8
    qkv = random(batch, tokens, 3, heads, width)
    context, on_device = zeros(queue, (batch, tokens, heads, width), "f"), to_device(queue, qkv)
    (q, k, v), (dq, dk, dv) = (
        [each[:, :, i].transpose((0, 2, 1, 3)) for i in range(3)] for each in (qkv, on_device)
    )
    scores = ops.gemm(dq, dk, trans_b=True, alpha=0.25)
    close(scores, 0.25 * q @ k.swapaxes(2, 3))
    ops.gemm(scores, dv, context.transpose((0, 2, 1, 3)))
    close(context, (scores.get() @ v).swapaxes(1, 2))


@st.composite
def views(draw, sizes, may_flip=True):
    """An array of these sizes, with gaps and with its axes in any order that a product can read."""
    order = draw(
        st.permutations(range(len(sizes))).filter(lambda o: o[-1] >= len(sizes) - 1 - may_flip)
    )
    whole = np.arange(math.prod(n + 2 for n in sizes), dtype=np.float32)
    stored = [sizes[axis] + draw(st.sampled_from([0, 0, 2])) for axis in order]
    view = whole[: math.prod(stored)].reshape(stored).transpose(np.argsort(order))
    return view[tuple(map(slice, sizes))], whole


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.data(), st.lists(st.integers(1, 3), min_size=3, max_size=5))
def test_the_fields_describe_any_views(data, sizes):
    *batches, m, n, k = sizes
    own = [[data.draw(st.sampled_from([count, count, 1])) for count in batches] for _ in "ab"]
    a, whole_a = data.draw(views([*own[0], m, k]))
    b, whole_b = data.draw(views([*own[1][data.draw(st.integers(0, 2)) :], k, n]))
    left, right, gemm = stack_of("a", a), stack_of("b", b), find_kernel("gemm")
    axes = result_axes(left, right)
    for fields in product_fields(left, right, new_stack(axes)):
        shape = gemm.shape(fields)
        values = {"a": whole_a, "b": whole_b, "alpha": 1}
        assert (gemm.reference(shape, values)["c"].reshape(axes) == a @ b).all()


def test_a_stack_of_rows_finds_the_taller_products_record_or_its_own(tmp_path):
    x, w = random(4, 6, 16), random(16, 8)
    tuner.on_miss(f"log={tmp_path / 'misses'}")
    try:
        for name, shape in (("tall", {"m": 24}), ("batched", {"m": 6, "batch": 4, "stride_b": 0})):
            tuner.tune_kernel("gemm", [shape | {"n": 8, "k": 16}], trials=1, db=tmp_path / name)
            close(ops.gemm(x, w, db=tmp_path / name), x @ w)
    finally:
        tuner.on_miss(None)
    assert not (tmp_path / "misses").exists()


def test_plain_and_fused_records_answer_for_each_other():
    plain = {"m": 24, "n": 8, "k": 16}
    fused, near = plain | {"bias": 1, "activation": "relu"}, plain | {"m": 25}
    tuner.tune_kernel("gemm", [fused, near], trials=1)
    for shape in (plain, plain | {"residual": 1, "prepared": 1}):
        choice = tuner.lookup("gemm", shape)
        assert (choice.match, choice.record.key.shape) == ("nearest", fused)
    tuner.tune_kernel("gemm", [plain], trials=1)
    assert tuner.lookup("gemm", plain | {"residual": 1}).record.key.shape == plain
    assert tuner.lookup("gemm", fused).match == "exact"


def test_many_sizes_share_a_few_programs_and_packed_weights(queue, programs):
    a, b = random(1500, 20), random(20, 36)
    on_device, weights = to_device(queue, a), ops.prepare(b, queue=queue)
    for m in RNG.permutation([*range(1, 40), *range(100, 1500, 99)]):
        close(ops.gemm(on_device[:m], weights), a[:m] @ b)
    assert len(programs) <= 5 and len(weights.derived) <= 5


def test_many_images_share_a_few_programs(programs):
    w = random(6, 4, 3, 3)
    for n, h, width in RNG.integers((1, 16, 16), (4, 60, 60), (12, 3)):
        x = random(n, 4, h, width)
        close(ops.convgemm(x, w, pad=1), convolved(x, w, [(1, 1), (1, 1)]))
    assert len(programs) == 1


def test_a_bound_call_runs_only_when_called_and_sees_new_contents(queue):
    a, b, bias = random(9, 20), random(20, 36), random(36)
    x, out = to_device(queue, a), zeros(queue, (9, 36), np.float32)
    add = ops.bind(ops.gemm, x, ops.prepare(b, queue=queue), out, residual=out)
    shift = ops.bind(ops.binary, out, to_device(queue, bias), "sub", out)
    close(out, np.zeros((9, 36)))
    assert add() is out is add.out
    x.set(2 * a)
    ops.gemm(to_device(queue, random(300, 20)), to_device(queue, b))  # the scratch buffers grow
    gate = cl.UserEvent(queue.context)
    try:
        add(wait_for=[gate])
        assert shift().events[-1].command_execution_status > cl.command_execution_status.RUNNING
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    close(out, 3 * a @ b - bias)
    close(ops.bind(ops.transpose, x)(), 2 * a.T)


def test_a_bound_call_can_launch_without_events(queue):
    a, b = random(9, 20), random(20, 36)
    out = zeros(queue, (9, 36), np.float32)
    add = ops.bind(ops.gemm, to_device(queue, a), to_device(queue, b), out, residual=out)
    before = list(add().events)
    assert add.enqueue() is add.enqueue() is out and out.events == before
    close(out, 3 * a @ b)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((2, 3, 5, 7), (3, 1, 1)),
        ((6, 8), (8,)),
        ((5, 1), (1, 9)),
        ((1, 5), (5,)),
        ((2, 1, 4, 1), (3, 1, 6)),
    ],
)
def test_binary_broadcasts(queue, left, right):
    a, b = random(*left), random(*right)
    close(ops.binary(a, b, "sub"), a - b)
    close(ops.binary(to_device(queue, b), to_device(queue, a), "lt"), b < a)


def test_binary_works_in_place_but_not_on_a_shifted_view(queue):
    a, b = random(1003), random(1003)
    x, y = to_device(queue, a), to_device(queue, b)
    close(ops.binary(x, y, "mul", x), a * b)
    close(ops.binary(2.0, x, "sub", x), 2 - a * b)
    with pytest.raises(InputError, match="overlaps part"):
        ops.binary(x[1:], y[1:], "add", x[:-1])


A, B, X, W = random(4, 6), random(6, 8), random(1, 2, 5, 5), random(3, 2, 3, 3)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ops.gemm(A, B, bias=random(4)), "needs 8 elements"),
        (lambda: ops.gemm(A, B, bias=random(2, 4)), "needs 8 elements"),
        (lambda: ops.gemm(A, B, bias=np.ones(8)), "bias is float64"),
        (lambda: ops.gemm(A, B, residual=random(8, 4)), "the result's"),
        (lambda: ops.gemm(A, B, activation="tanh"), "relu6"),
        (lambda: ops.gemm(ops.prepare(A), B), "only for a layer's weights"),
        (lambda: ops.gemm_image(A, ops.prepare(B)), "only for a layer's weights"),
        (lambda: ops.gemm(to_device(default_queue(), B)[::2, ::2], ops.prepare(A)), "contiguous"),
        (lambda: ops.convgemm(X, W, layout="chwn"), "nhwc"),
        (lambda: ops.convgemm(X, W, layout="nhwc"), r"\(k, r, s, c\)"),
        (lambda: ops.convgemm(X[0], W[:, 0].repeat(2, 1)[:, :5], stride=(1, 2)), "one number"),
        (lambda: ops.convgemm(X, W, pad=((1, 1), (-1, 0))), "from 0"),
        (lambda: ops.bind(ops.gemm, A, B), "device arrays"),
        (lambda: ops.binary(random(2, 1, 2, 1, 2), random(2, 1, 2, 1)), "reshape"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@pytest.mark.slow
def test_the_transformer_example_agrees_with_onnx_runtime(request):
    example = request.config.rootpath / "examples/python/minilm_products.py"
    printed = run(sys.executable, example, "--tokens", 5, "--rounds", 1)  # it checks its results
    assert printed.splitlines()[-1].startswith("5 | ")


def test_a_long_strided_row_gets_all_its_padding():
    """Intel's compiler once skipped the zeros that follow a vectorised copy."""
    shape = {"n": 1, "c": 2, "h": 1, "w": 7081, "k": 8, "r": 1, "s": 12, "stride_w": 6, "pad_w": 3}
    [result] = tuner.tune_kernel("convgemm", [shape], trials=1, set={"ALGORITHM": "vector"})
    assert [trial.status for trial in result.trials] == ["ok"]


@pytest.mark.parametrize(
    ("layout", "sizes", "fits"),
    [
        ("", (1, 4), True),
        ("", (4, 1), False),
        ("nchw", (1, 4, 1, 1), True),
        ("nchw", (4, 1, 1), True),
        ("nchw", (1, 1, 1, 4), False),
        ("nhwc", (1, 1, 4), True),
        ("nhwc", (4, 1, 1), False),
    ],
)
def test_a_bias_with_several_axes_must_lie_along_the_channels(layout, sizes, fits):
    x, bias = np.zeros((4, 4, 4, 4), np.float32), np.arange(4, dtype=np.float32).reshape(sizes)

    def call():
        if layout:
            return ops.convgemm(x, x, pad=(1, 1, 2, 2), layout=layout, bias=bias)
        return ops.gemm(x[0, 0], x[0, 0], bias=bias)

    if fits:
        assert (call() == bias).all()
    else:
        with pytest.raises(InputError, match="needs 4 elements"):
            call()


def test_a_needed_array_cannot_be_none():
    a, weights = np.ones((1, 64), np.float32), np.zeros((3, 2, 16), np.uint8)
    with pytest.raises(InputError, match="scales is None"):
        ops.gemm_quantized(a, weights, None)
    with pytest.raises(InputError, match="b is None"):
        ops.gemm(a, None)
