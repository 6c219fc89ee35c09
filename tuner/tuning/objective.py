"""What a search minimises, and the choice among the finalists where that is not their time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tuner.definition.metrics import (
    ENERGY,
    OBJECTIVES,
    Measured,
    Metrics,
    Ranking,
    evaluate,
    reads_energy,
)
from tuner.definition.parameters import Params
from tuner.definition.space import Space
from tuner.errors import InputError
from tuner.measure.backend import Backend
from tuner.measure.energy import ENERGY_NOISE, Metered, Sensor
from tuner.measure.evaluator import Evaluator
from tuner.measure.race import Finalist, relative_time
from tuner.measure.statistics import estimate, significant
from tuner.runtime.definitions import metrics_of
from tuner.store.records import Record, Trial

_NEAR_ZERO = 1e-150
_LARGEST_LOG = 700.0  # exp overflows a little above it
_MOST_SCORES = 1000


class Objective:
    def __init__(self, space: Space) -> None:
        self._space, self.name = space, space.constraints.objective
        self._metrics = metrics_of(space.kernel, space.shape, space.device)
        self.uses_energy = self.name in ("energy", "edp") or self._reads_energy()
        self.is_timed = self.name is None or self.uses_energy
        """Whether the search ranks by time. Energy takes too long to measure for every trial."""

    def metrics(self, params: Params, measured: Measured) -> Metrics:
        return evaluate(self._metrics, params, self._space.shape, measured)

    def with_metrics(self, trial: Trial) -> Trial:
        """By today's definition."""
        if trial.time_ms is None:
            return trial
        return replace(trial, metrics=self.metrics(trial.params, _measured(trial)))

    def ranking(self, winner: Record, trials: Sequence[Trial]) -> Ranking | None:
        """For a winner by one of the kernel's metrics: its score, and those of its rivals."""
        if self.name not in self._metrics:
            return None
        passed = [trial for trial in trials if trial.time_ms is not None]
        rivals = passed[:: math.ceil(len(passed) / _MOST_SCORES) or 1]
        scored = [(winner.params, _measured(winner)), *((t.params, _measured(t)) for t in rivals)]
        return Ranking.of(self.name, self._metrics[self.name], self._space.shape, scored)

    def loss(self, trial: Trial) -> float | None:
        """Lower is better. A failure has none."""
        if self.is_timed or trial.time_ms is None:
            return trial.time_ms
        return self._loss(trial.metrics, trial.time_ms)

    def cost(self, trial: Trial) -> float | None:
        """The loss for a sampler, which compares by ratios and so needs it above 0."""
        loss = self.loss(trial)
        if self.is_timed or loss is None:
            return loss
        # This keeps the ratios of positive values, and the order of all but the most extreme.
        return math.exp(max(-_LARGEST_LOG, min(_LARGEST_LOG, math.asinh(loss / _NEAR_ZERO))))

    def check_measurable(self, backend: Backend) -> None:
        if self.uses_energy:
            self._sensor(backend)

    def measure(
        self, backend: Backend, evaluator: Evaluator, errors: Mapping[Finalist, float]
    ) -> dict[Finalist, Measured]:
        """`errors` has the finalists of a race, fastest first. Times are on the first's scale."""
        leader = next(iter(errors))
        scale = estimate(leader.samples).median
        times = {each: significant(scale * relative_time(each, leader)) for each in errors}
        energies = [math.nan] * len(times)
        if self.uses_energy:
            timed = [(each.plan, time_ms) for each, time_ms in times.items()]
            energies = evaluator.joules(self._sensor(backend), timed)
        return {
            each: Measured(time_ms, errors[each], significant(energy))
            for (each, time_ms), energy in zip(times.items(), energies, strict=True)
        }

    def ranked(
        self,
        measured: Mapping[Finalist, Measured],
        params: Mapping[Finalist, Params],
        incumbents: Sequence[Finalist | None],
    ) -> list[Finalist]:
        """Best first, without those that have no value. Noise does not unseat an incumbent."""
        finalists, ranks = list(measured), {}
        for each, own in measured.items():
            if each in incumbents and not each.loses_to(finalists):
                own = replace(own, time_ms=measured[finalists[0]].time_ms)
            if each in incumbents:
                own = replace(own, energy_j=own.energy_j / ENERGY_NOISE)
            if (loss := self._loss(self.metrics(params[each], own), own.time_ms)) is not None:
                ranks[each] = loss, own.time_ms, each not in incumbents
        return sorted(ranks, key=ranks.__getitem__)

    def _loss(self, metrics: Metrics, time_ms: float) -> float | None:
        if self.name in OBJECTIVES:
            return metrics[ENERGY] * (time_ms if self.name == "edp" else 1)
        if self.name not in metrics:
            return None
        return -metrics[self.name] if self._metrics[self.name].maximize else metrics[self.name]

    def _reads_energy(self) -> bool:
        if self.name is None:
            return False
        space, rng = self._space, np.random.default_rng(0)
        others = (g.params(tuple(row)) for g in space.grids for row in g.sample(16, rng).tolist())
        metric = self._metrics[self.name]
        return any(reads_energy(metric, each, space.shape) for each in (space.default, *others))

    def _sensor(self, backend: Backend) -> Sensor:
        if self._space.constraints.cache == "cold":
            raise InputError(
                "emptying the caches would hide a run's energy; add --cache warm, or tune for time"
            )
        if not isinstance(backend, Metered):
            raise InputError("a recording holds no energy; tune for time")
        return backend.sensor()


def _measured(stored: Record | Trial) -> Measured:
    energy_j = stored.metrics.get(ENERGY, math.nan)
    return Measured(stored.time_ms or 0.0, stored.error or 0.0, energy_j)
