"""What the definitions of CLBlast's kernels have beyond any other's."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tuner.clblast.calls import is_timed_by_wall_clock
from tuner.clblast.families import STOCK
from tuner.clblast.library import Library, choose_library, has_routine, library_path
from tuner.definition.grid import Grid
from tuner.definition.kernel import Kernel, Values
from tuner.definition.parameters import ALGORITHM
from tuner.definition.shape import Shape
from tuner.definition.space import Narrowing
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.measure.backend import Schedule
from tuner.measure.clock import Reading
from tuner.measure.opencl import OpenCLBackend
from tuner.measure.workers import Limits
from tuner.tuning.combined import CombinedSpace, Member
from tuner.tuning.session import Located

_AWKWARD_SHAPES = 24

_WORKER = (sys.executable, "-P", "-m", "tuner.clblast.worker")


@dataclass(frozen=True, eq=False)
class ClblastKernel(Kernel):
    """The library keeps one setting for every problem, so a winner has more to pass."""

    large_shapes: Callable[[Device], Sequence[Values]] = lambda device: ()
    telling_values: Callable[[Sequence[Shape]], Narrowing] = lambda shapes: {}
    """Leaves out the values that these shapes cannot tell from others."""
    routes: Sequence[Values] = ({},)
    """The validation is taken once with each of these changes to its shapes."""

    siblings: Sequence[tuple[Kernel, Values]] = ()
    """Problems of the other routines that read the same parameters."""

    def use_library(self, path: Path) -> None:
        choose_library(path)

    def check_fits(self, shape: Shape, device: Device) -> None:
        super().check_fits(shape, device)
        if shape.precision == "fp16" and not device.has("cl_khr_fp16"):
            raise InputError(
                f"{device.label} lacks cl_khr_fp16, which CLBlast's fp16 needs; choose another "
                "precision or device"
            )

    def backend(self, device: Located, limits: Limits | None = None) -> OpenCLBackend:
        Library.private_copy(library_path())  # refuses an unusable one before any worker starts
        return _LibraryBackend(device.description, device.twin, limits, _WORKER)

    def shared_space(self, members: Sequence[Member], narrowing: Narrowing) -> CombinedSpace:
        return ClblastSpace(members, narrowing)

    def validation(self, precision: str, device: Device) -> list[tuple[Kernel, Shape]]:
        assert self.awkward_shape is not None
        rng = np.random.default_rng(0)
        awkward = [self.awkward_shape(rng) for _ in range(_AWKWARD_SHAPES)]
        shapes = (*awkward, *self.large_shapes(device))
        own = [(self, {**each, **way}) for way in self.routes for each in shapes]
        others = [each for each in self.siblings if has_routine(each[1]["routine"], precision)]
        return [(kernel, kernel.shape(each, precision)) for kernel, each in (*others, *own)]


class ClblastSpace(CombinedSpace):
    """Its default is the stock setting, however it is narrowed."""

    def __init__(self, members: Sequence[Member], narrowing: Narrowing | None = None) -> None:
        kernel = members[0].space.kernel
        assert isinstance(kernel, ClblastKernel)
        given = {name.upper(): values for name, values in (narrowing or {}).items()}
        named = {str(value).lower() for value in given.get(ALGORITHM, ())}
        for name, values in kernel.telling_values([each.space.shape for each in members]).items():
            forms = (each for each in kernel.algorithms if each.name in named)
            if all(any(p.name == name for p in form.parameters) for form in forms):
                given.setdefault(name, values)
        super().__init__(members, given)
        self.validation = kernel.validation(self.shape.precision, self.device)
        stock = self.kernel.algorithm_of({ALGORITHM: STOCK})
        assert stock is not None
        others = [grid for grid in self.grids if grid.algorithm.name != STOCK]
        self.grids = [Grid(stock, self.shape, self.device), *others]
        self.default = {ALGORITHM: STOCK}


class _LibraryBackend(OpenCLBackend):
    _by_wall_clock = False

    @property
    def timing_method(self) -> str:
        """Of the routine that was timed last."""
        return "wall" if self._by_wall_clock else super().timing_method

    def read(self, bench: int | None, schedule: Schedule, *others: Any) -> list[Reading]:
        if bench is not None:
            self._by_wall_clock = any(is_timed_by_wall_clock(plan) for plan, _ in schedule)
        return super().read(bench, schedule, *others)
