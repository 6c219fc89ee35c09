"""Launches a plan's steps on a queue."""

import ctypes
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl

from tuner.definition.plan import Constant, Image, Local, Plan, Scalar, Scratch, Step, ptx_target
from tuner.devices.discovery import describe
from tuner.errors import TunerError

Programs = Mapping[tuple[str, tuple[str, ...]], cl.Program]
KernelCalls = list[tuple[cl.Kernel, Any, Any]]
"""The kernel, global size and local size of some steps."""
_CHANNEL_TYPES = {
    "float16": cl.channel_type.HALF_FLOAT,
    "float32": cl.channel_type.FLOAT,
    "int32": cl.channel_type.SIGNED_INT32,
    "uint32": cl.channel_type.UNSIGNED_INT32,
}
# The public `set_arg` reaches this only after catching C++ exceptions, which take several times as
# long as a launch.
_set_bytes: Any = cl.Kernel._set_arg_buf  # type: ignore[attr-defined]


class LaunchError(TunerError):
    """A built kernel cannot be launched as the plan says."""


class GroupLimitError(LaunchError):
    """A built kernel allows smaller work-groups than the device does."""

    def __init__(self, entry: str, limit: int, items: int) -> None:
        super().__init__(f"{entry} allows work-groups of {limit} items, not {items}")
        self.limit = limit


class Launcher:
    """`programs` has a built program for each of `plan.programs`.

    OpenCL keeps arguments in the kernel object, so threads that share a launcher must hold one
    lock from `bind` to `enqueue`, and what is bound must stay alive until then.

    Kernel objects are slow to make. A launcher can be given the `kernels` of one with the same
    programs and entries, and must then `restore` its numbers after the other has had a turn.
    """

    def __init__(
        self, plan: Plan, programs: Programs, device: cl.Device, kernels: Sequence[cl.Kernel] = ()
    ) -> None:
        if obstacle := plan.driver_obstacle(describe(device)):
            raise LaunchError(obstacle)
        self.plan = plan
        self.kernels = kernels or [_kernel(programs[step.program], step) for step in plan.steps]
        self._launches: KernelCalls = []
        self.once: KernelCalls = []
        self.repeated: KernelCalls = []
        self._slots: dict[str, list[tuple[cl.Kernel, int, Any]]] = {}
        self._numbers: dict[tuple[int, int], tuple[Any, cl.Kernel, int, Any]] = {}
        for step, kernel in zip(plan.steps, self.kernels, strict=True):
            _check_launch(kernel, step, device)
            self._launches.append((kernel, step.global_size, step.local_size))
            (self.once if step.once else self.repeated).append(self._launches[-1])
            for index, arg in enumerate(step.args):
                if isinstance(arg, Constant):
                    data = np.array(arg.values, arg.dtype).tobytes()
                    self._set_fixed(_set_bytes, kernel, step, index, data)
                elif isinstance(arg, Local):
                    self._set_fixed(
                        cl.Kernel.set_arg, kernel, step, index, cl.LocalMemory(arg.bytes)
                    )
                else:
                    number = _converter(arg) if isinstance(arg, Scalar) else None
                    self._slots.setdefault(arg.name, []).append((kernel, index, number))
                    if isinstance(arg, Image):
                        _format_of(kernel.context, arg)
            _check_local_memory(kernel, step, device)

    @property
    def slot_names(self) -> list[str]:
        return list(self._slots)

    def slots_of(self, name: str) -> list[tuple[cl.Kernel, int]]:
        return [(kernel, index) for kernel, index, _ in self._slots.get(name, ())]

    def bind(self, values: Mapping[str, Any]) -> None:
        """Sets the named buffers, images and scalars; the others keep their last values."""
        slots = self._slots
        for name, value in values.items():
            for kernel, index, number in slots.get(name, ()):
                if number is None:
                    kernel.set_arg(index, value)
                else:
                    _set_bytes(kernel, index, data := number(value).tobytes())
                    self._numbers[id(kernel), index] = _set_bytes, kernel, index, data

    def restore(self) -> None:
        """Sets every argument again, except buffers and images."""
        for set_argument, kernel, index, value in self._numbers.values():
            set_argument(kernel, index, value)

    def enqueue(self, queue: cl.CommandQueue, *, again: bool = False) -> list[cl.Event]:
        """On an in-order queue, with one event a step. `again` skips the `once` steps."""
        launches = self.repeated if again else self._launches
        return [cl.enqueue_nd_range_kernel(queue, *launch) for launch in launches]

    def _set_fixed(
        self, set_argument: Any, kernel: cl.Kernel, step: Step, index: int, value: Any
    ) -> None:
        try:
            set_argument(kernel, index, value)
        except cl.Error as error:
            raise LaunchError(
                f"{step.entry} refuses argument {index} ({error}); give it the type that the "
                "source has"
            ) from error
        self._numbers[id(kernel), index] = set_argument, kernel, index, value


def _converter(scalar: Scalar) -> Callable[[Any], Any]:
    if scalar.dtype == "bytes":
        return lambda digits: memoryview(bytes.fromhex(digits))
    return np.dtype(scalar.dtype).type


def without_events(queue: cl.CommandQueue, launches: KernelCalls) -> list[Callable[[], int]]:
    """Functions that launch with no event, unlike pyopencl, and return OpenCL's status.

    The list is empty where the system hides which OpenCL loader pyopencl is linked to.
    """
    enqueue = getattr(ctypes.CDLL(cl._cl.__file__), "clEnqueueNDRangeKernel", None)

    def sizes(values: Sequence[int] | None) -> Any:
        return (ctypes.c_size_t * len(values))(*values) if values else None

    return [
        partial(
            enqueue,
            *(ctypes.c_void_p(queue.int_ptr), ctypes.c_void_p(kernel.int_ptr)),
            *(len(size), None, sizes(size), sizes(group), 0, None, None),
        )
        for kernel, size, group in launches
        if enqueue
    ]


def allocate(context: cl.Context, owned: Scratch | Image) -> cl.Buffer | cl.Image:
    if isinstance(owned, Scratch):
        return cl.Buffer(context, cl.mem_flags.READ_WRITE, max(1, owned.bytes))
    layout = _format_of(context, owned)
    return cl.create_image(context, cl.mem_flags.READ_WRITE, layout, (owned.width, owned.height))


def _format_of(context: cl.Context, image: Image) -> cl.ImageFormat:
    """OpenCL 1.2 promises no format of one channel."""
    order = cl.channel_order.RGBA if image.channels == 4 else cl.channel_order.R
    layout = cl.ImageFormat(order, _CHANNEL_TYPES[image.dtype])
    kind = cl.mem_object_type.IMAGE2D
    if layout not in cl.get_supported_image_formats(context, cl.mem_flags.READ_WRITE, kind):
        raise LaunchError(
            f"the device has no images of {image.channels} x {image.dtype}, which {image.name} is"
        )
    return layout


def _kernel(program: cl.Program, step: Step) -> cl.Kernel:
    try:
        return cl.Kernel(program, step.entry)
    except cl.Error as error:
        raise LaunchError(f"the source has no kernel named {step.entry}") from error


def _check_launch(kernel: cl.Kernel, step: Step, device: cl.Device) -> None:
    takes = kernel.num_args
    if takes != len(step.args):
        raise LaunchError(f"{step.entry} takes {takes} arguments, but is given {len(step.args)}")
    items = math.prod(step.local_size or ())
    limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device)
    # NVIDIA answers 256 for every kernel, and itself refuses a launch that does not fit.
    if items > limit and describe(device).implementation != "NVIDIA":
        raise GroupLimitError(step.entry, limit, items)


def _check_local_memory(kernel: cl.Kernel, step: Step, device: cl.Device) -> None:
    used = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, device)
    # NVIDIA counts a few bytes of its own on top of a kernel that fills the memory exactly.
    # It also reports less than the chip has, which a kernel for that very chip may use.
    if used > device.local_mem_size + 16 and ptx_target(step.options) is None:
        raise LaunchError(
            f"{step.entry} needs {used} bytes of local memory; the device has "
            f"{device.local_mem_size}"
        )
