"""Inputs with infinities, NaN and huge values, for kernels that claim to take them."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tuner.definition.kernel import Kernel
from tuner.definition.problem import Problem, make_problem
from tuner.definition.shape import Shape

_NO_DATA = -1e30
# fp16 cannot hold that marker. This one stays finite even when multiplied by 255.
_NO_DATA_IN_FP16 = -250.0
_NOT_FINITE = (math.inf, -math.inf, math.nan)


def with_extremes(
    ordinary: Problem, kernel: Kernel, shape: Shape, rng: np.random.Generator
) -> Problem:
    """One huge value, or up to three that are not finite, at random places in the inputs."""
    values = dict(ordinary.values)
    floats = [name for name in ordinary.arrays if name in values and _holds_floats(values[name])]
    # Two huge values could meet, and their product would fit no type.
    extremes = [_NO_DATA] if rng.random() < 0.4 else rng.choice(_NOT_FINITE, rng.integers(1, 4))
    for extreme in extremes if floats else ():
        name = floats[rng.integers(len(floats))]
        array = values[name] = values[name].copy()
        is_too_large = extreme == _NO_DATA and array.dtype == np.float16
        array.flat[rng.integers(array.size)] = _NO_DATA_IN_FP16 if is_too_large else extreme
    with np.errstate(all="ignore"):
        return make_problem(replace(kernel, inputs=lambda *_: values), shape)


def _holds_floats(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "fc" or array.dtype.name == "bfloat16"
