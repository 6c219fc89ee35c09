"""A problem's arrays on the device, and the comparison of its outputs with the reference."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyopencl as cl

from tuner.definition.plan import Image
from tuner.execution.launcher import allocate
from tuner.measure.protocol import Header
from tuner.measure.worker.guarded import NAN_BYTE, ODD_BYTE, GuardedBuffer, fill


class DeviceArray:
    """Made from an entry of a `load_problem` request; takes its own blobs from `blobs`."""

    def __init__(self, queue: cl.CommandQueue, entry: Header, blobs: Iterator[bytes]) -> None:
        self._queue = queue
        lead, size = entry["lead"], entry["bytes"]
        # A stray read of an input should give NaN. A stray write of that NaN should show too,
        # so outputs have another guard.
        self.buffer = GuardedBuffer(queue, size, lead, ODD_BYTE if entry["output"] else NAN_BYTE)
        self._before = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, lead + size)
        if entry["poison"] is None:
            cl.enqueue_copy(queue, self._before, next(blobs), dst_offset=lead)
        else:
            fill(queue, self._before, entry["poison"], lead, size)
        self.comparison: Header | None = entry["comparison"]
        if self.comparison is not None:
            flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
            self._expected = cl.Buffer(queue.context, flags, hostbuf=next(blobs))
        layout = entry.get("image")
        self._image: Any = allocate(queue.context, Image(**layout)) if layout else None
        self.argument = self.buffer.view if self._image is None else self._image
        self.restore()

    def restore(self) -> None:
        self.buffer.reset(self._before)
        if self._image is not None:
            self.buffer.to_image(self._image)

    def collect(self) -> None:
        """Brings an image's content to `buffer`, where it is compared and read."""
        if self._image is not None:
            self.buffer.from_image(self._image)

    def compare(self, kernels: dict[str, cl.Kernel]) -> dict[str, float]:
        """The sum of squared errors in units of the scale, and the count of bad elements."""
        assert self.comparison is not None
        kind, queue = self.comparison["kind"], self._queue
        width = 1 if kind == "bytes" else np.dtype(kind).itemsize
        count = self.buffer.size // width
        on_cpu = queue.device.type & cl.device_type.CPU
        items = min(256 if on_cpu else 65536, -(-count // 64) * 64)
        per_item = -(-count // items)
        # A CPU wants each item's elements side by side, a GPU those of neighbouring items.
        strides = (per_item, 1) if on_cpu else (1, items)
        partial = np.empty((items, 2), np.float32)
        results = cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, partial.nbytes)
        args: list[Any] = [self.buffer.view, self._before, np.uint64(self.buffer.lead // width)]
        args += [self._expected, *map(np.uint64, (count, per_item, *strides)), results]
        if kind != "bytes":
            wide = np.float64 if kind == "float64" else np.float32
            args += [wide(self.comparison["scale"]), wide(self.comparison["bound"])]
        kernel = kernels[f"compare_{kind}"]
        for index, arg in enumerate(args):
            kernel.set_arg(index, arg)
        cl.enqueue_nd_range_kernel(queue, kernel, (items,), (1,) if on_cpu else None)
        cl.enqueue_copy(queue, partial, results)
        squares, bad = partial.sum(axis=0, dtype=np.float64).tolist()
        return {"squares": squares if np.isfinite(squares) else -1.0, "bad": bad}
