"""What Conv, Gemm and MatMul mean as shapes of the convgemm and gemm families."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tuner.errors import InputError
from tuner.model.inputs import Dims

Attributes = Mapping[str, Any]
_PADDED_FIRST = "its pads are uneven, so it is tuned for an input that already holds the excess"
_EXPANDED_FIRST = "its operands broadcast in part, so it is tuned as if they were expanded first"


@dataclass(frozen=True)
class Reading:
    family: str
    fields: dict[str, int]
    remark: str = ""
    """Where the shape is not the node's very own."""


def _conv(inputs: Sequence[Dims | None], attributes: Attributes) -> Reading:
    x, w = inputs[0] or (), inputs[1] or ()
    rank, groups = len(x) - 2, attributes.get("group", 1)
    if rank not in (1, 2):
        raise InputError(f"it is {rank}-D, and convgemm is for one or two dimensions")
    if len(w) != len(x) or x[1] != w[1] * groups:
        raise InputError(f"its input {list(x)} does not fit its weights {list(w)}")
    fields = {"n": x[0], "c": x[1], "k": w[0], "groups": groups, "h": 1, "r": 1}
    remark = ""
    for axis, (side, window) in enumerate((("h", "r"), ("w", "s"))[-rank:]):
        size, taps = x[2 + axis], w[2 + axis]
        stride = attributes.get("strides", [1] * rank)[axis]
        dilation = attributes.get("dilations", [1] * rank)[axis]
        span = (taps - 1) * dilation + 1
        begin, end = _pads(attributes, axis, rank, size, stride, span)
        # Padding at the end only counts through the number of outputs.
        if (size + 2 * begin - span) // stride != (size + begin + end - span) // stride:
            size, begin, remark = size + abs(begin - end), min(begin, end), _PADDED_FIRST
        fields |= {side: size, window: taps, f"pad_{side}": begin}
        fields |= {f"stride_{side}": stride, f"dilation_{side}": dilation}
    return Reading("convgemm", fields, remark)


def _pads(
    attributes: Attributes, axis: int, rank: int, size: int, stride: int, span: int
) -> tuple[int, int]:
    mode = attributes.get("auto_pad", b"").decode(errors="replace") or "NOTSET"
    if mode == "NOTSET":
        pads = attributes.get("pads", [0] * 2 * rank)
        return pads[axis], pads[rank + axis]
    if mode == "VALID":
        return 0, 0
    if mode not in ("SAME_UPPER", "SAME_LOWER"):
        raise InputError(f"auto_pad={mode[:40]!r} is none of ONNX's modes")
    total = max(0, (size - 1) // stride * stride + span - size)
    less, more = total // 2, total - total // 2
    return (less, more) if mode == "SAME_UPPER" else (more, less)


def _gemm(inputs: Sequence[Dims | None], attributes: Attributes) -> Reading:
    a, b, c = (each or () for each in (*inputs, None)[:3])
    trans_a, trans_b = bool(attributes.get("transA")) and len(a) > 1, bool(attributes.get("transB"))
    fields = _product(a, b, trans_a, trans_b).fields
    # A bias that is broadcast is an element-wise step of its own, as a convolution's is.
    is_whole = len(c) > 1 and math.prod(c) == fields.get("batch", 1) * fields["m"] * fields["n"]
    return Reading("gemm", fields | {"beta_zero": not (is_whole and attributes.get("beta", 1))})


def _matmul(inputs: Sequence[Dims | None], attributes: Attributes) -> Reading:
    return _product(inputs[0] or (), inputs[1] or (), False, False)


def _product(a: Dims, b: Dims, trans_a: bool, trans_b: bool) -> Reading:
    a, b = (1, *a) if len(a) == 1 else a, (*b, 1) if len(b) == 1 else b
    m, k = a[-2:][:: -1 if trans_a else 1]
    depth, n = b[-2:][:: -1 if trans_b else 1]
    if k != depth:
        raise InputError(f"{list(a)} cannot be multiplied by {list(b)}")
    fields = {"m": m, "n": n, "k": k, "trans_a": trans_a, "trans_b": trans_b}
    batch = math.prod(np.broadcast_shapes(a[:-2], b[:-2]))
    copies = {"a": math.prod(a[:-2]), "b": math.prod(b[:-2])}
    if batch == 1 or (copies["b"] == 1 and not trans_a):  # the rows of a stack are one matrix
        return Reading("gemm", fields | {"m": batch * m})
    shared = {f"stride_{name}": 0 for name, count in copies.items() if count == 1}
    remark = _EXPANDED_FIRST * any(count not in (1, batch) for count in copies.values())
    return Reading("gemm", fields | {"batch": batch} | shared, remark)


READERS: dict[str, Callable[[Sequence[Dims | None], Attributes], Reading]] = {
    "Conv": _conv,
    "Gemm": _gemm,
    "MatMul": _matmul,
}
"""Each takes the shapes of a valid node's inputs, and raises InputError with why it cannot."""
