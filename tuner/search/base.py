"""The base of our Optuna samplers, which choose whole configurations, valid and untried."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.study import Study
from optuna.trial import FrozenTrial
from threadpoolctl import ThreadpoolController

from tuner.definition.space import Point, Space
from tuner.search.encoding import Encoding
from tuner.search.moves import random_untried
from tuner.search.priors import Prior

History = dict[Point, float | None]
"""Every configuration asked for, in order: its time, infinity if it failed, None if pending."""
_thread_pools = cache(ThreadpoolController)


class ExhaustedError(Exception):
    """Every valid configuration has been tried."""


class SpaceSampler(BaseSampler):
    def __init__(
        self, space: Space, rng: np.random.Generator, priors: Sequence[Prior] = ()
    ) -> None:
        self.space, self.rng, self.priors = space, rng, priors
        self.closing = False
        """Set when the search is about to end."""
        self._encoding = Encoding(space)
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
        return history


class UniformSampler(SpaceSampler):
    def propose(self, history: History) -> Point | None:
        return None
