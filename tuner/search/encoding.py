"""A space as Optuna sees it: a choice of algorithm, then an index for each of its parameters."""

from collections.abc import Mapping
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import Trial

from tuner.definition.parameters import ALGORITHM
from tuner.definition.space import Point, Space


class Encoding:
    def __init__(self, space: Space) -> None:
        self._algorithms = [grid.algorithm.name for grid in space.grids]
        self._sizes = [
            {f"{grid.algorithm.name}.{n}": s for n, s in zip(grid.names, grid.sizes, strict=True)}
            for grid in space.grids
        ]
        self.distributions: list[dict[str, BaseDistribution]] = [
            {ALGORITHM: CategoricalDistribution(self._algorithms)}
            | {name: IntDistribution(0, size - 1) for name, size in sizes.items()}
            for sizes in self._sizes
        ]

    def encode(self, point: Point) -> dict[str, Any]:
        grid, row = point
        return {ALGORITHM: self._algorithms[grid], **dict(zip(self._sizes[grid], row, strict=True))}

    def decode(self, params: Mapping[str, Any]) -> Point:
        grid = self._algorithms.index(params[ALGORITHM])
        return grid, tuple(params[name] for name in self._sizes[grid])

    def suggest(self, trial: Trial) -> Point:
        grid = self._algorithms.index(trial.suggest_categorical(ALGORITHM, self._algorithms))
        sizes = self._sizes[grid].items()
        return grid, tuple(trial.suggest_int(name, 0, size - 1) for name, size in sizes)
