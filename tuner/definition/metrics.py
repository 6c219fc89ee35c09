"""Figures that users derive from a measurement, any of which can be the objective."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, cast

from tuner.definition.parameters import Config, Params
from tuner.definition.shape import Shape
from tuner.errors import InputError
from tuner.text import format_pairs

ENERGY = "energy_j"
OBJECTIVES = ("time", "energy", "edp")
"""Those that every kernel has. `edp` is energy times time."""
Metrics = dict[str, float]
_LONGEST_NAME = 64


@dataclass(frozen=True)
class Measured:
    """What is known of one run of a correct configuration."""

    time_ms: float
    error: float
    energy_j: float = math.nan
    """NaN unless the objective needs it, and then it is measured for the finalists only."""


Formula = Callable[[Config, Shape, Measured], float]


@dataclass(frozen=True)
class Metric:
    """`function` takes a configuration, the shape and a `Measured`, and returns a number.

    As an objective it is minimised, unless `maximize` is set.
    """

    function: Formula
    maximize: bool = False


@dataclass(frozen=True)
class Score:
    """What a metric gave for one trial. None stands for no finite number."""

    params: Params
    time_ms: float
    error: float
    energy_j: float | None
    value: float | None


@dataclass(frozen=True)
class Ranking:
    """The scores that a winner was chosen by. A metric that no longer gives them was edited."""

    maximize: bool
    scores: Sequence[Score]

    @classmethod
    def of(
        cls, name: str, metric: Metric, shape: Shape, trials: Iterable[tuple[Params, Measured]]
    ) -> "Ranking":
        scores = []
        for given, measured in trials:
            params = json.loads(json.dumps(given, default=lambda number: number.item()))
            values = evaluate({name: metric}, params, shape, measured)
            scores.append(
                Score(
                    params, measured.time_ms, measured.error, values.get(ENERGY), values.get(name)
                )
            )
        return cls(metric.maximize, scores)

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Ranking":
        return cls(document["maximize"], [Score(**each) for each in document["scores"]])

    def fits(self, name: str, metric: Metric, shape: Shape) -> bool:
        for score in self.scores:
            energy_j = math.nan if score.energy_j is None else score.energy_j
            measured = Measured(score.time_ms, score.error, energy_j)
            value = evaluate({name: metric}, score.params, shape, measured).get(name)
            if value is None or score.value is None:
                if value != score.value:
                    return False
            elif not math.isclose(value, score.value):  # libraries round differently
                return False
        return metric.maximize == self.maximize


def as_metrics(given: Mapping[str, Metric | Formula]) -> dict[str, Metric]:
    if not isinstance(given, Mapping):
        raise InputError('metrics is no dictionary; write {"name": lambda p, s, m: m.time_ms}')
    metrics = {}
    for name, each in given.items():
        check_name(name)
        if name.lower() in (*OBJECTIVES, ENERGY):
            raise InputError(f"the tuner measures {name} itself; give the metric another name")
        metrics[name] = each if isinstance(each, Metric) else Metric(each)
        if not callable(metrics[name].function):
            raise InputError(f"the metric {name} is no function; write lambda p, s, m: m.time_ms")
    return metrics


def check_name(name: object) -> None:
    text = name if isinstance(name, str) else ""
    is_plain = text.isprintable() and "," not in text and text == text.strip()
    if not (is_plain and 0 < len(text) <= _LONGEST_NAME):
        raise InputError(
            f"{name!r:.80} cannot name a metric; use up to {_LONGEST_NAME} characters, no comma, "
            "and no space at either end"
        )


def evaluate(
    metrics: Mapping[str, Metric | Formula], params: Params, shape: Shape, measured: Measured
) -> Metrics:
    """With the energy, if it was measured. A metric that has no finite value is left out."""
    values = {ENERGY: measured.energy_j}
    for name, metric in as_metrics(metrics).items():
        try:
            values[name] = float(metric.function(Config(params), shape, measured))
        except (ArithmeticError, ValueError):  # as from 1 / 0, log(0) or round(nan)
            continue
        except Exception as error:
            raise InputError(
                f"the metric {name} fails with {type(error).__name__}: {error} (at "
                f"{format_pairs(params, ' ')}); make it a function of (p, s, m) that returns a "
                "number"
            ) from error
    return {name: value for name, value in values.items() if math.isfinite(value)}


def reads_energy(metric: Metric, params: Params, shape: Shape) -> bool:
    """Tries several times, since a metric may read the energy only below some deadline."""
    for time_ms in (1e-4, 1e-2, 1.0, 1e2, 1e4):
        try:
            without = cast(Measured, SimpleNamespace(time_ms=time_ms, error=1e-9))
            metric.function(Config(params), shape, without)
        except Exception as error:  # `evaluate` reports the others
            if isinstance(error, AttributeError) and error.name == ENERGY:
                return True
    return False
