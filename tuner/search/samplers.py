"""The samplers that `--sampler` can name."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from optuna import samplers

from tuner.definition.space import Point, Space
from tuner.errors import unknown
from tuner.search.base import History, SpaceSampler, UniformSampler
from tuner.search.model import ModelSampler
from tuner.search.moves import first_untried, mutants
from tuner.search.priors import Prior

_RANDOM_TRIALS = 6
_RANDOM_SHARE = 0.1
_FAVOUR_BEST = 0.3

Factory = Callable[[Space, np.random.Generator, Sequence[Prior]], samplers.BaseSampler]
Sampler = str | samplers.BaseSampler | None
DEFAULT_SAMPLER = "model"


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


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


SAMPLERS: dict[str, Factory] = {
    "model": ModelSampler,
    "evolution": EvolutionSampler,
    "random": UniformSampler,
    "tpe": lambda space, rng, priors: samplers.TPESampler(seed=_seed(rng), constant_liar=True),
    "nsga2": lambda space, rng, priors: samplers.NSGAIISampler(population_size=16, seed=_seed(rng)),
}


def sampler_factory(name: Sampler) -> Factory:
    if isinstance(name, samplers.BaseSampler):
        return lambda space, rng, priors: name
    chosen = DEFAULT_SAMPLER if name in (None, "default") else str(name).lower()
    if chosen not in SAMPLERS:
        raise unknown("sampler", name, SAMPLERS)
    return SAMPLERS[chosen]
