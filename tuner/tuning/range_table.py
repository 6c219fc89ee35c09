"""The candidates for a range, and each one's time over the best at many of its sizes."""

import statistics
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tuner.definition.parameters import Params
from tuner.definition.plan import Plan
from tuner.definition.space import Space
from tuner.errors import InputError
from tuner.measure.backend import Backend, CandidateError, build_all
from tuner.measure.evaluator import Evaluator
from tuner.tuning.part_judge import params_key, point, written
from tuner.tuning.partition import Sizes, distance

_NEAR = 0.15  # as a distance between sizes
_ROUNDS = 3
# Times over the best one at a size.
_CONTENDER = 1.3
_UNTIMED = 1.5
_UNUSABLE = 100.0


@dataclass
class Candidate:
    params: Params
    origins: list[Sizes]
    """Where it did well or is expected to."""


class RangeTable:
    def __init__(self, space: Space, backend: Backend) -> None:
        self._space, self._backend = space, backend
        self.candidates: dict[str, Candidate] = {}
        self.sizes: list[Sizes] = []
        self._ratios: list[dict[str, float]] = []

    def nominate(self, params: Params, *origins: Sizes) -> None:
        self.candidates.setdefault(params_key(params), Candidate(params, [])).origins += origins

    def nominate_untimed(self, params: Params) -> bool:
        """Adds a candidate after the timing, unless it has had its turn."""
        if (key := params_key(params)) in self._ratios[0]:
            return False
        self.nominate(params)
        for row in self._ratios:
            row[key] = _UNTIMED
        return True

    def build(self) -> None:
        pairs = ((each.params, each.origins[0]) for each in self.candidates.values())
        build_all(self._backend, filter(None, (self._plan(*pair) for pair in pairs)))

    def add_row(self, sizes: Sizes, evaluator: Evaluator) -> None:
        self._ratios.append(self._ratios_at(sizes, evaluator))
        self.sizes.append(sizes)

    def time_again(self, row: int, evaluator: Evaluator) -> None:
        self._ratios[row] = self._ratios_at(self.sizes[row], evaluator)

    def ratios(self) -> NDArray[np.float64]:
        """A row for each size, over the best of the candidates that remain."""
        table = np.array([[row[key] for key in self.candidates] for row in self._ratios])
        return np.divide(table, table.min(axis=1, keepdims=True))

    def best_of(self, keys: Collection[str]) -> float:
        """The mean ratio, if each size got the best of these candidates."""
        bests = (min((row[key] for key in keys), default=_UNUSABLE) for row in self._ratios)
        return statistics.geometric_mean(bests)

    def _ratios_at(self, sizes: Sizes, evaluator: Evaluator) -> dict[str, float]:
        """Each candidate's time over the best. One that is far behind nearby is not timed."""
        self._backend.keep_only([])
        box = self._space.shape.ranges
        known = zip(self.sizes, self._ratios, strict=True)
        nearest = sorted(known, key=lambda each: distance(box, sizes, each[0]))[:3]
        ratios, times = {}, dict[str, tuple[Plan, float]]()
        for key, candidate in self.candidates.items():
            nearby = min((row[key] for _, row in nearest), default=_UNTIMED)
            is_near = any(distance(box, sizes, each) <= _NEAR for each in candidate.origins)
            ratios[key] = max(_UNTIMED, nearby)
            if is_near or nearby <= _CONTENDER:
                ratios[key] = _UNUSABLE
                if plan := self._plan(candidate.params, sizes):
                    with suppress(CandidateError):
                        times[key] = plan, evaluator.rough_ms(plan)
        if not times:
            return ratios
        best = min(time_ms for _, time_ms in times.values())
        close = {
            key: plan for key, (plan, time_ms) in times.items() if time_ms <= _CONTENDER * best
        }
        ratios |= {key: time_ms / best for key, (_, time_ms) in times.items()}
        schedule = [(plan, evaluator.runs_per_sample(best)) for plan in close.values()]
        try:
            samples = evaluator.time(schedule * _ROUNDS) if len(close) > 1 else [1.0]
        except CandidateError:
            return ratios
        medians = [statistics.median(samples[at :: len(close)]) for at in range(len(close))]
        return ratios | {key: ms / min(medians) for key, ms in zip(close, medians, strict=True)}

    def _plan(self, params: Params, sizes: Sizes) -> Plan | None:
        space = self._space
        shape = space.kernel.shape(
            space.shape.values | written(point(sizes)), space.shape.precision
        )
        try:
            plan = space.kernel.plan(params, shape, space.device)
        except InputError:  # no run-time form here, or an old winner that lacks a parameter
            return None
        return None if plan.obstacle(space.device) else plan
