"""A kernel definition: data plus pure functions of a configuration, a shape and a device."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from tuner.definition.macros import refuse_redefined
from tuner.definition.parameters import ALGORITHM, Config, Parameter, Rule
from tuner.definition.plan import IMAGE_TYPES, Image, Plan
from tuner.definition.precision import PRECISIONS
from tuner.definition.shape import MAX_INDEX, Field, Shape, Value
from tuner.devices.device import Device
from tuner.errors import InputError, unknown

Values = Mapping[str, Any]
# Tiles reach a little past the last element, and their indices must not overflow either.
MAX_ELEMENTS = MAX_INDEX - 2**24


@dataclass(frozen=True)
class Array:
    """A buffer of the problem. An `output` starts as poison; an `inout` starts with data.

    With `image`, it is an `image2d_t`; the shape is (height, width) or (height, width, 4).
    """

    shape: Sequence[int]
    dtype: DTypeLike
    role: Literal["input", "output", "inout"] = "input"
    image: bool = False

    def as_image(self, name: str) -> Image:
        sizes, dtype = tuple(self.shape), np.dtype(self.dtype).name
        if len(sizes) < 2 or sizes[2:] not in ((), (1,), (4,)) or dtype not in IMAGE_TYPES:
            raise InputError(
                f"the image {name} is {dtype} of shape {sizes}; make it (height, width) or "
                f"(height, width, 4), of {', '.join(IMAGE_TYPES)}"
            )
        return Image(name, int(sizes[1]), int(sizes[0]), int(math.prod(sizes[2:])), dtype)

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


def as_error(verdict: Any) -> float:
    """What a `compare` gave. True, as from `np.allclose`, is a pass and not an error of 1."""
    if isinstance(verdict, bool | np.bool_):
        return 0.0 if verdict else math.inf
    try:
        return abs(float(verdict))
    except (TypeError, ValueError):
        raise InputError(
            f"compare gives {type(verdict).__name__}; return one error, or True for a pass"
        ) from None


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
    `portable` is false if it uses one vendor's own instructions on any device.
    """

    parameters: Sequence[Parameter]
    plan: Callable[[Config, Shape, Device], Plan]
    rules: Sequence[Rule] = ()
    name: str = ""
    offered: Callable[[Shape, Device], bool] = lambda shape, device: True
    suits: Callable[[Shape, Device], bool] = lambda shape, device: True
    starts: Callable[[Shape, Device], Iterable[Mapping[str, Value]]] = lambda shape, device: ()
    adapt: Callable[[Config, Shape, Device], Iterable[Mapping[str, Value]]] = lambda c, s, d: ()
    portable: bool = True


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
        for name, array in self.arrays(shape).items():
            if array.image and not (array.as_image(name).fits(device) and device.has("images")):
                raise InputError(
                    f"{device.label} cannot hold the image {name}: its largest is "
                    f"{' x '.join(map(str, device.max_image_size))}; use a smaller shape"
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
        for step in plan.steps:
            refuse_redefined(step.source, step.options, values)
        return Plan(plan.steps, (*plan.needs, *PRECISIONS[shape.precision].needs))
