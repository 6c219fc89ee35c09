"""What the client and a station say to each other."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from tuner.definition.demand import NO_DEMAND, Demand
from tuner.definition.parameters import Params
from tuner.definition.registry import find_kernel
from tuner.definition.space import Narrowing, Space
from tuner.devices.device import Device
from tuner.fleet.slots import Slot
from tuner.measure.backend import Backend
from tuner.measure.opencl import Limits, OpenCLBackend
from tuner.search.priors import Prior
from tuner.tuning.job import Effort, check_feasible


class Recipe(Protocol):
    """Plain data from which a station makes a space, since a kernel's functions cannot travel."""

    def space(self, device: Device, scratch: Path) -> Space: ...

    def backend(self, slot: Slot) -> AbstractContextManager[Backend]:
        """A station asks its first job only."""


@dataclass(frozen=True)
class KernelRecipe:
    """`kernel` is a name or a path; with `files`, it is the one of them that is the definition."""

    kernel: str
    files: Mapping[str, bytes]
    shape: Mapping[str, int | str]
    precision: str
    narrowing: Narrowing | None
    limits: Limits
    demand: Demand = NO_DEMAND

    def space(self, device: Device, scratch: Path) -> Space:
        kernel = find_kernel(self._unpack(scratch) if self.files else self.kernel)
        space = Space(kernel, kernel.shape(self.shape, self.precision), device, self.narrowing)
        space = space.under(self.demand)
        check_feasible(space)
        return space

    def backend(self, slot: Slot) -> OpenCLBackend:
        return OpenCLBackend(slot.device, slot.twin, self.limits)

    def _unpack(self, scratch: Path) -> str:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return str(folder / self.kernel)


@dataclass(frozen=True)
class Job:
    """One shape on one device, race included. A station ends it with a Result or a TunerError."""

    recipe: Recipe
    slot: Slot
    effort: Effort
    priors: Sequence[Prior]
    hints: Sequence[Params]


@dataclass(frozen=True)
class Call:
    """A station's use of the journal. It waits for the answer."""

    method: str
    arguments: tuple[Any, ...]
