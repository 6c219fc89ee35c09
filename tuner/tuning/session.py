"""One device's workers and one database, shared by the shapes of a run."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Self

from tuner.clblast.backend import backend_for
from tuner.clblast.families import family_of
from tuner.definition.parameters import Params
from tuner.definition.registry import location_of
from tuner.definition.space import Space
from tuner.errors import InputError
from tuner.measure.far import FarBackend, FarDevice, Target
from tuner.measure.opencl import Limits, OpenCLBackend
from tuner.runtime.lookup import choices
from tuner.tuning.combined import CombinedSpace
from tuner.tuning.job import Effort, Observer, Result, check_feasible, key_of
from tuner.tuning.ledger import Ledger
from tuner.tuning.loop import tune
from tuner.tuning.shared import Loss, tune_shared
from tuner.tuning.warmth import borrowed_winners, related_trials

if TYPE_CHECKING:
    from tuner.store.journal import Journal


def backend_on(kernels: Iterable[str], device: Target, limits: Limits) -> OpenCLBackend:
    if not isinstance(device, FarDevice):
        return backend_for(kernels, device, limits)
    if any(map(family_of, kernels)):
        raise InputError("clblast: kernels call this machine's library; leave --via out")
    return FarBackend(device, limits)


class Session:
    """Checks every space before it touches the database. With no `database`, nothing is stored."""

    def __init__(
        self, device: Target, spaces: Sequence[Space], limits: Limits, database: Path | None
    ) -> None:
        for space in spaces:
            check_feasible(space)
        backend = backend_on((space.kernel.name for space in spaces), device, limits)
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
        if self._database is not None:
            from tuner.tuning.recheck import recheck

            recheck(space, self.backend, self._database, effort.seed)
        journal = self._journal(space)
        if self._database is None or not (effort.warm and effort.search):
            return tune(space, self.backend, effort, journal, observe)
        path = self._database.path
        priors, hints = related_trials(space, path), borrowed_winners(space, path)
        return tune(space, self.backend, effort, journal, observe, priors, hints)

    def tune_shared(
        self, space: CombinedSpace, effort: Effort, observe: Observer = lambda _: None
    ) -> tuple[Result, list[Loss]]:
        journal = self._journal(space.largest.under(space.demand), shared=True)
        priors = []
        if self._database is not None and effort.warm:
            priors = related_trials(space.largest, self._database.path)

        def own_best(member: Space) -> Params:
            return self._best_known(member.under(space.demand))

        return tune_shared(space, self.backend, effort, journal, own_best, observe, priors)

    def ledger(self, space: Space) -> Ledger:
        """What is stored of a space, with no new work."""
        return Ledger(space, self._journal(space))

    def _journal(self, space: Space, shared: bool = False) -> "Journal | None":
        if self._database is None:
            return None
        kernel = space.kernel
        return self._database.journal(key_of(space, shared), kernel.fields, location_of(kernel))

    def _best_known(self, space: Space) -> Params:
        if self._database is None:
            return space.default
        path = self._database.path
        return next(choices(space.kernel, space.shape, space.device, path, space.demand)).params
