"""The default sampler: expected improvement under a Gaussian process for each algorithm."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tuner.definition.grid import Rows
from tuner.definition.space import Point, Space
from tuner.search.base import History, SpaceSampler
from tuner.search.features import Matrix
from tuner.search.gaussian import log_expected_gain
from tuner.search.moves import first_untried, neighbours
from tuner.search.priors import Prior, row_keys
from tuner.search.surrogate import Surrogate

_LEAST_PER_ALGORITHM = 3
_RARER_WHEN_VAST = 4
"""In a vast space, refining one basin already takes most of any budget."""
_ODDNESS_AT_FIRST, _ODDNESS_LATER, _ODDNESS_FADES_AFTER = 15.0, 6.0, 20


@dataclass(frozen=True)
class Settings:
    """One set for every space; benchmarks/search_settings.py compares others."""

    opening: int = 14
    """Trials before the model is asked."""
    warm_opening: int = 7
    """The same, where they are the priors' favourites."""
    warm_focus: int = 25
    """Trials that stay near the leader, where priors have chosen the region."""
    floor: float = 0.3
    """This share of the slowest trials count as equal: how slow they are says little."""
    far_every: int = 2
    """Every so many trials improve on the best that is far from the leader, not on the leader."""
    far_share: float = 0.6
    """The share of parameters that must differ, for two configurations to be far apart."""
    daring: float = 1.5
    """Multiplies the model's uncertainty, except in the warm focus and in a vast space."""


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
        settings: Settings | None = None,
    ) -> None:
        super().__init__(space, rng, priors)
        self._settings = settings or Settings()
        self._barren: set[int] = set()
        self._daring = 1.0

    def propose(self, history: History) -> Point | None:
        times = np.array([time_ms for time_ms in history.values() if time_ms is not None])
        settings, is_warm = self._settings, any(each.opinions for each in self._surrogates)
        opening = settings.warm_opening if is_warm else settings.opening
        is_early = len(history) < opening or np.isfinite(times).sum() < 2
        counts = np.bincount([grid for grid, _ in history], minlength=len(self.space.grids))
        for index in np.argsort(counts, kind="stable").tolist():
            if (is_early or counts[index] < _LEAST_PER_ALGORITHM) and index not in self._barren:
                if point := self._opening(index, history):
                    return point
                self._barren.add(index)
        if is_early:
            return None
        tried = self._by_grid(history, _scores(times, settings.floor))
        for index, each in tried.items():
            self._surrogates[index].fit(each.rows, each.scores)
        is_vast = any(each.is_vast for each in self._surrogates)
        is_focused = is_warm and len(history) < settings.warm_focus
        self._daring = 1.0 if is_vast or is_focused else settings.daring
        if self.closing and (point := self._descend(tried)):
            return point
        if len(history) % (settings.far_every * (_RARER_WHEN_VAST if is_vast else 1)):
            return self._near(tried)
        if is_focused:
            # Sizes carry over between devices better than switches do.
            return self._descend(tried, switches_only=True) or self._near(tried)
        return self._far(tried) or self._near(tried)

    @cached_property
    def _surrogates(self) -> list[Surrogate]:
        return [Surrogate(grid, self.priors, self.rng) for grid in self.space.grids]

    def _opening(self, index: int, history: History) -> Point | None:
        """The priors' favourites in turn; with none, random rows, mostly of even sizes."""
        surrogate = self._surrogates[index]
        if opinions := surrogate.opinions:
            favourites = opinions[len(history) % len(opinions)].favourites
            if point := first_untried(index, favourites, history):
                return point
        rows = surrogate.drawn()
        appeal = self.rng.gumbel(size=len(rows))
        appeal -= _ODDNESS_AT_FIRST * surrogate.features.oddness(rows)
        return first_untried(index, rows[np.argsort(-appeal)], history)

    def _near(self, tried: dict[int, _Tried]) -> Point | None:
        best = max(each.scores.max() for each in tried.values())
        offers = []
        for index, each in tried.items():
            rows = self._candidates(index, each.rows[np.argsort(-each.scores, kind="stable")[:3]])
            offers += self._best_of(index, rows, each, best)
        return max(offers)[1] if offers else None

    def _far(self, tried: dict[int, _Tried]) -> Point | None:
        """Works on a second basin, which the leader's would otherwise starve of trials."""
        home, leader = _leader(tried)
        least = self._settings.far_share * self._surrogates[home].free

        def is_far(index: int, rows: Rows) -> NDArray[np.bool_]:
            return (
                (rows != leader).sum(axis=1) >= least if index == home else np.ones(len(rows), bool)
            )

        far = {index: is_far(index, each.rows) for index, each in tried.items()}
        best = max(each.scores[far[i]].max(initial=-np.inf) for i, each in tried.items())
        offers = []
        for index, each in tried.items():
            if far[index].any():
                seeds = each.rows[far[index]][np.argsort(-each.scores[far[index]])[:2]]
                rows = self._candidates(index, seeds)
                offers += self._best_of(index, rows[is_far(index, rows)], each, best)
        return max(offers)[1] if offers else None

    def _descend(self, tried: dict[int, _Tried], switches_only: bool = False) -> Point | None:
        """The leader's neighbours, likeliest first."""
        index, leader = _leader(tried)
        grid = self.space.grids[index]
        rows = neighbours(grid, tuple(leader.tolist()))
        if switches_only:
            rows = rows[(rows != leader)[:, np.array(grid.sizes) == 2].any(axis=1)]
        offers = self._best_of(index, rows, tried[index], tried[index].scores.max())
        return offers[0][1] if offers else None

    def _candidates(self, index: int, seeds: Rows) -> Rows:
        surrogate = self._surrogates[index]
        nearby = (surrogate.around(tuple(seed)) for seed in seeds.tolist())
        return np.vstack([surrogate.drawn(), *nearby, *(o.favourites for o in surrogate.opinions)])

    def _best_of(
        self, index: int, rows: Rows, tried: _Tried, best: float
    ) -> list[tuple[float, Point]]:
        """The untried row with the highest expected gain on `best`, if there is one."""
        keys, first = np.unique(row_keys(rows), return_index=True)
        rows = rows[first[~np.isin(keys, row_keys(np.vstack([tried.rows, tried.pending])))]]
        if not len(rows):
            return []
        surrogate = self._surrogates[index]
        mean, deviation = surrogate.predict(rows, tried.pending)
        gain = log_expected_gain(mean, self._daring * deviation, best)
        dislike = _ODDNESS_LATER * min(1, _ODDNESS_FADES_AFTER / len(tried.rows))
        gain -= dislike * surrogate.features.oddness(rows)
        return [(float(gain.max()), (index, tuple(rows[gain.argmax()].tolist())))]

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
    """Standardised log speed. A failure scores as the slowest do, so its like are avoided."""
    speeds = -np.log(times)
    finite = speeds[np.isfinite(speeds)]
    speeds = np.maximum(speeds, np.quantile(finite, floor) - 1e-3 * np.isinf(speeds))
    return np.asarray((speeds - speeds.mean()) / (speeds.std() + 1e-9))


def _leader(tried: dict[int, _Tried]) -> tuple[int, Rows]:
    index = max(tried, key=lambda each: tried[each].scores.max())
    return index, tried[index].rows[tried[index].scores.argmax()]
