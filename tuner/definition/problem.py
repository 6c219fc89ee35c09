"""A shape made concrete: the data that every candidate gets, and the answer that it must give."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition.constraints import Constraints
from tuner.definition.kernel import Array, Kernel, Tolerance, Values
from tuner.definition.plan import Plan
from tuner.definition.shape import PRECISIONS, Shape, dtype_of, precision_of
from tuner.definition.structures import expected_fields
from tuner.errors import InputError

_LARGE_OUTPUT = 100_000  # elements


@dataclass(frozen=True)
class Problem:
    arrays: Mapping[str, Array]
    values: Values
    """The first content of every array but the outputs, and the run-time scalars."""
    expected: Mapping[str, NDArray[Any]] | None
    """Masked elements must stay untouched. None until a self-checked kernel has run."""
    precision: str
    tolerance: Tolerance
    compare: Callable[[Values, Values], float] | None = None
    """The definition's own measure of error, from the outputs and the expected values."""
    reference_plan: Plan | None = None
    """The plan that computes missing expected values. With None, the default's plan does."""
    cold: bool = False
    """Whether each timed run finds its data outside the caches."""
    must_be_silent: bool = False
    only_verdict: bool = False
    """Whether a passing error may be left too large, where sums cancel. That saves many runs."""

    @property
    def outputs(self) -> list[str]:
        return [name for name, array in self.arrays.items() if array.role != "input"]

    @property
    def is_large(self) -> bool:
        """Whether measuring its sensitivities takes long enough to need a reason."""
        return sum(self.arrays[name].count for name in self.outputs) > _LARGE_OUTPUT

    @property
    def error_limit(self) -> float:
        return self.limit_of(dtype_of(self.precision))

    def limit_of(self, dtype: np.dtype[Any]) -> float:
        """The definition's own limit, else that of the precision that an output is stored in."""
        if self.tolerance.limit is not None:
            return self.tolerance.limit
        is_main = PRECISIONS[self.precision].dtype == dtype.name
        return PRECISIONS[self.precision if is_main else precision_of(dtype)].error_limit

    def as_needed_by(self, constraints: Constraints) -> "Problem":
        return replace(self, only_verdict=self.is_large and not constraints.reads_error)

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
            expected_fields(value, self.arrays[name], name)  # refuses one that does not fit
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
    compare = partial(kernel.compare, shape) if kernel.compare else None
    problem = Problem(arrays, values, None, shape.precision, kernel.tolerance(shape), compare)
    problem = replace(problem, must_be_silent=kernel.must_be_silent and bool(kernel.reference))
    if kernel.reference_plan:
        problem = replace(problem, reference_plan=kernel.reference_plan(shape))
    return problem.expecting(kernel.reference(shape, values)) if kernel.reference else problem


def second_problem(kernel: Kernel, shape: Shape) -> Problem:
    """The problem with `second_inputs`. The default configuration gives its expected values."""
    assert kernel.second_inputs is not None
    inputs = kernel.second_inputs(shape)
    return make_problem(replace(kernel, inputs=lambda *_: inputs, reference=None), shape)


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
