"""A small Gaussian process: Matérn 5/2, with a learned weight for each group of columns.

It is NumPy alone, because Optuna's own needs PyTorch.
"""

import numpy as np
from numpy.typing import NDArray

from tuner.search.features import Matrix

_NOISE, _JITTER = 0.01, 1e-5
_SPREAD = 1.2
"""How far, in natural logarithms, a weight is expected to lie from its first guess."""
_TREND = 4.0
_RATE, _LONGEST_STEP = 0.25, 0.4


class Process:
    """The last `linear` columns also act directly, as the terms of a regression."""

    def __init__(self, groups: NDArray[np.intp], weights: Matrix, linear: int = 0) -> None:
        self._groups, self._linear = groups, linear
        self._guess = np.log(np.r_[weights, 1.0, _NOISE])
        self._logs = self._guess.copy()

    def fit(self, x: Matrix, y: Matrix, steps: int = 0) -> None:
        """Each step moves the weights towards those under which `y` is likeliest."""
        for _ in range(steps):
            self._condition(x, y)
            step = _RATE * (self._gradient() - (self._logs - self._guess) / _SPREAD**2)
            self._logs += np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
        self._condition(x, y)

    def mean(self, x: Matrix) -> Matrix:
        return self._level + self._covariance(x, self._x) @ self._pull

    def predict(self, x: Matrix, pending: Matrix) -> tuple[Matrix, Matrix]:
        """Mean and deviation. Near `pending` the deviation shrinks, which spreads a batch out."""
        known = np.vstack([self._x, pending])
        across = self._covariance(x, known)
        inverse = self._invert(self._covariance(known, known)) if len(pending) else self._inverse
        alone = self._amplitude + self._trend(x, x, diagonal=True)
        variance = alone - np.einsum("ij,ij->i", across @ inverse, across)
        mean = self._level + across[:, : len(self._x)] @ self._pull
        return mean, np.sqrt(np.maximum(variance, 1e-6))

    def _condition(self, x: Matrix, y: Matrix) -> None:
        *weights, self._amplitude, self._noise = np.exp(self._logs)
        self._x, self._scale = x, np.sqrt(np.array(weights))[self._groups]
        self._inverse = self._invert(self._covariance(x, x))
        self._level = float(self._inverse.sum(axis=0) @ y / self._inverse.sum())
        self._pull: Matrix = self._inverse @ (y - self._level)

    def _gradient(self) -> Matrix:
        scaled, distance = self._x * self._scale, self._distance(self._x, self._x)
        decay = self._amplitude * np.exp(-distance)
        surprise = (np.outer(self._pull, self._pull) - self._inverse) / 2
        slope = surprise * decay * (1 + distance) * (-5 / 6)
        by_column = 2 * (slope.sum(axis=1) @ scaled**2 - ((slope @ scaled) * scaled).sum(axis=0))
        by_group = np.bincount(self._groups, by_column, len(self._logs) - 2)
        amplitude = (surprise * decay * (1 + distance + distance**2 / 3)).sum()
        return np.append(by_group, [amplitude, self._noise * np.trace(surprise)])

    def _covariance(self, a: Matrix, b: Matrix) -> Matrix:
        distance = self._distance(a, b)
        near = self._amplitude * ((1 + distance + distance**2 / 3) * np.exp(-distance))
        return np.asarray(near + self._trend(a, b), np.float64)

    def _distance(self, a: Matrix, b: Matrix) -> Matrix:
        a, b = a * self._scale, b * self._scale
        squares = (a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T
        return np.asarray(np.sqrt(5 * np.maximum(squares, 0)))

    def _trend(self, a: Matrix, b: Matrix, diagonal: bool = False) -> Matrix | float:
        if not self._linear:
            return 0.0
        # Scaled by the learned weights, so that a term which explains nothing fades.
        a, b = (each[:, -self._linear :] * self._scale[-self._linear :] for each in (a, b))
        return np.asarray(_TREND * ((a * b).sum(axis=1) if diagonal else a @ b.T))

    def _invert(self, covariance: Matrix) -> Matrix:
        return np.linalg.inv(covariance + (self._noise + _JITTER) * np.eye(len(covariance)))


def log_expected_gain(mean: Matrix, deviation: Matrix, best: float) -> Matrix:
    """The logarithm of the expected improvement on `best`, by a smooth approximation."""
    z = np.maximum((mean - best) / deviation, -30)
    gain = np.logaddexp(0, 1.6 * z - 0.32 * np.minimum(z, 0) ** 2 - 0.1)
    return np.asarray(np.log(deviation * gain + 1e-300))
