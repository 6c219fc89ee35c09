"""What the runtime keeps for each command queue: built plans and their scratch memory."""

import threading
import warnings
from collections.abc import Hashable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import pyopencl as cl

from tuner.definition.demand import NO_DEMAND, Demand
from tuner.definition.kernel import MAX_ELEMENTS, Array, Kernel
from tuner.definition.plan import Image, Plan, Scratch
from tuner.definition.shape import Shape
from tuner.devices.discovery import describe, select_device
from tuner.errors import InputError
from tuner.execution.launcher import Launcher, LaunchError, allocate
from tuner.execution.programs import BuildError
from tuner.runtime.binaries import cached_program
from tuner.runtime.lookup import choices
from tuner.runtime.misses import handle_miss
from tuner.store.reader import Saves

_MAX_CALLS = 1024
_STATE = "_tuner_state"
_program = lru_cache(maxsize=_MAX_CALLS)(cached_program)


class PreparedCall:
    """The best plan that builds for one shape, ready to launch."""

    def __init__(
        self,
        kernel: Kernel,
        shape: Shape,
        queue: cl.CommandQueue,
        path: Path,
        demand: Demand = NO_DEMAND,
    ) -> None:
        self.saves = Saves.latest  # read first, so that a record saved meanwhile is not missed
        self.arrays: Mapping[str, Array] = kernel.arrays(shape)
        self.launcher = _first_that_builds(kernel, shape, queue, path, demand)
        self.preparation = self.launcher.plan.preparation
        self.images = {n: o for n, o in self.launcher.plan.owned.items() if isinstance(o, Image)}
        self.owned: dict[str, Any] = {}
        self.offsets: list[int] | None = None

    def bind_offsets(self, names: Sequence[str], offsets: list[int]) -> None:
        """`offsets` are in bytes."""
        values = {}
        for name, offset in zip(names, offsets, strict=True):
            array = self.arrays[name]
            elements, remainder = divmod(offset, array.bytes // array.count)
            has_slot = f"{name}_offset" in self.launcher.slot_names
            if offset and (remainder or not has_slot or elements + array.count > MAX_ELEMENTS):
                raise InputError(
                    f"the kernel cannot take {name} at byte {offset:,} of its buffer; "
                    f"pass {name}.copy()"
                )
            values[f"{name}_offset"] = elements
        self.launcher.bind(values)
        self.offsets = offsets


class QueueState:
    """A queue's calls run one after another, so they can share their scratch buffers and images.

    Hold `lock` from binding to enqueueing.
    """

    def __init__(self, queue: cl.CommandQueue) -> None:
        self.context = queue.context
        self.out_of_order = bool(
            queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        )
        self.lock = threading.Lock()
        self.calls: dict[Hashable, PreparedCall] = {}
        self.passed: list[cl.Event] = []
        """The events that the last call waited for, then its own."""
        self._scratch: dict[str, Any] = {}

    def add(self, key: Hashable, call: PreparedCall) -> None:
        with self.lock:
            for name, owned in call.launcher.plan.owned.items():
                if isinstance(owned, Scratch):
                    self._reserve(owned)
                    call.owned[name] = self._scratch[name]
                else:
                    call.owned[name] = self._image(owned)
            call.launcher.bind(call.owned)
            self.calls[key] = call
            if len(self.calls) > _MAX_CALLS:
                del self.calls[next(iter(self.calls))]

    def _image(self, image: Image) -> Any:
        for call in self.calls.values():
            if call.images.get(image.name) == image:
                return call.owned[image.name]
        return allocate(self.context, image)

    def _reserve(self, scratch: Scratch) -> None:
        """Grows a buffer, and moves the earlier calls over so that the old one is freed."""
        old = self._scratch.get(scratch.name)
        if old is not None and old.size >= scratch.bytes:
            return
        self._scratch[scratch.name] = new = allocate(self.context, scratch)
        for call in self.calls.values():
            if old is not None and call.owned.get(scratch.name) is old:
                call.owned[scratch.name] = new
                call.launcher.bind(call.owned)


def state_of(queue: cl.CommandQueue) -> QueueState:
    """Kept on the queue, which takes no weak references, so that its memory is freed with it."""
    attributes = vars(queue)
    state: QueueState = attributes.get(_STATE) or attributes.setdefault(_STATE, QueueState(queue))
    return state


def default_queue() -> cl.CommandQueue:
    """For NumPy arrays: on the device that `TUNER_DEVICE` names, else the first."""
    return _context_and_queue(select_device().handle)[1]


@cache
def _context_and_queue(device: cl.Device) -> tuple[cl.Context, cl.CommandQueue]:
    context = cl.Context([device])  # on Intel's runtime, a queue does not keep its context alive
    return context, cl.CommandQueue(context)


def _first_that_builds(
    kernel: Kernel, shape: Shape, queue: cl.CommandQueue, path: Path, demand: Demand
) -> Launcher:
    device = describe(queue.device)
    kernel.check_fits(shape, device)
    found = choices(kernel, shape, device, path, demand)
    best = next(found)
    if best.match != "exact" and handle_miss(kernel, shape, queue.device, path, demand):
        found = choices(kernel, shape, device, path, demand)
        best = next(found)
    for choice in chain([best], found):
        try:
            launcher = _launcher(choice.plan, queue)
        except (BuildError, LaunchError):
            if choice.match == "default":
                raise
            continue
        if demand.max_error is not None and choice.match != "exact":
            warnings.warn(
                f"no record shows that {kernel.name} {shape} stays within an error of "
                f"{demand.max_error:g} here, so the {choice.match} match runs; tune the shape "
                "with --max-error",
                stacklevel=2,
            )
        return launcher
    raise AssertionError("the default is always the last choice")


def _launcher(plan: Plan, queue: cl.CommandQueue) -> Launcher:
    programs = {each: _program(queue.context, queue.device, *each) for each in plan.programs}
    return Launcher(plan, programs, queue.device)
