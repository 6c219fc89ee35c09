"""The `bias`, `residual` and `activation` that products and convolutions take."""

from typing import Any

from tuner.definition.kernel import Values
from tuner.errors import InputError

ADDENDS = "bias", "residual"


def epilogue_fields(bias: Any, residual: Any, activation: Any) -> Values:
    flags = {"bias": int(bias is not None), "residual": int(residual is not None)}
    return flags if activation is None else {**flags, "activation": activation}


def check_addends(bias: Any, residual: Any, result: tuple[int, ...], axis: int = -1) -> None:
    """`axis` is that of the result's channels, from the end. A bias must broadcast along it."""
    broadcast = (*[1] * len(result), result[axis], *[1] * (-1 - axis))
    if bias is not None and not (
        bias.size == result[axis] and bias.shape in ((bias.size,), broadcast[-bias.ndim :], ())
    ):
        raise InputError(
            f"bias has shape {bias.shape}; this call needs {result[axis]} elements in a row"
        )
    if residual is not None and residual.shape != result:
        raise InputError(f"residual has shape {residual.shape}; it needs the result's, {result}")
