"""Shares one total of seconds or trials out: a floor for each layer, and the rest by weight."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from tuner.tuning.request import LEAST_SECONDS, check_covers

_FIRST_OVERHEAD, _LEAST_SEARCH = 1.5, 1.0
_GRACE_SHARE, _GRACE_SECONDS = 0.05, 2.0


@dataclass(frozen=True)
class Claim:
    weight: float
    """Repeats times time."""
    trials: int = 0
    """Those that are stored already."""
    has_winner: bool = False


def seconds_for(claims: Sequence[Claim], left: float, overheads: Sequence[float]) -> float:
    """For the first claim. `overheads` are what earlier layers spent on anything but search."""
    overhead = statistics.median(overheads or [_FIRST_OVERHEAD])
    needy = sum(not claim.has_winner for claim in claims)
    floor = min(overhead + _LEAST_SEARCH, left / max(1, needy))
    share = (left - needy * floor) * _fraction(claims)
    if not claims[0].has_winner:
        return max(LEAST_SECONDS, floor + share)
    # A visit that would go on overhead alone is not worth making; the next layers gain its share.
    least = overhead + _LEAST_SEARCH
    return max(share, least) if left - needy * floor >= least else 0.0


def trials_for(claims: Sequence[Claim], left: int) -> int:
    """For the first claim, its stored trials included. `left` counts all of theirs too."""
    floors = [max(1, claim.trials) for claim in claims]
    return floors[0] + round(max(0, left - sum(floors)) * _fraction(claims))


def grace(budget: float) -> float:
    """How long after the end a layer with no winner may still begin."""
    return max(_GRACE_SECONDS, _GRACE_SHARE * budget)


def check_trials(trials: int | None, layers: int) -> None:
    check_covers(trials, layers, "layers")


def _fraction(claims: Sequence[Claim]) -> float:
    return claims[0].weight / sum(claim.weight for claim in claims)
