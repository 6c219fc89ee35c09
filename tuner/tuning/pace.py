"""How far a search has come, and when it should end."""

import math
import time
from collections.abc import Sequence

from tuner.store.records import Trial
from tuner.tuning.job import Effort, Ending

_RACE_SHARE, _RACE_SECONDS = 0.1, 2.0
_LEAST_SEARCH_SHARE = 0.25
_DESCENT_SHARE = 0.15
_GAIN = 1.01


class Pace:
    def __init__(self, effort: Effort) -> None:
        self._effort, self._started = effort, time.monotonic()
        self.race_seconds = min(_RACE_SECONDS, _RACE_SHARE * (effort.seconds or math.inf))
        self.deadline = effort.seconds and self._started + effort.seconds - self.race_seconds
        self._trials = self._idle = 0
        self._best_ms = math.inf

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def count(self, trials: Sequence[Trial]) -> None:
        for trial in trials:
            self._trials, self._idle = self._trials + 1, self._idle + 1
            if trial.time_ms is not None and trial.time_ms * _GAIN < self._best_ms:
                self._best_ms, self._idle = trial.time_ms, 0

    def leave_time_to_search(self) -> None:
        """Starting workers and computing a large reference must not use a whole budget up."""
        if self.deadline and self._effort.seconds:
            least = time.monotonic() + _LEAST_SEARCH_SHARE * self._effort.seconds
            self.deadline = max(self.deadline, least)

    def fraction(self, pending: int = 0) -> float:
        return min(1.0, max(self._shares(pending).values()))

    def is_closing(self, pending: int) -> bool:
        return self.fraction(pending) >= 1 - _DESCENT_SHARE

    def room(self) -> float:
        return (self._effort.trials or math.inf) - self._trials

    def ending(self) -> Ending | None:
        """However small the budget, a run ends with something measured."""
        reached = (name for name, share in self._shares(0).items() if share >= 1)
        return next(reached, None) if self._trials else None

    def _shares(self, pending: int) -> dict[Ending, float]:
        effort = self._effort
        return {
            "trials": (self._trials + pending) / (effort.trials or math.inf),
            "converged": (self._idle + pending) / (effort.patience or math.inf),
            "budget": self.seconds / ((self.deadline or math.inf) - self._started),
        }
