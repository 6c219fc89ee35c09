"""A call of `tuner.ops` that is resolved once, and then only launches its kernels."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import pyopencl as cl
from pyopencl.array import Array as DeviceArray

from tuner.devices.icd import refuse_forked
from tuner.errors import InputError
from tuner.execution.launcher import KernelCalls, LaunchError, without_events
from tuner.runtime.queues import PreparedCall, state_of

NOT_BOUND = "bind takes a function of tuner.ops and device arrays; move them with to_device"
_enqueue = cl.enqueue_nd_range_kernel


class CapturedLaunches(list[cl.Event]):
    """Passed as `wait_for`, it makes an operation hand over its launches instead of running."""

    def __init__(self) -> None:
        self.queue: cl.CommandQueue | None = None
        self.launches: KernelCalls = []
        self.inputs: list[DeviceArray] = []
        self.outputs: list[DeviceArray] = []
        self.memory: list[object] = []

    def add(
        self,
        queue: cl.CommandQueue,
        call: PreparedCall,
        inputs: Sequence[DeviceArray | None],
        out: DeviceArray,
        weights: object,
        waits: Sequence[cl.Event],
    ) -> None:
        if self.queue is not None:
            raise InputError("bind takes one call of tuner.ops; bind each by itself")
        self.queue, self.launches = queue, call.launcher.repeated
        self.inputs += (array for array in inputs if array is not None)
        self.outputs.append(out)
        self.memory = [weights, call.owned, inputs, out]
        self += waits


class BoundCall[Out]:
    """Made by `bind`. Each call launches on the same arrays, and returns `out` without waiting."""

    def __init__(self, captured: CapturedLaunches, out: Out) -> None:
        assert captured.queue is not None
        self.out, self._queue, self._state = out, captured.queue, state_of(captured.queue)
        self._launches = captured.launches
        self._memory = captured.memory  # OpenCL does not keep a kernel's arguments alive
        self._waits: list[cl.Event] = list(captured)
        # Each array's list of events, and a copy from the last call. Views share one list.
        lists = {id(each.events): each.events for each in captured.inputs + captured.outputs}
        copies: dict[int, list[cl.Event]] = {key: [] for key in lists}
        written = {id(each.events) for each in captured.outputs}
        self._events, self._seen = list(lists.values()), list(copies.values())
        self._written = [each[key] for key in written for each in (lists, copies)]

    def __call__(self, wait_for: Sequence[cl.Event] | None = None) -> Out:
        refuse_forked()
        queue, state = self._queue, self._state
        with state.lock:
            if self._events != self._seen:
                self._add_new_waits()
            if wait_for or self._waits or state.out_of_order:
                event = state.enqueue(queue, self._launches, [*self._waits, *(wait_for or ())])
                self._waits = []
            else:
                for kernel, size, group in self._launches:
                    event = _enqueue(queue, kernel, size, group)
                state.passed = [event]
            for events in self._written:
                events[:] = (event,)
        return self.out

    def enqueue(self) -> Out:
        """As a call, but it leaves no event in `out`, since events slow a GPU's launches down.

        Only later commands of the same queue, and its `finish`, are sure to see the result.
        """
        refuse_forked()
        with self._state.lock:
            if self._events != self._seen:
                self._add_new_waits()
            if self._eventless and not (self._waits or self._state.out_of_order):
                for launch in self._eventless:
                    if status := launch():
                        raise LaunchError(f"a launch failed with OpenCL error {status}")
                return self.out
        return self()

    def _add_new_waits(self) -> None:
        """The events that the arrays have gained, unless the queue has already waited for them."""
        for events, seen in zip(self._events, self._seen, strict=True):
            if events != seen:
                current = events.copy()  # another thread may add one
                for event in current:
                    if event not in self._state.passed and event not in seen:
                        self._waits.append(event)
                seen[:] = current

    @cached_property
    def _eventless(self) -> list[Callable[[], int]]:
        return without_events(self._queue, self._launches)


def bind[Out](function: Callable[..., Out], /, *args: Any, **keywords: Any) -> BoundCall[Out]:
    """Does all that `function(*args, **keywords)` would, short of launching it.

    `function` is one of `tuner.ops`, and its arrays are on the device.
    """
    if "wait_for" in keywords:
        raise InputError("bind launches nothing; give wait_for to the bound call")
    captured = CapturedLaunches()
    out = function(*args, **keywords, wait_for=captured)
    if captured.queue is None:
        raise InputError(NOT_BOUND)
    return BoundCall(captured, out)
