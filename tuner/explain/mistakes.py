"""Describes a wrong output: how far off it is, and where."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tuner.measure.verdict import Misses

_WORST = 3
_PERIODS = (2, 3, 4, 8, 16, 32, 64)


@dataclass(frozen=True)
class Element:
    index: list[int]
    got: float
    expected: float
    error: float
    """Relative; infinite for a value that is NaN, unwritten or no match of an integer."""


@dataclass(frozen=True)
class Mistake:
    array: str
    wrong: int
    elements: int
    unwritten: int
    """Of the wrong ones, those that still have the content from before the run."""
    limit: float
    """For one element."""
    where: list[str]
    worst: list[Element]


def describe(name: str, misses: Misses) -> Mistake | None:
    """None if every element is exact. If none is over its own limit, it lists the worst."""
    errors, wrong = misses.errors, misses.errors > misses.limit
    if not errors.any():
        return None
    worst = np.argsort(-errors, axis=None, kind="stable")[:_WORST]
    elements = [
        Element(
            list(map(int, at)), *(float(each[at]) for each in (misses.got, misses.expected, errors))
        )
        for at in zip(*np.unravel_index(worst, errors.shape), strict=True)
        if errors[at]
    ]
    counts = int(wrong.sum()), wrong.size, int((wrong & misses.untouched).sum())
    return Mistake(name, *counts, misses.limit, _places(wrong), elements)


def _places(wrong: NDArray[np.bool_]) -> list[str]:
    if not wrong.any() or wrong.mean() > 0.99:
        return ["nearly everywhere"] if wrong.any() else []
    outer = (f"slices of axis {axis}" for axis in range(wrong.ndim - 2))
    names = [*outer, "rows", "columns"] if wrong.ndim > 1 else ["elements"]
    found = []
    for axis, name in enumerate(names):
        lines = np.moveaxis(wrong, axis, 0).reshape(wrong.shape[axis], -1)
        hit = lines.sum(axis=1) > 0
        # Wrong edges on two axes touch every line of both, but fill only their own.
        full = lines.mean(axis=1) > 0.9
        if place := _pattern(full if hit.all() else hit, name):
            found.append(place)
    return found or ["scattered"]


def _pattern(hit: NDArray[np.bool_], name: str) -> str | None:
    [at] = hit.nonzero()
    if not len(at) or hit.all():
        return None
    first, last = int(at[0]), int(at[-1])
    if len(at) == last - first + 1:
        if last == len(hit) - 1:
            return f"the last {len(at)} of {len(hit)} {name}"
        return (
            f"the first {len(at)} of {len(hit)} {name}"
            if not first
            else f"{name} {first} to {last}"
        )
    for period in (*_PERIODS, int(np.gcd.reduce(np.diff(at)))):
        phases = np.unique(at % period)
        expected = np.isin(np.arange(len(hit)) % period, phases).sum()
        if len(phases) < period <= len(hit) // 2 and len(at) > 0.9 * expected:
            low, high = phases[0], phases[-1]
            is_run = len(phases) > 2 and high - low + 1 == len(phases)
            listed = f"{low} to {high}" if is_run else ", ".join(map(str, phases))
            return f"the {name} at {listed} of every {period}"
    return None
