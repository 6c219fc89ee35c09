"""What every convolution kernel is told: the counterpart of kernels/conv/conv_layout.h."""

from typing import Any

from tuner.definition import Argument, Shape

from ..shared import epilogue
from ..shared.common import with_offset
from ..shared.layers import Layer
from ..shared.windows import axes


def is_depthwise(shape: Shape) -> bool:
    """False for a single channel, whose filters run better as a matrix product."""
    return bool(shape.groups == shape.c > 1)


def channels(shape: Shape) -> int:
    """Of one group."""
    return int(shape.c // shape.groups)


def filters(shape: Shape) -> int:
    """Of one group."""
    return int(shape.k // shape.groups)


def layer(shape: Shape) -> Layer:
    return Layer(*axes(shape), channels(shape), filters(shape), macros={"FLIP": shape.flip})


def macros(shape: Shape) -> dict[str, Any]:
    return layer(shape).defines(shape)


def phase_macros(shape: Shape) -> dict[str, int]:
    """For a copy of the padded image in which the stride's phases lie apart."""
    down, across = axes(shape)
    planes = {"PLANE_H": down.extent, "PLANE_W": across.extent}
    return planes | {"PHASES_H": down.phases, "PHASES_W": across.phases}


def output_args(shape: Shape) -> tuple[Argument, ...]:
    return (*with_offset("y"), *epilogue.args(shape))
