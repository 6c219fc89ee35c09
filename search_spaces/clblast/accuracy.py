"""How exact CLBlast's sums can be."""

import math

from tuner.definition import Shape, Tolerance

from ..shared.matrices import sum_tolerance

_LOOSEST = 0.05


def library_tolerance(shape: Shape, terms: int) -> Tolerance:
    """Unlike our own kernels, it adds halves up in half precision."""
    tolerance = sum_tolerance(shape, terms)
    if shape.precision != "fp16":
        return tolerance
    return Tolerance(min(_LOOSEST, max(2e-3, 5e-4 * math.sqrt(terms))), tolerance.typical)
