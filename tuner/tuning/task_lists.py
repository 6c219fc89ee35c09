"""The campaigns of one kernel, of several definitions, and of stale winners."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tuner.definition.constraints import Constraints
from tuner.definition.kernel import Kernel
from tuner.definition.registry import builtin_kernels
from tuner.definition.shape import PRECISIONS, Shape
from tuner.devices.device import Device
from tuner.devices.discovery import local_devices
from tuner.errors import InputError, unknown
from tuner.measure.sensors import sensor_of
from tuner.runtime.definitions import stored_definition
from tuner.runtime.listing import read_listing
from tuner.store.records import Key
from tuner.tuning.campaign import Campaign, Refuse
from tuner.tuning.crossing import CrossTask
from tuner.tuning.objective import Objective
from tuner.tuning.request import Request
from tuner.tuning.task import Task

TOTAL_SECONDS = 120.0
ShapeGroups = Sequence[tuple[Mapping[Shape, float], Constraints]]
"""Weighted shapes of one precision, with what is asked of their winners."""


def kernel_campaign(
    kernel: Kernel, groups: ShapeGroups, request: Request, usual_seconds: float
) -> Campaign:
    """With no `groups`, on the kernel's default shapes. The budget is for each task."""
    shared = request.shared or kernel.one_setting
    if kernel.one_setting and (request.portable or request.max_error is not None):
        raise InputError(
            "a library keeps one setting a device; leave out --portable and --max-error"
        )

    def tasks_on(device: Device, refuse: Refuse) -> Iterator[Task]:
        usual = [] if groups else kernel.usual_shapes(device, request.precision)
        for shapes, constraints in groups or [(dict.fromkeys(usual, 1.0), request.constraints)]:
            tasks = []
            for some in [shapes] if shared else ({shape: 1.0} for shape in shapes):
                task = Task(
                    kernel,
                    some,
                    device,
                    narrowing=request.narrowing,
                    constraints=constraints,
                    shared=shared,
                )
                try:
                    tasks.append(task.checked())
                except InputError as error:
                    if not request.is_fleet:
                        raise
                    refuse(error)
            yield from tasks
            single = [task for task in tasks if not task.space.shape.ranges]
            if is_crossed and len(single) > 1 and not constraints.objective:
                yield CrossTask.of(single)

    # A count of trials is kept to, and a fleet's tasks have no one device that saw all winners.
    is_crossed = kernel.any_shape and request.trials is None and not request.is_fleet
    return Campaign(tasks_on, usual_seconds, total_seconds=False, total_trials=False)


def definitions_campaign(folder: Sequence[Kernel], request: Request) -> Campaign:
    """The default shapes of a folder's definitions, or with none, of every built-in family."""
    if request.set or request.shared:
        raise InputError("--set and --shared belong to one kernel; name it instead of all")
    if request.max_error is not None:
        raise InputError("--max-error belongs to one kernel; name it instead of all")
    if request.precision is not None and request.precision.lower() not in PRECISIONS:
        raise unknown("precision", request.precision, PRECISIONS)

    def tasks_of(kernel: Kernel, device: Device) -> list[Task]:
        tasks = [
            Task(kernel, {shape: 1.0}, device, constraints=request.constraints).checked()
            for shape in kernel.usual_shapes(device, request.precision)
        ]
        if folder and all(sum(grid.size for grid in task.space.grids) == 1 for task in tasks):
            cause = f": {why}" if (why := kernel.why_fixed()) else ""
            raise InputError(f"{kernel.name} has nothing that can be varied{cause}; give it params")
        return tasks

    def tasks_on(device: Device, refuse: Refuse) -> list[Task]:
        tasks: list[Task] = []
        for kernel in folder or builtin_kernels():
            try:
                tasks += tasks_of(kernel, device)
            except InputError as error:
                refuse(error)
        weights = [task.kernel.weight(task.space.shape) for task in tasks]
        usual = statistics.median([weight for weight in weights if weight] or [1.0])
        pairs = zip(tasks, weights, strict=True)
        weighted = [replace(task, weight=weight or usual) for task, weight in pairs]
        return sorted(weighted, key=lambda task: -task.weight)

    return Campaign(tasks_on, TOTAL_SECONDS, tolerates_failures=bool(folder))


def refresh_campaign(kernel: str | None, database: Path) -> Campaign:
    """The stale winners, and those from a busy machine."""
    listing = read_listing(database, kernel)

    def tasks_on(device: Device, refuse: Refuse) -> Iterator[Task]:
        for record, is_stale in listing.judged():
            if (is_stale or record.busy) and record.key.device.key == device.key:
                try:
                    yield _refreshing(record.key, device, database)
                except InputError as error:
                    refuse(InputError(f"{record.key.kernel}: {error}"))

    return Campaign(tasks_on, None, search=False)


def _refreshing(key: Key, device: Device, database: Path) -> Task:
    if (constraints := key.variant.constraints) is None or key.is_shared:
        raise InputError(f"a {key.variant} record needs the command that made it")
    kernel = stored_definition(key.kernel, database)
    shape = kernel.shape(key.shape, key.precision)
    task = Task(kernel, {shape: 1.0}, device, constraints=constraints).checked()
    if Objective(task.space).uses_energy:
        for each in local_devices():
            if each.description.key == device.key:
                sensor_of(each)
    return task
