"""One device's workers and one database, shared by the shapes of a run."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self, runtime_checkable

from tuner.definition.kernel import Kernel
from tuner.definition.registry import location_of
from tuner.definition.shape import Shape
from tuner.definition.space import Narrowing, Space
from tuner.devices.device import Device
from tuner.errors import InputError, NoWinnerError, TunerError
from tuner.measure.opencl import OpenCLBackend
from tuner.measure.remote import RemoteBackend, RemoteDevice, Target
from tuner.measure.workers import Limits
from tuner.runtime.definitions import is_stale
from tuner.store.networks import Model
from tuner.store.reader import Reader
from tuner.store.records import Key, Record
from tuner.tuning.budget import Effort, Observer, Result, check_feasible, key_of
from tuner.tuning.combined import CombinedBackend, CombinedSpace, Member
from tuner.tuning.history import TrialHistory
from tuner.tuning.loop import search_only, tune
from tuner.tuning.objective import Objective
from tuner.tuning.ranges import RangeTuner, Start
from tuner.tuning.recheck import DoubtedStore, rechecked
from tuner.tuning.shared import SharedHistory, tune_shared
from tuner.tuning.warm_start import shared_start, warm_start

if TYPE_CHECKING:
    from tuner.store.trials import SqliteTrialStore


Watch = Callable[[str], AbstractContextManager[Observer]]
"""Given a title for each stage of a run, observes it."""


class Located(Protocol):
    """A device of this machine, and which of several identical ones it is."""

    @property
    def description(self) -> Device: ...
    @property
    def twin(self) -> int: ...


@runtime_checkable
class LibraryKernel(Protocol):
    """A kernel inside an installed library, which keeps one setting for every shape."""

    def use_library(self, path: Path) -> None:
        """Makes this file the library of the process and its workers."""

    def backend(self, device: Located, limits: Limits) -> OpenCLBackend:
        """Its plans have no source, so they need workers that can call the library."""

    def shared_space(self, members: Sequence[Member], narrowing: Narrowing) -> CombinedSpace: ...

    def validation(self, precision: str, device: Device) -> list[tuple[Kernel, Shape]]:
        """The further problems on which a setting must be right."""


def use_library(kernel: Kernel | None, path: str | os.PathLike[str] | None) -> None:
    if path is not None and not isinstance(kernel, LibraryKernel):
        name = kernel.name if kernel else "all"
        raise InputError(f"--library is for the kernels of a library, not {name}; leave it out")
    if path is not None and isinstance(kernel, LibraryKernel):
        kernel.use_library(Path(path))


def backend_on(kernel: Kernel | None, device: Target | Located, limits: Limits) -> OpenCLBackend:
    if not isinstance(device, RemoteDevice):
        if isinstance(kernel, LibraryKernel):
            return kernel.backend(device, limits)
        return OpenCLBackend(device.description, device.twin, limits)
    if isinstance(kernel, LibraryKernel):
        raise InputError(f"{kernel.name} calls this machine's library; leave --via out")
    return RemoteBackend(device, limits)


class Session:
    """Checks every space before it touches the database. With no `database`, nothing is stored."""

    def __init__(
        self, device: Target, spaces: Sequence[Space], limits: Limits, database: Path | None
    ) -> None:
        for space in spaces:
            check_feasible(space)
        backend = backend_on(spaces[0].kernel, device, limits)
        for space in spaces:
            Objective(space).check_measurable(backend)
        self._resources = ExitStack()
        self._database = None
        if database is not None:
            from tuner.store.database import Database

            self._database = self._resources.enter_context(Database(database))
        self.backend = self._resources.enter_context(backend)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def tune(self, space: Space, effort: Effort, observe: Observer = lambda _: None) -> Result:
        start = self._warm_start(space, effort)
        return tune(space, self.backend, effort, self._trial_store(space), observe, *start)

    def tune_parts(self, space: Space, effort: Effort, observe: Observer) -> list[Result]:
        """One result, or for a range one for each part."""
        if not space.shape.ranges:
            return [self.tune(space, effort, observe)]

        def open_search(there: Space) -> tuple[TrialHistory, Start]:
            store = rechecked(self._trial_store(there), there, self.backend, effort.seed)
            if isinstance(store, DoubtedStore):
                for part in self._parts(space, wholly=False):
                    self.withdraw(part)
            return TrialHistory(there, store), self._warm_start(there, effort)

        tuner = RangeTuner(space, self.backend, effort, open_search, observe)
        holders, kernel = self._parts(space, wholly=False), space.kernel
        results = tuner.tune(holders, self.withdraw, may_stay=bool(self.current_parts(space)))
        if self._database is not None and results[0].stored:
            parts = [result.record for result in results]
            self._database.replace_range(key_of(space), parts, kernel.fields, location_of(kernel))
        return results

    def current_parts(self, space: Space) -> list[Record]:
        """The stored parts of a range, if they fill it and none is stale."""
        parts = self._parts(space, wholly=True)
        is_filled = sum(_volume(part.key) for part in parts) == _volume(key_of(space))
        is_current = not any(is_stale(part, space.kernel, space.device) for part in parts)
        return parts if is_filled and is_current else []

    def save_model(self, model: Model) -> None:
        if self._database is not None:
            self._database.save_model(model)

    def _parts(self, space: Space, *, wholly: bool) -> list[Record]:
        if self._database is None:
            return []
        with Reader(self._database.path) as reader:
            return reader.parts(key_of(space), wholly=wholly)

    def tune_each(
        self, spaces: Sequence[Space], efforts: Iterator[Effort], watch: Watch
    ) -> Iterator[Result | TunerError]:
        """A range gives a result for each part. A shape with no winner gives its error, and the
        others go on."""
        for number, space in enumerate(spaces, 1):
            position = f"[{number}/{len(spaces)}] " * (len(spaces) > 1)
            outcomes: Sequence[Result | TunerError]
            try:
                with watch(f"{position}{space}") as observe:
                    outcomes = self.tune_parts(space, next(efforts), observe)
            except NoWinnerError as error:
                outcomes = [NoWinnerError(f"{error} ({space.shape})") if position else error]
            yield from outcomes

    def tune_shared(
        self, space: CombinedSpace, effort: Effort, observe: Observer = lambda _: None
    ) -> Result:
        start = shared_start(space, effort, self._database.path if self._database else None)
        return tune_shared(space, self.backend, effort, self._shared_store(space), observe, *start)

    def survey_shared(self, space: CombinedSpace, effort: Effort) -> TrialHistory:
        """Only searches."""
        history = SharedHistory(space, self._shared_store(space), self.backend)
        with closing(CombinedBackend(self.backend, space, effort.seed)) as backend:
            search_only(history, backend, effort, lambda progress: None, (), ())
        return history

    def has_shared_winner(self, space: CombinedSpace) -> bool:
        record = store.record() if (store := self._shared_store(space)) else None
        if record is None or record.busy:
            return False
        return not is_stale(record, space.largest.kernel, space.device)

    def withdraw(self, record: Record) -> None:
        if self._database is not None:
            self._database.drop_record(record)

    def history(self, space: Space) -> TrialHistory:
        """What is stored of a space, with no new work."""
        return TrialHistory(space, self._trial_store(space))

    def _warm_start(self, space: Space, effort: Effort) -> Start:
        return warm_start(space, effort, self._database.path) if self._database else ((), ())

    def _trial_store(self, space: Space, shared: bool = False) -> "SqliteTrialStore | None":
        if self._database is None:
            return None
        kernel = space.kernel
        return self._database.trial_store(key_of(space, shared), kernel.fields, location_of(kernel))

    def _shared_store(self, space: CombinedSpace) -> "SqliteTrialStore | None":
        return self._trial_store(space.largest.under(space.constraints), shared=True)


def _volume(key: Key) -> int:
    return math.prod(high + 1 - low for low, high in key.ranges.values())
