"""The trials of one space that still count, kept in step with the database."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Protocol

from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.space import Space
from tuner.errors import NoWinnerError, first_error
from tuner.measure.backend import CandidateError
from tuner.store.records import Record, Trial

# Once could be a user's kill signal; twice on one candidate is unlikely to be.
_DEATHS_TO_BLAME = 2


class TrialLog(Protocol):
    """A problem's journal: the database's own, or a stand-in that reaches it from afar."""

    def trials(self) -> list[Trial]: ...

    def record(self) -> Record | None: ...

    def begin(self, plan_hash: str) -> None: ...

    def abandon(self, plan_hash: str) -> None: ...

    def deaths(self, plan_hash: str) -> int: ...

    def finish(self, trial: Trial) -> None: ...

    def save(self, record: Record, replacing: Record | None) -> bool: ...


class Ledger:
    """With no journal, nothing is read or stored."""

    def __init__(self, space: Space, journal: TrialLog | None) -> None:
        self.space, self._journal = space, journal
        stored = journal.trials() if journal else []
        current = [trial for trial in stored if self._is_current(trial)]
        hashes = {(trial.driver, trial.plan_hash) for trial in current}
        self.earlier = [trial for trial in stored if (trial.driver, trial.plan_hash) not in hashes]
        """Those of another driver or source, and those outside a narrowed space."""
        if not any(trial.status == "ok" for trial in current):
            # The reference or the time limit may have been at fault, and have been mended.
            current = [trial for trial in current if trial.status not in ("wrong", "timeout")]
        self.by_plan = {trial.plan_hash: trial for trial in current}
        self.new_trials = 0

    @property
    def trials(self) -> list[Trial]:
        return list(self.by_plan.values())

    def fastest(self, count: int) -> list[Trial]:
        return _by_time(map(self.as_judged, self.by_plan.values()))[:count]

    def as_judged(self, trial: Trial) -> Trial:
        """One that is less accurate than demanded has no time here; it is stored with its own."""
        is_allowed = self.space.demand.allows_error(trial.error)
        return trial if is_allowed else replace(trial, time_ms=None)

    def old_favourites(self, count: int) -> list[Params]:
        """The stored winner, then the fastest of the trials that no longer count."""
        winner = self.winner()
        valid = (t.params for t in _by_time(self.earlier) if self.space.point(t.params))
        return [*([winner.params] if winner else []), *islice(valid, count)]

    def winner(self) -> Record | None:
        return self._journal.record() if self._journal else None

    def stored_count(self) -> int:
        return len(self._journal.trials() if self._journal else self.by_plan)

    def save(self, record: Record, replacing: Record | None) -> bool:
        return self._journal is None or self._journal.save(record, replacing)

    @contextmanager
    def attempting(self, plan: Plan) -> Iterator[None]:
        """Leaves a mark that outlasts the tuner, in case the candidate takes the machine down."""
        if self._journal is None:
            yield
            return
        if self._journal.deaths(plan.hash) >= _DEATHS_TO_BLAME:
            raise CandidateError("crash", "the tuner or the device died twice while this ran")
        self._journal.begin(plan.hash)
        try:
            yield
        except KeyboardInterrupt:
            self._journal.abandon(plan.hash)
            raise

    def passed(self, params: Params, plan: Plan, time_ms: float, error: float) -> Trial:
        return self._add(Trial(params, plan.hash, self.space.device.driver, "ok", time_ms, error))

    def failed(self, params: Params, plan: Plan, why: CandidateError) -> Trial:
        driver = self.space.device.driver
        return self._add(Trial(params, plan.hash, driver, why.status, None, why.error, why.message))

    def no_winner(self) -> NoWinnerError:
        errors = [t.error for t in self.trials if t.status == "ok" and t.error is not None]
        if errors and (limit := self.space.demand.max_error) is not None:
            return NoWinnerError(
                f"no candidate of {self.space.kernel.name} has an error within {limit:g}; the "
                f"smallest seen is {min(errors):.3g}, so allow more or use a wider precision"
            )
        causes = Counter((trial.status, first_error(trial.message)) for trial in self.trials)
        (status, message), count = causes.most_common(1)[0]
        return NoWinnerError(
            f"no candidate of {self.space.kernel.name} passed; {count} of {len(self.by_plan)} "
            f"ended as {status}: {message}"
        )

    def _add(self, trial: Trial) -> Trial:
        if self._journal:
            self._journal.finish(trial)
        self.new_trials += trial.plan_hash not in self.by_plan
        self.by_plan[trial.plan_hash] = trial
        return trial

    def _is_current(self, trial: Trial) -> bool:
        return (
            trial.driver == self.space.device.driver
            and self.space.point(trial.params) is not None
            and self.space.plan(trial.params).hash == trial.plan_hash
            and self.space.allows(trial.params)
        )


def _by_time(trials: Iterable[Trial]) -> list[Trial]:
    return sorted((t for t in trials if t.time_ms is not None), key=lambda t: t.time_ms or 0)
