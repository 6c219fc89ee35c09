"""Finds the sums that cancel, by running a plan on inputs that differ a little at random.

An element's sensitivity is how far it moves, divided by the relative change of the inputs. For a
sum, that is the root of the sum of its squared terms, however small the result is.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition.kernel import Values
from tuner.definition.shape import is_floating

_PAIRS = 6
# The inputs change by many times the error limit. A wrong plan's errors then hardly raise the
# sensitivity, so measuring on such a plan cannot make it pass.
_CHANGE_PER_LIMIT = 64
_LEAST_ROUNDING_STEPS = 32
_LEAST_INTEGER_CHANGE = 1 / 32
_MOST_CHANGE = 1 / 4
_MARKER_GAP = 16
_FEW = 16

Data = NDArray[Any]
Errors = Callable[[Values], Mapping[str, Data]]
"""Runs the plan on these arrays, and gives new ones: each output minus its reference."""
Change = Callable[[Data, Data], None]
"""Changes real numbers in place, each by its own share."""


def sensitivities(inputs: Values, limit: float, errors: Errors) -> dict[str, Data]:
    """Of each output, given the arrays that the plan may read. Empty if none can change."""
    parts = [part for array in inputs.values() for part in _parts(array)]
    floats = [part for part in parts if is_floating(part.dtype) and _sizes(part).any()]
    steps = [_LEAST_ROUNDING_STEPS * rounding_step(part.dtype) for part in floats]
    least = max(steps, default=_LEAST_INTEGER_CHANGE)
    size = min(_MOST_CHANGE, max(_CHANGE_PER_LIMIT * limit, least))
    # Integers are often indices, so they change only if there are no floats.
    if not floats:
        has_samples = any(map(_holds_samples, parts))
        return _measured(inputs, _change_integers, size, errors) if has_samples else {}
    found = _measured(inputs, _change_floats, size, errors)
    # A kernel may know a no-data marker by its exact value, and then jumps wherever it reads one.
    if any(_markers(part).any() for part in floats):
        others = _measured(inputs, _change_all_but_markers, size, errors)
        found = {name: np.maximum(found[name], others[name]) for name in found}
    return found


def rounding_step(dtype: np.dtype[Any]) -> float:
    """Relative to the value. Integers have none."""
    if not is_floating(dtype):
        return 0.0
    return 2.0**-7 if dtype.name == "bfloat16" else float(np.finfo(dtype).eps)


def _measured(inputs: Values, change: Change, size: float, errors: Errors) -> dict[str, Data]:
    """It works in place where it can, since filling new memory takes longer than the arithmetic."""
    changed = {name: array.copy() for name, array in inputs.items()}
    parts = [
        each for n in inputs for each in zip(_parts(inputs[n]), _parts(changed[n]), strict=True)
    ]

    def moves(shares: list[Data]) -> dict[str, Data]:
        """The larger of two opposite moves, as a ReLU hides one of them."""
        found = []
        for _ in range(2):
            for (original, part), own in zip(parts, shares, strict=True):
                part[...] = original
                change(part, own)
                own *= -1
            found.append({name: np.abs(each, out=each) for name, each in errors(changed).items()})
        return {name: np.maximum(each, found[1][name], out=each) for name, each in found[0].items()}

    rng = np.random.default_rng(_PAIRS)
    jumps = moves([np.sign(_noise(rng, part, 1)) * rounding_step(part.dtype) for part, _ in parts])
    spreads = {name: np.zeros_like(each) for name, each in jumps.items()}
    for rng in map(np.random.default_rng, range(_PAIRS)):
        for name, each in moves([_noise(rng, part, size) for part, _ in parts]).items():
            each /= _PAIRS**0.5
            np.hypot(spreads[name], each, out=spreads[name])
    # An element that jumps after a change of one rounding step is at a threshold, or is wrong.
    # Its movement says nothing about its terms.
    with np.errstate(over="ignore"):
        return {
            name: np.where(jumps[name] < spread / 2, np.nan_to_num(spread.astype(float) / size), 0)
            for name, spread in spreads.items()
        }


def _parts(array: Data) -> Iterator[Data]:
    """Views of its real numbers."""
    if array.dtype.names:
        for name in array.dtype.names:
            yield from _parts(array[name])
    elif array.dtype.kind == "c":
        yield from (array.real, array.imag)
    else:
        yield array


def _noise(rng: np.random.Generator, part: Data, deviation: float) -> Data:
    noise = rng.random(part.shape, np.float32)
    noise -= 0.5
    noise *= 12**0.5 * deviation
    return noise


def _change_floats(part: Data, shares: Data) -> None:
    if is_floating(part.dtype):
        with np.errstate(over="ignore", invalid="ignore"):
            np.add(part, part * shares, out=part, casting="unsafe", where=np.isfinite(part))


def _change_all_but_markers(part: Data, shares: Data) -> None:
    if is_floating(part.dtype):
        _change_floats(part, np.where(_markers(part), 0, shares))


def _change_integers(part: Data, shares: Data) -> None:
    """Small integers change enough to survive rounding. All stay within the array's range."""
    if _holds_samples(part) and shares.any():
        sizes = np.where(part == 0, 0, np.maximum(_sizes(part), 1 / _LEAST_INTEGER_CHANGE))
        changed = np.rint(part + sizes * shares)
        part[...] = np.clip(changed, min(0, part.min()), max(0, part.max()))


def _holds_samples(part: Data) -> bool:
    """Whether it holds integer data, and not just a few settings or flags."""
    is_many = part.dtype.kind in "iu" and part.size > _FEW
    return is_many and bool(_sizes(part).max() > _FEW)


def _markers(part: Data) -> NDArray[np.bool_]:
    """The elements of the largest size, if it is far above all the others."""
    sizes = _sizes(part)
    is_largest: NDArray[np.bool_] = sizes == sizes.max()
    is_apart = 0 < sizes.max(where=~is_largest, initial=0) < sizes.max() / _MARKER_GAP
    return is_largest if is_apart else np.zeros_like(is_largest)


def _sizes(part: Data) -> Data:
    """0 for an infinity or a NaN."""
    sizes: Data = np.abs(part.astype(np.promote_types(part.dtype, np.float32)))
    return np.where(np.isfinite(sizes), sizes, 0)
