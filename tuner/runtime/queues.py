"""What the runtime keeps for each command queue: built plans and their scratch memory."""

import threading
import warnings
from bisect import bisect
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import pyopencl as cl

from tuner.definition.constraints import UNCONSTRAINED, Constraints
from tuner.definition.kernel import MAX_ELEMENTS, Array, Kernel
from tuner.definition.plan import Image, Plan, Scratch
from tuner.definition.shape import Shape
from tuner.definition.space import Space
from tuner.definition.tracing import without_sizes_argument
from tuner.devices.device import Device
from tuner.devices.discovery import describe, select_device
from tuner.devices.icd import refuse_forked
from tuner.errors import InputError
from tuner.execution.launcher import GroupLimitError, KernelCalls, Launcher, LaunchError, allocate
from tuner.execution.programs import BuildError
from tuner.runtime.binaries import cached_program
from tuner.runtime.matching import Choice, Matcher
from tuner.runtime.misses import handle_miss, picked_on_miss
from tuner.store.file import changes

_MAX_CALLS = 1024
_MOST_SPARE = 64 << 20
# Untuned shapes whose sizes all lie between the same two of these share their parameters.
_SIZE_CLASSES = (4, 16, 128, 1024)
_STATE = "_tuner_state"
built_program = lru_cache(maxsize=_MAX_CALLS)(cached_program)


@dataclass
class Turn:
    """Kernel objects that several calls use, and the launcher whose arguments they hold."""

    kernels: Sequence[cl.Kernel] = ()
    holder: object = None


FirstLaunch = Callable[[Plan], tuple[Launcher, Turn]]


class PreparedCall:
    """The best plan that builds for one shape, ready to launch."""

    def __init__(
        self,
        kernel: Kernel,
        shape: Shape,
        queue: cl.CommandQueue,
        path: Path,
        constraints: Constraints = UNCONSTRAINED,
        *,
        shares_kernels: bool = True,
    ) -> None:
        self.changes = changes()  # read first, so that a record saved meanwhile is not missed
        self.arrays: Mapping[str, Array] = kernel.arrays(shape)
        launch = partial(state_of(queue).launcher, queue, shares_kernels)
        self.launcher, self.turn = _first_that_builds(
            kernel, shape, queue, path, constraints, launch
        )
        self.images = {n: o for n, o in self.launcher.plan.owned.items() if isinstance(o, Image)}
        self.owned: dict[str, Any] = {}
        self.offsets: list[int] | None = None
        self.scalars: Mapping[str, Any] | None = None

    @cached_property
    def packing(self) -> str:
        """Equal for the calls whose `once` steps make the same of the same weights."""
        steps = self.launcher.plan.preparation.steps
        return Plan(list(map(without_sizes_argument, steps))).hash

    def take_turn(self) -> None:
        self.launcher.restore()
        self.launcher.bind(self.owned)
        self.turn.holder = self.launcher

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
        self._largest = describe(queue.device).max_alloc_bytes
        self.calls: dict[Hashable, PreparedCall] = {}
        self.passed: list[cl.Event] = []
        """The events that the last call waited for, then its own."""
        self.borrowed: dict[Hashable, list[Choice]] = {}
        """By size class, the plans with run-time sizes that untuned shapes have run."""
        self._scratch: dict[str, Any] = {}
        self._turns: dict[Hashable, Turn] = {}

    def launcher(self, queue: cl.CommandQueue, shares: bool, plan: Plan) -> tuple[Launcher, Turn]:
        key = tuple((step.program, step.entry) for step in plan.steps)
        turn, device = self._turns.get(key) if shares else None, queue.device
        programs = (
            {} if turn else {p: built_program(self.context, device, *p) for p in plan.programs}
        )
        with self.lock:
            turn = turn or Turn()
            turn.holder = None
            launcher = Launcher(plan, programs, device, turn.kernels)
            turn.kernels = launcher.kernels
            if shares:
                self._turns[key] = turn
                if len(self._turns) > _MAX_CALLS:
                    del self._turns[next(iter(self._turns))]
        return launcher, turn

    def enqueue(
        self, queue: cl.CommandQueue, launches: KernelCalls, waits: list[cl.Event]
    ) -> cl.Event:
        """The event that completes them. The caller holds `lock`."""
        passed, chains = self.passed, self.out_of_order
        if chains:
            pending = waits + passed[-1:]  # the last call may be using the scratch buffers
        else:
            known = set(map(id, passed))  # comparing events takes longer
            pending = [event for event in waits if id(event) not in known]
        event = None
        for kernel, size, group in launches:
            event = cl.enqueue_nd_range_kernel(queue, kernel, size, group, None, pending or None)
            pending = [event] if chains else []
        event = event or cl.enqueue_marker(queue, pending or None)
        self.passed = [*waits, event]
        return event

    def add(self, key: Hashable, call: PreparedCall) -> None:
        self.reserve(call)
        with self.lock:
            self.calls[key] = call
            if len(self.calls) > _MAX_CALLS:
                del self.calls[next(iter(self.calls))]

    def reserve(self, call: PreparedCall) -> None:
        """Gives it the queue's scratch buffers and images."""
        with self.lock:
            plan = call.launcher.plan
            for name, owned in plan.owned.items():
                if name in plan.preparation.owned:  # the weights own it
                    continue
                if isinstance(owned, Scratch):
                    self._grow(owned)
                    call.owned[name] = self._scratch[name]
                else:
                    call.owned[name] = self._image(owned)

    def _image(self, image: Image) -> Any:
        for call in self.calls.values():
            if call.images.get(image.name) == image:
                return call.owned[image.name]
        return allocate(self.context, image)

    def _grow(self, scratch: Scratch) -> None:
        """It moves the earlier calls over, so that the old buffer is freed."""
        old = self._scratch.get(scratch.name)
        if old is not None and old.size >= scratch.bytes:
            return
        # With room to spare, so that a size that creeps up does not allocate for every call.
        size = max(
            scratch.bytes,
            min(2 * old.size, _MOST_SPARE + scratch.bytes, self._largest) if old else 0,
        )
        self._scratch[scratch.name] = new = allocate(self.context, Scratch(scratch.name, size))
        for call in self.calls.values():
            if old is not None and call.owned.get(scratch.name) is old:
                call.owned[scratch.name] = new
                call.turn.holder = None


def state_of(queue: cl.CommandQueue) -> QueueState:
    """Kept on the queue, which takes no weak references, so that its memory is freed with it."""
    attributes = vars(queue)
    state: QueueState = attributes.get(_STATE) or attributes.setdefault(_STATE, QueueState(queue))
    return state


def default_queue() -> cl.CommandQueue:
    """For NumPy arrays: on the device that `TUNER_DEVICE` names, else the first."""
    refuse_forked()
    return _context_and_queue(select_device().handle)[1]


@cache
def _context_and_queue(device: cl.Device) -> tuple[cl.Context, cl.CommandQueue]:
    context = cl.Context([device])  # on Intel's runtime, a queue does not keep its context alive
    return context, cl.CommandQueue(context)


def _first_that_builds(
    kernel: Kernel,
    shape: Shape,
    queue: cl.CommandQueue,
    path: Path,
    constraints: Constraints,
    launch: FirstLaunch,
) -> tuple[Launcher, Turn]:
    device = describe(queue.device)
    kernel.check_fits(shape, device)
    look_up = partial(_choices, kernel, shape, queue, path, constraints)
    found = look_up(device)
    choice = next(found)
    missed = kernel, shape, queue.device, path, constraints
    if choice.match != "exact" and handle_miss(*missed):
        choice = next(found := look_up(device))
    elif choice.match != "exact" and (picked := picked_on_miss(*missed)):
        choice, found = picked, chain([choice], found)
    while True:
        try:
            launcher = launch(choice.plan)
            break
        except (BuildError, LaunchError) as error:
            if choice.match == "default":  # which is always the last
                # Where it allows fewer items than the device, it looks again for that many.
                limit = error.limit if isinstance(error, GroupLimitError) else None
                if limit is None or Space(kernel, shape, device).limited_to(limit) is None:
                    raise
                found = look_up(device.limited_to(limit))
            choice = next(found)
    if constraints.max_error is not None and choice.match != "exact":
        warnings.warn(
            f"no record shows that {kernel.name} {shape} stays within an error of "
            f"{constraints.max_error:g} here, so the {choice.match} match runs; tune the shape "
            "with --max-error",
            stacklevel=2,
        )
    return launcher


def _choices(
    kernel: Kernel,
    shape: Shape,
    queue: cl.CommandQueue,
    path: Path,
    constraints: Constraints,
    device: Device,
) -> Iterator[Choice]:
    """As a lookup's, but an untuned shape takes its sizes at launch, so that it can share a program
    with the others of its size class."""
    matcher = Matcher(kernel, shape, device, path, constraints)
    yield from matcher.tuned()
    sizes = {name: bisect(_SIZE_CLASSES, shape[name]) for name in kernel.varying(shape)}
    others = {name: value for name, value in shape.canonical.items() if name not in sizes}
    key = kernel, shape.precision, *sizes.items(), None, *others.items(), device, path, constraints
    shared = state_of(queue).borrowed.setdefault((*key, changes()), []) if sizes else []
    for choice in tuple(shared):
        assert choice.plan.sizing is not None
        if choice.plan.sizing.admits(shape.values):
            yield replace(choice, plan=choice.plan.sized(shape.values))
    for choice in matcher.untuned(run_time=True):
        if choice.plan.sizing is not None:
            shared.append(choice)
        yield choice
        if choice.plan.sizing is not None:  # it did not build
            shared.remove(choice)
