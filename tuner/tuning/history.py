"""The trials of one space that still count, kept in step with the database."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Protocol

from tuner.definition.label import label_of
from tuner.definition.metrics import Metrics
from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.space import Space
from tuner.errors import NoWinnerError, all_errors, first_error
from tuner.measure.backend import CandidateError
from tuner.runtime.definitions import why_stale
from tuner.store.records import Record, Trial
from tuner.tuning.objective import Objective

# Once could be a user's kill signal; twice on one candidate is unlikely to be.
_DEATHS_TO_BLAME = 2


class TrialStore(Protocol):
    """Where a problem's trials are kept: in the database, or in a fleet's client."""

    def trials(self) -> list[Trial]: ...

    def record(self) -> Record | None: ...

    def begin(self, plan_hash: str) -> None: ...

    def abandon(self, plan_hash: str) -> None: ...

    def deaths(self, plan_hash: str) -> int: ...

    def finish(self, trial: Trial) -> None: ...

    def save(self, record: Record, replacing: Record | None) -> bool: ...

    def forget(self, statuses: Sequence[str]) -> None: ...


class TrialHistory:
    """With no `trial_store`, nothing is read or stored."""

    def __init__(self, space: Space, trial_store: TrialStore | None) -> None:
        self.space, self._trial_store = space, trial_store
        self.objective = Objective(space)
        stored = trial_store.trials() if trial_store else []
        current = [trial for trial in stored if self._is_current(trial)]
        hashes = {(trial.driver, trial.plan_hash) for trial in current}
        self.earlier = [trial for trial in stored if (trial.driver, trial.plan_hash) not in hashes]
        """Those of another driver or source, and those outside a narrowed space."""
        if not any(trial.status == "ok" for trial in current):
            # The reference or the time limit may have been at fault, and have been mended.
            current = [trial for trial in current if trial.status not in ("wrong", "timeout")]
        self.by_plan = {trial.plan_hash: trial for trial in current}
        self.new_trials = 0
        self.timed: set[str] = set()
        """The hashes of the plans that this run has timed."""
        for trial in (each for each in current if each.metrics or space.kernel.metrics):
            if self.objective.with_metrics(trial) != trial:  # the metrics were edited
                self._add(trial)

    @property
    def trials(self) -> list[Trial]:
        return list(self.by_plan.values())

    def fastest(self, count: int) -> list[Trial]:
        return _by_time(map(self.as_judged, self.by_plan.values()))[:count]

    def best(self, count: int) -> list[Trial]:
        """By what the search minimises, and then by time."""
        losses = ((self.objective.loss(trial), trial) for trial in self.fastest(len(self.by_plan)))
        valued = [(loss, trial) for loss, trial in losses if loss is not None]
        return [trial for _, trial in sorted(valued, key=lambda each: each[0])[:count]]

    def busy_trials(self) -> list[Trial]:
        """Those whose times come from a busy machine, the fastest first."""
        return _by_time(trial for trial in self.trials if trial.busy)

    def mark_busy(self, is_busy: bool = True) -> None:
        """Marks the times that this run took, so that the next one takes them again."""
        for trial in _by_time(self.trials):
            if trial.plan_hash in self.timed and trial.busy != is_busy:
                self._add(replace(trial, busy=is_busy))

    def cost(self, trial: Trial) -> float | None:
        return self.objective.cost(self.as_judged(trial))

    def as_judged(self, trial: Trial) -> Trial:
        """Hides the time of a trial that is less accurate than demanded. The store keeps it."""
        is_allowed = self.space.constraints.allows_error(trial.error)
        return trial if is_allowed else replace(trial, time_ms=None)

    def winner(self) -> Record | None:
        return self._trial_store.record() if self._trial_store else None

    def current_winner(self) -> Record | None:
        """The stored winner, if its trial still counts and the machine was not busy."""
        record = self.winner()
        trial = self.by_plan.get(record.plan_hash) if record else None
        if not (record and trial and self.as_judged(trial).time_ms) or record.busy:
            return None
        if self._has_outdated_label():
            return None
        is_stale = why_stale(record, self.space.plan(trial.params), self.space.device)
        return None if is_stale else record

    def _has_outdated_label(self) -> bool:
        """Lookups by name read `any_device` from the stored winner, so an edit must reach it."""
        stored = self._trial_store.record() if self._trial_store else None
        if stored and self.space.kernel.has_outdated_meta(stored.plan):
            return True
        label = label_of(stored.plan) if stored else None
        return label is not None and label.any_device != self.space.kernel.any_device

    def stored_count(self) -> int:
        return len(self._trial_store.trials() if self._trial_store else self.by_plan)

    def save(self, record: Record, replacing: Record | None) -> bool:
        return self._trial_store is None or self._trial_store.save(record, replacing)

    @contextmanager
    def attempting(self, plan: Plan) -> Iterator[None]:
        """Leaves a mark that outlasts the tuner, in case the candidate takes the machine down."""
        if self._trial_store is None:
            yield
            return
        if self._trial_store.deaths(plan.hash) >= _DEATHS_TO_BLAME:
            raise CandidateError("crash", "the tuner or the device died twice while this ran")
        self._trial_store.begin(plan.hash)
        try:
            yield
        except KeyboardInterrupt:
            self.abandon(plan)
            raise

    def abandon(self, plan: Plan) -> None:
        if self._trial_store:
            self._trial_store.abandon(plan.hash)

    def passed(
        self,
        params: Params,
        plan: Plan,
        time_ms: float,
        error: float,
        metrics: Metrics | None = None,
    ) -> Trial:
        driver = self.space.device.driver
        self.timed.add(plan.hash)
        return self._add(Trial(params, plan.hash, driver, "ok", time_ms, error, "", metrics or {}))

    def failed(self, params: Params, plan: Plan, why: CandidateError) -> Trial:
        driver = self.space.device.driver
        return self._add(Trial(params, plan.hash, driver, why.status, None, why.error, why.message))

    def no_winner(self) -> NoWinnerError:
        if self.fastest(1):
            return NoWinnerError(
                f"the metric {self.objective.name} has no finite value for any candidate that "
                "passed; correct it"
            )
        errors = [t.error for t in self.trials if t.status == "ok" and t.error is not None]
        if errors and (limit := self.space.constraints.max_error) is not None:
            return NoWinnerError(
                f"no candidate of {self.space.kernel.name} has an error within {limit:g}; the "
                f"smallest seen is {min(errors):.3g}, so allow more or use a wider precision"
            )
        causes = Counter((trial.status, first_error(trial.message)) for trial in self.trials)
        (status, message), count = causes.most_common(1)[0]
        example = next(t for t in self.trials if first_error(t.message) == message)
        return NoWinnerError(
            f"no candidate of {self.space.kernel.name} passed; {count} of {len(self.by_plan)} "
            f"ended as {status}: {all_errors(example.message)}"
        )

    def _add(self, trial: Trial) -> Trial:
        try:
            trial = self.objective.with_metrics(trial)
        finally:  # else a faulty metric would make the candidate look like the cause of a death
            if self._trial_store:
                self._trial_store.finish(trial)
        if trial.plan_hash not in self.by_plan:
            self.new_trials += 1
        self.by_plan[trial.plan_hash] = trial
        return trial

    def _is_current(self, trial: Trial) -> bool:
        space = self.space
        is_inside = space.point(trial.params) and space.allows(trial.params)
        return not why_stale(trial, space.plan(trial.params) if is_inside else None, space.device)


def _by_time(trials: Iterable[Trial]) -> list[Trial]:
    return sorted((t for t in trials if t.time_ms is not None), key=lambda t: t.time_ms or 0)
