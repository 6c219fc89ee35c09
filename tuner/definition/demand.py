"""What a user asks of a winner besides speed, and the record variant that stands for it."""

import math
from dataclasses import dataclass
from numbers import Real

from tuner.definition.kernel import Algorithm, Kernel
from tuner.definition.plan import Plan
from tuner.definition.precision import PRECISIONS
from tuner.definition.shape import Shape
from tuner.errors import InputError

_PORTABLE, _MAX_ERROR = "portable", "max_error="


@dataclass(frozen=True)
class Demand:
    portable: bool = False
    max_error: float | None = None

    def __post_init__(self) -> None:
        given = self.max_error
        is_number = isinstance(given, Real) and not isinstance(given, bool)
        if given is not None and not (is_number and 0 <= float(given) < math.inf):
            raise InputError(
                f"cannot use {given!r} as the largest error; give a number from 0 up, as 1e-6"
            )

    @property
    def variant(self) -> str:
        parts = [_PORTABLE] if self.portable else []
        if self.max_error is not None:
            parts.append(f"{_MAX_ERROR}{abs(float(self.max_error))!r}")
        return ",".join(parts)

    @classmethod
    def of_variant(cls, variant: str) -> "Demand | None":
        """None for a variant that means something else, or something more."""
        _, has_limit, limit = variant.partition(_MAX_ERROR)
        try:
            demand = cls(variant.startswith(_PORTABLE), float(limit) if has_limit else None)
        except ValueError:
            return None
        return demand if demand.variant == variant else None

    def check_tightens(self, kernel: Kernel, shape: Shape) -> None:
        if self.max_error is not None and self.max_error > (limit := error_limit(kernel, shape)):
            raise InputError(
                f"a largest error of {self.max_error:g} is looser than the {limit:g} that "
                f"{kernel.name} keeps to in {shape.precision}; give a smaller one, or none"
            )

    def allows_error(self, error: float | None) -> bool:
        return self.max_error is None or (error is not None and error <= self.max_error)

    def allows_code(self, algorithm: Algorithm | None, plan: Plan) -> bool:
        if not self.portable:
            return True
        return (algorithm is None or algorithm.portable) and not any(map(_is_vendors, plan.needs))


NO_DEMAND = Demand()


def error_limit(kernel: Kernel, shape: Shape) -> float:
    own = kernel.tolerance(shape).limit
    return PRECISIONS[shape.precision].error_limit if own is None else own


def _is_vendors(need: str) -> bool:
    return need == "ptx" or (need.startswith("cl_") and not need.startswith(("cl_khr_", "cl_ext_")))
