"""One piece of a campaign: a shape, a range or a shared setting to tune on one kind of device."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Self

from tuner.definition.constraints import UNCONSTRAINED, Constraints
from tuner.definition.kernel import Kernel
from tuner.definition.shape import Shape
from tuner.definition.space import Narrowing, Space
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.measure.backend import Backend
from tuner.measure.opencl import OpenCLBackend
from tuner.measure.remote import Located, backend_on
from tuner.measure.workers import Limits
from tuner.text import counted
from tuner.tuning.allotment import LEAST_SECONDS
from tuner.tuning.budget import Effort, Observer, Result, check_feasible, unobserved
from tuner.tuning.combined import CombinedSpace, Member
from tuner.tuning.fallbacks import tune_with_fallbacks
from tuner.tuning.loop import Search, SmallerGroupsError
from tuner.tuning.ranges import RangeTuner
from tuner.tuning.shared import tune_shared
from tuner.tuning.task_store import TaskStore


@dataclass(frozen=True, eq=False)
class Task:
    """But for its kernel it is plain data, so it can travel to another machine."""

    kernel: Kernel
    shapes: Mapping[Shape, float]
    """One shape, or with `shared` any number of them, each with its weight in the mean time."""
    device: Device
    _: KW_ONLY
    narrowing: Narrowing = field(default_factory=dict)
    constraints: Constraints = UNCONSTRAINED
    shared: bool = False
    least_speed_up: float = 0.0
    """The share of the default's speed that a shared winner must reach at every shape."""
    weight: float = 1.0
    """What a gain here is worth, beside the campaign's other tasks."""
    after: Sequence["Task"] = ()
    least_trials: int = 1
    """It may overrun its share of the budget to get these."""
    is_closing: bool = False
    """It checks what the tasks before it found, so it runs however little time is left."""

    def __str__(self) -> str:
        if self.shared:
            shapes = counted(len(self.shapes), "shape")
            return f"{self.kernel.name}, one setting for {shapes} on {self.device.label}"
        return str(self.space)

    @cached_property
    def space(self) -> Space:
        has_range = any(shape.ranges for shape in self.shapes)
        if has_range and self.shared:
            raise InputError("a range is tuned by itself; leave out --shared")
        if self.constraints.objective and (has_range or self.shared):
            raise InputError(
                "a range or a shared setting is tuned for time; leave out --objective, or tune "
                "single shapes of a kernel that is not a library's"
            )
        timing = Constraints(cache=self.constraints.cache)
        members = []
        for shape, weight in self.shapes.items():
            space = Space(self.kernel, shape, self.device, self.narrowing)
            space = space.under(timing if self.shared else self.constraints)
            check_feasible(space)
            members.append(Member(space, weight, self.least_speed_up))
        if self.shared:
            return CombinedSpace(members, self.narrowing).under(self.constraints)
        return members[0].space

    def checked(self) -> Self:
        """Raises InputError if it cannot be tuned, before any process starts."""
        _ = self.space
        return self

    def following(self, results: Sequence[Result]) -> Self:
        """The task to run, now that those in `after` have given these results."""
        return self

    def backend(self, place: Located, limits: Limits) -> OpenCLBackend:
        return backend_on(self.kernel, place, limits)

    def run(
        self, backend: Backend, effort: Effort, store: TaskStore, observe: Observer
    ) -> list[Result]:
        return tune_space(self.space, backend, effort, store, observe)


def tune_space(
    space: Space,
    backend: Backend,
    effort: Effort,
    store: TaskStore,
    observe: Observer = unobserved,
) -> list[Result]:
    """One result, or for a range one for each part."""
    started = time.monotonic()
    try:
        if isinstance(space, CombinedSpace):
            return [tune_shared(space, backend, effort, store, observe)]
        if space.shape.ranges:
            return RangeTuner(space, backend, effort, store, observe).tune()
        if space.kernel.replaces_launches:
            return [tune_with_fallbacks(space, backend, effort, store, observe)]
        with Search(space, backend, effort, store.trial_store(), observe) as search:
            search.run(store.start(effort))
            return [search.decide()]
    except SmallerGroupsError as error:
        if (smaller := space.limited_to(error.group_limit)) is None:
            raise InputError(
                f"{space} allows work-groups of only {error.group_limit} items; allow smaller ones"
            ) from error
    if effort.seconds:
        left = started + effort.seconds - time.monotonic()
        effort = replace(effort, seconds=max(LEAST_SECONDS, left))
    return tune_space(smaller, backend, effort, store, observe)
