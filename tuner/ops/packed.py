"""Tensors whose channels are packed in blocks, as MNN holds them."""

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import ArrayLike, NDArray
from pyopencl.array import Array as DeviceArray
from pyopencl.array import to_device

from tuner.errors import InputError, unknown

_LANES = {"c4": 4, "c16": 16}


@dataclass(frozen=True, eq=False)
class Packed:
    """A NumPy or pyopencl array, not copied, and what its shape does not tell.

    C4 is (ceil(c / 4), n, h, w, 4). C16 is (n, ceil(c / 16), h, left + w + right, 16), where
    `pad` is (left, right).
    """

    data: Any
    channels: int
    pad: tuple[int, int] = (0, 0)

    def __post_init__(self) -> None:
        sizes: tuple[int, ...] = getattr(self.data, "shape", ())
        if len(sizes) != 5 or sizes[-1] not in _LANES.values():
            raise InputError(
                f"packed data has five axes, the last of 4 or 16, and this has shape {sizes}; "
                "make it with Packed.from_nchw"
            )
        object.__setattr__(self, "pad", read_pad(self.pad, self.layout))
        blocks, lanes = sizes[1 if self.layout == "c16" else 0], sizes[-1]
        if self.channels not in range((blocks - 1) * lanes + 1, blocks * lanes + 1):
            raise InputError(
                f"channels={self.channels!r} does not make {blocks} blocks of {lanes}; correct it"
            )
        object.__setattr__(self, "channels", int(self.channels))
        if sum(self.pad) >= sizes[3]:
            raise InputError(f"pad={self.pad} leaves none of the {sizes[3]} columns; correct it")

    @property
    def layout(self) -> str:
        return f"c{self.data.shape[-1]}"

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """(n, c, h, w), without the padding."""
        sizes = self.data.shape
        batch = sizes[0 if self.layout == "c16" else 1]
        return batch, self.channels, sizes[2], sizes[3] - sum(self.pad)

    @classmethod
    def from_nchw(
        cls,
        x: ArrayLike,
        layout: str,
        pad: tuple[int, int] = (0, 0),
        *,
        queue: cl.CommandQueue | None = None,
    ) -> "Packed":
        """Packs on the host; with `queue`, the result is moved to its device."""
        x = np.asarray(x.get() if isinstance(x, DeviceArray) else x)
        if x.ndim != 4 or not x.size:
            raise InputError(f"x has shape {x.shape}; packing needs (n, c, h, w), none of them 0")
        layout = read_layout(layout)
        pad, lanes, (n, c, h, _) = read_pad(pad, layout), _LANES[layout], x.shape
        padded = np.pad(x, ((0, 0), (0, -c % lanes), (0, 0), pad))
        data = np.moveaxis(padded.reshape(n, -1, lanes, h, padded.shape[3]), 2, 4)
        data = np.ascontiguousarray(data.swapaxes(0, 1) if layout == "c4" else data)
        return cls(data if queue is None else to_device(queue, data), c, pad)

    def to_nchw(self) -> NDArray[Any]:
        """A NumPy array of `shape`."""
        data = self.data.get() if isinstance(self.data, DeviceArray) else self.data
        (n, c, h, w), left = self.shape, self.pad[0]
        blocks = np.moveaxis(data.swapaxes(0, 1) if self.layout == "c4" else data, 4, 2)
        return np.array(blocks[..., left : left + w].reshape(n, -1, h, w)[:, :c], order="C")


def read_layout(layout: object) -> str:
    if (name := str(layout).lower()) not in _LANES:
        raise unknown("layout", layout, _LANES)
    return name


def read_pad(pad: Any, layout: str) -> tuple[int, int]:
    try:
        left, right = map(operator.index, pad)
    except (TypeError, ValueError):
        left = right = -1
    if min(left, right) < 0:
        raise InputError(f"pad={pad!r} must be two whole numbers from 0 up: (left, right)")
    if (left or right) and layout != "c16":
        raise InputError(f"only c16 has padding, and this is {layout}; leave out pad")
    return left, right
