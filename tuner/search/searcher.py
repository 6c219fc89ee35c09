"""Ask and tell over an in-memory Optuna study, for valid and untried configurations only."""

import math
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import zip_longest

import numpy as np
import optuna
from optuna.trial import TrialState

from tuner.definition.parameters import Params
from tuner.definition.space import Point, Space
from tuner.search.base import SECONDS, Encoding, ExhaustedError
from tuner.search.moves import nearest_untried
from tuner.search.priors import Prior
from tuner.search.samplers import Sampler, sampler_factory

# An algorithm loses its other starts once this many trials are all this far behind the best.
_FAIR_TRIALS = 4
_FAR_BEHIND = 1.7


class Searcher:
    """Proposes the default, then `hints`, then each algorithm's starts in turns, then samples."""

    def __init__(
        self,
        space: Space,
        sampler: Sampler = None,
        seed: int = 0,
        hints: Iterable[Params] = (),
        priors: Sequence[Prior] = (),
    ) -> None:
        self._space, self._encoding = space, Encoding(space)
        self._rng = np.random.default_rng(seed)
        with _quietly():
            self.study = optuna.create_study(
                sampler=sampler_factory(sampler)(space, self._rng, priors)
            )
        first = (space.point(params) for params in (space.default, *hints))
        starts = ([(index, row) for row in grid.starts()] for index, grid in enumerate(space.grids))
        self._hints = deque(point for point in first if point is not None)
        self._starts = deque(point for turn in zip_longest(*starts) for point in turn if point)
        self._times: list[list[float]] = [[] for _ in space.grids]
        self._tried: set[Point] = set()
        self._pending: dict[Point, optuna.Trial] = {}

    def remember(self, params: Params, time_ms: float | None) -> None:
        """Adds a trial from an earlier run; a failed one has no time."""
        point = self._space.point(params)
        if point is not None and point not in self._tried:
            self._tried.add(point)
            self._times[point[0]].append(_objective(time_ms))
            self.study.add_trial(
                optuna.trial.create_trial(
                    params=self._encoding.encode(point),
                    distributions=self._encoding.distributions[point[0]],
                    value=_objective(time_ms),
                )
            )

    @property
    def has_favourites(self) -> bool:
        """Whether the default, a hint or a start may come next."""
        return bool(self._hints or self._starts)

    def ask(self) -> Params | None:
        """None when nothing is left. Several may be pending at once."""
        with _quietly():
            point = self._next_of(self._hints) or self._next_start() or self._sampled()
        return self._asked(point)

    def ask_hint(self) -> Params | None:
        """As `ask`, but ends after the default and the hints."""
        with _quietly():
            return self._asked(self._next_of(self._hints))

    def charge(self, params: Params, seconds: float) -> None:
        """Says how long a pending trial has held the search up."""
        point = self._space.point(params)
        assert point is not None
        self._pending[point].set_user_attr(SECONDS, seconds)

    def tell(self, params: Params, time_ms: float | None) -> None:
        point = self._space.point(params)
        assert point is not None
        self._times[point[0]].append(_objective(time_ms))
        with _quietly():
            self.study.tell(self._pending.pop(point), _objective(time_ms))

    def _asked(self, point: Point | None) -> Params | None:
        if point is None:
            return None
        self._tried.add(point)
        return self._space.params(point)

    def _next_of(self, queued: deque[Point]) -> Point | None:
        while queued:
            if (point := queued.popleft()) not in self._tried:
                return self._force(point)
        return None

    def _next_start(self) -> Point | None:
        bests = [min(times, default=math.inf) for times in self._times]
        self._starts = deque(
            (index, row)
            for index, row in self._starts
            if len(self._times[index]) < _FAIR_TRIALS or bests[index] <= _FAR_BEHIND * min(bests)
        )
        return self._next_of(self._starts)

    def _sampled(self) -> Point | None:
        trial = self.study.ask()
        try:
            point = self._encoding.suggest(trial)
        except ExhaustedError:
            self.study.tell(trial, state=TrialState.FAIL)
            return None
        if point not in self._tried and self._space.grids[point[0]].broken_rule(point[1]) is None:
            self._pending[point] = trial
            return point
        # Optuna's own samplers know no rules, and repeat themselves.
        self.study.tell(trial, state=TrialState.FAIL)
        nearby = nearest_untried(self._space, point, self._tried, self._rng)
        return self._force(nearby) if nearby else None

    def _force(self, point: Point) -> Point:
        self.study.enqueue_trial(self._encoding.encode(point))
        self._pending[point] = self.study.ask(self._encoding.distributions[point[0]])
        return point


def _objective(time_ms: float | None) -> float:
    """A failure is told as the worst of results, so that samplers avoid similar ones."""
    return math.inf if time_ms is None else time_ms


@contextmanager
def _quietly() -> Iterator[None]:
    """Silences Optuna for our study only, not for the caller's."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
