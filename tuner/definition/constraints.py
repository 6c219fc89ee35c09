"""What a user asks of a winner besides being correct, and how it is to be measured."""

import math
from dataclasses import dataclass, replace
from numbers import Real

from tuner.definition.kernel import Algorithm, Kernel
from tuner.definition.metrics import OBJECTIVES, check_name
from tuner.definition.plan import Plan
from tuner.definition.shape import PRECISIONS, Shape
from tuner.errors import InputError, unknown

CACHES = ("warm", "cold")


@dataclass(frozen=True)
class Constraints:
    portable: bool = False
    max_error: float | None = None
    cache: str | None = None
    """One of `CACHES`; None for the kernel's usual one."""
    objective: str | None = None
    """One of `OBJECTIVES`, or the name of a metric. `time` becomes None."""

    def __post_init__(self) -> None:
        if self.objective is not None:
            check_name(self.objective)
            if (name := self.objective.lower()) in OBJECTIVES:
                object.__setattr__(self, "objective", None if name == "time" else name)
        if self.cache is not None:
            if str(self.cache).lower() not in CACHES:
                raise unknown("cache", self.cache, CACHES)
            object.__setattr__(self, "cache", self.cache.lower())
        given = self.max_error
        is_number = isinstance(given, Real) and not isinstance(given, bool)
        if given is not None and not (is_number and 0 <= float(given) < math.inf):
            raise InputError(
                f"cannot use {given!r} as the largest error; give a number from 0 up, as 1e-6"
            )

    def for_kernel(self, kernel: Kernel) -> "Constraints":
        return self if self.cache else replace(self, cache=kernel.cache)

    def check_applies(self, kernel: Kernel, shape: Shape) -> None:
        if self.objective not in (None, *OBJECTIVES, *kernel.metrics):
            raise unknown(
                f"{kernel.name} objective", self.objective, [*OBJECTIVES, *kernel.metrics]
            )
        if self.max_error is not None and self.max_error > (limit := error_limit(kernel, shape)):
            raise InputError(
                f"a largest error of {self.max_error:g} is looser than the {limit:g} that "
                f"{kernel.name} keeps to in {shape.precision}; give a smaller one, or none"
            )

    @property
    def reads_error(self) -> bool:
        """Whether the choice of a winner may depend on the size of a passing error."""
        return self.max_error is not None or self.objective not in (None, *OBJECTIVES)

    def allows_error(self, error: float | None) -> bool:
        return self.max_error is None or (error is not None and error <= self.max_error)

    def allows_code(self, algorithm: Algorithm | None, plan: Plan) -> bool:
        if not self.portable:
            return True
        return (algorithm is None or algorithm.portable) and not any(map(is_vendors, plan.needs))


UNCONSTRAINED = Constraints()


def error_limit(kernel: Kernel, shape: Shape) -> float:
    own = kernel.tolerance(shape).limit
    return PRECISIONS[shape.precision].error_limit if own is None else own


def is_vendors(need: str) -> bool:
    return need == "ptx" or (need.startswith("cl_") and not need.startswith(("cl_khr_", "cl_ext_")))
