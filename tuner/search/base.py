"""A space as Optuna sees it, and the base of our samplers, which choose whole configurations."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.samplers import BaseSampler
from optuna.study import Study
from optuna.trial import FrozenTrial, Trial
from threadpoolctl import ThreadpoolController

from tuner.definition.parameters import ALGORITHM
from tuner.definition.space import Point, Space
from tuner.search.moves import random_untried
from tuner.search.priors import Prior

History = dict[Point, float | None]
"""Every configuration asked for, in order: its time, infinity if it failed, None if pending."""
SECONDS = "seconds"
"""A trial's attribute: how long it held the search up."""
_thread_pools = cache(ThreadpoolController)


class Encoding:
    def __init__(self, space: Space) -> None:
        self._algorithms = [grid.algorithm.name for grid in space.grids]
        self._sizes = [
            {f"{grid.algorithm.name}.{n}": s for n, s in zip(grid.names, grid.sizes, strict=True)}
            for grid in space.grids
        ]
        self.distributions: list[dict[str, BaseDistribution]] = [
            {ALGORITHM: CategoricalDistribution(self._algorithms)}
            | {name: IntDistribution(0, size - 1) for name, size in sizes.items()}
            for sizes in self._sizes
        ]

    def encode(self, point: Point) -> dict[str, Any]:
        grid, row = point
        return {ALGORITHM: self._algorithms[grid], **dict(zip(self._sizes[grid], row, strict=True))}

    def decode(self, params: Mapping[str, Any]) -> Point:
        grid = self._algorithms.index(params[ALGORITHM])
        return grid, tuple(params[name] for name in self._sizes[grid])

    def suggest(self, trial: Trial) -> Point:
        grid = self._algorithms.index(trial.suggest_categorical(ALGORITHM, self._algorithms))
        sizes = self._sizes[grid].items()
        return grid, tuple(trial.suggest_int(name, 0, size - 1) for name, size in sizes)


class ExhaustedError(Exception):
    """Every valid configuration has been tried."""


class SpaceSampler(BaseSampler):
    def __init__(
        self, space: Space, rng: np.random.Generator, priors: Sequence[Prior] = ()
    ) -> None:
        self.space, self.rng, self.priors = space, rng, priors
        self._encoding = Encoding(space)
        self.seconds: dict[Point, float] = {}
        self._points: dict[int, Point] = {}
        self._proposal: tuple[int, dict[str, Any]] = (-1, {})

    @abstractmethod
    def propose(self, history: History) -> Point | None:
        """A valid point that is not in `history`, or None to have one drawn at random."""

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        return {}  # which parameters exist depends on the algorithm that is chosen

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        return {}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        if self._proposal[0] != trial.number:
            history = self._history(study, trial.number)
            # The matrices are small, and BLAS's spinning threads would disturb builds and timings.
            with _thread_pools().limit(limits=1, user_api="blas"):
                point = self.propose(history) or random_untried(self.space, history, self.rng)
            if point is None:
                raise ExhaustedError
            self._proposal = trial.number, self._encoding.encode(point)
        return self._proposal[1][param_name]

    def _history(self, study: Study, current: int) -> History:
        history: History = {}
        for trial in study.get_trials(deepcopy=False):
            if trial.number != current and trial.state.name in ("RUNNING", "COMPLETE"):
                if trial.number not in self._points:
                    self._points[trial.number] = self._encoding.decode(trial.params)
                history[self._points[trial.number]] = trial.value
                if seconds := trial.user_attrs.get(SECONDS):
                    self.seconds[self._points[trial.number]] = seconds
        return history


class UniformSampler(SpaceSampler):
    def propose(self, history: History) -> Point | None:
        return None
