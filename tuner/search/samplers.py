"""The samplers that `--sampler` can name."""

from collections.abc import Callable, Sequence

import numpy as np
from optuna import samplers

from tuner.definition.space import Space
from tuner.errors import unknown
from tuner.search.base import UniformSampler
from tuner.search.evolution import EvolutionSampler
from tuner.search.model import ModelSampler
from tuner.search.priors import Prior

Factory = Callable[[Space, np.random.Generator, Sequence[Prior]], samplers.BaseSampler]
DEFAULT_SAMPLER = "model"


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


SAMPLERS: dict[str, Factory] = {
    "model": ModelSampler,
    "evolution": EvolutionSampler,
    "random": UniformSampler,
    "tpe": lambda space, rng, priors: samplers.TPESampler(seed=_seed(rng), constant_liar=True),
    "nsga2": lambda space, rng, priors: samplers.NSGAIISampler(population_size=16, seed=_seed(rng)),
}


def sampler_factory(name: str | None) -> Factory:
    chosen = DEFAULT_SAMPLER if name in (None, "default") else str(name).lower()
    if chosen not in SAMPLERS:
        raise unknown("sampler", name, SAMPLERS)
    return SAMPLERS[chosen]
