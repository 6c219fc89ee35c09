"""Which parameters set the time, as far as a search's trials can tell."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tuner.definition.parameters import Params
from tuner.definition.shape import Value

Timed = Sequence[tuple[Params, float]]
FEWEST_TRIALS = 8
_MOST_PARAMETERS = 6
_MOST_VALUES = 8  # on each axis of a heat map
_LEAST_SHARE = 0.01


@dataclass(frozen=True)
class HeatMap:
    row_name: str
    column_name: str
    rows: list[Value]
    columns: list[Value]
    cells: dict[tuple[Value, Value], float]
    """The best time with each pair of values, over the best of all."""
    is_cut: bool


def influences(timed: Timed) -> dict[str, float]:
    """Shares of the variance of log time, largest first.

    A search changes parameters together, so each gets only the variance that earlier ones left
    unexplained. The part that it would explain by chance is subtracted.
    """
    if len(timed) < FEWEST_TRIALS:
        return {}
    left = np.log([time_ms for _, time_ms in timed])
    left -= left.mean()
    total = float(left @ left)
    groups = {name: _group_numbers(timed, name) for name in varied(timed)}
    shares: dict[str, float] = {}
    while groups and total > 1e-12 and len(shares) < _MOST_PARAMETERS:
        fits = {name: _fit(left, numbers) for name, numbers in groups.items()}
        name = max(fits, key=lambda each: fits[each][0])
        explained, means = fits[name]
        if explained / total < _LEAST_SHARE:
            break
        shares[name] = explained / total
        left -= means
        del groups[name]
    return dict(sorted(shares.items(), key=lambda item: -item[1]))


def varied(timed: Timed) -> list[str]:
    """The parameters that every trial has, with more than one value."""
    names = [name for name in timed[0][0] if all(name in params for params, _ in timed)]
    return [name for name in names if len({params[name] for params, _ in timed}) > 1]


def heat_map(timed: Timed, row_name: str, column_name: str) -> HeatMap:
    fastest_first = sorted(timed, key=lambda trial: trial[1])
    cells: dict[tuple[Value, Value], float] = {}
    for params, time_ms in fastest_first:
        cells.setdefault((params[row_name], params[column_name]), time_ms / fastest_first[0][1])
    axes = [list(dict.fromkeys(values)) for values in zip(*cells, strict=True)]
    rows, columns = (in_order(values[:_MOST_VALUES]) for values in axes)
    return HeatMap(row_name, column_name, rows, columns, cells, max(map(len, axes)) > _MOST_VALUES)


def in_order(values: Sequence[Value]) -> list[Value]:
    return sorted(values, key=lambda value: (isinstance(value, str), value))


def _group_numbers(timed: Timed, name: str) -> NDArray[np.intp]:
    numbers: dict[Value, int] = {}
    return np.array([numbers.setdefault(params[name], len(numbers)) for params, _ in timed])


def _fit(left: NDArray[np.float64], groups: NDArray[np.intp]) -> tuple[float, NDArray[np.float64]]:
    """The sum of squares that the groups explain beyond chance, and each trial's group mean."""
    counts = np.bincount(groups)
    means = (np.bincount(groups, left) / counts)[groups]
    between, spare = float(means @ means), len(left) - len(counts)
    noise = (float(left @ left) - between) / spare if spare else np.inf
    return between - (len(counts) - 1) * noise, means
