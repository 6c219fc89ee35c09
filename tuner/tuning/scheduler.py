"""Decides which of a device's tasks runs next, and how much of the budget it gets."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from tuner.errors import TunerError
from tuner.store.records import Trial
from tuner.tuning.allotment import LEAST_SECONDS, Claim, allot_seconds, allot_trials
from tuner.tuning.budget import Effort, Result
from tuner.tuning.history import TrialHistory
from tuner.tuning.task import Task
from tuner.tuning.task_store import TaskStore

if TYPE_CHECKING:
    from tuner.store.database import Database

ENOUGH_TRIALS = 12
_CLOSING_SHARE = 0.1
# Searches end a little late, which must not always cost the last task its turn.
_GRACE_SECONDS = 2.0
# After this many trials without a gain, more of them are worth half as much.
_HALVING_TRIALS = 40


@dataclass(eq=False)
class TaskState:
    """What is known of a task: from the database, and then from this run."""

    task: Task
    results: list[Result] = field(default_factory=list)
    """One, or for a range one for each part. Never a stale one."""
    trials: list[Trial] = field(default_factory=list)
    failure: TunerError | None = None

    @property
    def is_unreached(self) -> bool:
        return not (self.results or self.failure or self.task.is_closing)

    @property
    def is_hurried(self) -> bool:
        """Whether its winner comes from so few trials that more time would likely find a better."""
        if not self.results or self.task.is_closing or len(self.trials) >= ENOUGH_TRIALS:
            return False
        return self.results[-1].ending not in ("converged", "exhausted")

    @property
    def claim(self) -> Claim:
        times = [trial.time_ms or math.inf for trial in self.trials]
        since_best = len(times) - 1 - times.index(min(times)) if times else 0
        promise = 1 / (1 + since_best / _HALVING_TRIALS)
        return Claim(self.task.weight * promise, len(times), bool(self.results))


@dataclass(frozen=True)
class Totals:
    """What all of a device's tasks may spend together."""

    seconds: float | None = None
    trials: int | None = None


@dataclass(frozen=True, eq=False)
class Turn:
    state: TaskState
    task: Task
    """The state's task, as it follows from those before it."""
    effort: Effort
    title: str
    started: float = field(default_factory=time.monotonic)


class Scheduler:
    """Several turns may be out at once, on identical devices. Seconds count each device's time.

    Tasks that have no winner come first, so an interrupted campaign goes on where it stopped.
    Then the weightiest: the others start from their winners, and get the time that they leave.
    """

    def __init__(
        self, tasks: Sequence[Task], effort: Effort, totals: Totals, spent: float = 0.0
    ) -> None:
        self.device = tasks[0].device
        self.states = [TaskState(task) for task in tasks]
        self._effort, self._totals, self._spent = effort, totals, spent
        self._waiting = list(self.states)
        self._running: dict[TaskState, Turn] = {}
        self._overheads: list[float] = []

    def resume(self, database: "Database | None") -> None:
        """Reads what earlier runs stored. Without totals, no task's share depends on that."""
        if self._totals == Totals():
            return
        for state in self._searches(self.states):
            space = state.task.space
            store = TaskStore(space, database)
            if not space.shape.ranges:
                state.trials = TrialHistory(space, store.trial_store()).trials
            state.results = [
                Result(record, state.trials, is_default=record.params == space.default)
                for record in store.winners()
            ]
        self._waiting.sort(key=lambda state: (bool(state.results), -state.claim.weight))

    @property
    def has_waiting(self) -> bool:
        return bool(self._waiting)

    def next_turn(self) -> Turn | None:
        """None if no task is ready. One that gets no time is passed over."""
        while state := next(filter(self._is_ready, self._waiting), None):
            self._waiting.remove(state)
            if (effort := self._allot(state)) is None:
                continue
            earlier = (each for each in self.states if each.task in state.task.after)
            task = state.task.following([result for each in earlier for result in each.results])
            number, count = len(self.states) - len(self._waiting), len(self.states)
            title = f"[{number}/{count}] {task}" if count > 1 else f"{task}"
            self._running[state] = Turn(state, task, effort, title)
            return self._running[state]
        return None

    def finish(self, turn: Turn, outcome: list[Result] | TunerError, seconds: float) -> None:
        state = turn.state
        del self._running[state]
        self._spent += seconds
        if isinstance(outcome, TunerError):
            state.results, state.failure = [], outcome
            return
        state.results = outcome
        if outcome and not state.task.is_closing:
            state.trials = outcome[-1].trials
            if outcome[-1].new_trials:
                self._overheads.append(max(0.0, seconds - outcome[-1].search_seconds))

    def give_up(self, reason: str) -> None:
        for state in self._waiting:
            state.results, state.failure = [], TunerError(f"{state.task}: {reason}")
        self._waiting.clear()

    def fraction(self, of_turn: float = 0.0) -> float:
        """How far the campaign has come, given how far the running turns have."""
        if self._totals.seconds:
            running = sum(time.monotonic() - turn.started for turn in self._running.values())
            return min(1.0, (self._spent + running) / self._totals.seconds)
        done = len(self.states) - len(self._waiting) - len(self._running)
        return (done + of_turn * len(self._running)) / len(self.states)

    def _is_ready(self, state: TaskState) -> bool:
        return not any(each.task in state.task.after for each in (*self._waiting, *self._running))

    def _allot(self, state: TaskState) -> Effort | None:
        effort, totals, task = self._effort, self._totals, state.task
        claims = [each.claim for each in self._searches([state, *self._waiting])]
        if totals.trials and not task.is_closing:
            ended = set(self._searches(self.states)) - {state, *self._waiting, *self._running}
            used = sum(len(each.trials) for each in ended)
            used += sum(each.effort.trials or 0 for each in self._running.values())
            effort = replace(effort, trials=allot_trials(claims, totals.trials - used))
        if not totals.seconds:
            return effort
        promised = sum(each.effort.seconds or 0.0 for each in self._running.values())
        left = totals.seconds - self._spent - promised
        closing = sum(each.task.is_closing for each in (state, *self._waiting))
        reserved = _CLOSING_SHARE * totals.seconds if closing else 0.0
        if task.is_closing:
            return replace(effort, seconds=max(LEAST_SECONDS, min(left, reserved) / closing))
        left -= reserved
        is_first = len(self._waiting) + 1 == len(self.states)
        if left < -_GRACE_SECONDS and not is_first:
            return None
        if not (seconds := allot_seconds(claims, left, self._overheads)):
            return None
        return replace(effort, seconds=seconds, least_trials=task.least_trials, most_seconds=left)

    @staticmethod
    def _searches(states: Sequence[TaskState]) -> list[TaskState]:
        return [state for state in states if not state.task.is_closing]
