"""Calls a kernel family on NumPy or pyopencl arrays; `tuner.ops` has one for each family."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pyopencl as cl
from pyopencl.array import Array as DeviceArray
from pyopencl.array import to_device

from tuner.definition.demand import Demand
from tuner.definition.kernel import Kernel, Values
from tuner.definition.precision import PRECISIONS, precision_of
from tuner.definition.registry import find_kernel
from tuner.definition.shape import Shape
from tuner.devices.discovery import describe
from tuner.errors import InputError, unknown
from tuner.execution.launcher import allocate
from tuner.locations import database_path
from tuner.runtime.lookup import PREPARED
from tuner.runtime.prepared import Prepared
from tuner.runtime.queues import PreparedCall, default_queue, state_of
from tuner.store.reader import Saves

ArrayT = TypeVar("ArrayT")
Events = Sequence[cl.Event] | None
DatabaseName = str | os.PathLike[str] | None
Wishes = tuple[str | None, bool, float | None]
"""`precision`, `portable` and `max_error`: a plain tuple, since each call makes one."""
ALIGNMENT = 16
"""In bytes: what the shape field `aligned` promises of every offset."""
NO_QUEUE = "none of the arrays has a queue; pass queue="


class Operation:
    """`arrays` names the inputs, then the output.

    `shape_of` takes the input arrays and then the options, and gives the shape's fields. It is
    only called for a new combination of sizes, types and options. With `flat`, the arrays need only
    the right number of elements, and a new output has the first input's shape.
    """

    def __init__(
        self,
        kernel: str | Kernel,
        arrays: Sequence[str],
        shape_of: Callable[..., Values],
        *,
        flat: bool = False,
    ) -> None:
        self._flat = flat
        self._kernel, self._names, self._shape_of = kernel, arrays, shape_of

    def __call__(
        self,
        inputs: tuple[Any, ...],
        options: tuple[Any, ...],
        out: Any = None,
        queue: cl.CommandQueue | None = None,
        wait_for: Events = None,
        db: DatabaseName = None,
        scalars: Mapping[str, Any] | None = None,
        wishes: Wishes = (None, False, None),
        held: Prepared | None = None,
    ) -> Any:
        """With `held`, its array is one of the inputs, and the plan's `once` steps read it."""
        # A repeated call runs this method alone, so it makes few calls and checks nothing twice:
        # whatever `_prepare` checks is part of the key.
        arrays = inputs if out is None else (*inputs, out)
        facts = [self, options, wishes, held is None, db or os.environ.get("TUNER_DB")]
        for array in arrays:
            if not isinstance(array, DeviceArray):
                return self._on_host(
                    inputs, options, out, queue, wait_for, db, scalars, wishes, held
                )
            facts += array.shape, array.strides, array.dtype, array.offset % ALIGNMENT
            facts.append(array.context)
            queue = array.queue if queue is None else queue
        if queue is None:
            raise InputError(NO_QUEUE)
        state = state_of(queue)
        key = tuple(facts)
        try:
            call = state.calls.get(key)
        except TypeError:  # an option given as a list
            key = (self, repr((options, wishes)), *facts[3:])
            call = state.calls.get(key)
        if call is None or call.saves is not Saves.latest:
            call = self._prepare(inputs, options, out, queue, db, wishes, held is not None)
            state.add(key, call)

        if out is None:
            wanted = call.arrays[self._names[-1]]
            out = DeviceArray(
                queue, inputs[0].shape if self._flat else tuple(wanted.shape), wanted.dtype
            )
            if wanted.role == "inout":  # it is added to, or written only in part
                zero = np.zeros(1, np.uint8)
                out.add_event(cl.enqueue_fill_buffer(queue, out.base_data, zero, 0, out.nbytes))
            arrays = (*inputs, out)
        else:
            for array in inputs:
                if array.base_data is out.base_data:
                    _refuse_overlap(array, out)
        values = dict(scalars) if scalars else {}
        offsets, waits = [], list(wait_for) if wait_for else []
        for name, array in zip(self._names, arrays, strict=False):
            values[name] = array.base_data
            offsets.append(array.offset)
            waits += array.events
        derived = None
        if held is not None:
            if derived := held.derived.get(call.preparation.hash):
                memory = derived[0]
                waits.append(derived[1])
            else:
                memory = {n: allocate(state.context, o) for n, o in call.preparation.owned.items()}
            values.update(memory)

        with state.lock:
            passed = state.passed
            if state.out_of_order:
                pending = waits + passed[-1:]  # the last call may be using the scratch buffers
            else:
                pending = [event for event in waits if event not in passed]
            if offsets != call.offsets:
                call.bind_offsets(self._names, offsets)
            call.launcher.bind(values)
            events = call.launcher.enqueue(
                queue, pending or None, out_of_order=state.out_of_order, again=derived is not None
            )
            state.passed = [*waits, events[-1]]
        if held is not None and derived is None:
            queue.flush()  # other queues may wait for the event
            held.derived[call.preparation.hash] = memory, events[-1]
        out.events[:] = events[-1:]  # it follows the earlier ones; `add_event` would block at times
        return out

    def _prepare(
        self,
        inputs: tuple[Any, ...],
        options: tuple[Any, ...],
        out: Any,
        queue: cl.CommandQueue,
        db: DatabaseName,
        wishes: Wishes,
        is_held: bool,
    ) -> PreparedCall:
        arrays = inputs if out is None else (*inputs, out)
        is_aligned = not any(array.offset % ALIGNMENT for array in arrays)
        kernel, shape = self._checked_shape(inputs, options, out, is_aligned, wishes[0], is_held)
        for name, array in zip(self._names, arrays, strict=False):
            if array.context != queue.context:
                raise InputError(f"{name} is in another OpenCL context than the queue; use one")
            if not array.flags.c_contiguous:
                raise InputError(f"{name} is not contiguous in C order; pass a copy that is")
        return PreparedCall(kernel, shape, queue, database_path(db), Demand(*wishes[1:]))

    def _checked_shape(
        self,
        inputs: tuple[Any, ...],
        options: tuple[Any, ...],
        out: Any,
        is_aligned: bool,
        precision: str | None,
        is_held: bool,
    ) -> tuple[Kernel, Shape]:
        kernel = find_kernel(self._kernel)
        types = [PRECISIONS[name].dtype for name in kernel.precisions]
        if str(inputs[0].dtype) not in types:
            raise InputError(
                f"{self._names[0]} is {inputs[0].dtype}, and {kernel.name} takes "
                f"{', '.join(dict.fromkeys(types))}; convert it with astype"
            )
        given = dict(self._shape_of(*inputs, *options))
        if not is_aligned and any(field.name == "aligned" for field in kernel.fields):
            given["aligned"] = 0
        if is_held:
            given[PREPARED] = 1
        if precision is not None and str(precision).lower() not in kernel.precisions:
            raise unknown("precision", precision, kernel.precisions)
        shape = kernel.shape(given, precision or precision_of(inputs[0].dtype))
        if shape.dtype != inputs[0].dtype:
            raise InputError(
                f"{self._names[0]} is {inputs[0].dtype}, and {shape.precision} takes "
                f"{shape.dtype}; convert it with astype, or leave precision out"
            )
        wanted = kernel.arrays(shape)
        arrays = inputs if out is None else (*inputs, out)
        for name, array in zip(self._names, arrays, strict=False):
            sizes, dtype = tuple(wanted[name].shape), np.dtype(wanted[name].dtype)
            if self._flat and array.size == wanted[name].count:
                sizes = array.shape
            if array.shape != sizes or array.dtype != dtype:
                raise InputError(
                    f"{'out' if array is out else name} is {array.dtype} of shape {array.shape}; "
                    f"this call needs {dtype} of shape {sizes}"
                )
        return kernel, shape

    def _on_host(
        self,
        inputs: tuple[Any, ...],
        options: tuple[Any, ...],
        out: Any,
        queue: cl.CommandQueue | None,
        wait_for: Events,
        db: DatabaseName,
        scalars: Mapping[str, Any] | None,
        wishes: Wishes,
        held: Prepared | None,
    ) -> Any:
        kept = None if held is None else held.array
        if any(isinstance(array, DeviceArray) and array is not kept for array in (*inputs, out)):
            raise InputError(
                "some arrays are on the device and some are not; move the others there with "
                "pyopencl.array.to_device"
            )
        if out is not None:
            check_writable(out)
        if kept is not None:
            queue = kept.queue if queue is None else queue
        inputs = tuple(
            array if isinstance(array, DeviceArray) else np.asarray(array, order="C")
            for array in inputs
        )
        kernel, shape = self._checked_shape(inputs, options, out, True, wishes[0], held is not None)
        queue = default_queue() if queue is None else queue
        kernel.check_fits(shape, describe(queue.device))
        if wait_for:
            cl.wait_for_events(list(wait_for))  # they may be filling the inputs
        copies = tuple(array if array is kept else to_device(queue, array) for array in inputs)
        is_read = out is not None and kernel.arrays(shape)[self._names[-1]].role == "inout"
        start = to_device(queue, np.asarray(out, order="C")) if is_read else None
        result = self(copies, options, start, queue, None, db, scalars, wishes, held).get()
        if out is None:
            return result
        out[...] = result
        return out


def check_writable(out: Any) -> None:
    if not (isinstance(out, np.ndarray) and out.flags.writeable):
        raise InputError("out must be a NumPy array that can be written to")


def _refuse_overlap(array: DeviceArray, out: DeviceArray) -> None:
    if array.offset < out.offset + out.nbytes and out.offset < array.offset + array.nbytes:
        raise InputError("out overlaps an input; pass a separate array")
