"""A sampler with no model: it mutates the fastest configurations so far."""

import math

from tuner.definition.space import Point
from tuner.search.base import History, SpaceSampler
from tuner.search.moves import first_untried, mutants

_RANDOM_TRIALS = 6
_RANDOM_SHARE = 0.1
_FAVOUR_BEST = 0.3


class EvolutionSampler(SpaceSampler):
    def propose(self, history: History) -> Point | None:
        timed = sorted((ms, p) for p, ms in history.items() if ms is not None and ms < math.inf)
        if not timed or len(history) < _RANDOM_TRIALS or self.rng.random() < _RANDOM_SHARE:
            return None
        for _ in range(4):
            rank = min(self.rng.geometric(_FAVOUR_BEST), len(timed)) - 1
            grid, row = timed[rank][1]
            rows = mutants(self.space.grids[grid], row, 48, self.rng)
            if point := first_untried(grid, rows, history):
                return point
        return None
