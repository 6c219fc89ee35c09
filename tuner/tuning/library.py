"""What the tuning of a whole installed library gives."""

from dataclasses import dataclass

from tuner.errors import TunerError
from tuner.tuning.budget import Result


@dataclass(frozen=True)
class Comparison:
    """One call of a routine in the stock library, and with all the winners applied together."""

    routine: str
    family: str
    """The one whose problem this is."""
    precision: str
    shape: dict[str, int | str]
    stock_time_ms: float
    speed_up: float
    speed_up_ci: tuple[float, float]


@dataclass(frozen=True)
class LibraryOutcome:
    results: list[Result]
    failures: list[TunerError]
    comparisons: list[Comparison]
