"""A small Gaussian process over configurations: Matérn 5/2, with learned weights for its features.

It is NumPy alone, because Optuna's own needs PyTorch.
"""

import math

import numpy as np
from numpy.typing import NDArray

from tuner.definition.grid import Grid, Rows
from tuner.definition.shape import Value

Matrix = NDArray[np.float64]
# How much each kind of difference is expected to matter, before any trial says otherwise.
_SWITCH = 0.3  # another of two values, or of several names
_ORDER = 0.6  # a larger or smaller number
_IDENTITY = 0.07  # any other number
_ALIGNMENT = 0.15  # a power of two or not
_SMALL_COUNT = 4
_FEW_PARAMETERS = 10
_MOST_IDENTITIES = 40

_NOISE = 0.01
_JITTER = 1e-5
_SPREAD = 1.2
"""How far, in natural logarithms, a weight is expected to lie from its first guess."""
_LEARNING_RATE = 0.25
_LONGEST_STEP = 0.4


class Features:
    """A number has columns for its logarithm, for being a power of two, and for each value.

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
    identity = [np.eye(count) / np.sqrt(2)] if count <= _MOST_IDENTITIES else []
    if not all(isinstance(value, int | float) and math.isfinite(value) for value in values):
        # A long list gets one column for its order, as a column for each value would not fit.
        return [(identity[0] if identity else np.linspace(0, 1, count)[:, None], _SWITCH)]
    numbers = np.array(values, float)
    place = np.log2(numbers) if numbers.min() > 0 else numbers.argsort().argsort().astype(float)
    blocks = [(((place - place.min()) / np.ptp(place))[:, None], _ORDER)]
    blocks.append((np.array([[_is_power_of_two(value)] for value in values], float), _ALIGNMENT))
    return [*blocks, *((each, _IDENTITY) for each in identity)]


def _is_power_of_two(value: Value) -> bool:
    return isinstance(value, int) and value & (value - 1) == 0


def _is_odd_size(value: Value) -> bool:
    return isinstance(value, int) and value > _SMALL_COUNT and not _is_power_of_two(value)


class GaussianProcess:
    """The kernel has a linear term too, and `trends` gives each column's weight in it."""

    def __init__(
        self, groups: NDArray[np.intp], weights: Matrix, trends: Matrix | float = 0.0
    ) -> None:
        self._groups, self._trends = groups, trends
        self._guess = np.log(np.r_[weights, 1.0, _NOISE])
        self._logs = self._guess.copy()

    def fit(self, x: Matrix, y: Matrix, steps: int = 0) -> None:
        """Each step moves the weights towards those under which `y` is likeliest."""
        for _ in range(steps):
            self._condition(x, y)
            step = _LEARNING_RATE * (self._gradient() - (self._logs - self._guess) / _SPREAD**2)
            self._logs += np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
        self._condition(x, y)

    def mean(self, x: Matrix) -> Matrix:
        return np.asarray(self._level + self._covariance(x, self._x) @ self._alpha)

    def predict(self, x: Matrix, pending: Matrix) -> tuple[Matrix, Matrix]:
        """Mean and deviation. Near `pending` the deviation shrinks, which spreads a batch out."""
        known = np.vstack([self._x, pending])
        across = self._covariance(x, known)
        inverse = self._invert(self._covariance(known, known)) if len(pending) else self._inverse
        alone = self._amplitude + (self._terms(x) ** 2).sum(axis=1)
        variance = alone - np.einsum("ij,ij->i", across @ inverse, across)
        mean = self._level + across[:, : len(self._x)] @ self._alpha
        return mean, np.sqrt(np.maximum(variance, 1e-6))

    def _condition(self, x: Matrix, y: Matrix) -> None:
        *weights, self._amplitude, self._noise = np.exp(self._logs)
        self._x, self._scale = x, np.sqrt(np.array(weights))[self._groups]
        self._centre = x.mean(axis=0)
        self._inverse = self._invert(self._covariance(x, x))
        self._level = float(self._inverse.sum(axis=0) @ y / self._inverse.sum())
        # The weight of each trial in a prediction.
        self._alpha: Matrix = self._inverse @ (y - self._level)

    def _gradient(self) -> Matrix:
        scaled, distance = self._x * self._scale, self._distance(self._x, self._x)
        decay = self._amplitude * np.exp(-distance)
        # The log likelihood's derivative by each element of the covariance matrix.
        by_covariance = (np.outer(self._alpha, self._alpha) - self._inverse) / 2
        slope = by_covariance * decay * (1 + distance) * (-5 / 6)
        by_column = 2 * (slope.sum(axis=1) @ scaled**2 - ((slope @ scaled) * scaled).sum(axis=0))
        terms = self._terms(self._x)
        by_column += ((by_covariance @ terms) * terms).sum(axis=0)
        by_group = np.bincount(self._groups, by_column, len(self._logs) - 2)
        amplitude = (by_covariance * decay * (1 + distance + distance**2 / 3)).sum()
        return np.append(by_group, [amplitude, self._noise * np.trace(by_covariance)])

    def _covariance(self, a: Matrix, b: Matrix) -> Matrix:
        distance = self._distance(a, b)
        near = self._amplitude * ((1 + distance + distance**2 / 3) * np.exp(-distance))
        return np.asarray(near + self._terms(a) @ self._terms(b).T, np.float64)

    def _distance(self, a: Matrix, b: Matrix) -> Matrix:
        a, b = a * self._scale, b * self._scale
        squares = (a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T
        return np.asarray(np.sqrt(5 * np.maximum(squares, 0)))

    def _terms(self, x: Matrix) -> Matrix:
        """Scaled by the learned weights, so that a term which explains nothing fades."""
        return np.asarray((x - self._centre) * (self._scale * np.sqrt(self._trends)))

    def _invert(self, covariance: Matrix) -> Matrix:
        noise: Matrix = (self._noise + _JITTER) * np.eye(len(covariance))
        return np.linalg.inv(covariance + noise)


def log_expected_improvement(mean: Matrix, deviation: Matrix, best: float) -> Matrix:
    """The logarithm of the expected improvement on `best`, by a smooth approximation."""
    z = np.maximum((mean - best) / deviation, -30)
    gain = np.logaddexp(0, 1.6 * z - 0.32 * np.minimum(z, 0) ** 2 - 0.1)
    return np.asarray(np.log(deviation * gain + 1e-300))
