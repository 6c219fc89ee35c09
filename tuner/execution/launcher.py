"""Launches a plan's steps on a queue."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from tuner.definition.plan import Constant, Image, Local, Plan, Scalar, Scratch, Step
from tuner.devices.discovery import describe
from tuner.errors import TunerError

Programs = Mapping[tuple[str, tuple[str, ...]], cl.Program]
_CHANNEL_TYPES = {
    "float16": cl.channel_type.HALF_FLOAT,
    "float32": cl.channel_type.FLOAT,
    "int32": cl.channel_type.SIGNED_INT32,
    "uint32": cl.channel_type.UNSIGNED_INT32,
}


class LaunchError(TunerError):
    """A built kernel cannot be launched as the plan says."""


class Launcher:
    """`programs` has a built program for each of `plan.programs`.

    OpenCL keeps arguments in the kernel object, so threads that share a launcher must hold one
    lock from `bind` to `enqueue`, and what is bound must stay alive until then.
    """

    def __init__(self, plan: Plan, programs: Programs, device: cl.Device) -> None:
        self.plan = plan
        self._launches: list[tuple[cl.Kernel, Any, Any]] = []
        self._repeated: list[tuple[cl.Kernel, Any, Any]] = []
        self._slots: dict[str, list[tuple[cl.Kernel, int, Any]]] = {}
        self._numbers: dict[tuple[cl.Kernel, int], bytes] = {}
        for step in plan.steps:
            kernel = _checked_kernel(programs[step.program], step, device)
            self._launches.append((kernel, step.global_size, step.local_size))
            if not step.once:
                self._repeated.append(self._launches[-1])
            for index, arg in enumerate(step.args):
                if isinstance(arg, Constant):
                    _set_fixed(kernel, step, index, np.array(arg.values, arg.dtype).tobytes())
                elif isinstance(arg, Local):
                    _set_fixed(kernel, step, index, cl.LocalMemory(arg.bytes))
                else:
                    number = np.dtype(arg.dtype).type if isinstance(arg, Scalar) else None
                    self._slots.setdefault(arg.name, []).append((kernel, index, number))
            _check_local_memory(kernel, step, device)

    @property
    def slot_names(self) -> list[str]:
        return list(self._slots)

    def bind(self, values: Mapping[str, Any]) -> None:
        """Sets the named buffers, images and scalars; the others keep their last values."""
        slots = self._slots
        for name, value in values.items():
            for kernel, index, number in slots.get(name, ()):
                if number is None:
                    kernel.set_arg(index, value)
                # pyopencl takes twice as long to set a number as to launch a kernel.
                elif self._numbers.get((kernel, index)) != (data := number(value).tobytes()):
                    kernel.set_arg(index, data)
                    self._numbers[kernel, index] = data

    def enqueue(
        self,
        queue: cl.CommandQueue,
        wait_for: Sequence[cl.Event] | None = None,
        *,
        out_of_order: bool = False,
        again: bool = False,
    ) -> list[cl.Event]:
        """One event a step; the last one completes the plan. `again` skips the `once` steps."""
        events = []
        for kernel, size, group in self._repeated if again else self._launches:
            event = cl.enqueue_nd_range_kernel(queue, kernel, size, group, None, wait_for)
            events.append(event)
            wait_for = [event] if out_of_order else None
        return events


def allocate(context: cl.Context, owned: Scratch | Image) -> cl.Buffer | cl.Image:
    if isinstance(owned, Scratch):
        return cl.Buffer(context, cl.mem_flags.READ_WRITE, max(1, owned.bytes))
    order = cl.channel_order.RGBA if owned.channels == 4 else cl.channel_order.R
    layout = cl.ImageFormat(order, _CHANNEL_TYPES[owned.dtype])
    return cl.create_image(context, cl.mem_flags.READ_WRITE, layout, (owned.width, owned.height))


def _checked_kernel(program: cl.Program, step: Step, device: cl.Device) -> cl.Kernel:
    try:
        kernel = cl.Kernel(program, step.entry)
        takes = kernel.num_args
    except cl.Error as error:
        raise LaunchError(f"the source has no kernel named {step.entry}") from error
    if takes != len(step.args):
        raise LaunchError(f"{step.entry} takes {takes} arguments, but is given {len(step.args)}")
    items = int(np.prod(step.local_size or 1))
    limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device)
    # NVIDIA answers 256 for every kernel, and itself refuses a launch that does not fit.
    if items > limit and describe(device).implementation != "NVIDIA":
        raise LaunchError(f"{step.entry} allows work-groups of {limit} items, not {items}")
    return kernel


def _set_fixed(kernel: cl.Kernel, step: Step, index: int, value: Any) -> None:
    try:
        kernel.set_arg(index, value)
    except cl.Error as error:
        raise LaunchError(
            f"{step.entry} refuses argument {index} ({error}); give it the type that the source has"
        ) from error


def _check_local_memory(kernel: cl.Kernel, step: Step, device: cl.Device) -> None:
    used = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, device)
    # NVIDIA counts a few bytes of its own on top of a kernel that fills the memory exactly.
    if used > device.local_mem_size + 16:
        raise LaunchError(
            f"{step.entry} needs {used} bytes of local memory; the device has "
            f"{device.local_mem_size}"
        )
