"""What every convolution kernel is told: the counterpart of kernels/conv/conv_layout.h."""

from typing import Any

from tuner.definition import Argument, Shape

from ..shared import epilogue
from ..shared.common import precision_define, with_offset
from ..shared.windows import axes, is_nhwc, window_defines


def is_depthwise(shape: Shape) -> bool:
    """False for a single channel, whose filters run better as a matrix product."""
    return bool(shape.groups == shape.c > 1)


def channels(shape: Shape) -> int:
    """Of one group."""
    return int(shape.c // shape.groups)


def filters(shape: Shape) -> int:
    """Of one group."""
    return int(shape.k // shape.groups)


def macros(shape: Shape) -> dict[str, Any]:
    down, across = axes(shape)
    return {
        **precision_define(shape),
        **window_defines(shape),
        **epilogue.macros(shape),
        "BATCH": shape.n,
        "GROUPS": shape.groups,
        "CHANNELS": channels(shape),
        "FILTERS": filters(shape),
        "CHANNELS_LAST": is_nhwc(shape),
        "HAS_PAD_H": down.is_padded,
        "HAS_PAD_W": across.is_padded,
    }


def phase_macros(shape: Shape) -> dict[str, int]:
    """For a copy of the padded image in which the stride's phases lie apart."""
    down, across = axes(shape)
    planes = {"PLANE_H": down.extent, "PLANE_W": across.extent}
    return planes | {"PHASES_H": down.phases, "PHASES_W": across.phases}


def output_args(shape: Shape) -> tuple[Argument, ...]:
    return (*with_offset("y"), *epilogue.args(shape))
