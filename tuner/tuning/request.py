"""What a tuning run is asked to do, however it was asked, and the work that follows from it."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pyopencl as cl

from tuner.definition.constraints import UNCONSTRAINED, Constraints
from tuner.definition.kernel import Kernel
from tuner.definition.registry import builtin_kernels
from tuner.definition.shape import PRECISIONS, Shape
from tuner.definition.space import Narrowing, Space
from tuner.devices.device import Device
from tuner.devices.discovery import LocalDevice
from tuner.errors import InputError, unknown
from tuner.measure.remote import Target, select_target, targets
from tuner.measure.sensors import sensor_of
from tuner.measure.workers import Limits
from tuner.runtime.definitions import stored_definition
from tuner.runtime.listing import Listing
from tuner.search.samplers import Sampler
from tuner.tuning.budget import Effort, check_feasible, choose_effort
from tuner.tuning.combined import CombinedSpace, Member
from tuner.tuning.objective import Objective
from tuner.tuning.session import LibraryKernel

# Once the budget is spent, each space that is left still gets its default measured.
LEAST_SECONDS = 1e-3

REFRESH = Effort(search=False)


@dataclass(frozen=True, kw_only=True)
class Request:
    """The members are named after the command's options. Times are in seconds."""

    kernel: Kernel | None = None
    """None for every built-in family, and for a model, which brings its own."""
    folder: Sequence[Kernel] = ()
    """With no `kernel`, these take the place of the built-in families."""
    shapes: Mapping[Shape, float] = field(default_factory=dict)
    """With their weights; none for the device's default shapes."""
    precision: str | None = None
    narrowing: Narrowing = field(default_factory=dict)
    constraints: Constraints = UNCONSTRAINED
    shared: bool = False
    budget: float | None = None
    usual_budget: float = 60.0
    """Holds where no budget, number of trials or effort is given."""
    trials: int | None = None
    preset: str | None = None
    sampler: Sampler = None
    seed: int = 0
    cold: bool = False
    limits: Limits = Limits()  # noqa: RUF009 - it is frozen
    device: int | str | cl.Device | None = None
    via: str | None = None
    cluster: str | None = None
    database: Path | None = None
    """With none, nothing is stored."""

    def __post_init__(self) -> None:
        _ = self.effort  # refuses one that allows nothing
        if self.constraints.objective and (self.is_shared or any(s.ranges for s in self.shapes)):
            raise InputError(
                "a range or a shared setting is tuned for time; leave out --objective, or tune "
                "single shapes of a kernel that is not a library's"
            )
        is_constrained = replace(self.constraints, cache=None) != UNCONSTRAINED
        if isinstance(self.kernel, LibraryKernel) and is_constrained:
            raise InputError(
                "a library keeps one setting a device; leave out --portable and --max-error"
            )
        if any(shape.ranges for shape in self.shapes) and (self.is_shared or self.is_fleet):
            raise InputError(
                "a range is tuned by itself, on one device; leave out --shared, --cluster and "
                "--device all"
            )
        if self.folder and self.cluster is not None:
            raise InputError("a cluster takes one definition file; name it instead of its folder")
        if self.is_fleet and self.via is not None:
            raise InputError("--via tunes one device; leave out --cluster and --device all")

    @cached_property
    def effort(self) -> Effort:
        effort = choose_effort(self.preset, self.budget, self.trials, self.usual_budget)
        return replace(effort, sampler=self.sampler, seed=self.seed, warm=not self.cold)

    @property
    def is_shared(self) -> bool:
        return self.shared or isinstance(self.kernel, LibraryKernel)

    @property
    def is_fleet(self) -> bool:
        return self.cluster is not None or str(self.device).strip().lower() == "all"

    def target(self) -> Target:
        if not isinstance(self.device, cl.Device):
            return select_target(self.device, self.via)
        for each in targets(self.via):
            if isinstance(each, LocalDevice) and each.handle == self.device:
                return each
        raise InputError(
            f"`tune devices` does not list {self.device.name}; give the index of one it does"
        )

    def work_on(
        self, device: Device, note: Callable[[str], None]
    ) -> tuple[list[Space], Iterator[Effort]]:
        """The spaces, and an effort for each, to be drawn just before it is tuned."""
        efforts: Iterator[Effort] = itertools.repeat(self.effort)
        if self.kernel is not None:
            spaces = spaces_of(
                self.kernel, device, self.precision, list(self.shapes), self.narrowing
            )
        else:
            spaces, left_out = every_family(device, self.precision, self.folder)
            for reason in left_out:
                note(f"left out: {reason}")
            # A preset is a depth of search, so each shape has it whole.
            each = None if self.trials else self.effort.trials
            totals = shares(replace(self.effort, trials=self.trials), len(spaces))
            efforts = (replace(share, trials=share.trials or each) for share in totals)
        return [space.under(self.constraints) for space in spaces], efforts

    def shared_space(self, spaces: Sequence[Space]) -> CombinedSpace:
        timing = Constraints(cache=self.constraints.cache)
        members = [Member(each.under(timing), self.shapes.get(each.shape, 1.0)) for each in spaces]
        kind = self.kernel.shared_space if isinstance(self.kernel, LibraryKernel) else CombinedSpace
        return kind(members, self.narrowing).under(self.constraints)


def spaces_of(
    kernel: Kernel,
    device: Device,
    precision: str | None = None,
    shapes: Sequence[Shape] = (),
    narrowing: Narrowing | None = None,
) -> list[Space]:
    """With no `shapes`, the kernel's defaults for the device."""
    shapes = shapes or [kernel.shape(given, precision) for given in kernel.default_shapes(device)]
    return [Space(kernel, shape, device, narrowing) for shape in shapes]


def every_family(
    device: Device, precision: str | None, kernels: Sequence[Kernel] = ()
) -> tuple[list[Space], list[str]]:
    """The default spaces of these kernels or else the built-in ones, the weightiest first, and the
    reason for each that is left out."""
    if precision is not None and precision.lower() not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    spaces, left_out = [], []
    for kernel in kernels or builtin_kernels():
        try:
            own = spaces_of(kernel, device, precision)
            if all(sum(grid.size for grid in space.grids) == 1 for space in own) and kernels:
                raise InputError(f"{kernel.name} has nothing that can be varied; give it params")
            for space in own:
                check_feasible(space)
            spaces += own
        except InputError as error:
            left_out.append(str(error))
    if not spaces:
        raise InputError(left_out[0])
    return sorted(spaces, key=lambda space: -space.kernel.weight(space.shape)), left_out


def check_covers(trials: int | None, count: int, things: str) -> None:
    if trials is not None and trials < count:
        raise InputError(f"{trials} trials cannot cover {count} {things}; give {count} or more")


def shares(total: Effort, count: int) -> Iterator[Effort]:
    """Each is worked out when it is asked for, so time that one leaves over goes to the rest."""
    check_covers(total.trials, count, "shapes")
    started = time.monotonic()

    def share(index: int) -> Effort:
        trials = total.trials and total.trials // count + (index < total.trials % count)
        left = total.seconds and max(LEAST_SECONDS, started + total.seconds - time.monotonic())
        return replace(total, seconds=left and left / (count - index), trials=trials)

    return map(share, range(count))


def stale_spaces(
    listing: Listing, target: LocalDevice, path: Path
) -> tuple[list[Space], list[str]]:
    """Their spaces, and the reason for each that is left out."""
    spaces, left_out, device = [], [], target.description
    for record, is_stale in listing.judged():
        key = record.key
        if not (is_stale or record.busy) or key.device.key != device.key:
            continue
        try:
            if (constraints := key.variant.constraints) is None or key.is_shared:
                raise InputError(f"a {key.variant} record needs the command that made it")
            kernel = stored_definition(key.kernel, path)
            space = Space(kernel, kernel.shape(key.shape, key.precision), device).under(constraints)
            check_feasible(space)
            if Objective(space).uses_energy:
                sensor_of(target)
            spaces.append(space)
        except InputError as error:
            left_out.append(f"{key.kernel}: {error}")
    return spaces, left_out
