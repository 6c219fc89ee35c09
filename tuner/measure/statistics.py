"""Medians and their confidence intervals, with no assumption about the noise."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True)
class Estimate:
    median: float
    low: float
    high: float


def estimate(samples: Sequence[float], risk: float = 0.05) -> Estimate:
    """The sign test's interval, which misses the true median with at most `risk`.

    Samples too few for that give (0, infinity).
    """
    ordered = sorted(samples)
    rank = _rank(len(ordered), risk)
    low, high = (ordered[rank - 1], ordered[-rank]) if rank else (0.0, math.inf)
    return Estimate(statistics.median(ordered), low, high)


def paired_ratio(times: Sequence[float], others: Sequence[float], risk: float = 0.05) -> Estimate:
    """The ratio of samples taken side by side, in which whatever slowed both cancels."""
    return estimate([mine / other for mine, other in zip(times, others, strict=False)], risk)


def significant(value: float) -> float:
    """Rounded for storing; no time becomes zero."""
    return float(f"{value:.6g}")


@lru_cache(maxsize=1024)
def _rank(count: int, risk: float) -> int:
    """The largest k for which fewer than k of `count` fair coins show heads with `risk` / 2."""
    if count > 1000:  # the exact sum grows slow, and by now the normal curve is as good
        return int(count / 2 + statistics.NormalDist().inv_cdf(risk / 2) * math.sqrt(count) / 2)
    rank, ways, tail = 0, 1, 1
    while tail / 2**count <= risk / 2:
        rank += 1
        ways = ways * (count - rank + 1) // rank
        tail += ways
    return rank
