"""What earlier searches, on other shapes, devices or drivers, say about a grid."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tuner.definition.grid import Grid, Rows
from tuner.definition.parameters import Params
from tuner.search.gaussian import Features, GaussianProcess, Matrix

Prior = Sequence[tuple[Params, float | None]]
"""One earlier search: configurations and their times, None for a failure."""
MOST_PRIORS = 16
_FAVOURITES = 64
# A prior's model is fitted to its fastest trials, and to a sample of the others.
_MODELLED_BEST = 60
_MODELLED_OTHERS = 40


class PriorModel:
    """One prior's speed for any row, as a share of its best: recorded, or else modelled."""

    def __init__(self, grid: Grid, features: Features, rows: Rows, speeds: Matrix) -> None:
        self._features = features
        keys = row_keys(rows)
        order = np.lexsort((-speeds, keys))
        self._keys, self._speeds = keys[order], speeds[order]
        ranked = np.argsort(-speeds, kind="stable")
        self.favourites = grid.valid(rows[ranked[:_FAVOURITES]])
        others = ranked[_MODELLED_BEST:]
        chosen = np.r_[ranked[:_MODELLED_BEST], others[:: 1 + len(others) // _MODELLED_OTHERS]]
        self._process = GaussianProcess(features.groups, features.weights)
        self._process.fit(features.of(rows[chosen]), speeds[chosen])

    def of(self, rows: Rows) -> Matrix:
        keys = row_keys(rows)
        places = np.minimum(np.searchsorted(self._keys, keys), len(self._keys) - 1)
        speeds, unknown = self._speeds[places], self._keys[places] != keys
        if unknown.any():
            speeds[unknown] = self._process.mean(self._features.of(rows[unknown]))
            # Cached, since the same candidates come back trial after trial.
            all_keys = np.r_[self._keys, keys[unknown]]
            order = np.argsort(all_keys, kind="stable")
            self._keys, self._speeds = all_keys[order], np.r_[self._speeds, speeds[unknown]][order]
        return speeds


def prior_models(grid: Grid, features: Features, priors: Sequence[Prior]) -> list[PriorModel]:
    """One for each prior that timed something of this grid's algorithm."""
    found = []
    for prior in priors[:MOST_PRIORS]:
        own = [each for each in prior if grid.algorithm.owns(each[0])]
        times = np.array([time_ms or np.inf for _, time_ms in own])
        if np.isfinite(times).any():
            rows = [grid.row(params) or grid.closest_row(params) for params, _ in own]
            found.append(PriorModel(grid, features, np.array(rows, np.int32), times.min() / times))
    return found


def row_keys(rows: Rows) -> NDArray[np.uint64]:
    """A hash for each row, so that sets of rows are compared in bulk."""
    return np.asarray(rows.astype(np.uint64) @ _MIXERS[: rows.shape[1]])


_MIXERS = np.random.default_rng(0).integers(1, 2**64, 1024, np.uint64)
