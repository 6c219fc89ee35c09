"""How much a search may spend, how far it has come, and what it reports."""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import psutil

from tuner.definition.parameters import Params
from tuner.definition.space import Space
from tuner.errors import InputError, unknown
from tuner.search.samplers import Sampler, sampler_factory
from tuner.store.records import STATUSES, Key, Record, Trial, Variant

# The inputs, the float64 reference and the copy that is sent to the worker.
_HOST_BYTES_PER_ELEMENT = 16
BUSY = (
    "the machine was too busy to rank candidates, so a faster one may have been missed; tune again "
    "when it is quiet"
)

Ending = Literal["budget", "trials", "converged", "exhausted"]

_RACE_SHARE, _RACE_SECONDS = 0.1, 2.0
_LEAST_SEARCH_SHARE = 0.25
_MOST_RESERVED_SHARE = 0.2
_GAIN = 1.01


@dataclass(frozen=True)
class Effort:
    """The search ends at the first limit that it reaches; `trials` counts stored ones too."""

    seconds: float | None = None
    trials: int | None = None
    sampler: Sampler = None
    seed: int = 0
    search: bool = True
    """False tries only the default, the stored winner and the best stale trials."""
    patience: int | None = None
    """Stops after this many trials that gain under 1%."""
    warm: bool = True
    """Whether to start from what other shapes, devices and drivers found."""

    def __post_init__(self) -> None:
        if self.seconds is not None and not 0 < self.seconds < math.inf:
            raise InputError(f"a budget of {self.seconds:g} s allows nothing; give one above 0")
        if self.trials is not None and self.trials < 1:
            raise InputError(f"{self.trials} trials allow nothing; give 1 or more")
        if self.seed < 0:
            raise InputError(f"the seed {self.seed} is negative; give 0 or more")
        sampler_factory(self.sampler)


PRESETS = {
    "quick": Effort(trials=40, patience=15),
    "normal": Effort(trials=300, patience=80),
    "exhaustive": Effort(patience=2000),
}
_BUDGET_PATIENCE = 150


def choose_effort(
    preset: str | None, seconds: float | None, trials: int | None, usual_seconds: float
) -> Effort:
    """A count of trials that the user gave is kept to; anything else may stop early."""
    if preset is None:
        seconds = usual_seconds if seconds is None and trials is None else seconds
        return Effort(seconds, trials, patience=_BUDGET_PATIENCE if trials is None else None)
    if preset.lower() not in PRESETS:
        raise unknown("effort", preset, PRESETS)
    chosen = PRESETS[preset.lower()]
    return replace(chosen, seconds=seconds, trials=chosen.trials if trials is None else trials)


@dataclass(frozen=True)
class Progress:
    stage: str
    fraction: float
    trials: Sequence[Trial]


Observer = Callable[[Progress], None]


@dataclass(frozen=True)
class ShapeLoss:
    """What one shape gives up for a shared configuration, against the best known for it alone."""

    shape: dict[str, int | str]
    weight: float
    time_ms: float
    best_time_ms: float
    best_params: Params


@dataclass(frozen=True)
class Result:
    """How the tuning of one shape ended, or that of one configuration for several shapes."""

    record: Record
    """The verified winner."""
    trials: list[Trial]
    """All that count, those of earlier runs included."""
    new_trials: int
    seconds: float
    is_default: bool
    stored: bool
    """False where a stored winner outside the narrowed space was not beaten, and stays."""
    ending: Ending
    busy: bool = False
    """True where other work on the machine disturbed the timings too much to rank by them."""
    losses: Sequence[ShapeLoss] = ()
    """One for each shape of a shared configuration."""

    @property
    def params(self) -> Params:
        return self.record.params

    @property
    def time_ms(self) -> float:
        return self.record.time_ms

    @property
    def fastest(self) -> Trial | None:
        """With another objective than time, the fastest trial that has the winner's metrics."""
        if not self.record.key.variant.objective:
            return None
        own = self.record.metrics.keys()
        rivals = (t for t in self.trials if t.time_ms and own <= t.metrics.keys())
        fastest = min(rivals, key=lambda trial: trial.time_ms or 0, default=None)
        if fastest and fastest.plan_hash == self.record.plan_hash:  # which has been timed again
            return replace(fastest, time_ms=self.record.time_ms, metrics=self.record.metrics)
        return fastest


def count_by_status(trials: Sequence[Trial]) -> dict[str, int]:
    counts = Counter(trial.status for trial in trials)
    return {status: counts[status] for status in STATUSES}


def key_of(space: Space, shared: bool = False) -> Key:
    shape = space.shape
    variant = Variant.of(space.constraints, "shared" if shared else "range" if shape.ranges else "")
    return Key(space.kernel.name, shape.precision, shape.canonical, space.device, variant)


def check_feasible(space: Space) -> None:
    """Refuses what cannot be tuned before any process starts or any file is touched."""
    space.kernel.check_fits(space.shape, space.device)
    elements = sum(array.count for array in space.kernel.arrays(space.shape).values())
    needed, present = elements * _HOST_BYTES_PER_ELEMENT, psutil.virtual_memory().total
    if needed > present:
        raise InputError(
            f"checking results of this shape takes about {needed >> 30} GB of memory, and this "
            f"machine has {present >> 30} GB; use a smaller shape"
        )
    space.plan(space.default)


class Budget:
    def __init__(self, effort: Effort) -> None:
        self._effort, self._started = effort, time.monotonic()
        self.race_seconds = min(_RACE_SECONDS, _RACE_SHARE * (effort.seconds or math.inf))
        self.deadline = effort.seconds and self._started + effort.seconds - self.race_seconds
        self._trials = self._idle = 0
        self._lowest = math.inf

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def count(self, costs: Iterable[float | None]) -> None:
        for cost in costs:
            self._trials, self._idle = self._trials + 1, self._idle + 1
            if cost is not None and cost * _GAIN < self._lowest:
                self._lowest, self._idle = cost, 0

    def reserve(self, seconds: float) -> None:
        """Ends the search that much sooner, for work that follows it."""
        if self.deadline and self._effort.seconds:
            self.deadline -= min(seconds, _MOST_RESERVED_SHARE * self._effort.seconds)

    def leave_time_to_search(self) -> None:
        """Starting workers and computing a large reference must not use a whole budget up."""
        if self.deadline and self._effort.seconds:
            least = time.monotonic() + _LEAST_SEARCH_SHARE * self._effort.seconds
            self.deadline = max(self.deadline, least)

    def fraction(self) -> float:
        return min(1.0, max(self._shares().values()))

    def room(self) -> float:
        return (self._effort.trials or math.inf) - self._trials

    def ending(self) -> Ending | None:
        """However small the budget, a run ends with something measured."""
        reached = (name for name, share in self._shares().items() if share >= 1)
        return next(reached, None) if self._trials else None

    def _shares(self) -> dict[Ending, float]:
        effort = self._effort
        return {
            "trials": self._trials / (effort.trials or math.inf),
            "converged": self._idle / (effort.patience or math.inf),
            "budget": self.seconds / ((self.deadline or math.inf) - self._started),
        }
