"""The default sampler: expected improvement under a Gaussian process for each algorithm."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from tuner.definition.grid import Rows
from tuner.definition.space import Point, Space
from tuner.search.base import History, SpaceSampler
from tuner.search.gaussian import Matrix, log_expected_improvement
from tuner.search.moves import first_untried
from tuner.search.priors import Prior, row_keys
from tuner.search.surrogate import Surrogate

_LEAST_PER_ALGORITHM = 3
_LEADERS = 3
_SECONDS_NOISE = 0.1


@dataclass(frozen=True)
class ModelSettings:
    """One set for every space; benchmarks/search.py compares others."""

    opening: int = 7
    """Trials before the model is asked."""
    evenness: float = 15.0
    """How strongly the opening trials avoid sizes that are no power of two."""
    floor: float = 0.3
    """This share of the slowest trials count as equal: how slow they are says little."""
    exploration: float = 1.5
    """Multiplies the model's uncertainty, except in a vast space, where that is large anyway."""
    spread: float = 1.0
    """How much a warm opening prefers variety to the speed that the priors predict."""
    thrift: float = 1.0
    """The expected improvement is divided by this power of the trial's expected seconds."""


@dataclass(frozen=True)
class _Tried:
    """One grid's trials. Higher scores are better."""

    rows: Rows
    scores: Matrix
    pending: Rows


class ModelSampler(SpaceSampler):
    def __init__(
        self,
        space: Space,
        rng: np.random.Generator,
        priors: Sequence[Prior] = (),
        settings: ModelSettings | None = None,
    ) -> None:
        super().__init__(space, rng, priors)
        self._settings = settings or ModelSettings()
        self._exhausted: set[int] = set()  # the grids that have no opening move left

    def propose(self, history: History) -> Point | None:
        times = np.array([time_ms for time_ms in history.values() if time_ms is not None])
        settings = self._settings
        is_early = len(history) < settings.opening or np.isfinite(times).sum() < 2
        counts = np.bincount([grid for grid, _ in history], minlength=len(self.space.grids))
        for index in np.argsort(counts, kind="stable").tolist():
            if (is_early or counts[index] < _LEAST_PER_ALGORITHM) and index not in self._exhausted:
                if point := self._opening(index, history):
                    return point
                self._exhausted.add(index)
        if is_early:
            return None
        tried = self._by_grid(history, _scores(times, settings.floor))
        for index, each in tried.items():
            self._surrogates[index].fit(each.rows, each.scores)
        best = max(each.scores.max() for each in tried.values())
        is_vast = any(each.is_vast for each in self._surrogates)
        exploration = 1.0 if is_vast else settings.exploration
        offers = (self._best_of(index, each, best, exploration) for index, each in tried.items())
        return max(filter(None, offers), default=(0.0, None))[1]

    @cached_property
    def _surrogates(self) -> list[Surrogate]:
        return [Surrogate(grid, self.priors, self.rng) for grid in self.space.grids]

    def _opening(self, index: int, history: History) -> Point | None:
        """What the priors suggest; with none, random rows, mostly of even sizes."""
        surrogate = self._surrogates[index]
        own = {row: time_ms for (grid, row), time_ms in history.items() if grid == index}
        tried = np.array([*own], np.int32).reshape(len(own), len(surrogate.grid.sizes))
        covering = surrogate.covering(tried, np.array([*own.values()], float))
        suggested = chain(covering, surrogate.warm_opening(self._settings.spread))
        if point := first_untried(index, suggested, history):
            return point
        rows = surrogate.drawn()
        appeal = self.rng.gumbel(size=len(rows))
        appeal -= self._settings.evenness * surrogate.features.oddness(rows)
        return first_untried(index, rows[np.argsort(-appeal)], history)

    def _candidates(self, index: int, tried: _Tried) -> Rows:
        surrogate = self._surrogates[index]
        leaders = tried.rows[np.argsort(-tried.scores, kind="stable")[:_LEADERS]]
        nearby = (surrogate.around(tuple(row)) for row in leaders.tolist())
        favourites = (each.favourites for each in surrogate.prior_models)
        return np.vstack([surrogate.drawn(), *nearby, *favourites])

    def _best_of(
        self, index: int, tried: _Tried, best: float, exploration: float
    ) -> tuple[float, Point] | None:
        """The untried candidate with the highest expected improvement on `best`, if any."""
        rows = self._candidates(index, tried)
        keys, first = np.unique(row_keys(rows), return_index=True)
        rows = rows[first[~np.isin(keys, row_keys(np.vstack([tried.rows, tried.pending])))]]
        if not len(rows):
            return None
        mean, deviation = self._surrogates[index].predict(rows, tried.pending)
        gain = log_expected_improvement(mean, exploration * deviation, best)
        if self.seconds:
            gain -= self._settings.thrift * self._log_seconds(index, rows)
        return float(gain.max()), (index, tuple(rows[gain.argmax()].tolist()))

    def _log_seconds(self, index: int, rows: Rows) -> Matrix:
        """A ridge regression: builds and runs grow about as powers of the sizes."""
        own = {row: seconds for (grid, row), seconds in self.seconds.items() if grid == index}
        if not own:
            return np.full(len(rows), np.log([*self.seconds.values()]).mean())
        features = self._surrogates[index].features
        known, logs = features.of(np.array([*own], np.int32)), np.log([*own.values()])
        centre = known.mean(axis=0)
        known -= centre
        damping = np.diag(_SECONDS_NOISE / features.weights[features.groups])
        slopes = np.linalg.solve(known.T @ known + damping, known.T @ (logs - logs.mean()))
        expected = logs.mean() + (features.of(rows) - centre) @ slopes
        return np.asarray(np.maximum(expected, logs.min()))

    def _by_grid(self, history: History, scores: Matrix) -> dict[int, _Tried]:
        """Only the grids that have a finished trial."""
        done = [point for point, time_ms in history.items() if time_ms is not None]
        pending = [point for point, time_ms in history.items() if time_ms is None]
        owners = np.array([grid for grid, _ in done])

        def rows(points: list[Point], index: int) -> Rows:
            own = [row for grid, row in points if grid == index]
            return np.array(own, np.int32).reshape(len(own), len(self.space.grids[index].sizes))

        return {
            index: _Tried(rows(done, index), scores[owners == index], rows(pending, index))
            for index in np.unique(owners).tolist()
        }


def _scores(times: Matrix, floor: float) -> Matrix:
    """From the ranks alone, so that any scale will do. Failures rank below the slowest."""
    finite = times[np.isfinite(times)]
    times = np.where(np.isfinite(times), np.minimum(times, np.quantile(finite, 1 - floor)), np.inf)
    ordered = np.sort(times)
    behind = sum(np.searchsorted(ordered, times, side) for side in ("left", "right")) / 2
    odds = np.log(len(times) / behind - 1)
    return np.asarray((odds - odds.mean()) / (odds.std() + 1e-9))
