"""How exact CLBlast's sums can be."""

import math

from tuner.definition import Shape, Tolerance

from ..shared.matrices import sum_tolerance

_LOOSEST = 0.05
_ONE_PRODUCT = 1 / 3  # the deviation of a product of two numbers uniform in (-1, 1)


def library_tolerance(shape: Shape, terms: int) -> Tolerance:
    """Unlike our own kernels, it adds halves up in half precision."""
    tolerance = sum_tolerance(shape, terms)
    if shape.precision != "fp16":
        return tolerance
    return Tolerance(min(_LOOSEST, max(2e-3, 5e-4 * math.sqrt(terms))), tolerance.typical)


def mixed_tolerance(shape: Shape, terms: int) -> Tolerance:
    """For results whose sums differ in length. With no typical size, the checker would run each
    case a dozen times more to find the sums that cancel."""
    return Tolerance(library_tolerance(shape, terms).limit, typical=_ONE_PRODUCT)
