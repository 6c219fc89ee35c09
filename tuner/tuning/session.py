"""One device's workers and one database, shared by the shapes of a run."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from tuner.definition.registry import location_of
from tuner.definition.space import Space
from tuner.devices.discovery import LocalDevice
from tuner.measure.opencl import Limits, OpenCLBackend
from tuner.tuning.job import Effort, Observer, Result, check_feasible, key_of
from tuner.tuning.loop import tune


class Session:
    """Checks every space before it touches the database. With no `database`, nothing is stored."""

    def __init__(
        self, device: LocalDevice, spaces: Sequence[Space], limits: Limits, database: Path | None
    ) -> None:
        for space in spaces:
            check_feasible(space)
        self._resources = ExitStack()
        self._database = None
        if database is not None:
            from tuner.store.database import Database

            self._database = self._resources.enter_context(Database(database))
        backend = OpenCLBackend(device.description, device.twin, limits)
        self._backend = self._resources.enter_context(backend)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._resources.close()

    def tune(self, space: Space, effort: Effort, observe: Observer = lambda _: None) -> Result:
        kernel, journal = space.kernel, None
        if self._database is not None:
            journal = self._database.journal(key_of(space), kernel.fields, location_of(kernel))
        return tune(space, self._backend, effort, journal, observe)
