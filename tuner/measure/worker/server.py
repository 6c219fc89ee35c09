"""Answers the tuner's requests: each public method of Worker is one of the protocol's ops."""

import ctypes
import math
import os
import statistics
import sys
import threading
import time
from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np
import pyopencl as cl

from tuner.definition.plan import Image, Plan, Scratch
from tuner.devices.discovery import facts_of, local_devices
from tuner.errors import NoDeviceError, TunerError
from tuner.execution.launcher import GroupLimitError, Launcher, LaunchError, allocate
from tuner.execution.programs import BuildError, build_program, load_or_build, program_binary
from tuner.measure.protocol import VERSION, Channel, Frame, Header
from tuner.measure.worker.arrays import NAN_BYTE, ODD_BYTE, DeviceArray, GuardedBuffer

_LOG_CHARACTERS = 32_000
_KEPT_PROGRAMS = 96
_TICK_SECONDS = 0.05


class Worker:
    def __init__(self) -> None:
        self._problems: dict[int, tuple[dict[str, DeviceArray], Header]] = {}
        self._launchers: dict[str, Launcher] = {}
        # Shared by name between plans, so that rivals are timed on the same memory.
        self._scratch: dict[str, GuardedBuffer] = {}
        self._images: dict[Image, Any] = {}
        self.running: list[cl.Event] = []
        self._comparers: dict[str, cl.Kernel] = {}
        # With run-time sizes, many plans have the same program.
        self._loaded = lru_cache(maxsize=_KEPT_PROGRAMS)(load_or_build)

    def version(self, request: Header, blobs: list[bytes]) -> Frame:
        return {"version": VERSION}, blobs  # the echo tests the link

    def devices(self, request: Header, blobs: list[bytes]) -> Frame:
        return {"devices": [vars(facts_of(each.handle)) for each in local_devices()]}, []

    def hello(self, request: Header, blobs: list[bytes]) -> Frame:
        for device in local_devices():
            if (device.description.key, device.twin) == (request["device"], request["twin"]):
                self._device, self._description = device.handle, device.description
                self._context = cl.Context([device.handle])
                return {"version": VERSION, "device": device.description.to_json()}, []
        raise NoDeviceError(f"the worker sees no device {request['device']}")

    def build(self, request: Header, blobs: list[bytes]) -> Frame:
        program = build_program(self._context, self._device, request["source"], request["options"])
        binary = program_binary(program, self._device)
        if self._description.has("ptx"):
            # This binary is PTX, which is compiled again when loaded. Loading it here leaves the
            # result in the driver's cache for the timing worker.
            load_or_build(
                self._context, self._device, binary, request["source"], request["options"]
            )
        return {}, [binary]

    def inspect(self, request: Header, blobs: list[bytes]) -> Frame:
        source, options, device = request["source"], request["options"], self._device
        if self._description.has("ptx"):  # the driver's cache keeps no log, so it must miss
            source += f"\nkernel void unique_{time.time_ns()}(void) {{}}"
            options = [*options, "-cl-nv-verbose"]
        program = build_program(self._context, device, source, options)
        ask = partial(cl.Kernel(program, request["entry"]).get_work_group_info, device=device)
        info: Any = cl.kernel_work_group_info
        return {
            "local": ask(info.LOCAL_MEM_SIZE),
            "private": ask(info.PRIVATE_MEM_SIZE),
            "log": program.get_build_info(device, cl.program_build_info.LOG),  # type: ignore[no-untyped-call]
        }, []

    def load_comparers(self, request: Header, blobs: list[bytes]) -> Frame:
        program = load_or_build(self._context, self._device, blobs[0], request["source"], ())
        self._comparers = {kernel.function_name: kernel for kernel in program.all_kernels()}
        return {}, []

    def load_problem(self, request: Header, blobs: list[bytes]) -> Frame:
        data = iter(blobs)
        arrays = {each["name"]: DeviceArray(self._queue, each, data) for each in request["arrays"]}
        self._queue.finish()
        self._problems[request["problem"]] = arrays, request["scalars"]
        return {}, []

    def load_plan(self, request: Header, blobs: list[bytes]) -> Frame:
        plan = Plan.from_json(request["plan"], request["sources"])
        programs = {
            program: self._loaded(self._context, self._device, binary, *program)
            for program, binary in zip(plan.programs, blobs, strict=True)
        }
        self._launchers[request["id"]] = Launcher(plan, programs, self._device)
        return {}, []

    def drop(self, request: Header, blobs: list[bytes]) -> Frame:
        for plan in request["plans"]:
            del self._launchers[plan]
        for problem in request["problems"]:
            del self._problems[problem]
            self._scratch.clear()
        self._images.clear()
        return {}, []

    def check(self, request: Header, blobs: list[bytes]) -> Frame:
        """Runs a plan once on restored inputs and poisoned outputs, and reports what it did."""
        arrays, _ = self._problems[request["problem"]]
        launcher = self._bound(request["problem"], request["plan"])
        buffers = {name: array.buffer for name, array in arrays.items()}
        for array in arrays.values():
            array.restore()
        for name, owned in launcher.plan.owned.items():
            if isinstance(owned, Scratch):
                buffers[name] = self._scratch[name]
                buffers[name].reset(NAN_BYTE)
            else:
                self._poison_image(owned)
        self._queue.finish()
        marks = [time.perf_counter()]
        events = self.running = launcher.enqueue(self._queue)
        for event in events:
            event.wait()
            marks.append(time.perf_counter())
        for array in arrays.values():
            array.collect()
        reply = {
            "overrun": [name for name, buffer in buffers.items() if not buffer.guards_intact()],
            "outputs": {n: a.compare(self._comparers) for n, a in arrays.items() if a.comparison},
            "changed": [n for n in request["watch"] if arrays[n].has_changed(self._comparers)],
            "longest_ms": max(self._event_seconds([event]) for event in events) * 1e3,
            "longest_wall_ms": float(np.diff(marks).max()) * 1e3,
        }
        return reply, [buffers[name].read() for name in request["read"]]

    def time(self, request: Header, blobs: list[bytes]) -> Frame:
        """For each (plan, runs): milliseconds a run, by its events and by the wall clock.

        The arrays under "restore" get their first content back before every run, and then the
        plan under "before" runs.
        """
        arrays = {} if request["problem"] is None else self._problems[request["problem"]][0]
        restored = [arrays[name] for name in request["restore"]]
        before = self._bound(None, request["before"]) if request["before"] else None
        readings = [
            self._sample(self._bound(request["problem"], plan), runs, restored, before)
            for plan, runs in request["schedule"]
        ]
        buffers = {name: array.buffer for name, array in arrays.items()} | self._scratch
        checked = buffers.items() if request["guards"] else ()
        overrun = [name for name, buffer in checked if not buffer.guards_intact(outermost=True)]
        return {"readings": readings, "overrun": overrun}, []

    def _sample(
        self,
        launcher: Launcher,
        runs: int,
        restored: Sequence[DeviceArray],
        before: Launcher | None,
    ) -> tuple[float, float]:
        def batch(count: int, again: bool = True) -> tuple[list[list[cl.Event]], float]:
            for array in restored:
                array.restore(guards=False)
            if before and again:
                before.enqueue(self._queue)
            self._queue.finish()
            start = time.perf_counter()
            events = [launcher.enqueue(self._queue, again=again) for _ in range(count)]
            self._queue.finish()
            return events, time.perf_counter() - start

        # An untimed run warms the caches for a short plan, and fills the scratch buffers of `once`
        # steps, which the previous plan may have overwritten.
        if runs > 1 or launcher.plan.preparation.steps:
            batch(1, again=False)
        batches = [batch(1) for _ in range(runs)] if restored or before else [batch(runs)]
        # The median ignores the few runs during which another program had the device.
        event = statistics.median(self._event_seconds(run) for each, _ in batches for run in each)
        return event * 1e3, sum(wall for _, wall in batches) * 1e3 / runs

    @cached_property
    def _queue(self) -> cl.CommandQueue:
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        return cl.CommandQueue(self._context, self._device, profiling)

    def _event_seconds(self, events: Sequence[cl.Event]) -> float:
        try:
            return sum(event.profile.end - event.profile.start for event in events) * 1e-9
        except cl.Error:
            events[-1].wait()  # raises if the kernel failed, rather than the clock
            return 0.0

    def _bound(self, problem: int | None, plan: str) -> Launcher:
        arrays, scalars = ({}, {}) if problem is None else self._problems[problem]
        launcher = self._launchers[plan]
        values = scalars | {name: array.argument for name, array in arrays.items()}
        values |= {name: self._memory(owned) for name, owned in launcher.plan.owned.items()}
        if missing := [name for name in launcher.slot_names if name not in values]:
            raise LaunchError(f"the plan uses {missing[0]}, which is no array or input")
        launcher.bind(values)
        return launcher

    def _memory(self, owned: Scratch | Image) -> Any:
        if isinstance(owned, Image):
            if owned not in self._images:
                self._images[owned] = allocate(self._context, owned)
            return self._images[owned]
        if not (owned.name in self._scratch and self._scratch[owned.name].can_resize(owned.bytes)):
            self._scratch[owned.name] = GuardedBuffer(self._queue, owned.bytes, 0, ODD_BYTE)
        self._scratch[owned.name].size = owned.bytes
        return self._scratch[owned.name].view

    def _poison_image(self, image: Image) -> None:
        colour = np.full(16, NAN_BYTE, np.uint8)
        region = (image.width, image.height)
        cl.enqueue_fill_image(self._queue, self._images[image], colour, (0, 0), region)


def serve(worker: Worker) -> None:
    channel = Channel()
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # crashes are routine here
    libc = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    while True:
        reply = _answer_in_time(worker, *channel.receive(), channel)
        libc.fflush(None)  # what a kernel printed belongs to this request
        channel.send(*reply)


def _answer_in_time(worker: Worker, request: Header, blobs: list[bytes], channel: Channel) -> Frame:
    limit, patience = (request.get(name, math.inf) for name in ("limit", "patience"))
    if limit == patience == math.inf:
        return _answer(worker, request, blobs)
    started, answered, worker.running = time.monotonic(), threading.Event(), []

    def watch() -> None:
        ran = 0.0  # counted in ticks, so that a suspended machine adds nothing
        while not answered.wait(min(_TICK_SECONDS, limit)):
            ran += _TICK_SECONDS if any(map(_is_running, worker.running)) else 0
            reply: Header = {"failure": "timeout", "message": "the time limit has passed"}
            if ran > patience:
                said = (
                    f"it was given up after {patience:.3g} s, as too slow to win; --timeout waits"
                )
                reply |= {"message": said, "patience": patience}
            if ran > patience or time.monotonic() - started >= limit:
                try:
                    channel.send(reply)
                finally:
                    os._exit(1)

    watchdog = threading.Thread(target=watch)
    watchdog.start()
    try:
        return _answer(worker, request, blobs)
    finally:
        answered.set()
        watchdog.join()


def _is_running(event: cl.Event) -> bool:
    """Drivers may compile at a first launch, before they say that it runs. NVIDIA does neither."""
    states, status = cl.command_execution_status, event.command_execution_status
    is_nvidia = "NVIDIA" in event.command_queue.device.platform.name
    return bool(status == states.RUNNING or (is_nvidia and status > states.COMPLETE))


def _answer(worker: Worker, request: Header, blobs: list[bytes]) -> Frame:
    try:
        reply: Frame = getattr(worker, request["op"])(request, blobs)
    except BuildError as error:
        return {"failure": "build_error", "message": error.log[:_LOG_CHARACTERS]}, []
    except GroupLimitError as error:
        return {"failure": "launch_error", "message": str(error), "group_limit": error.limit}, []
    except (cl.Error, TunerError) as error:
        return {"failure": "launch_error", "message": str(error)}, []
    return reply
