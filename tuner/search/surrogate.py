"""The model of one algorithm's grid, and the candidates that are worth asking it about."""

from collections.abc import Iterator, Sequence

import numpy as np

from tuner.definition.grid import MAX_LISTED, Grid, Row, Rows
from tuner.search.gaussian import Features, GaussianProcess, Matrix
from tuner.search.moves import mutants, neighbours
from tuner.search.priors import Prior, prior_models, row_keys
from tuner.selection.covering import cover

_POOL = 20_000  # valid rows that are sampled once
_THIN_POOL = 100  # the same, in a grid too large to list
_DRAWN = 600  # from the pool, for each proposal
_MUTANTS = 400  # around each leading trial
_PRIOR_WEIGHT = 1.0
_PRIOR_TREND = 4.0
_MOST_MODELLED = 200
_FIT_STEPS = 3
_MOST_FLIPS = 3
_MOST_INFORMING = 4  # priors that are inputs of the model; all of them choose the opening
_WORTH_COVERING = 0.01  # as a mean share of the priors' best speeds
_USUAL_MISFIT = 0.1  # the variance of a related search's logarithmic times around this one's


class Surrogate:
    def __init__(self, grid: Grid, priors: Sequence[Prior], rng: np.random.Generator) -> None:
        self.grid, self._rng = grid, rng
        self.features = features = Features(grid)
        self.prior_models = prior_models(grid, features, priors)
        self._informing = self.prior_models[:_MOST_INFORMING]
        count = len(self._informing)
        groups = np.r_[features.groups, len(features.weights) + np.arange(count)]
        weights = np.r_[features.weights, [_PRIOR_WEIGHT] * count]
        trends = np.r_[[0.0] * len(features.groups), [_PRIOR_TREND] * count]
        self._process = GaussianProcess(groups.astype(np.intp), weights, trends)
        self._pool = grid.sample(_POOL if grid.size <= MAX_LISTED else _THIN_POOL, rng)
        self._around: dict[Row, Rows] = {}
        self._learned_at = 0
        self.is_vast = grid.size > MAX_LISTED or len(self._pool) >= _POOL

    def fit(self, rows: Rows, scores: Matrix) -> None:
        count = len(rows)
        if count > _MOST_MODELLED:  # the best half, and the latest of the rest
            ranked = np.argsort(-scores, kind="stable")
            half = _MOST_MODELLED // 2
            kept = np.r_[ranked[:half], np.sort(ranked[half:])[-half:]]
            rows, scores = rows[kept], scores[kept]
        is_due = count > self._learned_at + min(count // 15, 8)
        self._learned_at = count if is_due else self._learned_at
        self._process.fit(self._inputs(rows), scores, _FIT_STEPS if is_due else 0)

    def predict(self, rows: Rows, pending: Rows) -> tuple[Matrix, Matrix]:
        return self._process.predict(self._inputs(rows), self._inputs(pending))

    def covering(self, tried: Rows, times: Matrix) -> Rows:
        """The row that adds most to the tried ones in the earlier searches, if any adds enough.

        A search counts less, the worse it has foretold `times`, which are NaN while pending.
        """
        models = self.prior_models
        rows = np.vstack([tried[:0], *(each.favourites for each in models), self._pool[:_DRAWN]])
        if len(models) < 2 or not len(rows):
            return rows[:0]
        speeds, known = (np.clip([m.of(each) for m in models], 1e-3, 1) for each in (rows, tried))
        weights, timed = np.ones(len(models)), np.isfinite(times)
        if timed.sum() > 1:
            misfits = np.log(known[:, timed] * times[timed]).var(axis=1)
            weights = (_USUAL_MISFIT + misfits) ** (-(timed.sum() - 1) / 2)
        # What has failed here covers nothing.
        reached = known[:, ~np.isinf(times)].max(axis=1, initial=0, keepdims=True)
        gains = (weights / weights.sum())[:, None] * np.maximum(speeds - reached, 0)
        gains[:, np.isin(row_keys(rows), row_keys(tried))] = 0
        [best] = cover(-gains, 1)
        return rows[[best] if gains[:, best].sum() >= _WORTH_COVERING else []]

    def warm_opening(self, spread: float) -> Iterator[Rows]:
        """Each prior's best, the first of those with one switch flipped, then other good regions.

        Sizes carry over between devices better than switches do. Runners-up are skipped: they are
        too like the best to reveal a misleading prior.
        """
        firsts = [each.favourites[0] for each in self._informing if len(each.favourites)]
        if not firsts:
            return
        near = neighbours(self.grid, tuple(firsts[0].tolist()))
        flipped = near[(near != firsts[0])[:, np.array(self.grid.sizes) == 2].any(axis=1)]
        yield from (*firsts, *flipped[:_MOST_FLIPS])
        rows = np.vstack([*(each.favourites for each in self.prior_models), self._pool[:_DRAWN]])
        appeal = np.log(np.maximum(np.mean([each.of(rows) for each in self.prior_models], 0), 1e-3))
        distance = np.min([(rows != row).mean(axis=1) for row in firsts], axis=0)
        while distance.any():
            yield (row := rows[np.where(distance, appeal + spread * distance, -np.inf).argmax()])
            distance = np.minimum(distance, (rows != row).mean(axis=1))

    def drawn(self) -> Rows:
        """Valid rows at random."""
        if len(self._pool) <= _DRAWN:
            return self._pool
        return self._pool[self._rng.integers(0, len(self._pool), _DRAWN)]

    def around(self, row: Row) -> Rows:
        """Valid rows a few changes away."""
        if row not in self._around:
            close = self._pool[(self._pool != np.array(row)).sum(axis=1) <= 2]
            parts = [neighbours(self.grid, row), self._rng.permutation(close)[:_MUTANTS]]
            if self.is_vast or len(close) < _MUTANTS // 8:  # the pool is too thin here
                parts.append(mutants(self.grid, row, 2 * _MUTANTS, self._rng))
            self._around[row] = np.vstack(parts)
        return self._around[row]

    def _inputs(self, rows: Rows) -> Matrix:
        return np.column_stack([self.features.of(rows), *(o.of(rows) for o in self._informing)])
