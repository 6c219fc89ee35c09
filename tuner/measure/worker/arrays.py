"""A problem's arrays on the device, between guard regions, and their check."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyopencl as cl

from tuner.definition.plan import Image
from tuner.devices.discovery import describe
from tuner.execution.launcher import allocate
from tuner.measure.protocol import GUARD_BYTES, Header

NAN_BYTE = 0xFF
"""Repeated, it is a NaN in every floating-point type."""
ODD_BYTE = 0xA5
"""Repeated, it is an unlikely number in every type."""
# The public `enqueue_copy` refuses images that are not 2-D or 3-D.
_to_image = cl._cl._enqueue_copy_buffer_to_image
_from_image = cl._cl._enqueue_copy_image_to_buffer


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
        self._renew_guards()

    def can_resize(self, size: int) -> bool:
        return size == self.size or (self._guard > 0 and size <= self.capacity)

    def reset(self, content: cl.Buffer | int) -> None:
        self._renew_guards()
        self.restore(content)

    def restore(self, content: cl.Buffer | int) -> None:
        """The data alone, from a buffer laid out like `view`, or from a byte."""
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
        _to_image(self._queue, self._whole, image, **self._region_of(image))

    def from_image(self, image: cl.Image) -> None:
        _from_image(self._queue, image, self._whole, **self._region_of(image))

    def _region_of(self, image: cl.Image) -> dict[str, Any]:
        sides = filter(None, (image.width, image.height, image.depth, image.array_size))
        region = (*sides, 1, 1)[:3]
        return {"offset": self._guard + self.lead, "origin": (0, 0, 0), "region": region}

    def guards_intact(self, *, outermost: bool = False) -> bool:
        """`outermost` checks the guards around the whole capacity, which no resizing moves."""
        return all(
            self._read(start, length).count(self._guard_byte) == length
            for start, length in self._guards(self.capacity if outermost else self.size)
        )

    def read(self) -> bytes:
        return self._read(self._guard + self.lead, self.size)

    def _renew_guards(self) -> None:
        for start, length in self._guards(self.size):
            fill(self._queue, self._whole, self._guard_byte, start, length)

    def _guards(self, size: int) -> list[tuple[int, int]]:
        front = self._guard + self.lead
        return [region for region in ((0, front), (front + size, self._guard)) if region[1]]

    def _read(self, start: int, length: int) -> bytes:
        data = np.empty(length, np.uint8)
        cl.enqueue_copy(self._queue, data, self._whole, src_offset=start)
        return data.tobytes()


def fill(queue: cl.CommandQueue, buffer: cl.Buffer, byte: int, start: int, length: int) -> None:
    # Drivers fill far faster with a wide pattern, which must divide both numbers.
    width = next(width for width in (4, 2, 1) if start % width == 0 and length % width == 0)
    if length:
        cl.enqueue_fill_buffer(queue, buffer, np.full(width, byte, np.uint8), start, length)


def _image(context: cl.Context, layout: Header) -> Any:
    if "format" not in layout:
        return allocate(context, Image(**layout))
    sizes = tuple(filter(None, (layout[name] for name in ("width", "height", "depth"))))
    form, flags = cl.ImageFormat(*layout["format"][:2]), cl.mem_flags.READ_WRITE
    if len(layout["format"]) == 2:
        return cl.create_image(context, flags, form, sizes)
    description: Any = cl.ImageDescriptor()
    description.image_type, description.shape = layout["format"][2], sizes
    description.array_size, description.pitches = sizes[-1], (0, 0)
    description.num_mip_levels = description.num_samples = 0
    is_of_buffer = description.image_type == cl.mem_object_type.IMAGE1D_BUFFER
    storage = cl.Buffer(context, flags, sizes[0] * form.itemsize) if is_of_buffer else None
    description.buffer = storage
    return cl.Image(context, flags, form, desc=description)


class DeviceArray:
    """Made from an entry of a `load_problem` request; takes its own blobs from `blobs`."""

    def __init__(self, queue: cl.CommandQueue, entry: Header, blobs: Iterator[bytes]) -> None:
        self._queue = queue
        lead, size = entry["lead"], entry["bytes"]
        # Inputs lie between NaNs, so a stray read spoils the result. Outputs get another guard, so
        # that a stray write of such a NaN shows too.
        self.buffer = GuardedBuffer(queue, size, lead, ODD_BYTE if entry["output"] else NAN_BYTE)
        self._before = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, lead + size)
        if entry["poison"] is None:
            cl.enqueue_copy(queue, self._before, next(blobs), dst_offset=lead)
        else:
            fill(queue, self._before, entry["poison"], lead, size)
        self.comparison: Header | None = entry["comparison"]
        self._expected = self._before
        self._results: cl.Buffer | None = None  # kept, since a GPU allocates slowly
        if self.comparison is not None:
            flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
            self._expected = cl.Buffer(queue.context, flags, hostbuf=next(blobs))
        layout = entry["image"]
        self._image: Any = _image(queue.context, layout) if layout else None
        self.argument = self.buffer.view if self._image is None else self._image
        self.restore()

    def restore(self, *, guards: bool = True) -> None:
        (self.buffer.reset if guards else self.buffer.restore)(self._before)
        if self._image is not None:
            self.buffer.to_image(self._image)

    def collect(self) -> None:
        """Brings an image's content to `buffer`, where it is compared and read."""
        if self._image is not None:
            self.buffer.from_image(self._image)

    def compare(self, kernels: dict[str, cl.Kernel]) -> dict[str, float]:
        """The sum of squared errors in units of the scale, and the count of bad elements."""
        assert self.comparison is not None
        kind = self.comparison["kind"]
        if kind == "bytes":
            return self._count(kernels["compare_bytes"], 1)
        wide = np.float64 if kind == "float64" else np.float32
        limits = wide(self.comparison["scale"]), wide(self.comparison["bound"])
        return self._count(kernels[f"compare_{kind}"], np.dtype(kind).itemsize, *limits)

    def has_changed(self, kernels: dict[str, cl.Kernel]) -> bool:
        if (self.buffer.lead | self.buffer.size) % 4:
            return self._count(kernels["changed_bytes"], 1)["bad"] > 0
        return self._count(kernels["changed_words"], 4)["bad"] > 0

    def _count(self, kernel: cl.Kernel, width: int, *limits: Any) -> dict[str, float]:
        queue = self._queue
        count = self.buffer.size // width
        on_cpu = queue.device.type & cl.device_type.CPU
        items = min(256 if on_cpu else 65536, math.ceil(count / 64) * 64)
        per_item = math.ceil(count / items)
        # A CPU wants each item's elements side by side, a GPU those of neighbouring items.
        strides = (per_item, 1) if on_cpu else (1, items)
        partial = np.empty((items, 2), np.float32)
        if self._results is None or self._results.size < partial.nbytes:
            self._results = cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, partial.nbytes)
        results = self._results
        args: list[Any] = [self.buffer.view, self._before, np.uint64(self.buffer.lead // width)]
        args += [self._expected, *map(np.uint64, (count, per_item, *strides)), results]
        for index, arg in enumerate([*args, *limits]):
            kernel.set_arg(index, arg)
        cl.enqueue_nd_range_kernel(queue, kernel, (items,), (1,) if on_cpu else None)
        cl.enqueue_copy(queue, partial, results)
        squares, bad = (float(column.sum(dtype=np.float64)) for column in partial.T)
        return {"squares": squares if np.isfinite(squares) else -1.0, "bad": bad}
