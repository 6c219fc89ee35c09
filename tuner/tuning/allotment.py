"""Divides a total of seconds or trials: a minimum for each search, and the rest by weight."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

# Until a search has shown what its reference and its final comparison cost.
_ASSUMED_OVERHEAD = 1.5
_LEAST_SEARCH_SECONDS = 1.0
LEAST_SECONDS = 1e-3
"""However small its budget, a search measures the default."""


@dataclass(frozen=True)
class Claim:
    weight: float = 1.0
    trials: int = 0
    """Those that are stored already."""
    has_winner: bool = False


def allot_seconds(claims: Sequence[Claim], left: float, overheads: Sequence[float] = ()) -> float:
    """For the first claim; 0 if it has a winner, and too little time is left to improve on it.

    `overheads` are the seconds that earlier searches spent on anything but their trials.
    """
    useful = statistics.median(overheads or [_ASSUMED_OVERHEAD]) + _LEAST_SEARCH_SECONDS
    without_winner = sum(not claim.has_winner for claim in claims)
    minimum = min(useful, left / max(1, without_winner))
    spare = left - without_winner * minimum
    share = spare * _fraction(claims)
    if not claims[0].has_winner:
        return max(LEAST_SECONDS, minimum + share)
    return max(share, useful) if spare >= useful else 0.0


def allot_trials(claims: Sequence[Claim], left: int) -> int:
    """For the first claim. Both the answer and `left` include the stored trials."""
    minimums = [max(1, claim.trials) for claim in claims]
    return minimums[0] + round(max(0, left - sum(minimums)) * _fraction(claims))


def _fraction(claims: Sequence[Claim]) -> float:
    total = sum(claim.weight for claim in claims)
    return claims[0].weight / total if total else 1 / len(claims)
