"""An input that its owner holds constant, with what plans have computed from it alone."""

from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array as DeviceArray
from pyopencl.array import to_device

from tuner.definition.precision import precision_of
from tuner.errors import InputError
from tuner.runtime.queues import default_queue


class Prepared:
    """Made by `prepare`. Its device memory is freed with it."""

    def __init__(self, array: DeviceArray) -> None:
        self.array = array
        self.derived: dict[str, tuple[dict[str, Any], cl.Event]] = {}
        """By the hash of a plan's `once` steps: the memory that they fill, and when it is full."""


def prepare(w: Any, *, queue: cl.CommandQueue | None = None) -> Prepared:
    """Copies constant weights to the device, where `convgemm` repacks them on first use only."""
    if isinstance(w, Prepared):
        return w
    array = w if isinstance(w, DeviceArray) else np.asarray(w, order="C")
    precision_of(array.dtype)  # refuses a type that no kernel takes
    if not array.size:
        raise InputError(f"w has the empty shape {array.shape}; give it at least one element")
    if not isinstance(array, DeviceArray):
        return Prepared(to_device(queue or default_queue(), array))
    queue = queue or array.queue
    if queue is None or queue.context != array.context:
        raise InputError("w needs a queue of its own OpenCL context; pass one as queue=")
    if not array.flags.c_contiguous:
        raise InputError("w is not contiguous in C order; pass a copy that is")
    snapshot = array.copy(queue)
    snapshot.finish()  # the caller may now change w from any queue
    return Prepared(snapshot)
