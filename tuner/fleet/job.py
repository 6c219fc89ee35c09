"""What the client and an agent say to each other."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, Self

from tuner.definition.kernel import Kernel
from tuner.definition.registry import (
    builtin_kernel,
    find_kernel,
    kernel_in,
    location_of,
    registered_kernel,
)
from tuner.definition.shape import Shape
from tuner.errors import InputError
from tuner.fleet.bundle import bundle
from tuner.fleet.link import Slot
from tuner.measure.workers import Limits
from tuner.tuning.budget import Effort
from tuner.tuning.task import Task


@dataclass(frozen=True)
class PackedKernel:
    """How another process loads a definition, since its functions cannot travel."""

    name: str
    """Or its path; with `files`, the one of them that is the definition."""
    files: Mapping[str, bytes]

    @classmethod
    def of(cls, kernel: Kernel, *, is_for_other_machines: bool) -> Self:
        file = location_of(kernel)
        if not (file or builtin_kernel(kernel.name) or registered_kernel(kernel.name)):
            raise InputError(
                "other processes cannot load this definition; pass the path of its file"
            )
        if file and is_for_other_machines:
            return cls(Path(file).name, bundle(Path(file), kernel.data_files()))
        return cls(file or kernel.name, {})

    def load(self, scratch: Path) -> Kernel:
        if not self.files:
            return find_kernel(self.name)
        folder = Path(tempfile.mkdtemp(dir=scratch))
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return kernel_in(folder / self.name)


@dataclass(frozen=True)
class Job:
    """One task on one device. An agent ends it with a list of results, or a TunerError."""

    kernel: PackedKernel
    make_task: partial[Task]
    """Takes the kernel."""
    slot: Slot
    effort: Effort
    limits: Limits


def task_maker(task: Task) -> partial[Task]:
    """The task without its kernel, and without the tasks that it waited for."""
    left_out = ("kernel", "after")
    members = {f.name: getattr(task, f.name) for f in fields(task) if f.name not in left_out}
    return partial(type(task), **members)


@dataclass(frozen=True)
class Call:
    """An agent's use of its task's store. It waits for the answer."""

    method: str
    arguments: tuple[Any, ...]
    is_for_trials: bool = False
    """Whether it goes to the trial store of `shape`."""
    shape: Shape | None = None
