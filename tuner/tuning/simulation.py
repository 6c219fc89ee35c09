"""Runs the tuning loop on a recorded space, to see how close a search comes to its optimum."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from tuner.definition.grid import VALID, Grid, Row, Rows
from tuner.definition.kernel import Algorithm, Kernel
from tuner.definition.parameters import ALGORITHM, Parameter, Params, Rule
from tuner.definition.shape import Shape, Value, canonical_json
from tuner.definition.space import Space
from tuner.errors import InputError, NoWinnerError
from tuner.measure.recorded import RECORDED_DEVICE, RecordedBackend, Timings, recorded_plan
from tuner.search.priors import MOST_PRIORS, Prior
from tuner.store.records import Trial
from tuner.tuning.budget import Effort, Progress, Start
from tuner.tuning.loop import Search

MAX_VALUES = 1000
_SHAPE = Shape((), {}, "fp32")


class RecordedSpace(Space):
    def __init__(self, configurations: Sequence[Params]) -> None:
        groups: dict[str, list[Params]] = {}
        for params in configurations:
            groups.setdefault(str(params.get(ALGORITHM, "")), []).append(params)
        grids = [_TableGrid(name, groups[name]) for name in sorted(groups)]
        kernel = Kernel("the recorded space", [grid.algorithm for grid in grids], lambda shape: {})
        super().__init__(kernel, _SHAPE, RECORDED_DEVICE)
        self.grids = list(grids)
        self._points = [(index, row) for index, grid in enumerate(grids) for row in grid.rows]

    def starting_at_random(self, seed: int) -> "RecordedSpace":
        """No default is recorded, so one is drawn, apart from the sampler's own draws."""
        space = copy.copy(self)
        drawn = np.random.default_rng([seed, 1]).integers(len(self._points))
        space.default = self.params(self._points[drawn])
        return space


class _TableGrid(Grid):
    """Answers from its table, which may be a tiny part of the product of its values."""

    def __init__(self, name: str, configurations: Sequence[Params]) -> None:
        names = sorted({key for params in configurations for key in params} - {ALGORITHM})
        parameters = [Parameter(each, _values(each, configurations)) for each in names]
        label: Params = {ALGORITHM: name} if name else {}
        rule = Rule("recorded", lambda c, s, d: self.row({**label, **c}) in self._recorded)
        algorithm = Algorithm(
            parameters, lambda c, s, d: recorded_plan({**label, **c}), [rule], name
        )
        super().__init__(algorithm, _SHAPE, RECORDED_DEVICE)
        places = [{value: index for index, value in enumerate(each)} for each in self.values]
        self._recorded = {
            tuple(place[params[each]] for each, place in zip(names, places, strict=True))
            for params in configurations
        }
        self.rows = sorted(self._recorded)
        self.listed = self._table = np.array(self.rows, np.int32)

    def broken_rule(self, row: Row) -> Rule | None:
        return None if row in self._recorded else self.algorithm.rules[0]

    def first_broken(self, rows: Rows) -> NDArray[np.int32]:
        known = self._recorded
        return np.array([VALID if tuple(row) in known else 0 for row in rows.tolist()], np.int32)

    def starts(self) -> Iterator[Row]:
        return iter(())

    def sample(self, count: int, rng: np.random.Generator) -> Rows:
        return self._table[rng.choice(len(self.rows), min(count, len(self.rows)), replace=False)]


def _values(name: str, configurations: Sequence[Params]) -> list[Value]:
    """Numbers in order, then texts."""
    try:
        values = {params[name] for params in configurations}
    except KeyError:
        raise InputError(f"some configurations lack {name}; give it in all or in none") from None
    if len(values) > MAX_VALUES:
        raise InputError(
            f"{name} has {len(values):,} values, over the limit of {MAX_VALUES:,}; "
            "remove its column if it is no parameter"
        )
    return sorted(values, key=lambda value: (isinstance(value, str), value))


@dataclass(frozen=True)
class SimulatedRun:
    trials: list[Trial]
    curve: list[float]
    """The optimum's time over the best so far, after each trial; 0 until one has passed."""
    fraction: float
    """The same for the winner, which noise can keep from being the best."""


class _OptimumFoundError(Exception):
    pass


class Simulation:
    def __init__(self, timings: Timings, noise: float = 0.0, builds: int = 1) -> None:
        self._timings, self._conditions = timings, (noise, builds)
        self._space = RecordedSpace([params for params, _, _ in timings.rows])

    def priors(self, warm_starts: Sequence[Timings]) -> list[Prior]:
        if len(warm_starts) > MOST_PRIORS:
            raise InputError(
                f"{len(warm_starts)} warm starts are too many; give at most {MOST_PRIORS}"
            )
        return [_prior(other, self._timings) for other in warm_starts]

    def run(
        self,
        trials: int,
        seed: int = 0,
        sampler: str | None = None,
        priors: Sequence[Prior] = (),
        *,
        until_optimum: bool = False,
    ) -> SimulatedRun:
        """A failed configuration costs a trial too."""
        made: list[Trial] = []

        def observe(progress: Progress) -> None:
            made[:] = progress.trials
            if until_optimum and made and self._fraction(made[-1].params) == 1:
                raise _OptimumFoundError

        effort = Effort(trials=trials, sampler=sampler, seed=seed)
        backend = RecordedBackend(self._timings, *self._conditions, seed)
        try:
            space = self._space.starting_at_random(seed)
            with Search(space, backend, effort, observe=observe) as search:
                search.run(Start(priors))
                fraction = self._fraction(search.decide().params)
        except (NoWinnerError, _OptimumFoundError) as ending:
            fraction = float(isinstance(ending, _OptimumFoundError))
        curve = accumulate((self._fraction(trial.params) for trial in made), max)
        return SimulatedRun(made, list(curve), fraction)

    def _fraction(self, params: Params) -> float:
        return self._timings.optimum_ms / (self._timings.find(params)[1] or math.inf)


def _prior(other: Timings, timings: Timings) -> Prior:
    if differing := sorted(set(other.parameters) ^ set(timings.parameters)):
        raise InputError(
            f"{other.name} and {timings.name} differ in the parameters {', '.join(differing)}; "
            "start from a recorded space of the same kernel"
        )
    rows = sorted(other.rows, key=lambda row: canonical_json(row[0]))
    return [(params, time_ms) for params, time_ms, _ in rows]
