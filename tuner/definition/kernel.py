"""A kernel definition: data plus pure functions of a configuration, a shape and a device."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from tuner.definition.parameters import ALGORITHM, Config, Parameter, Rule
from tuner.definition.plan import Plan
from tuner.definition.precision import PRECISIONS
from tuner.definition.shape import MAX_INDEX, Field, Shape, Value
from tuner.devices.device import Device
from tuner.errors import InputError, unknown

Values = Mapping[str, Any]
# Tiles reach a little past the last element, and their indices must not overflow either.
MAX_ELEMENTS = MAX_INDEX - 2**24


@dataclass(frozen=True)
class Array:
    """A buffer of the problem. An `output` starts as poison; an `inout` starts with data."""

    shape: Sequence[int]
    dtype: DTypeLike
    role: Literal["input", "output", "inout"] = "input"

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @property
    def bytes(self) -> int:
        return self.count * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Tolerance:
    """The largest relative L2 error; by default, that of the precision.

    `typical` is the size that an output element is expected to have. The error is measured
    against it where the reference happens to be smaller, as when a short sum cancels.
    """

    limit: float | None = None
    typical: float = 0.0


EXACT = Tolerance(0.0)


@dataclass(frozen=True)
class Work:
    """Floating-point operations, and the fewest bytes that must be read and written."""

    flops: int = 0
    bytes: int = 0


@dataclass(frozen=True)
class Algorithm:
    """One way to compute a kernel, with its own parameters.

    `offered` says where it can run at all, and `suits` where it is worth searching unasked.
    `starts` lists promising changes to the defaults, best first: the first valid one becomes
    the default configuration, and the others are tried early. `adapt` lists changes, best
    first, that fit a configuration from another shape or device to this one.
    """

    parameters: Sequence[Parameter]
    plan: Callable[[Config, Shape, Device], Plan]
    rules: Sequence[Rule] = ()
    name: str = ""
    offered: Callable[[Shape, Device], bool] = lambda shape, device: True
    suits: Callable[[Shape, Device], bool] = lambda shape, device: True
    starts: Callable[[Shape, Device], Iterable[Mapping[str, Value]]] = lambda shape, device: ()
    adapt: Callable[[Config, Shape, Device], Iterable[Mapping[str, Value]]] = lambda c, s, d: ()


@dataclass(frozen=True, eq=False)
class Kernel:
    """A kernel family; docs/definitions.md describes each member."""

    name: str
    algorithms: Sequence[Algorithm]
    arrays: Callable[[Shape], Mapping[str, Array]]
    reference: Callable[[Shape, Values], Values] | None = None
    inputs: Callable[[Shape, np.random.Generator], Values] = lambda shape, rng: {}
    fields: Sequence[Field] = ()
    default_shapes: Callable[[Device], Sequence[Values]] = lambda device: [{}]
    awkward_shape: Callable[[np.random.Generator], Values] | None = None
    check_shape: Callable[[Shape], None] = lambda shape: None
    precisions: Sequence[str] = ("fp32",)
    tolerance: Callable[[Shape], Tolerance] = lambda shape: Tolerance()
    compare: Callable[[Shape, Values, Values], float] | None = None
    work: Callable[[Shape], Work] = lambda shape: Work()
    any_shape: bool = False
    summary: str = ""

    def shape(self, given: Values, precision: str | None = None) -> Shape:
        """Reads a shape, and refuses one that no device could run."""
        precision = self.precisions[0] if precision is None else precision.lower()
        if precision not in self.precisions:
            if precision not in PRECISIONS:
                raise unknown("precision", precision, self.precisions)
            raise InputError(
                f"{self.name} has no {precision} form; choose from: {', '.join(self.precisions)}"
            )
        shape = Shape(self.fields, given, precision)
        self.check_shape(shape)
        for name, array in self.arrays(shape).items():
            if array.count > MAX_ELEMENTS:
                raise InputError(
                    f"{name} would have {array.count:,} elements, too many for 32-bit indices "
                    f"({MAX_ELEMENTS:,}); split the problem"
                )
        return shape

    def check_fits(self, shape: Shape, device: Device) -> None:
        for need in PRECISIONS[shape.precision].needs:
            if not device.has(need):
                raise InputError(
                    f"{device.label} lacks {need}, which {shape.precision} needs; "
                    "choose another precision or device"
                )
        sizes = {name: array.bytes for name, array in self.arrays(shape).items()}
        limits = [(name, size, device.max_alloc_bytes) for name, size in sizes.items()]
        limits.append(("the arrays", sum(sizes.values()), device.global_mem_bytes))
        for name, size, limit in limits:
            if size > limit:
                raise InputError(
                    f"{name} would take {size >> 20:,} MB, and {device.label} allows "
                    f"{limit >> 20:,} MB; use a smaller shape"
                )

    def algorithm_of(self, params: Values) -> Algorithm | None:
        # A kernel's first algorithm may be nameless, so adding a second breaks no record.
        name = params.get(ALGORITHM, "")
        return next((each for each in self.algorithms if each.name == name), None)

    def plan(self, params: Values, shape: Shape, device: Device) -> Plan:
        algorithm = self.algorithm_of(params)
        if algorithm is None:
            raise unknown("algorithm", params.get(ALGORITHM), [a.name for a in self.algorithms])
        values = {name: value for name, value in params.items() if name != ALGORITHM}
        plan = algorithm.plan(Config(values), shape, device)
        return Plan(plan.steps, (*plan.needs, *PRECISIONS[shape.precision].needs))
