import itertools

import numpy as np
import pytest
from pyopencl.array import to_device

from tuner.errors import InputError
from tuner.ops.elementwise import binary, prelu
from tuner.ops.packed import Packed
from tuner.runtime.queues import default_queue

pytestmark = pytest.mark.device
A, B = np.random.default_rng(0).uniform(-1, 1, (2, 2, 19, 3, 5)).astype(np.float32)
SLOPE = np.linspace(-1, 2, 19, dtype=np.float32)
LOWEST = -(2**31)
slow = pytest.mark.slow


def same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def on_device(x, layout, pad):
    """With NaN in the padding and the spare lanes, which must reach no result."""
    pad = pad if layout == "c16" else (0, 0)
    data = Packed.from_nchw(x, layout, pad).data
    data[Packed.from_nchw(np.ones_like(x), layout, pad).data == 0] = np.nan
    return Packed(to_device(default_queue(), data), x.shape[1], pad)


def test_plain_calls():
    same(binary(A, B, "add"), A + B)
    same(binary(2, A[0, 0], "sub", relu=True), np.maximum(2 - A[0, 0], 0))
    same(binary(A, B, "lt"), (A < B).astype(np.int32))
    same(prelu(A, SLOPE), np.where(A >= 0, A, SLOPE[:, None, None] * A))
    same(prelu(A[0, 0, 0, :3], 0.5), np.maximum(A, A / 2)[0, 0, 0, :3])


def test_a_view_on_the_device_is_written_in_place():
    whole = to_device(default_queue(), np.arange(20, dtype=np.float32))
    out = whole[11:18]
    assert binary(whole[1:8], 3, "mul", out) is out
    assert whole.get().tolist() == [*range(11), *range(3, 24, 3), 18, 19]


@pytest.mark.parametrize(
    "layouts",
    [
        pytest.param(each, marks=() if each[0] != each[1] else slow)
        for each in itertools.product(("c4", "c16"), repeat=3)
    ],
    ids="-".join,
)
def test_binary_zeroes_padding_and_spare_lanes(layouts):
    a, b, out = map(on_device, (A, B, A * np.nan), layouts, [(1, 0), (2, 3), (0, 2)])
    assert binary(a, b, "sub", out) is out
    same(out.data.get(), Packed.from_nchw(A - B, out.layout, out.pad).data)


@pytest.mark.parametrize(("given", "wanted"), list(itertools.product(("c4", "c16"), repeat=2)))
def test_prelu_zeroes_padding_and_spare_lanes(given, wanted):
    pad = (2, 1) if wanted == "c16" else (0, 0)
    slope = to_device(default_queue(), SLOPE)
    result = prelu(on_device(A, given, (0, 3)), slope, layout=wanted, pad=pad)
    expected = np.where(A >= 0, A, SLOPE[:, None, None] * A)
    same(result.data.get(), Packed.from_nchw(expected, wanted, pad).data)
    same(result.to_nchw(), expected)


def test_modulo_by_a_scalar_has_its_sign():
    x = (A * 50).astype(np.int32)
    packed = Packed.from_nchw(x, "c16", (1, 1), queue=default_queue())
    for divisor in (7, -7, 0):
        same(binary(packed, divisor, "mod").to_nchw(), x % divisor if divisor else 0 * x)


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("div", [-3, -3, 0, LOWEST, 0, 0]),
        ("mod", [1, -1, 0, 0, -1, 2]),
        ("pow", [49, 0, 1, 0, -1, 0]),
    ],
)
def test_integer_edges(op, expected):
    a, b = np.int32([[-7, 7, 5, LOWEST, -1, 2], [2, -2, 0, -1, -3, 32]])
    assert binary(a, b, op).tolist() == expected


@slow
@pytest.mark.parametrize(("op", "function"), [("min", np.minimum), ("max", np.maximum)])
def test_nan_is_passed_on(op, function):
    a, b = np.float32([[np.nan, 1, 2], [1, np.nan, 3]])
    same(binary(a, b, op, relu=True), function(a, b))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: binary(A, B[..., :2]), "shapes that broadcast"),
        (lambda: binary(A, B, "plus"), "plus"),
        (lambda: binary(A, B.astype(np.float64)), "b is float64"),
        (lambda: binary(A.astype(np.int32), 0.5), "0.5 is no int32"),
        (lambda: binary(A, "add"), "real numbers"),
        (lambda: binary(A[:0], B[:0]), "empty"),
        (lambda: binary(A, Packed.from_nchw(B, "c4")), "pack both"),
        (lambda: binary(A, B, layout="c4"), "packed inputs"),
        (lambda: binary(A, B, "lt", np.empty_like(A)), "needs int32"),
        (lambda: prelu(A, SLOPE[:5]), r"\(c,\)"),
        (lambda: Packed.from_nchw(A, "c4", (1, 0)), "only c16"),
        (lambda: Packed(np.zeros((1, 2, 3, 4, 16)), 16), "2 blocks of 16"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_a_result_on_the_host_may_go_into_a_transposed_view():
    x, out = np.arange(6, dtype=np.float32).reshape(2, 3), np.zeros((3, 2), np.float32).T
    assert binary(x, 2.0, "mul", out) is out
    np.testing.assert_array_equal(out, 2 * x)
