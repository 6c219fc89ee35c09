import numpy as np
import pyopencl as cl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyopencl.array import to_device

import tuner
from tuner import InputError, ops
from tuner.runtime.queues import default_queue

RNG = np.random.default_rng(0)


def ggml_tensor(kind, n, k):
    """Its bytes, and its weights worked out one at a time."""
    data, weights = b"", []
    for _ in range(n * k // 32):
        scale = np.float16(RNG.uniform(-1, 1))
        codes = RNG.bytes(16 if kind == "Q4_0" else 32)
        data += scale.tobytes() + codes
        if kind == "Q4_0":
            numbers = [b % 16 - 8 for b in codes] + [b // 16 - 8 for b in codes]
        else:
            numbers = [b - 256 * (b > 127) for b in codes]
        weights += [float(scale) * number for number in numbers]
    return data, np.reshape(weights, (n, k))


@pytest.mark.device
@pytest.mark.parametrize(
    ("kind", "bits", "dtype", "error"), [("Q4_0", 4, "float32", 1e-6), ("Q8_0", 8, "float16", 1e-3)]
)
def test_ggml_tensors_give_their_own_products(kind, bits, dtype, error):
    data, whole = ggml_tensor(kind, 7, 160)
    a, bias = (RNG.standard_normal(sizes).astype(dtype) for sizes in ((2, 3, 160), 7))
    weights, scales = ops.from_ggml(data, kind, 160, dtype=dtype)
    result = ops.gemm_quantized(a, weights, scales, bits=bits, bias=bias, activation="relu")
    expected = np.maximum(a @ whole.T + bias, 0)
    assert result.dtype == dtype
    assert np.linalg.norm(result - expected) < error * np.linalg.norm(expected)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(kind=st.sampled_from(["Q4_0", "Q8_0"]), n=st.integers(1, 3), blocks=st.integers(1, 3))
def test_conversion_changes_no_weight(kind, n, blocks):
    data, whole = ggml_tensor(kind, n, 32 * blocks)
    weights, scales = ops.from_ggml(np.frombuffer(data, np.uint8).reshape(n, -1), kind, 32 * blocks)
    codes = np.stack([weights % 16, weights // 16], -1) if kind == "Q4_0" else weights
    centred = codes.reshape(n, blocks, 32) - (8.0 if kind == "Q4_0" else 128.0)
    assert ((centred * scales[..., None]).reshape(n, -1) == whole).all()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ((b"x" * 18, "Q5_0", 32), "Q4_0, Q8_0"),
        ((b"x" * 18, "q4_0", 16), "multiple of 32"),
        ((b"x" * 34, "Q4_0", 32), "no whole rows"),
    ],
)
def test_a_wrong_ggml_tensor_is_named(words, cause):
    with pytest.raises(InputError, match=cause):
        ops.from_ggml(*words)


@pytest.mark.device
def test_wrong_operands_are_named():
    a, weights, scales = np.ones((1, 64), "f"), np.ones((3, 2, 16), "u1"), np.ones((3, 2), "f")
    queue = cl.CommandQueue(default_queue().context)
    shifted = to_device(queue, np.ones(97, "u1"))[1:].reshape(3, 2, 16)
    for arrays, options, cause in (
        ((a, weights, scales), {"bits": 8}, "check bits"),
        ((a, weights, scales), {"bits": 3}, "value of bits"),
        ((a, weights[0], scales), {}, "n, blocks"),
        ((a, weights, scales.T), {}, r"need \(3, 2\)"),
        ((a, weights, scales.astype("e")), {}, "scales is float16"),
        ((a, weights, scales), {"zero_points": np.ones((3, 2), "u1")}, r"need \(3, 1\)"),
        ((a[:, :48], weights[..., :12], scales), {}, "power of two"),
        ((to_device(queue, a), shifted, to_device(queue, scales)), {}, "multiple of 16 bytes"),
    ):
        with pytest.raises(InputError, match=cause):
            ops.gemm_quantized(*arrays, **options)


@pytest.mark.slow
@pytest.mark.device
def test_a_range_is_tuned_cold_and_found_by_a_plain_call(tmp_path):
    results = tuner.tune_kernel("gemm_quantized", [{"m": "1..40", "n": 24, "k": 96}], trials=4)
    assert {result.record.key.variant.text for result in results} == {"range,cold"}
    data, whole = ggml_tensor("Q4_0", 24, 96)
    for m in (1, 13, 40):
        assert tuner.lookup("gemm_quantized", {"m": m, "n": 24, "k": 96}).match == "exact"
        a = RNG.standard_normal((m, 96), np.float32)
        result = ops.gemm_quantized(a, *ops.from_ggml(data, "Q4_0", 96))
        np.testing.assert_allclose(result, a @ whole.T, atol=1e-3)
