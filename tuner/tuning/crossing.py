"""Times the winners of several shapes on each other's shapes, for the selector that follows."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from tuner.definition.parameters import Params
from tuner.definition.space import Space
from tuner.errors import NoWinnerError
from tuner.measure.backend import Backend
from tuner.runtime.fitting import UnfitError, borrow
from tuner.tuning.budget import Effort, Observer, Result, Start
from tuner.tuning.loop import Search
from tuner.tuning.task import Task
from tuner.tuning.task_store import TaskStore

_SHARE = 0.2  # of the time that the searches took
_MOST_LEADERS = 6
_WORTH_A_RACE = 1.05


@dataclass(frozen=True, eq=False)
class CrossTask(Task):
    """Its shape is only that of the first task before it."""

    results: Sequence[Result] = ()

    @classmethod
    def of(cls, tasks: Sequence[Task]) -> "CrossTask":
        first = tasks[0]
        return cls(
            first.kernel,
            first.shapes,
            first.device,
            narrowing=first.narrowing,
            constraints=first.constraints,
            after=tasks,
            is_closing=True,
        )

    def __str__(self) -> str:
        return f"{self.kernel.name}, the winners on each other's shapes"

    def following(self, results: Sequence[Result]) -> Self:
        return replace(self, results=results)

    def run(
        self, backend: Backend, effort: Effort, store: TaskStore, observe: Observer
    ) -> list[Result]:
        """A shape gets a new winner where another shape's turns out clearly faster."""
        results = list(self.results)
        end = time.monotonic() + _SHARE * sum(each.seconds for each in results if each.new_trials)
        for at, result in enumerate(self.results):
            shape = self.kernel.shape(result.record.key.shape, result.record.key.precision)
            space, left = self.space.at(shape), end - time.monotonic()
            if left <= 0 or not (hints := self._untried(space, result)):
                continue
            own = Effort(2 * left / (len(results) - at), seed=effort.seed, search=False)
            trials = store.trial_store(shape)
            with Search(space, backend, own, trials, observe) as search, suppress(NoWinnerError):
                search.run(Start(hints=hints), final_builds=None)
                times = {each.plan_hash: each.time_ms or 0 for each in search.history.fastest(99)}
                before = times.get(result.record.plan_hash, 0)
                is_beaten = before > _WORTH_A_RACE * min(times.values(), default=0)
                results[at] = replace(
                    search.decide() if is_beaten else result,
                    trials=search.history.trials,
                    new_trials=result.new_trials + search.history.new_trials,
                    seconds=result.seconds,
                    ending=result.ending,
                    edit=result.edit,
                )
        return results

    def _untried(self, space: Space, own: Result) -> list[Params]:
        """As a lookup would adapt them, from the shapes of the likest duration first."""
        tried, hints = [each.params for each in own.trials], []
        likest = sorted(self.results, key=lambda each: abs(math.log(each.time_ms / own.time_ms)))
        for other in likest[1 : _MOST_LEADERS + 1]:
            with suppress(UnfitError):
                params, _ = borrow(self.kernel, other.params, space.shape, self.device, repair=True)
                hints += [params] if params not in tried else []
        return hints
