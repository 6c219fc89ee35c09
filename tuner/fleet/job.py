"""What the client and an agent say to each other."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from tuner.definition.constraints import UNCONSTRAINED, Constraints
from tuner.definition.parameters import Params
from tuner.definition.registry import find_kernel, installed_kernel, is_library_kernel, kernel_in
from tuner.definition.space import Narrowing, Space
from tuner.devices.device import Device
from tuner.fleet.link import Slot
from tuner.measure.backend import Backend
from tuner.measure.opencl import OpenCLBackend
from tuner.measure.workers import Limits
from tuner.search.priors import Prior
from tuner.tuning.budget import Effort, check_feasible
from tuner.tuning.request import Request
from tuner.tuning.session import backend_on


class Recipe(Protocol):
    """Plain data from which an agent makes a space, since a kernel's functions cannot travel."""

    def space(self, device: Device, scratch: Path) -> Space: ...

    def backend(self, slot: Slot) -> AbstractContextManager[Backend]:
        """An agent asks its first job only."""


@dataclass(frozen=True)
class KernelRecipe:
    """`kernel` is a name or a path; with `files`, it is the one of them that is the definition."""

    kernel: str
    files: Mapping[str, bytes]
    shape: Mapping[str, int | str]
    precision: str
    narrowing: Narrowing | None
    limits: Limits
    constraints: Constraints = UNCONSTRAINED
    shared: Sequence[tuple[Mapping[str, int | str], float]] = ()
    """With their weights, the shapes that are to have one configuration."""

    def space(self, device: Device, scratch: Path) -> Space:
        kernel = kernel_in(self._unpack(scratch)) if self.files else find_kernel(self.kernel)
        if self.shared:
            shapes = {kernel.shape(given, self.precision): weight for given, weight in self.shared}
            request = Request(
                kernel=kernel,
                shapes=shapes,
                narrowing=self.narrowing or {},
                constraints=self.constraints,
            )
            return request.shared_space(request.work_on(device, lambda text: None)[0])
        space = Space(kernel, kernel.shape(self.shape, self.precision), device, self.narrowing)
        space = space.under(self.constraints)
        check_feasible(space)
        return space

    def backend(self, slot: Slot) -> OpenCLBackend:
        library = installed_kernel(self.kernel) if is_library_kernel(self.kernel) else None
        return backend_on(library, slot, self.limits)

    def _unpack(self, scratch: Path) -> Path:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return folder / self.kernel


@dataclass(frozen=True)
class Job:
    """One shape on one device, race included. An agent ends it with a Result or a TunerError."""

    recipe: Recipe
    slot: Slot
    effort: Effort
    priors: Sequence[Prior]
    hints: Sequence[Params]
    """For shared shapes, the best that is known for each."""


@dataclass(frozen=True)
class Call:
    """An agent's use of the trial store. It waits for the answer."""

    method: str
    arguments: tuple[Any, ...] = ()
