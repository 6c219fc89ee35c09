"""Device buffers with guard regions on both sides, which show a write out of bounds."""

from typing import Any

import numpy as np
import pyopencl as cl

from tuner.devices.discovery import describe
from tuner.measure.protocol import GUARD_BYTES

NAN_BYTE = 0xFF
"""Repeated, it is a NaN in every floating-point type."""
ODD_BYTE = 0xA5
"""Repeated, it is an unlikely number in every type."""


class GuardedBuffer:
    """Kernels get `view`, in which the data starts `lead` bytes in."""

    def __init__(self, queue: cl.CommandQueue, size: int, lead: int, guard_byte: int) -> None:
        # Oclgrind sees even reads out of bounds, but only those outside the whole allocation.
        guard = 0 if describe(queue.device).implementation == "Oclgrind" else GUARD_BYTES
        self._queue, self._guard, self._guard_byte = queue, guard, guard_byte
        self.lead, self.size, self.capacity = lead, size, size
        total = max(1, guard + lead + size + guard)
        self._whole = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, total)
        self.view = self._whole.get_sub_region(guard, total - guard) if guard else self._whole

    def can_resize(self, size: int) -> bool:
        return size == self.size or (self._guard > 0 and size <= self.capacity)

    def reset(self, content: cl.Buffer | int) -> None:
        """Renews the guards, and restores the data from a buffer laid out like `view` or a byte."""
        for start, length in self._guards():
            fill(self._queue, self._whole, self._guard_byte, start, length)
        start = self._guard + self.lead
        if isinstance(content, int):
            fill(self._queue, self._whole, content, start, self.size)
        else:
            cl.enqueue_copy(
                self._queue,
                self._whole,
                content,
                byte_count=self.size,
                src_offset=self.lead,
                dst_offset=start,
            )

    def to_image(self, image: cl.Image) -> None:
        cl.enqueue_copy(self._queue, image, self._whole, **self._region_of(image))

    def from_image(self, image: cl.Image) -> None:
        cl.enqueue_copy(self._queue, self._whole, image, **self._region_of(image))

    def _region_of(self, image: cl.Image) -> dict[str, Any]:
        region = image.width, image.height
        return {"offset": self._guard + self.lead, "origin": (0, 0), "region": region}

    def guards_intact(self) -> bool:
        return all(
            self._read(start, length).count(self._guard_byte) == length
            for start, length in self._guards()
        )

    def read(self) -> bytes:
        return self._read(self._guard + self.lead, self.size)

    def _guards(self) -> list[tuple[int, int]]:
        front = self._guard + self.lead
        return [region for region in ((0, front), (front + self.size, self._guard)) if region[1]]

    def _read(self, start: int, length: int) -> bytes:
        data = np.empty(length, np.uint8)
        cl.enqueue_copy(self._queue, data, self._whole, src_offset=start)
        return data.tobytes()


def fill(queue: cl.CommandQueue, buffer: cl.Buffer, byte: int, start: int, length: int) -> None:
    # Drivers fill far faster with a wide pattern, which must divide both numbers.
    width = next(width for width in (4, 2, 1) if start % width == 0 and length % width == 0)
    if length:
        cl.enqueue_fill_buffer(queue, buffer, np.full(width, byte, np.uint8), start, length)
