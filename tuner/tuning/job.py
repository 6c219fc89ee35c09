"""What a tuning run is asked to do, and what it reports."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import psutil

from tuner.definition.parameters import Params
from tuner.definition.space import Space
from tuner.errors import InputError, unknown
from tuner.search.samplers import sampler_factory
from tuner.store.records import STATUSES, Key, Record, Trial, variant_of

# The inputs, the float64 reference and the copy that is sent to the worker.
_HOST_BYTES_PER_ELEMENT = 16
Ending = Literal["budget", "trials", "converged", "exhausted"]


@dataclass(frozen=True)
class Effort:
    """The search ends at the first limit that it reaches; `trials` counts stored ones too."""

    seconds: float | None = None
    trials: int | None = None
    sampler: str | None = None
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
class Result:
    record: Record
    trials: list[Trial]
    new_trials: int
    seconds: float
    is_default: bool
    stored: bool
    """False where a stored winner outside the narrowed space was not beaten, and stays."""
    ending: Ending

    @property
    def params(self) -> Params:
        return self.record.params

    @property
    def time_ms(self) -> float:
        return self.record.time_ms


def count_by_status(trials: Sequence[Trial]) -> dict[str, int]:
    counts = Counter(trial.status for trial in trials)
    return {status: counts[status] for status in STATUSES}


def key_of(space: Space, shared: bool = False) -> Key:
    shape, variant = space.shape, variant_of(space.demand, shared=shared)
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
