"""Reads a node as the call of `tuner.ops` that would run it.

The shape comes from the function that the call itself uses, so the call finds the layer's record.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import as_strided

from tuner.definition.kernel import Values
from tuner.errors import InputError
from tuner.onnx.file import Dims
from tuner.onnx.inference import Tensor, Visit, attributes_of, operator_of
from tuner.onnx.windows import Attributes, transposed_sizes
from tuner.ops.convolution import convgemm_arrangement, transposed_arrangement
from tuner.ops.matmul import gemm_arrangement
from tuner.ops.quantized import quantized_arrangement

Operands = Sequence[Tensor | None]
"""A node's inputs, padded with None to `_MOST_INPUTS`."""
_MOST_INPUTS = 9
PADS = ("pad_h", "pad_w", "pad_bottom", "pad_right")
_EXPANDED_FIRST = "its operands broadcast in part, so it is tuned as if they were expanded first"
_ACTIVATIONS = {"Relu": "relu", "Sigmoid": "sigmoid"}


@dataclass(frozen=True)
class Reading:
    family: str
    fields: Values
    remark: str = ""
    """How the tuned shape differs from the node's, if it does."""
    is_closed: bool = False
    """Whether the node ends with something that no epilogue can do, so nothing more is fused."""
    padding: Callable[[int, int], Values] | None = None
    """The pads for another height and width, where they follow from those."""
    channel_axis: int = -1
    """The axis of the result along which a bias runs."""
    typed_inputs: tuple[int, ...] = (0, 1)
    """The positions of the inputs whose type sets the precision."""
    can_prepare: bool = False
    """Whether the kernel can take its second input from `tuner.ops.prepare`."""

    def adding(self, **fields: Any) -> "Reading":
        return replace(self, fields={**self.fields, **fields})


def operands_of(visit: Visit) -> Operands:
    return [*visit.inputs, *[None] * (_MOST_INPUTS - len(visit.inputs))]


def known_dims(tensor: Tensor | None) -> Dims:
    if tensor is None or tensor.dims is None:
        obstacle = tensor.obstacle if tensor else None
        raise InputError(obstacle.reason if obstacle else "the shape of an input is unknown")
    return tensor.dims


def _like(dims: Sequence[int]) -> Any:
    """An array that has the shape and the strides, and no data behind them."""
    strides = [math.prod(dims[axis + 1 :]) for axis in range(len(dims))]
    return as_strided(np.empty(1, np.uint8), dims, strides, writeable=False)


def _window(inputs: Operands, attributes: Attributes) -> tuple[Dims, Dims, list[int], list[int]]:
    """The shapes of the images and the filters, the strides and the dilations."""
    x, w = known_dims(inputs[0]), known_dims(inputs[1])
    if (rank := len(x) - 2) not in (1, 2):
        raise InputError(f"it is {rank}-D, and the kernels are for one or two dimensions")
    steps = [attributes.get(name, [1] * rank) for name in ("strides", "dilations")]
    if len(w) != len(x) or any(len(each) != rank or min(each) < 1 for each in steps):
        raise InputError(f"its input {list(x)} does not fit its weights {list(w)} and its strides")
    return x, w, steps[0], steps[1]


def _pads(attributes: Attributes, totals: Sequence[int]) -> list[int]:
    """In ONNX's order. `totals` has what each axis needs in all, if padding is automatic."""
    mode = attributes.get("auto_pad", b"").decode(errors="replace") or "NOTSET"
    if mode not in ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"):
        raise InputError(f"auto_pad={mode[:40]!r} is none of ONNX's modes")
    if not mode.startswith("SAME") and "output_shape" not in attributes:
        return list(attributes.get("pads", ()) if mode == "NOTSET" else ()) or [0, 0] * len(totals)
    less = [max(0, total) // 2 for total in totals]
    more = [max(0, total) - half for total, half in zip(totals, less, strict=True)]
    return less + more if mode == "SAME_UPPER" else more + less


def _with_own_epilogue(reading: Reading, attributes: Attributes, **addends: Any) -> Reading:
    reading = reading.adding(**{name: 1 for name, tensor in addends.items() if tensor is not None})
    if not (name := attributes.get("activation", b"").decode(errors="replace")):
        return reading
    if name == "Clip" and attributes.get("activation_params") == [0, 6]:
        return reading.adding(activation="relu6")
    if name in _ACTIVATIONS:
        return reading.adding(activation=_ACTIVATIONS[name])
    remark = f"no epilogue has {name[:40]}, so it is tuned without its activation"
    return replace(reading, remark=remark, is_closed=True)


def _conv(inputs: Operands, attributes: Attributes) -> Reading:
    x, w, strides, dilations = _window(inputs, attributes)

    def fields(sizes: Dims) -> Values:
        totals = [
            (size - 1) // stride * stride + (taps - 1) * dilation + 1 - size
            for size, taps, stride, dilation in zip(sizes, w[2:], strides, dilations, strict=True)
        ]
        options = strides, _pads(attributes, totals), dilations, False, attributes.get("group", 1)
        images = _like((*x[:2], *sizes))
        return convgemm_arrangement(images, _like(w), None, None, *options, "nchw", None).fields

    def padding(height: int, width: int) -> Values:
        found = fields((height, width)[-len(strides) :])
        return {name: found[name] for name in PADS if name in found}

    varies = attributes.get("auto_pad", b"").startswith(b"SAME") and max(strides) > 1
    reading = Reading(
        "convgemm",
        fields(x[2:]),
        padding=padding if varies else None,
        channel_axis=1,
        can_prepare=True,
    )
    return _with_own_epilogue(reading, attributes, bias=inputs[2], residual=inputs[3])


def _conv_transpose(inputs: Operands, attributes: Attributes) -> Reading:
    x, w, strides, dilations = _window(inputs, attributes)
    whole, wanted = map(np.array, transposed_sizes(x, w, attributes))
    extra = np.array(attributes.get("output_padding", [0] * len(strides)))
    extra = extra + np.maximum(wanted - whole, 0)
    pads = _pads(attributes, (whole - wanted).tolist())
    options = strides, pads, dilations, extra.tolist(), attributes.get("group", 1), "nchw", None
    fields = transposed_arrangement(_like(x), _like(w), None, None, *options).fields
    reading = Reading("conv_transpose", fields, channel_axis=1)
    return _with_own_epilogue(reading, attributes, bias=inputs[2])


def _matmul(inputs: Operands, attributes: Attributes) -> Reading:
    a, b = known_dims(inputs[0]), known_dims(inputs[1])
    flips = [bool(attributes.get(f"trans{n}")) and len(d) > 1 for n, d in (("A", a), ("B", b))]
    a, b = (1, *a) if len(a) == 1 else a, (*b, 1) if len(b) == 1 else b
    a, b = (
        (*dims[1:-1], dims[0], dims[-1]) if attributes.get(f"transBatch{name}") else dims
        for name, dims in (("A", a), ("B", b))
    )

    def reading(*operands: Dims, remark: str = "") -> Reading:
        product = gemm_arrangement(*map(_like, operands), None, None, None, *flips, True, None)
        return Reading("gemm", product.fields, remark, can_prepare=True)

    try:
        return reading(a, b)
    except InputError:
        batches = np.broadcast_shapes(a[:-2], b[:-2])
        return reading(batches + a[-2:], batches + b[-2:], remark=_EXPANDED_FIRST)


def _gemm(inputs: Operands, attributes: Attributes) -> Reading:
    reading = _matmul(inputs, attributes)
    c = inputs[2].dims if inputs[2] and attributes.get("beta", 1) else None
    m, n = reading.fields["m"], reading.fields["n"]
    if c is not None:
        if math.prod(c) == 1 or math.prod(c) == c[-1] == n:
            reading = reading.adding(bias=1)
        elif math.prod(c) == m * n:
            reading = reading.adding(beta_zero=0)
        else:
            reading = reading.adding(residual=1)
    return _with_own_epilogue(reading, attributes)


def _matmul_n_bits(inputs: Operands, attributes: Attributes) -> Reading:
    bits, block, zeros = attributes.get("bits", 4), attributes.get("block_size", 0), inputs[3]
    if bits not in (4, 8) or block < 1 or inputs[4] is not None:
        raise InputError("gemm_quantized takes 4 or 8 bits in plain blocks, with no g_idx")
    n, blocks = attributes.get("N", 0), -(-attributes.get("K", 0) // block)
    a, scales = _like(known_dims(inputs[0])), _like((n, blocks))
    weights = _like((n, blocks, block * bits // 8))
    fields = quantized_arrangement(a, weights, scales, None, None, None, bits, None).fields
    reading = Reading("gemm_quantized", fields, typed_inputs=(2,))  # the scales
    if zeros is not None:
        is_packed = zeros.element == onnx.TensorProto.UINT8
        reading = reading.adding(zeros="packed" if is_packed else "float")
    return _with_own_epilogue(reading, attributes, bias=inputs[5])


READERS: dict[str, Callable[[Operands, Attributes], Reading]] = {
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Gemm": _gemm,
    "MatMul": _matmul,
    "com.microsoft.FusedConv": _conv,
    "com.microsoft.FusedGemm": _gemm,
    "com.microsoft.FusedMatMul": _matmul,
    "com.microsoft.MatMulNBits": _matmul_n_bits,
    "com.microsoft.nchwc.Conv": _conv,
}


def read_node(visit: Visit) -> Reading:
    """Raises InputError if no kernel fits the node."""
    return READERS[operator_of(visit.node)](operands_of(visit), attributes_of(visit.node))
