"""Counts the operations of the nodes that hold products, whether or not a kernel fits them."""

import math
import re
from collections.abc import Callable
from contextlib import suppress

import onnx

from tuner.onnx.inference import Visit, attributes_of, domain_of
from tuner.onnx.nodes import Operands, known_dims, operands_of

_PRODUCTS = re.compile(
    r"MatMul|Gemm(?!a)|Conv(?!ert)|Attention|LSTM|GRU|RNN|Einsum|SVM|Linear(Classifier|Regressor)"
)
# By the end of the name, which covers the many fused and quantised kinds of each.
_CHEAP = re.compile(
    r"(Norm|Normalization|[GR]e[Ll][Uu]|SiLU|GLU|Softmax|Softplus|Tanh|Dropout|Pool|WithMask"
    r"|Embedding|Rotary|PositionBias|Padding|Reorder(In|Out)put|BiasAdd|Scaler?|Affine|ExpandDims"
    r"|Crop|CropAndResize|DynamicSlice|(Mul|Sum)Integer|GatherBlockQuantized|Memcpy(From|To)Host"
    r"|[qQ]uantize(Linear|BFP|WithOrder)|Tokenizer|MurmurHash3|NGramRepeatBlock|UnfoldTensor"
    r"|GatedAdd|ComplexMul(Conj)?|[Rr]fft|(NMS|ROIAlign|CropAndResize)_TRT)$"
)
_PAST_KEYS = {
    "Attention": 4,
    "QAttention": 8,
    "MultiHeadAttention": 6,
    "GroupQueryAttention": 3,
    "DecoderMaskedSelfAttention": 4,
    "DecoderMaskedMultiHeadAttention": 5,
}
"""For each kind of attention, the position of its input of past keys."""


def _of_product(visit: Visit, inputs: Operands) -> int:
    a = known_dims(inputs[0])
    is_transposed = attributes_of(visit.node).get("transA") and len(a) > 1
    return math.prod(known_dims(visit.output)) * a[-2 if is_transposed else -1]


def _of_convolution(visit: Visit, inputs: Operands) -> int:
    kind = visit.node.op_type
    pixels = known_dims(inputs[0] if kind == "ConvTranspose" else visit.output)
    return math.prod(pixels) * math.prod(known_dims(inputs[3 if kind == "QLinearConv" else 1])[1:])


def _of_recurrence(visit: Visit, inputs: Operands) -> int:
    weights = sum(math.prod(known_dims(each)) for each in inputs[1:3])
    return math.prod(known_dims(inputs[0])[:-1]) * weights


def _of_attention(visit: Visit, inputs: Operands) -> int:
    """Its two products over new and past keys, and the projection that some kinds start with."""
    output, second = known_dims(visit.output), known_dims(inputs[1] or inputs[0])
    past = inputs[_PAST_KEYS[visit.node.op_type]]
    keys = known_dims(past)[-2] if past else 0
    if len(second) == 2:  # the projection's weights
        projection = math.prod(output[:-1]) * math.prod(second)
        return projection + 2 * math.prod(output) * (keys + output[-2])
    is_packed = len(second) == 5
    return 2 * math.prod(output) * (keys + second[1 if is_packed else -2])


def _of_einsum(visit: Visit, inputs: Operands) -> int:
    terms = attributes_of(visit.node)["equation"].decode().replace(" ", "").partition("->")[0]
    sizes: dict[object, int] = {}
    for term, tensor in zip(terms.split(","), inputs, strict=False):
        (head, _, tail), dims = term.partition("..."), known_dims(tensor)
        unnamed = range(len(dims) - len(head + tail), 0, -1)
        for axis, size in zip((*head, *unnamed, *tail), dims, strict=True):
            sizes[axis] = max(size, sizes.get(axis, 1))
    return math.prod(sizes.values()) if "," in terms else 0


def _of_experts(visit: Visit, inputs: Operands) -> int:
    """Each token passes through the two or three matrices of `k` experts."""
    attributes, is_packed = attributes_of(visit.node), visit.node.op_type == "QMoE"
    matrices = inputs[2:9:3] if is_packed else inputs[2:7:2]
    weights = sum(math.prod(known_dims(each)[1:]) for each in matrices if each)
    if is_packed:
        weights = weights * 8 // attributes.get("expert_weight_bits", 4)
    return int(math.prod(known_dims(inputs[0])[:-1]) * attributes.get("k", 1) * weights)


# Each gives the multiplications.
_COUNTERS: dict[str, Callable[[Visit, Operands], int]] = {
    **dict.fromkeys(
        (
            *("MatMul", "FusedMatMul", "FusedMatMulActivation", "TransposeMatMul"),
            *("MatMulInteger", "MatMulInteger16", "MatMulIntegerToFloat", "QLinearMatMul"),
            *("DynamicQuantizeMatMul", "QOrderedMatMul", "MatMulNBits", "MatMulBnb4", "MatMulFpQ4"),
            *("MatMulBlockQuantizedFp4Weight", "MatMulBlockQuantizedFp8Weight"),
            *("Gemm", "FusedGemm", "QGemm", "GemmFastGelu", "GemmFloat8"),
        ),
        _of_product,
    ),
    **dict.fromkeys(
        (
            *("Conv", "ConvTranspose", "ConvInteger", "QLinearConv", "DeformConv"),
            *("FusedConv", "NhwcConv", "NhwcFusedConv"),
        ),
        _of_convolution,
    ),
    **dict.fromkeys(("LSTM", "GRU", "RNN", "DynamicQuantizeLSTM"), _of_recurrence),
    **dict.fromkeys(_PAST_KEYS, _of_attention),
    **dict.fromkeys(("MoE", "QMoE"), _of_experts),
    "Einsum": _of_einsum,
}


def is_countable(node: onnx.NodeProto) -> bool:
    """Whether it holds products, and its shapes tell how many."""
    is_known = not domain_of(node) or node.domain.startswith(("com.microsoft", "com.ms."))
    return is_known and node.op_type in _COUNTERS


def multiplies(node: onnx.NodeProto) -> bool:
    """Whether it may hold products. Only operators that are known to be cheap do not."""
    name = node.op_type
    if _PRODUCTS.search(name):
        return True
    is_standard = node.domain == "ai.onnx.ml" or onnx.defs.has(name.removeprefix("QLinear"))
    return not (is_standard or _CHEAP.search(name))


def arithmetic(visit: Visit) -> int | None:
    """Its operations; None where they are unknown."""
    if not is_countable(visit.node):
        return None if multiplies(visit.node) else 0
    with suppress(ValueError, LookupError, ZeroDivisionError):
        return 2 * _COUNTERS[visit.node.op_type](visit, operands_of(visit))
    return None
