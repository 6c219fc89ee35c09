"""What the definitions of CLBlast's kernels have beyond any other's."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tuner.clblast.library import Library, choose_library, has_routine, library_path
from tuner.definition.kernel import Kernel, Values
from tuner.definition.parameters import ALGORITHM
from tuner.definition.shape import Shape
from tuner.definition.space import Narrowing
from tuner.devices.device import Device
from tuner.errors import InputError

_AWKWARD_SHAPES = 24


@dataclass(frozen=True, eq=False)
class ClblastKernel(Kernel):
    """The library keeps one setting for every problem, so a winner has more to pass."""

    one_setting = True

    scaled_down: Callable[[Shape], dict[str, int]] = lambda shape: {}
    """The sizes that differ in the smaller problem, if there is one."""
    large_shapes: Callable[[Device], Sequence[Values]] = lambda device: ()
    telling_values: Callable[[Sequence[Shape]], Narrowing] = lambda shapes: {}
    """Leaves out the values that these shapes cannot tell from others."""
    routes: Sequence[Values] = ({},)
    """The validation is taken once with each of these changes to its shapes."""

    siblings: Sequence[tuple[Kernel, Values]] = ()
    """Problems of the other routines that read the same parameters."""

    def use_library(self, path: str | os.PathLike[str]) -> None:
        choose_library(Path(path))

    def check_fits(self, shape: Shape, device: Device) -> None:
        super().check_fits(shape, device)
        if shape.precision == "fp16" and not device.has("cl_khr_fp16"):
            raise InputError(
                f"{device.label} lacks cl_khr_fp16, which CLBlast's fp16 needs; choose another "
                "precision or device"
            )

    def worker(self) -> Sequence[str]:
        Library.private_copy(library_path())  # refuses an unusable one before any worker starts
        return sys.executable, "-P", "-m", "tuner.clblast.worker"

    def shared_narrowing(self, shapes: Sequence[Shape], given: Narrowing) -> Narrowing:
        narrowing = {name.upper(): values for name, values in given.items()}
        named = {str(value).lower() for value in narrowing.get(ALGORITHM, ())}
        forms = [each for each in self.algorithms if each.name in named]
        for name, values in self.telling_values(shapes).items():
            if all(any(p.name == name for p in form.parameters) for form in forms):
                narrowing.setdefault(name, values)
        return narrowing

    def smaller_shape(self, shape: Shape) -> Shape | None:
        sizes = self.scaled_down(shape)
        return self.shape(shape.values | sizes, shape.precision) if sizes else None

    def validation(self, precision: str, device: Device) -> list[tuple[Kernel, Shape]]:
        assert self.awkward_shape is not None
        rng = np.random.default_rng(0)
        awkward = [self.awkward_shape(rng) for _ in range(_AWKWARD_SHAPES)]
        shapes = (*awkward, *self.large_shapes(device))
        own = [(self, {**each, **way}) for way in self.routes for each in shapes]
        others = [each for each in self.siblings if has_routine(each[1]["routine"], precision)]
        return [(kernel, kernel.shape(each, precision)) for kernel, each in (*others, *own)]
