"""How the model sees a configuration."""

import numpy as np
from numpy.typing import NDArray

from tuner.definition.grid import Grid, Rows
from tuner.definition.shape import Value

Matrix = NDArray[np.float64]
# How much each kind of difference is expected to matter, before any trial says otherwise.
_SWITCH, _ORDER, _IDENTITY, _ALIGNMENT = 0.3, 1.0, 0.15, 0.15
_SMALL_COUNT = 4
_FEW_PARAMETERS = 10
_MOST_IDENTITIES = 40


class Features:
    """Each number is seen by its place on a log scale, as itself, and as a power of two or not.

    Columns come in groups, each with one weight to learn: `groups` maps columns to groups.
    """

    def __init__(self, grid: Grid) -> None:
        self._tables: list[Matrix] = []
        self._odd: list[NDArray[np.bool_]] = []
        groups: list[int] = []
        weights: list[float] = []
        for values in grid.values:
            blocks = [(block, weight) for block, weight in _blocks(values) if np.ptp(block) > 0]
            for block, weight in blocks:
                groups += [len(weights)] * block.shape[1]
                weights.append(weight)
            self._tables.append(np.hstack([np.empty((len(values), 0)), *(b for b, _ in blocks)]))
            odd = np.array([_is_odd_size(value) for value in values])
            self._odd.append(odd & ~odd.all())
        # Differences add up over parameters; with many, every pair of trials would look unrelated.
        crowding = max(1.0, sum(len(values) > 1 for values in grid.values) / _FEW_PARAMETERS)
        self.groups, self.weights = np.array(groups, np.intp), np.array(weights) / crowding

    def of(self, rows: Rows) -> Matrix:
        columns = (table[rows[:, index]] for index, table in enumerate(self._tables))
        return np.hstack([np.empty((len(rows), 0)), *columns])

    def oddness(self, rows: Rows) -> Matrix:
        """The share of parameters that are sizes and no power of two, which hardware dislikes."""
        odd = [table[rows[:, index]] for index, table in enumerate(self._odd)]
        return np.mean(odd, axis=0) if odd else np.zeros(len(rows))


def _blocks(values: tuple[Value, ...]) -> list[tuple[Matrix, float]]:
    count = len(values)
    if count <= 2:
        return [(np.arange(count, dtype=float)[:, None], _SWITCH)]
    identity = np.eye(count) / np.sqrt(2)
    if any(isinstance(value, str) for value in values):
        return [(identity, _SWITCH)]
    numbers = np.array(values, float)
    place = np.log2(numbers) if numbers.min() > 0 else numbers.argsort().argsort().astype(float)
    blocks = [(((place - place.min()) / np.ptp(place))[:, None], _ORDER)]
    blocks.append((np.array([[_is_power_of_two(value)] for value in values], float), _ALIGNMENT))
    return [*blocks, (identity, _IDENTITY)] if count <= _MOST_IDENTITIES else blocks


def _is_power_of_two(value: Value) -> bool:
    return isinstance(value, int) and value & (value - 1) == 0


def _is_odd_size(value: Value) -> bool:
    return isinstance(value, int) and value > _SMALL_COUNT and not _is_power_of_two(value)
