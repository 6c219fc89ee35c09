import numpy as np
import pytest
from pyopencl.array import to_device

from tuner import InputError
from tuner.ops.matmul import gemm
from tuner.runtime.queues import default_queue

pytestmark = pytest.mark.device
RNG = np.random.default_rng(0)
A, B, C = (RNG.standard_normal(size, np.float32) for size in ((13, 9), (9, 21), (13, 21)))
STACK_A, STACK_B = (RNG.standard_normal((3, *each.shape), np.float32) for each in (A, B))


def assert_close(result, expected):
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(result, expected, atol=1e-4)


@pytest.mark.parametrize("order_a", "CF")
@pytest.mark.parametrize("order_b", "CF")
def test_either_memory_order_and_transposes(order_a, order_b):
    a, b = A.copy(order_a), B.copy(order_b)
    assert_close(gemm(a, b), A @ B)
    assert_close(gemm(a.T, b.T, trans_a=True, trans_b=True), A @ B)
    assert_close(gemm(A.T.copy(order_a), b, trans_a=True), A @ B)
    assert_close(gemm(*(to_device(default_queue(), each) for each in (a, b))).get(), A @ B)


def test_views_with_gaps_or_reversed():
    assert_close(gemm(np.repeat(A, 2, axis=1)[:, ::2], B[::-1]), A @ B[::-1])


def test_alpha_and_beta_change_from_call_to_call():
    for alpha, beta, order in ((2, -0.5, "C"), (np.float32(-1), 3, "F")):
        out = C.copy(order)
        assert gemm(A, B, out, alpha=alpha, beta=beta) is out
        assert_close(out, alpha * (A @ B) + beta * C)


def test_out_is_not_read_without_beta():
    out = to_device(default_queue(), np.full_like(C, np.nan))
    gemm(to_device(default_queue(), A), to_device(default_queue(), B), out)
    assert_close(out.get(), A @ B)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (STACK_A, STACK_B),
        (np.asfortranarray(STACK_A), B),
        (A, STACK_B),
        (A[None], STACK_B),
        (A[None], B),
    ],
)
def test_batches_broadcast_as_in_numpy(a, b):
    assert_close(gemm(a, b), a @ b)
    out = np.empty_like(a @ b)
    assert gemm(a, b, out) is out
    assert_close(out, a @ b)


def test_a_batch_of_one_on_the_device():
    a, b, out = (to_device(default_queue(), each[None].copy()) for each in (A, B, C))
    assert_close(gemm(a, b).get(), (A @ B)[None])
    assert_close(gemm(a, b, out).get(), (A @ B)[None])


def test_half_precision_sums_in_float():
    ones = np.ones((1, 4096), np.float16)  # a sum in half stops growing at 2048
    assert_close(gemm(ones, ones, trans_b=True), np.full((1, 1), 4096, np.float16))


@pytest.mark.parametrize(
    ("a", "b", "options", "cause"),
    [
        (A[0], B, {}, "a is 1-D"),
        (A, B, {"trans_b": True}, "13 x 9 by 21 x 9"),
        (STACK_A, STACK_B[:2], {}, "3 matrices and b 2"),
        (A, B.astype(np.float64), {}, "b is float64"),
        (A[:0], B, {}, "empty shape"),
        (A, B, {"beta": 1}, "pass out="),
        (A, B, {"alpha": 1j}, "alpha is of type complex"),
        (A, B, {"out": C.T.copy()}, r"needs float32 of shape \(13, 21\)"),
    ],
)
def test_refusals(a, b, options, cause):
    with pytest.raises(InputError, match=cause):
        gemm(a, b, **options)
