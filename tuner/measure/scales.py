"""The sizes against which the errors of an output's elements are measured.

An element is judged relative to itself, unless there is evidence that it is a sum that cancels.
Rounding errors then follow the size of the terms. The evidence is the definition's `typical` size,
the element's sensitivity, which tuner/measure/sensitivity.py measures, a floor of rounding noise,
or values that cross zero.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ORDINARY = 16
"""An element that is more than this many times the declared typical size is no ordinary one."""
# Below this ratio of sensitivity to size, a steep function such as exp can be the cause.
_FULL_CANCELLATION = 1000
# Values are evenly spread if each size over its rank is alike. The first ranks are mostly chance.
_FIRST_RANK = 4
_LEAST_VALUES = 256
_EVEN_SPREAD = 20
_CROSSING_SHARE = 1 / 32
_LEAST_NOISY_SHARE = 1 / 5
_LEAST_TERM = 1 / 256

Floats = NDArray[Any]


class Evidence(NamedTuple):
    """What one plan has shown about each element of an output."""

    sensitivities: Floats | float = 0.0
    errors: Floats | float = 0.0
    """With their signs."""


def ordinary_scale(sizes: Floats, typical: float) -> float:
    """The root mean square of the ordinary elements, and at least `typical`."""
    ordinary = sizes[sizes <= ORDINARY * typical] / typical
    mean_square = float(np.square(ordinary).sum(dtype=np.float64)) / max(1, len(ordinary))
    return typical * math.sqrt(max(1.0, mean_square))


def scales_of(values: Floats, sensitivities: Floats, *, is_complex: bool = False) -> Floats:
    """The scale of each finite value, which is never much above both its size and its sensitivity.

    Elements with like sensitivities have like terms, so the root mean square of those peers is
    what a sum of such terms usually comes to. If even that is far below the sensitivity, they all
    cancel, as between the peaks of a spectrum, and the sensitivity itself is the scale.
    """
    sizes, signs = np.abs(values), np.sign(values[sensitivities > 0])
    # Sums that cancel fall on both sides of zero, or on it. Exponentials and probabilities do not.
    has_one_sign = np.all(signs > 0) or np.all(signs < 0)
    if is_complex:
        sizes, sensitivities = _moduli(sizes), _moduli(sensitivities)
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        most = np.maximum(sizes, sensitivities / 4 if has_one_sign else sensitivities * 2)
        usual = np.minimum(most, _rms_of_peers(sizes, np.maximum(sensitivities, sizes / 2)))
        if has_one_sign:
            usual = np.maximum(usual, sizes)
        cancellation = np.fmin(1, sensitivities / usual / _FULL_CANCELLATION)
    scales: Floats = np.maximum(usual, cancellation * sensitivities)
    return scales


def noise_scale(values: Floats, errors: Floats, scales: Floats, limit: float, step: float) -> float:
    """A least scale for results that are differences of larger numbers, as in 1 + tanh(x); else 0.

    Rounding those numbers leaves noise of one height in small and larger results alike, and in both
    directions. A bug that drops or distorts small results leaves the larger ones exact. `step` is
    the rounding step of the type.
    """
    sizes = np.abs(values)
    height = float(np.abs(errors).max(where=np.abs(errors) > limit * scales, initial=0))
    # The numbers that were rounded must be of about the size of the largest results.
    if not step * _LEAST_TERM * sizes.max() < height <= limit / 2 * sizes.max():
        return 0.0
    # The larger ones pass as they are, but are too small to round by that much themselves.
    is_small = scales <= height / limit / 2.5
    larger = errors[is_small & (scales >= height / limit / 10)]
    if not len(larger) or np.mean(np.abs(larger) >= height / 16) < _LEAST_NOISY_SHARE:
        return 0.0
    for deviations in (errors[is_small], (errors * np.sign(values))[is_small]):
        if min(deviations.max(), -deviations.min()) < height / 32:
            return 0.0
    return min(10 * height / limit, float(sizes.max()))


def crossing_scale(values: Floats) -> float:
    """A least scale for values that pass evenly through zero, as differences do; else 0.

    A kernel can subtract where no input shows it, as in exp(x) - 1. Results that are small in their
    own right are more numerous than chance allows, and so get no such scale.
    """
    sizes = np.sort(np.abs(values[values != 0]))
    if len(sizes) < _LEAST_VALUES or not values.min() < 0 < values.max():
        return 0.0
    ranks = np.arange(_FIRST_RANK, len(sizes) // 2)
    spacings = sizes[ranks - 1] / ranks
    is_even = spacings.max() <= _EVEN_SPREAD * spacings.min()
    return _CROSSING_SHARE * float(sizes[len(sizes) // 2]) if is_even else 0.0


def _moduli(parts: Floats) -> Floats:
    """Both parts of a complex number get one size, since a rotation mixes them."""
    return np.repeat(np.hypot(parts[::2], parts[1::2]) / math.sqrt(2), 2)


def _rms_of_peers(sizes: Floats, terms: Floats) -> Floats:
    """Peers have terms in the same power of two, or in the next one on either side."""
    exponents = np.frexp(terms)[1]
    bins = exponents - exponents.min()
    # In units of each bin's own power of two, since plain squares could overflow.
    own_squares = np.bincount(bins, np.square(np.ldexp(sizes, -exponents)))
    squares = np.convolve(own_squares, [4, 1, 1 / 4])
    counts = np.convolve(np.bincount(bins, terms > 0), [1, 1, 1])
    rms: Floats = np.ldexp(np.sqrt(squares / np.maximum(1, counts))[bins + 1], exponents)
    return rms
