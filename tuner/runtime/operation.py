"""Calls a kernel family on NumPy or pyopencl arrays; `tuner.ops` has one for each family."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import pyopencl as cl
from pyopencl.array import Array as DeviceArray
from pyopencl.array import empty_like, to_device

from tuner.definition.constraints import Constraints
from tuner.definition.kernel import Kernel, Values
from tuner.definition.registry import find_kernel
from tuner.definition.shape import PRECISIONS, Shape, precision_of
from tuner.devices.discovery import describe
from tuner.devices.icd import refuse_forked
from tuner.errors import InputError, unknown
from tuner.execution.launcher import allocate
from tuner.locations import database_path
from tuner.runtime.bound import NOT_BOUND, CapturedLaunches
from tuner.runtime.matching import Matcher
from tuner.runtime.queues import PreparedCall, default_queue, state_of
from tuner.store.file import changes

Events = Sequence[cl.Event] | None
DatabaseName = str | os.PathLike[str] | None
ALIGNMENT = 16
"""In bytes: what the shape field `aligned` promises of every offset."""
_PARENT = cl.mem_info.ASSOCIATED_MEMOBJECT
_NO_DATA: Any = object()
NO_QUEUE = "none of the arrays has a queue; pass queue="


class Prepared:
    """Made by `prepare`. Its device memory is freed with it."""

    def __init__(self, array: DeviceArray) -> None:
        self.array = array
        self.derived: dict[str, tuple[dict[str, Any], cl.Event]] = {}
        """By a call's `packing`: the memory that its `once` steps fill, and when it is full."""

    def bind_packed(
        self, call: PreparedCall, queue: cl.CommandQueue, waits: list[cl.Event]
    ) -> cl.Event:
        """Packs the weights first if no such call has. The event marks the end of the packing."""
        known = self.derived.get(call.packing)
        if known is None:
            owned = call.launcher.plan.preparation.owned
            memory = {name: allocate(queue.context, each) for name, each in owned.items()}
        call.launcher.bind(known[0] if known else memory)
        if known is None:
            packed = state_of(queue).enqueue(queue, call.launcher.once, waits)
            queue.flush()  # other queues may wait for the event
            known = self.derived[call.packing] = memory, packed
        return known[1]


def prepare(w: Any, *, queue: cl.CommandQueue | None = None) -> Prepared:
    """Copies constant weights to the device, where they are repacked on first use only."""
    refuse_forked()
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


CallOptions = tuple[cl.CommandQueue | None, Events, DatabaseName, tuple[Any, ...]]
"""`queue`, `wait_for`, `db`, and together `precision` and the members of `Constraints`. It is a
plain tuple, since each call makes one."""
USUAL = (None,)


class Arrangement(NamedTuple):
    """What a call's arrays and options amount to."""

    fields: Values
    result: tuple[int, ...]
    """The axes of `out`. The inputs' axes have been checked, and need not be the definition's."""
    strided: Collection[str] = ()
    """The arrays whose strides the fields describe."""
    may_be_out: Collection[str] = ()
    other_fields: Values | None = None
    """Another way to state the same work. It is used if only it has been tuned."""


class _Call(PreparedCall):
    result: DeviceArray
    """What a new output looks like."""
    adds_to_result: bool
    names: Sequence[str]
    slots: Sequence[tuple[cl.Kernel, int, int]]
    """Each argument that takes one of the arrays, and that array's position."""
    extents: Sequence[int]
    """In bytes, from each array's first element to its last."""
    may_be_out: Collection[str]


class Operation:
    """`arrays` names the inputs, then the output. The second input may be prepared.

    `describe` takes the input arrays, then `out` if `sees_out`, and then the options. It gives an
    `Arrangement`, or just the shape's fields. It is only called for a new combination of sizes,
    types and options. The inputs that `optional` names may be None.
    """

    def __init__(
        self,
        kernel: str | Kernel,
        arrays: Sequence[str],
        describe: Callable[..., Values | Arrangement],
        *,
        sees_out: bool = False,
        optional: Collection[str] = (),
    ) -> None:
        self._kernel, self._names, self._optional = kernel, arrays, optional
        self._describe, self._sees_out = describe, sees_out

    def __call__(
        self,
        inputs: tuple[Any, ...],
        options: tuple[Any, ...],
        out: Any = None,
        settings: CallOptions = (None, None, None, USUAL),
        scalars: Mapping[str, Any] | None = None,
    ) -> Any:
        # A repeated call runs this method alone, so it makes few calls and checks nothing twice:
        # whatever `_prepare` checks is part of the key.
        refuse_forked()
        queue, wait_for, db, wishes = settings
        key: tuple[Any, ...] = (self, options, wishes, db or os.environ.get("TUNER_DB"))
        buffers, offsets, held = [], [], None
        waits = list(wait_for) if wait_for else []
        for array in (*inputs, out):
            if array is None:
                key += (None,)
                continue
            if not isinstance(array, DeviceArray):
                if type(array) is not Prepared:
                    return self._on_host(inputs, options, out, settings, scalars)
                held, array, key = array, array.array, (*key, Prepared)
            offset = array.offset
            key += array.shape, array.strides, array.dtype, offset % ALIGNMENT, array.context
            buffers.append(array.base_data)
            offsets.append(offset)
            waits += array.events
            if queue is None:
                queue = array.queue
        if queue is None:
            raise InputError(NO_QUEUE)
        state, is_bound = state_of(queue), type(wait_for) is CapturedLaunches
        try:
            call: Any = state.calls.get(key)
        except TypeError:  # an option given as a list
            key = (self, repr(key[1:3]), *key[3:])
            call = state.calls.get(key)
        if call is None or call.changes != changes() or is_bound:
            call = self._prepare(inputs, options, out, queue, settings)
            state.reserve(call) if is_bound else state.add(key, call)

        if out is None:
            out = empty_like(call.result, queue)
            buffers.append(out.base_data)
            offsets.append(0)
            if call.adds_to_result:
                zero = np.zeros(1, np.uint8)
                waits.append(cl.enqueue_fill_buffer(queue, out.base_data, zero, 0, out.nbytes))
        else:
            _refuse_overlap(call, buffers, offsets)
        with state.lock:
            if call.turn.holder is not call.launcher:
                call.take_turn()
            if offsets != call.offsets:
                call.bind_offsets(call.names, offsets)
            if scalars != call.scalars:
                call.launcher.bind(scalars)
                call.scalars = scalars
            for kernel, index, position in call.slots:
                kernel.set_arg(index, buffers[position])
            if held is not None:
                waits.append(held.bind_packed(call, queue, waits))
            if is_bound:
                cast(CapturedLaunches, wait_for).add(
                    queue, call, [*map(_plain, inputs)], out, held, waits
                )
            else:  # it follows the earlier events; `add_event` would block at times
                out.events[:] = (state.enqueue(queue, call.launcher.repeated, waits),)
        return out

    def _prepare(
        self,
        inputs: tuple[Any, ...],
        options: tuple[Any, ...],
        out: Any,
        queue: cl.CommandQueue,
        settings: CallOptions,
    ) -> _Call:
        (_, wait_for, db, wishes), arrays = settings, self._named(inputs, out)
        for name, array in arrays.items():
            if array.context != queue.context:
                raise InputError(f"{name} is in another OpenCL context than the queue; use one")
        modes = {"aligned": 0} if any(a.offset % ALIGNMENT for a in arrays.values()) else {}
        kernel, shape, arrangement = self._checked(inputs, options, out, wishes[0], modes)
        path, constraints = database_path(db), Constraints(*wishes[1:])
        if arrangement.other_fields is not None:
            other = kernel.shape(arrangement.other_fields, shape.precision)
            device = describe(queue.device)
            if any(Matcher(kernel, other, device, path, constraints).own()):
                best = next(Matcher(kernel, shape, device, path, constraints).own(), None)
                shape = shape if best and best.match == "exact" else other
        is_bound = type(wait_for) is CapturedLaunches
        call = _Call(kernel, shape, queue, path, constraints, shares_kernels=not is_bound)
        call.names = list({**arrays, self._names[-1]: None})
        call.extents = [call.arrays[name].bytes for name in call.names]
        call.slots = [
            (*slot, at)
            for at, name in enumerate(call.names)
            for slot in call.launcher.slots_of(name)
        ]
        wanted = call.arrays[self._names[-1]]
        call.may_be_out = [
            n for n in arrangement.may_be_out if call.arrays[n].dtype == wanted.dtype
        ]
        call.adds_to_result = wanted.role == "inout"  # or it is written only in part
        if out is None:
            if call.adds_to_result and is_bound:
                raise InputError("this call adds to its result; give bind one as out=")
            call.result = DeviceArray(
                queue.context, arrangement.result, wanted.dtype, data=_NO_DATA
            )
        return call

    def _named(self, inputs: tuple[Any, ...], out: Any) -> dict[str, Any]:
        pairs = zip(self._names, (*inputs, out), strict=True)
        return {name: _plain(array) for name, array in pairs if array is not None}

    def _checked(
        self,
        inputs: tuple[Any, ...],
        options: tuple[Any, ...],
        out: Any,
        precision: str | None,
        modes: Values,
    ) -> tuple[Kernel, Shape, Arrangement]:
        for name, array in zip(self._names, inputs, strict=False):
            if array is None and name not in self._optional:
                raise InputError(f"{name} is None; pass an array")
        kernel, first = find_kernel(self._kernel), _plain(inputs[0])
        types = [PRECISIONS[name].dtype for name in kernel.precisions]
        if (given_type := str(first.dtype)) not in types:
            raise InputError(
                f"{self._names[0]} is {first.dtype}, and {kernel.name} takes "
                f"{', '.join(dict.fromkeys(types))}; convert it with astype"
            )
        own = kernel.precisions[types.index(given_type)]
        given = self._describe(*map(_plain, inputs), *[out] * self._sees_out, *options)
        modes = {n: v for n, v in modes.items() if any(f.name == n for f in kernel.fields)}
        if held := [n for n, a in zip(self._names, inputs, strict=False) if type(a) is Prepared]:
            if held != [self._names[1]] or not any(f.name == "prepared" for f in kernel.fields):
                raise InputError(
                    f"{held[0]} comes from prepare, which is only for a layer's weights"
                )
            modes["prepared"] = 1
        if precision is not None and str(precision).lower() not in kernel.precisions:
            raise unknown("precision", precision, kernel.precisions)
        fields = given.fields if isinstance(given, Arrangement) else given
        shape = kernel.shape({**fields, **modes}, precision or own)
        if shape.dtype != first.dtype:
            raise InputError(
                f"{self._names[0]} is {first.dtype}, and {shape.precision} takes "
                f"{shape.dtype}; convert it with astype, or leave precision out"
            )
        wanted, output = kernel.arrays(shape), self._names[-1]
        is_arranged = isinstance(given, Arrangement)
        if not isinstance(given, Arrangement):
            given = Arrangement(given, tuple(wanted[output].shape))
        for name, array in self._named(inputs, out).items():
            sizes, dtype = tuple(wanted[name].shape), np.dtype(wanted[name].dtype)
            sizes = given.result if name == output else array.shape if is_arranged else sizes
            if array.shape != sizes or array.dtype != dtype:
                raise InputError(
                    f"{'out' if name == output else name} is {array.dtype} of shape {array.shape}; "
                    f"this call needs {dtype} of shape {sizes}"
                )
            if not (name in given.strided or array.flags.c_contiguous):
                raise InputError(f"{name} is not contiguous in C order; pass a copy that is")
        others = given.other_fields and {**given.other_fields, **modes}
        return kernel, shape, given._replace(other_fields=others)

    def _on_host(
        self,
        inputs: tuple[Any, ...],
        options: tuple[Any, ...],
        out: Any,
        settings: CallOptions,
        scalars: Mapping[str, Any] | None,
    ) -> Any:
        if any(isinstance(array, DeviceArray) for array in (*inputs, out)):
            raise InputError(
                "some arrays are on the device and some are not; move the others there with "
                "pyopencl.array.to_device"
            )
        queue, wait_for, db, wishes = settings
        if type(wait_for) is CapturedLaunches:
            raise InputError(NOT_BOUND)
        if out is not None:
            check_writable(out)
        inputs = tuple(
            array if array is None or type(array) is Prepared else np.asarray(array, order="C")
            for array in inputs
        )
        like_out = None if out is None else np.empty_like(out, order="C")
        kernel, shape, _ = self._checked(inputs, options, like_out, wishes[0], {})
        queues = (queue, *(a.array.queue for a in inputs if type(a) is Prepared))
        queue = next(filter(None, queues), None) or default_queue()
        kernel.check_fits(shape, describe(queue.device))
        if wait_for:
            cl.wait_for_events(list(wait_for))  # they may be filling the inputs
        copies = tuple(to_device(queue, a) if isinstance(a, np.ndarray) else a for a in inputs)
        is_read = out is not None and kernel.arrays(shape)[self._names[-1]].role == "inout"
        start = to_device(queue, np.asarray(out, order="C")) if is_read else None
        result = self(copies, options, start, (queue, None, db, wishes), scalars).get()
        if out is None:
            return result
        out[...] = result
        return out


def _plain(array: Any) -> Any:
    return array.array if type(array) is Prepared else array


def check_writable(out: Any) -> None:
    if not (isinstance(out, np.ndarray) and out.flags.writeable):
        raise InputError("out must be a NumPy array that can be written to")


def _refuse_overlap(call: _Call, buffers: Sequence[Any], offsets: Sequence[int]) -> None:
    """The last buffer is the output's."""
    try:  # the usual case, in as few steps as can be
        if len({each.int_ptr for each in buffers if each.get_info(_PARENT) is None}) == len(
            buffers
        ):
            return
    except AttributeError:  # shared virtual memory
        pass
    *places, (memory, start) = map(_place, buffers, offsets)
    for at, (its_memory, its_start) in enumerate(places):
        if its_memory == memory and -call.extents[at] < its_start - start < call.extents[-1]:
            if call.names[at] not in call.may_be_out:
                raise InputError("out overlaps an input; pass a separate array")
            if (its_start, call.extents[at]) != (start, call.extents[-1]):
                raise InputError("out overlaps part of an input; pass that very array, or another")


def _place(data: Any, offset: int) -> tuple[int, int]:
    """The allocation that holds it, whatever wrapper or sub-buffer it came in, and its offset."""
    if not hasattr(data, "int_ptr"):  # shared virtual memory has one address space
        return 0, data.svm_ptr + offset
    if (parent := data.get_info(_PARENT)) is None:
        return data.int_ptr, offset
    return parent.int_ptr, data.get_info(cl.mem_info.OFFSET) + offset
