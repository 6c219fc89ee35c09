"""A shape made concrete: the data that every candidate gets, and the answer that it must give."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition.demand import error_limit
from tuner.definition.kernel import Array, Kernel, Values
from tuner.definition.shape import Shape
from tuner.errors import InputError


@dataclass(frozen=True)
class Problem:
    arrays: Mapping[str, Array]
    values: Values
    """The first content of every array but the outputs, and the run-time scalars."""
    expected: Mapping[str, NDArray[Any]] | None
    """Masked elements must stay untouched. None until a self-checked kernel has run."""
    error_limit: float
    typical: float
    compare: Callable[[Values, Values], float] | None = None
    """The definition's own measure of error, from the outputs and the expected values."""

    @property
    def outputs(self) -> list[str]:
        return [name for name, array in self.arrays.items() if array.role != "input"]

    def expecting(self, expected: Values) -> "Problem":
        if self.compare is not None:
            return replace(self, expected=expected)
        if not expected or set(expected) != set(self.outputs):
            raise InputError(
                f"the reference gives {sorted(expected)}, but the outputs are {self.outputs}; "
                "it must give each output, and there must be one"
            )
        checked = {name: np.asanyarray(value) for name, value in expected.items()}
        for name, value in checked.items():
            if value.size != self.arrays[name].count:
                raise InputError(
                    f"the reference for {name} has {value.size} elements, and the array "
                    f"{self.arrays[name].count}; make them the same size"
                )
            if value.dtype.kind in "fc" and np.ma.filled(np.isnan(value), False).any():
                raise InputError(
                    f"the reference for {name} holds NaN, which never passes; change the inputs, "
                    "or mask elements that stay unwritten with numpy.ma"
                )
        return replace(self, expected=checked)


def make_problem(kernel: Kernel, shape: Shape, seed: int = 0) -> Problem:
    rng = np.random.default_rng(seed)
    arrays = kernel.arrays(shape)
    values = dict(kernel.inputs(shape, rng))
    for name, array in arrays.items():
        if name in values or array.role != "output":
            data = values[name] if name in values else _random(array, rng)
            if np.size(data) != array.count:
                raise InputError(
                    f"inputs gives {np.size(data)} elements for {name}, and the array has "
                    f"{array.count}; make them the same size"
                )
            # Rounded here, so that the reference starts from what the device gets.
            values[name] = np.ascontiguousarray(data, array.dtype).reshape(array.shape)
    limit, typical = error_limit(kernel, shape), kernel.tolerance(shape).typical
    compare = partial(kernel.compare, shape) if kernel.compare else None
    problem = Problem(arrays, values, None, limit, typical, compare)
    return problem.expecting(kernel.reference(shape, values)) if kernel.reference else problem


def _random(array: Array, rng: np.random.Generator) -> NDArray[Any]:
    """Uniform in (-1, 1), or whole numbers below 100 in size."""
    dtype = np.dtype(array.dtype)
    if dtype.kind in "iu":
        return rng.integers(-99 if dtype.kind == "i" else 0, 100, array.count, dtype.type)
    parts = 2 if dtype.kind == "c" else 1
    wide = dtype.itemsize == 8 * parts
    numbers = rng.random(array.count * parts, np.float64 if wide else np.float32)
    numbers *= 2
    numbers -= 1
    return numbers.view(dtype) if dtype.kind == "c" else numbers
