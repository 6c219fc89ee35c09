"""The scale against which each element's error is measured.

An element's scale is its own size, unless it is a sum that cancels. The rounding errors of such a
sum follow the size of its terms, so it gets a larger scale. Four things can show that sums cancel:
the definition's `typical` size, the element's sensitivity (see sensitivity.py), a floor of rounding
noise, and values that cross zero.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

ORDINARY = 16
"""An element is ordinary if it is at most this many times the declared typical size."""
# A sensitivity of this many times the size proves cancellation. A smaller one could come from a
# steep function such as exp.
_FULL_CANCELLATION = 1000
# Sorted sizes are evenly spread if size / rank varies by no more than this factor.
_EVEN_SPREAD = 20
_FIRST_RANK = 4  # the few smallest sizes vary too much by chance
_LEAST_VALUES = 256
_CROSSING_SHARE = 1 / 32  # of the median size
_LEAST_NOISY_SHARE = 1 / 5  # of the medium-sized results
_LEAST_TERM = 1 / 256  # of the largest result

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
    """The scale of each finite value. It never far exceeds the larger of size and sensitivity.

    Elements with similar sensitivities are peers: they are sums of similar terms. The root mean
    square of the peers is the usual size of such a sum, and serves as the scale. If even that is
    far below the sensitivity, all the peers cancel, as between the peaks of a spectrum. Then the
    sensitivity is the scale.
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
    """The smallest scale for differences of larger numbers, as in 1 + tanh(x); else 0.

    Rounding those numbers adds noise of the same height to small and medium results, and in both
    directions. A bug that drops or distorts small results leaves the medium ones exact, so it does
    not pass for noise. `step` is the rounding step of the type.
    """
    sizes = np.abs(values)
    height = float(np.abs(errors).max(where=np.abs(errors) > limit * scales, initial=0))
    # Noise of this height must come from rounding numbers about as large as the largest results.
    if not step * _LEAST_TERM * sizes.max() < height <= limit / 2 * sizes.max():
        return 0.0
    # Medium results are within the limit, yet too small for their own rounding to cause this noise.
    is_small = scales <= height / limit / 2.5
    medium = errors[is_small & (scales >= height / limit / 10)]
    if not len(medium) or np.mean(np.abs(medium) >= height / 16) < _LEAST_NOISY_SHARE:
        return 0.0
    # A bug errs in one direction: always up or down, or always towards or away from zero.
    for deviations in (errors[is_small], (errors * np.sign(values))[is_small]):
        if min(deviations.max(), -deviations.min()) < height / 32:
            return 0.0
    return min(10 * height / limit, float(sizes.max()))


def crossing_scale(values: Floats) -> float:
    """The smallest scale for values that pass evenly through zero, as differences do; else 0.

    A kernel can subtract a constant, as in exp(x) - 1, and no input's sensitivity shows that.
    Results that are small for another reason crowd near zero, so they are not evenly spread.
    """
    if np.count_nonzero(values) < _LEAST_VALUES or not values.min() < 0 < values.max():
        return 0.0
    sizes = np.sort(np.abs(values[values != 0]))
    ranks = np.arange(_FIRST_RANK, len(sizes) // 2)
    spacings = sizes[ranks - 1] / ranks
    is_even = spacings.max() <= _EVEN_SPREAD * spacings.min()
    return _CROSSING_SHARE * float(sizes[len(sizes) // 2]) if is_even else 0.0


def _moduli(parts: Floats) -> Floats:
    """Both parts of a complex number get one size, since a rotation mixes them."""
    return np.repeat(np.hypot(parts[::2], parts[1::2]) / math.sqrt(2), 2)


def _rms_of_peers(sizes: Floats, terms: Floats) -> Floats:
    """Two elements are peers if the binary exponents of their terms differ by at most 1."""
    exponents = np.frexp(terms)[1]
    bins = exponents - exponents.min()
    # In units of each bin's own power of two, since plain squares could overflow.
    own_squares = np.bincount(bins, np.square(np.ldexp(sizes, -exponents)))
    squares = np.convolve(own_squares, [4, 1, 1 / 4])
    counts = np.convolve(np.bincount(bins, terms > 0), [1, 1, 1])
    rms: Floats = np.ldexp(np.sqrt(squares / np.maximum(1, counts))[bins + 1], exponents)
    return rms
