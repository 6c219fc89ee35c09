"""A plain convolution as its kernels see it: the counterpart of kernels/conv/conv_layout.h."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tuner.definition import Shape

from . import epilogue
from .common import precision_define
from .windows import Axis, axis_defines, is_nhwc


class Layer(NamedTuple):
    """A plain convolution. `channels` and `filters` are those of one group."""

    down: Axis
    across: Axis
    channels: int
    filters: int
    filter_run: int = 0
    """For a transposed one, its true filters, which lie together in a channels-last result."""
    macros: Mapping[str, Any] = {}

    def defines(self, shape: Shape) -> dict[str, Any]:
        return {
            **precision_define(shape),
            "CHANNELS": self.channels,
            **self.macros,
            **axis_defines(self.down, self.across),
            **epilogue.macros(shape),
            "BATCH": shape.n,
            "GROUPS": shape.groups,
            "FILTERS": self.filters,
            "CHANNELS_LAST": is_nhwc(shape),
            "HAS_PAD_H": self.down.is_padded,
            "HAS_PAD_W": self.across.is_padded,
        }
