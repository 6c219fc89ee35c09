"""The client's side of one turn: it serves the agent's calls, and outlives jobs that are lost."""

import time
from collections import Counter
from dataclasses import replace
from typing import Any

from tuner.definition.shape import Shape
from tuner.errors import TunerError
from tuner.fleet.job import Call, Job, PackedKernel, task_maker
from tuner.fleet.link import Slot
from tuner.measure.workers import Limits
from tuner.store.database import Database
from tuner.store.records import Trial
from tuner.tuning.budget import Result
from tuner.tuning.history import TrialStore
from tuner.tuning.scheduler import Scheduler, Turn
from tuner.tuning.task_store import TaskStore

_LEAST_BUDGET_SHARE = 0.25


class Assignment:
    """Each job that is made of it resumes from what the last one stored."""

    def __init__(self, scheduler: Scheduler, turn: Turn) -> None:
        self.scheduler, self.turn = scheduler, turn
        self.new_trials: dict[str, Trial] = {}
        self.losses = 0
        """Jobs lost since a trial was last stored."""
        self._running: tuple[TrialStore, str] | None = None
        self._deaths: Counter[str] = Counter()
        self._earlier: set[str] = set()
        self._spent = 0.0
        self._started: float | None = None

    def __str__(self) -> str:
        return str(self.turn.task)

    def start(self, slot: Slot, database: Database, kernel: PackedKernel, limits: Limits) -> Job:
        task, effort = self.turn.task, self.turn.effort
        if slot.device != task.device:  # identical devices can differ in their drivers
            task = replace(task, device=slot.device)
        self._started = time.monotonic()
        self._store = TaskStore(task.space, database)
        self._trial_stores: dict[str, TrialStore] = {}
        if effort.seconds:
            left = max(effort.seconds - self._spent, _LEAST_BUDGET_SHARE * effort.seconds)
            effort = replace(effort, seconds=left)
        return Job(kernel, task_maker(task), slot, effort, limits)

    @property
    def seconds(self) -> float:
        return self._spent + (time.monotonic() - self._started if self._started else 0.0)

    def answer(self, call: Call) -> Any:
        if not call.is_for_trials:
            return getattr(self._store, call.method)(*call.arguments)
        store = self._trial_store(call.shape)
        match call.method, call.arguments:
            case "deaths", (plan_hash,):
                return store.deaths(plan_hash) + self._deaths[plan_hash]
            case "begin", (plan_hash,):
                self._running = store, plan_hash
                if self._deaths[plan_hash]:  # this client's marker is still there
                    return None
            case "abandon", _:
                self._running = None
            case "finish", (trial,):
                self._finishing(trial)
        return getattr(store, call.method)(*call.arguments)

    def end(self, outcome: list[Result] | TunerError) -> None:
        if isinstance(outcome, TunerError):
            self.interrupt()
            outcome = TunerError(f"{self}: {outcome}")
        elif self._spent and not self.turn.task.is_closing:
            new = len(self.new_trials)
            outcome = [replace(each, new_trials=new, seconds=self.seconds) for each in outcome]
        self.scheduler.finish(self.turn, outcome, self.seconds)

    def lose(self) -> None:
        """The candidate that was running may have taken its machine down."""
        self.losses += 1
        self._spent, self._started = self.seconds, None
        if self._running is not None:
            self._deaths[self._running[1]] += 1
        self._running = None

    def interrupt(self) -> None:
        if self._running is not None:
            store, plan_hash = self._running
            store.abandon(plan_hash)

    def _finishing(self, trial: Trial) -> None:
        # A stored trial is finished again when its time is confirmed, with no attempt before it.
        if self._running is not None or trial.plan_hash not in self._earlier:
            self.new_trials[trial.plan_hash] = trial
        self._running, self.losses = None, 0
        del self._deaths[trial.plan_hash]

    def _trial_store(self, shape: Shape | None) -> TrialStore:
        if str(shape) not in self._trial_stores:
            store = self._store.trial_store(shape)
            assert store is not None
            self._trial_stores[str(shape)] = store
            self._earlier.update(trial.plan_hash for trial in store.trials())
        return self._trial_stores[str(shape)]
