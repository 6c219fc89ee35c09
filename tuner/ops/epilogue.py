"""The `bias`, `residual` and `activation` that products and convolutions take."""

from typing import Any

from tuner.definition.kernel import Values
from tuner.errors import InputError


def epilogue_fields(bias: Any, residual: Any, activation: Any) -> Values:
    flags = {"bias": int(bias is not None), "residual": int(residual is not None)}
    return flags if activation is None else {**flags, "activation": activation}


def check_addends(bias: Any, residual: Any, channels: int, result: tuple[int, ...]) -> None:
    if bias is not None and not bias.size == max(bias.shape, default=1) == channels:
        raise InputError(
            f"bias has shape {bias.shape}; this call needs {channels} elements in a row"
        )
    if residual is not None and residual.shape != result:
        raise InputError(f"residual has shape {residual.shape}; it needs the result's, {result}")
