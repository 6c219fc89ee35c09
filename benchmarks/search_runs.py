"""Runs each searcher on each recorded space, and keeps the curves so that a run can resume."""

import json
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmarks.search_peers import STRATEGIES, KernelTuner
from tuner.files import write_atomically
from tuner.formats.spaces import read_space
from tuner.measure.recorded import Recording
from tuner.search.priors import Prior
from tuner.tuning.simulation import Simulation

Curve = list[float]
COLD, WARM, MISLED = "model", "warm", "misled"


class Contest:
    """One space. Its siblings are the files KERNEL__DEVICE.csv of the same kernel."""

    def __init__(self, path: Path, cache: Path) -> None:
        self.name, self._path, self._cache = path.stem, path, cache
        kernel = path.stem.partition("__")[0]
        self.siblings = sorted(set(path.parent.glob(f"{kernel}__*.csv")) - {path})

    def run(self, searcher: str, trials: int, seeds: int) -> None:
        if searcher in (WARM, MISLED) and not self.siblings:
            return
        curves = self.curves(searcher, trials)
        for seed in range(len(curves), seeds):
            curves.append(self._curve(searcher, trials, seed))
            write_atomically(self._file(searcher, trials), json.dumps(curves))

    def curves(self, searcher: str, trials: int) -> list[Curve]:
        """Those made so far, by seed."""
        file = self._file(searcher, trials)
        return list(json.loads(file.read_text())) if file.exists() else []

    def _file(self, searcher: str, trials: int) -> Path:
        return self._cache / searcher / f"{self.name}-{trials}.json"

    def _curve(self, searcher: str, trials: int, seed: int) -> Curve:
        if searcher in STRATEGIES:
            return self._kernel_tuner.curve(searcher, trials, seed)
        priors: list[Prior] = []
        if searcher in (WARM, MISLED):
            rng = np.random.default_rng(seed)
            priors = [p if searcher == WARM else _shuffled(p, rng) for p in self._priors]
            searcher = COLD
        return self._simulation.curve(self._simulation.run(trials, seed, searcher, priors))

    @cached_property
    def _recording(self) -> Recording:
        return read_space(self._path)

    @cached_property
    def _simulation(self) -> Simulation:
        return Simulation(self._recording)

    @cached_property
    def _priors(self) -> list[Prior]:
        return self._simulation.priors([read_space(path) for path in self.siblings])

    @cached_property
    def _kernel_tuner(self) -> KernelTuner:
        self._cache.mkdir(parents=True, exist_ok=True)
        return KernelTuner(self._recording, self._cache / f"{self.name}.json")


def _shuffled(prior: Prior, rng: np.random.Generator) -> Prior:
    order = rng.permutation(len(prior)).tolist()
    return [(params, prior[other][1]) for (params, _), other in zip(prior, order, strict=True)]
