"""How much a search may spend, how far it has come, and what it reports."""

import math
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import psutil

from tuner.definition.parameters import Params
from tuner.definition.space import Space
from tuner.errors import InputError, unknown
from tuner.measure.evaluator import seconds_to_repeat
from tuner.search.priors import Prior
from tuner.search.samplers import Sampler, sampler_factory
from tuner.store.records import STATUSES, Key, Record, Trial, Variant
from tuner.tuning.edits import Edit

# The inputs, the float64 reference and the copy that is sent to the worker.
_HOST_BYTES_PER_ELEMENT = 16
BUSY = (
    "the machine was too busy to rank candidates, so a faster one may have been missed; tune again "
    "when it is quiet"
)

Ending = Literal["budget", "trials", "converged", "exhausted"]

_RACE_SHARE = 0.1
_RACE_SECONDS = 2.0
_LEAST_SEARCH_SHARE = 0.25
_MOST_SHARE_FOR_CHECK = 0.2
_MOST_SHARE_FOR_BUILDS = 0.4
_GAIN = 1.01
# A build straggles once it has taken both this share of the budget and this many usual builds.
_STRAGGLER_SHARE = 0.15
_STRAGGLER_BUILDS = 5
_GUESSED_BUILD_SECONDS = 2.0
_LONG_RUN_SECONDS = 0.5
_RUNS_IN_A_TRIAL = 4
_USEFUL_TRIALS = 40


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
    least_trials: int = 1
    most_seconds: float = 0.0
    """Until it has `least_trials`, the search may go on for this long instead of `seconds`."""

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
    preset: str | None, seconds: float | None, trials: int | None, usual_seconds: float | None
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
    are_comparable: bool = True
    """False for trials of several problems, among which there is no best."""
    notice: str = ""
    """For the user to read now."""


Observer = Callable[[Progress], None]


def unobserved(progress: Progress) -> None:
    """The observer of a run that shows nothing."""


class Start(NamedTuple):
    """What a search knows beforehand."""

    priors: Sequence[Prior] = ()
    """They inform the sampler."""
    hints: Sequence[Params] = ()
    """They are tried right after the default."""


COLD_START = Start()


@dataclass(frozen=True)
class ShapeLoss:
    """What one shape gives up for a shared configuration, against the best known for it alone."""

    shape: dict[str, int | str]
    weight: float
    time_ms: float
    best_time_ms: float
    best_params: Params


@dataclass(frozen=True)
class Comparison:
    """One call of a routine in the stock library, and with all the winners applied together."""

    routine: str
    shape: dict[str, int | str]
    stock_time_ms: float
    speed_up: float
    speed_up_ci: tuple[float, float]


@dataclass(frozen=True)
class Result:
    """How the tuning of one shape ended, or that of one configuration for several shapes."""

    record: Record
    """The verified winner."""
    trials: list[Trial]
    """All that count, those of earlier runs included."""
    new_trials: int = 0
    seconds: float = 0.0
    is_default: bool = False
    stored: bool = True
    """False where a stored winner outside the narrowed space was not beaten, and stays."""
    ending: Ending = "budget"
    busy: bool = False
    """True where other work on the machine disturbed the timings too much to rank by them."""
    losses: Sequence[ShapeLoss] = ()
    """One for each shape of a shared configuration."""
    comparisons: Sequence[Comparison] = ()
    """After the tuning of a whole library, one for each of this family's shapes."""
    withdrawn: str = ""
    """Why the winner was deleted again, if it did harm beside the library's other winners."""
    search_seconds: float = 0.0
    """Of `seconds`, those between the first new trial and the last."""
    edit: Edit | None = None
    """After an edit of the kernel, how the winner compares with the one that it replaces."""
    fallbacks: Sequence["Result"] = ()
    """For a recorded launch, the winners that serve other sizes and integers."""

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


def forecast(effort: Effort, default_ms: float) -> str:
    """How long a slow kernel's tuning needs; empty for a quick one."""
    run = default_ms / 1e3
    if run < _LONG_RUN_SECONDS:
        return ""
    trials = min(effort.trials or _USEFUL_TRIALS, 10 * _USEFUL_TRIALS)
    seconds = trials * _RUNS_IN_A_TRIAL * run + seconds_to_repeat(run)
    said = (
        f"the default runs for {run:.2g} s, so {trials} trials and the winner's check need up to "
        f"{math.ceil(seconds / 60)} min"
    )
    is_short = effort.seconds is not None and effort.seconds < seconds
    return said + ("; give a larger --budget, or a smaller shape" if is_short else "")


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
    """One search's account of its time and its trials."""

    def __init__(self, effort: Effort) -> None:
        self._effort, self._started = effort, time.monotonic()
        self.race_seconds = min(_RACE_SECONDS, _RACE_SHARE * (effort.seconds or math.inf))
        self._trials = self._idle = 0
        self._lowest = math.inf
        self._moments: list[float] = []  # when each new trial ended
        self.builds: list[float] = []
        """The seconds of each."""
        self._check_seconds = 0.0
        self._final_builds = 0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def search_seconds(self) -> float:
        return self._moments[-1] - self._moments[0] if self._moments else 0.0

    @property
    def deadline(self) -> float | None:
        """When the search must end, to leave time for the work that follows it."""
        effort = self._effort
        if effort.seconds is None:
            return None
        seconds = effort.seconds
        if self._trials < effort.least_trials:
            seconds = max(seconds, effort.most_seconds)
        # A trial's time stands for a build's, which is most of it where builds are slow.
        building = self._final_builds * self.search_seconds / max(1, len(self._moments) - 1)
        reserved = min(self._check_seconds, _MOST_SHARE_FOR_CHECK * seconds)
        reserved += min(building, _MOST_SHARE_FOR_BUILDS * seconds)
        deadline = self._started + seconds - self.race_seconds - reserved
        if not self._moments:
            return deadline
        # Starting workers and computing a large reference must not use a whole budget up.
        return max(deadline, self._moments[0] + _LEAST_SEARCH_SHARE * effort.seconds)

    def remember(self, costs: Iterable[float | None]) -> None:
        for cost in costs:
            self._trials += 1
            self._idle += 1
            if cost is not None and cost * _GAIN < self._lowest:
                self._lowest, self._idle = cost, 0

    def count(self, cost: float | None) -> None:
        """A new trial."""
        self.remember([cost])
        self._moments.append(time.monotonic())

    @property
    def build_patience(self) -> float:
        """The seconds after which a build is better put off."""
        if self._effort.seconds is None:
            return math.inf
        usual = statistics.median(self.builds or [_GUESSED_BUILD_SECONDS])
        return max(_STRAGGLER_SHARE * self._effort.seconds, _STRAGGLER_BUILDS * usual)

    def reserve(self, check_seconds: float, builds: int) -> None:
        self._check_seconds, self._final_builds = check_seconds, builds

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
