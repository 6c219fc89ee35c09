"""Runs the tuning loop on a recording, to see how close a search comes to the known optimum."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate

from tuner.definition.shape import canonical_json
from tuner.errors import InputError, NoWinnerError
from tuner.measure.recorded import RecordedBackend, Recording
from tuner.search.priors import MOST_PRIORS, Prior
from tuner.store.records import Trial
from tuner.tuning.job import Effort, Progress
from tuner.tuning.loop import tune
from tuner.tuning.recorded_space import RecordedSpace


class Simulation:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._space = RecordedSpace([params for params, _, _ in recording.rows])

    def priors(self, warm_starts: Sequence[Recording]) -> list[Prior]:
        if len(warm_starts) > MOST_PRIORS:
            raise InputError(
                f"{len(warm_starts)} warm starts are too many; give at most {MOST_PRIORS}"
            )
        return [_prior(other, self._recording) for other in warm_starts]

    def run(
        self, trials: int, seed: int = 0, sampler: str | None = None, priors: Sequence[Prior] = ()
    ) -> list[Trial]:
        """The trials of one search, in order. A failed configuration costs one too."""
        made: list[Trial] = []

        def observe(progress: Progress) -> None:
            made[:] = progress.trials

        effort = Effort(trials=trials, sampler=sampler, seed=seed)
        space, backend = self._space.starting_at_random(seed), RecordedBackend(self._recording)
        with suppress(NoWinnerError):
            tune(space, backend, effort, None, observe, priors=priors)
        return made

    def curve(self, trials: Sequence[Trial]) -> list[float]:
        """The optimum's time over the best so far, after each trial; 0 until one has passed."""
        times = (self._recording.find(trial.params)[1] or math.inf for trial in trials)
        return [self._recording.optimum_ms / best for best in accumulate(times, min)]


def _prior(other: Recording, recording: Recording) -> Prior:
    if differing := sorted(set(other.parameters) ^ set(recording.parameters)):
        raise InputError(
            f"{other.name} and {recording.name} differ in the parameters {', '.join(differing)}; "
            "start from a recording of the same kernel"
        )
    rows = sorted(other.rows, key=lambda row: canonical_json(row[0]))
    return [(params, time_ms) for params, time_ms, _ in rows]
