"""The sizes after a ConvTranspose, a pooling or a Resize, as ONNX Runtime computes them.

ONNX's own inference differs for SAME padding, before opset 22 for `ceil_mode`, and in how it rounds
a scaled size.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.onnx.file import Dims

Attributes = Mapping[str, Any]
WINDOWED = ("ConvTranspose", "MaxPool", "AveragePool", "LpPool")
RESIZING = ("Resize", "Upsample")


def windowed_dims(
    operator: str, attributes: Attributes, inputs: Sequence[Dims | None]
) -> Dims | None:
    """None where the inputs are unknown or do not fit."""
    x, w, *_ = (*inputs, None, None)
    try:
        if x and w and operator == "ConvTranspose":
            channels = w[1] * attributes.get("group", 1)
            return x[0], channels, *transposed_sizes(x, w, attributes)[1]
        if x and operator != "ConvTranspose":
            return *x[:2], *_pooled_sizes(x, attributes)
    except (ArithmeticError, LookupError, ValueError):
        pass
    return None


def scaled_dims(attributes: Attributes, x: Dims, scales: NDArray[Any]) -> Dims:
    """In single precision, where 10 * 0.7 is 7."""
    dims, axes = np.array(x), list(attributes.get("axes", range(len(x))))
    dims[axes] = dims[axes].astype(np.float32) * scales
    return tuple(dims.tolist())


def transposed_sizes(x: Dims, w: Dims, attributes: Attributes) -> tuple[list[int], list[int]]:
    """Those of the result before any padding is taken off, and after."""
    rank, mode = len(x) - 2, attributes.get("auto_pad", b"")
    extras = attributes.get("output_padding", [0] * rank)
    whole, wanted = [], []
    for (size, taps, stride, dilation, before, after), extra in zip(
        _axes(x, w[2:], attributes), extras, strict=True
    ):
        whole.append((size - 1) * stride + (taps - 1) * dilation + 1 + extra)
        # SAME never adds elements, so the result can be smaller than size * stride.
        is_same = mode.startswith(b"SAME")
        wanted.append(min(whole[-1], size * stride) if is_same else whole[-1] - before - after)
    return whole, list(attributes.get("output_shape", wanted)[-rank:])


def _pooled_sizes(x: Dims, attributes: Attributes) -> list[int]:
    mode, sizes = attributes.get("auto_pad", b""), []
    window = attributes["kernel_shape"]
    for size, taps, stride, dilation, before, after in _axes(x, window, attributes):
        padding = before + after
        if mode.startswith(b"SAME"):  # it ignores the dilation here
            padding = (size - 1) // stride * stride + taps - size
            before = int((padding + (mode == b"SAME_LOWER")) / 2)
        room = size + padding - (taps - 1) * dilation - 1
        if attributes.get("ceil_mode"):
            steps = -(-room // stride)
            starts_in_padding = steps * stride >= size + before
            sizes.append(steps if starts_in_padding else steps + 1)
        else:
            sizes.append(int(room / stride) + 1)
    return sizes


def _axes(x: Dims, window: Sequence[int], attributes: Attributes) -> list[tuple[int, ...]]:
    """For each: its size, taps, stride, dilation, and the explicit padding before and after."""
    rank = len(x) - 2
    is_explicit = attributes.get("auto_pad", b"") in (b"", b"NOTSET")
    pads = attributes.get("pads") if is_explicit else None
    pads = pads or [0, 0] * rank
    steps = (attributes.get(name) or [1] * rank for name in ("strides", "dilations"))
    return list(zip(x[2:], window, *steps, pads[:rank], pads[rank:], strict=True))
