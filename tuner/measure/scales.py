"""The sizes against which the errors of an output's elements are measured.

Rounding errors follow the size of a sum's terms, not that of its result, so an element is judged
by the root mean square of the elements that are like it. Most outputs are one such group. Values
that lie far above the rest, as sentinels and masks do, form groups of their own.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MAX_SCALES = 4
"""As SCALES in compare.cl. Values above this many groups are judged by their own size."""

_SAMPLE, _ENOUGH = 1 << 16, 1 << 10
# The factor that parts two groups. It is small only below values that are nearly alike, because a
# group of scattered values has sums that cancel, which must not fall into the group below.
_NARROW_GAP, _WIDE_GAP = 8.0, 1e3
_NARROW_STEPS, _STEPS_PER_OCTAVE = 16, 8
# One value in g lies a factor g below the next by chance, so a small group needs a wider gap.
_ODDS, _REPEATS = 1e6, 16
# Results this far below the inputs, beside others this far above at most, are cancelled sums.
_CANCELLED, _PLAUSIBLE = 1e-2, 1e3
_VARIED, _NOISE = 8, 1e-6

Floats = NDArray[Any]


class Scale(NamedTuple):
    """Elements whose size lies from `low` to `high` are expected to be of about `size`."""

    low: float
    high: float
    size: float


def scales_of(expected: Floats, before: Floats | None, input_size: float) -> list[Scale]:
    """Smallest first. Elements that still hold what they did `before` may be leftovers."""
    sizes, zeros = _sizes(expected, before)
    if not len(sizes):
        return [Scale(0.0, 0.0, 0.0)]
    groups = _groups(sizes)
    if _rms(groups[0]) < _CANCELLED * input_size:
        # The peaks of a spectrum stand over rounding noise, and do set its scale.
        count = 1
        while count < len(groups) and (
            _rms(np.concatenate(groups[: count + 1]), zeros) <= _PLAUSIBLE * input_size
        ):
            count += 1
        groups[:count] = [np.concatenate(groups[:count])]
    lowest = groups[0]
    # Beside sentinels alone, zeros are the real values. A spectrum has too few peaks for it.
    mean = float(lowest[0]) * (len(lowest) / (len(lowest) + zeros))
    if zeros and lowest[0] == lowest[-1] and mean > _PLAUSIBLE * input_size:
        scales = [Scale(0.0, 0.0, input_size)]
    else:
        scales = [Scale(0.0, 2 * float(lowest[-1]), _rms(groups.pop(0), zeros))]
    for group in groups[: MAX_SCALES - 1]:
        low = float(group[0]) / (2 if _is_narrow(group) else _WIDE_GAP / 4)
        scales.append(Scale(max(low, scales[-1].high), 2 * float(group[-1]), _rms(group)))
    return scales


def input_size(inputs: Iterable[Floats]) -> float:
    """The ordinary size of the smallest input. Arrays of a few distinct values tell nothing."""
    sizes = []
    for each in inputs:
        sample = np.sort(_usable(_sampled(each.reshape(-1))))
        if len(np.unique(sample)) >= _VARIED:
            # A few values far below the rest, as a sine has at its zeros, are no ordinary ones.
            groups = _groups(sample)
            is_noise = len(groups[0]) < len(sample) / 3 and _rms(groups[0]) < _NOISE
            is_noise = is_noise and 0.1 < _rms(groups[-1]) < _PLAUSIBLE
            sizes.append(float(np.median(groups[-1 if is_noise else 0])))
    return min(sizes, default=1.0)


def _sizes(expected: Floats, before: Floats | None) -> tuple[Floats, float]:
    """A sorted sample of the sizes above zero, and the count of zeros that goes with it."""
    values, old = _sampled(expected), None if before is None else _sampled(before)
    sample = np.sort(_usable(values if old is None else values[values != old]))
    # If even its least are nearly alike, they may be sentinels that hide a few real values.
    if len(sample) < _ENOUGH or _is_narrow(sample[:_ENOUGH]):
        values, old = expected, before
    written = values if old is None else values[values != old]
    sizes = _usable(written)
    if not len(sizes):
        sizes = _usable(values)
    sample = _sampled(sizes)
    missed = _sampled(sizes[sizes < sample.min(initial=np.inf) / _NARROW_GAP])
    zeros = np.count_nonzero(values == 0) * len(sample) / max(1, len(sizes))
    return np.sort(np.r_[sample, missed]), zeros


def _sampled(values: Floats) -> Floats:
    """Equal lengths give equal places. They are random, as a stride could meet only one column."""
    if len(values) <= _SAMPLE:
        return values
    return values[np.sort(np.random.default_rng(0).integers(0, len(values), _SAMPLE))]


def _usable(values: Floats) -> Floats:
    sizes: Floats = np.abs(values[np.isfinite(values) & (values != 0)]).astype(np.float64)
    return sizes


def _groups(sizes: Floats) -> list[Floats]:
    """Splits sorted sizes at their gaps. The work is in logarithms, as squares could overflow."""
    groups: list[Floats] = []
    while len(groups) < MAX_SCALES:
        logs, below = np.log(sizes), np.arange(1, len(sizes))
        gaps = logs[1:] - (np.logaddexp.accumulate(2 * logs[:-1]) - np.log(below)) / 2
        # In a wide spread, the largest values stand over the mean square with no gap at all.
        is_gap = (gaps >= math.log(_NARROW_GAP)) & (np.diff(logs) >= math.log(2))
        # No chance is needed to lie far below one value that is repeated, as a sentinel is.
        is_repeated = sizes[1:] == np.r_[sizes[_REPEATS:], [0] * _REPEATS][: len(below)]
        is_sure = (gaps * below >= math.log(_ODDS)) | (is_repeated & (gaps >= math.log(_WIDE_GAP)))
        for at in below[is_gap & is_sure].tolist():
            following = sizes[at:][logs[at:] < logs[at] + math.log(_WIDE_GAP)]
            if gaps[at - 1] >= math.log(_WIDE_GAP) or _is_narrow(following):
                groups.append(sizes[:at])
                sizes = sizes[at:]
                break
        else:
            break
    return [*groups, sizes]


def _is_narrow(sizes: Floats) -> bool:
    return len(np.unique(np.round(_STEPS_PER_OCTAVE * np.log2(sizes)))) <= _NARROW_STEPS


def _rms(sizes: Floats, zeros: float = 0) -> float:
    largest = float(sizes[-1])
    return largest * math.sqrt(float(np.square(sizes / largest).sum()) / (len(sizes) + zeros))
