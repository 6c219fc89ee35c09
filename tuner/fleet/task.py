"""The client's side of one shape on one kind of device: it serves the agent's trials."""

import copy
import time
from collections import Counter
from dataclasses import replace
from typing import Any

from tuner.definition.registry import location_of
from tuner.definition.space import Space
from tuner.fleet.job import Call, Job, Recipe
from tuner.fleet.link import Slot
from tuner.store.database import Database
from tuner.store.records import Trial
from tuner.tuning.budget import Effort, Result, key_of
from tuner.tuning.combined import CombinedSpace
from tuner.tuning.warm_start import shared_start, warm_start

_LEAST_BUDGET_SHARE = 0.25


class Task:
    """Outlives the jobs that are made of it: each resumes from what the last one stored."""

    def __init__(self, space: Space, recipe: Recipe, effort: Effort) -> None:
        self.space, self._recipe, self._effort = space, recipe, effort
        self.outcome: Result | str | None = None
        """The result, or why there is none."""
        self.new_trials: set[str] = set()
        self.losses = 0
        """Jobs lost since a trial was last stored."""
        self.lost_at = 0.0
        self._running: str | None = None
        self._deaths: Counter[str] = Counter()
        self._spent = 0.0

    def __str__(self) -> str:
        return str(self.space)

    def start(self, slot: Slot, database: Database) -> Job:
        space = self.space = copy.copy(self.space)
        space.device = slot.device  # identical devices can differ in their drivers
        shared = space if isinstance(space, CombinedSpace) else None
        kernel, effort = (shared.largest if shared else space).kernel, self._effort
        self._started = time.monotonic()
        self._trial_store = database.trial_store(
            key_of(space, bool(shared)), kernel.fields, location_of(kernel)
        )
        self._earlier = {(trial.driver, trial.plan_hash) for trial in self._trial_store.trials()}
        if effort.seconds:
            left = max(effort.seconds - self._spent, _LEAST_BUDGET_SHARE * effort.seconds)
            effort = replace(effort, seconds=left)
        path = database.path
        start = shared_start(shared, effort, path) if shared else warm_start(space, effort, path)
        return Job(self._recipe, slot, effort, *start)

    def answer(self, call: Call) -> Any:
        trial_store = self._trial_store
        methods: dict[str, Any] = {
            "trials": trial_store.trials,
            "record": trial_store.record,
            "save": trial_store.save,
            "deaths": lambda plan: trial_store.deaths(plan) + self._deaths[plan],
            "begin": self._begin,
            "abandon": trial_store.abandon,
            "finish": self._finish,
            "forget": self._forget,
        }
        return methods[call.method](*call.arguments)

    def succeed(self, result: Result) -> None:
        seconds = self._spent + result.seconds
        self.outcome = replace(result, new_trials=len(self.new_trials), seconds=seconds)

    def lose(self) -> None:
        """The candidate that was running may have taken its machine down."""
        self.losses, self.lost_at = self.losses + 1, time.monotonic()
        self._spent += self.lost_at - self._started
        if self._running is not None:
            self._deaths[self._running] += 1
        self._running = None

    def interrupt(self) -> None:
        if self._running is not None:
            self._trial_store.abandon(self._running)

    def _begin(self, plan_hash: str) -> None:
        self._running = plan_hash
        if not self._deaths[plan_hash]:  # else this client's marker is still there
            self._trial_store.begin(plan_hash)

    def _finish(self, trial: Trial) -> None:
        self._trial_store.finish(trial)
        self._running, self.losses = None, 0
        del self._deaths[trial.plan_hash]
        if (trial.driver, trial.plan_hash) not in self._earlier:
            self.new_trials.add(trial.plan_hash)

    def _forget(self, statuses: tuple[str, ...]) -> None:
        self._trial_store.forget(statuses)
        self._earlier = {(trial.driver, trial.plan_hash) for trial in self._trial_store.trials()}
