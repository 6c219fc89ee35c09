"""activation(result + bias + residual): the counterpart of kernels/common/epilogue.h."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition import Argument, Array, Field, Shape, Tolerance, Values

from .common import pick, with_offset


def _gelu(x: NDArray[Any]) -> Any:
    erf = np.fromiter(map(math.erf, (x * math.sqrt(0.5)).flat), np.float64, x.size)
    return x / 2 * (1 + erf.reshape(x.shape))


def _sigmoid(x: NDArray[Any]) -> Any:
    return (1 + np.tanh(x / 2)) / 2


_ACTIVATIONS: dict[str, Callable[[NDArray[Any]], Any]] = {
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "gelu": _gelu,
    "silu": lambda x: x * _sigmoid(x),
    "sigmoid": _sigmoid,
}
_ADDENDS = ("bias", "residual")
FIELDS = (
    *(Field(name, 0, choices=(0, 1)) for name in _ADDENDS),
    Field("activation", "none", choices=tuple(_ACTIVATIONS)),
)
MINOR_FIELDS = ("prepared", *(field.name for field in FIELDS))


def addends(shape: Shape) -> list[str]:
    return [name for name in _ADDENDS if shape[name]]


def arrays(shape: Shape, channels: int, results: Sequence[int]) -> dict[str, Array]:
    sizes = {"bias": (channels,), "residual": results}
    return {name: Array(sizes[name], shape.dtype) for name in addends(shape)}


def args(shape: Shape) -> list[Argument]:
    return [argument for name in addends(shape) for argument in with_offset(name)]


def macros(shape: Shape) -> dict[str, Any]:
    return {field.name.upper(): shape[field.name] for field in FIELDS}


def finished(shape: Shape, values: Values, results: NDArray[Any], axis: int) -> NDArray[Any]:
    """The bias runs along `axis`, counted from the end. `results` is overwritten."""
    if shape.bias:
        results += values["bias"].reshape(-1, *[1] * (-axis - 1))
    if shape.residual:
        results += values["residual"].reshape(results.shape)
    return np.asarray(_ACTIVATIONS[shape.activation](results))


def tolerance(shape: Shape, of_sums: Tolerance) -> Tolerance:
    """A sigmoid passes on at most a quarter of a sum's error."""
    return replace(of_sums, typical=of_sums.typical / (4 if shape.activation == "sigmoid" else 1))


def awkward(rng: np.random.Generator) -> dict[str, Any]:
    if rng.random() < 0.4:
        return {}
    activation = str(rng.choice(list(_ACTIVATIONS)))
    return {name: pick(rng, 0, 1, 1) for name in _ADDENDS} | {"activation": activation}
