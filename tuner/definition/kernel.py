"""A kernel definition: data plus pure functions of a configuration, a shape and a device."""

import itertools
import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import DTypeLike

from tuner.definition.metrics import Formula, Metric
from tuner.definition.parameters import ALGORITHM, Config, Parameter, Rule
from tuner.definition.plan import IMAGE_TYPES, Image, Plan
from tuner.definition.shape import MAX_INDEX, PRECISIONS, Field, Shape, Value
from tuner.definition.sizes import FixedSizeError, Size, Trace
from tuner.definition.tracing import traced_plan
from tuner.devices.device import Device
from tuner.errors import InputError, unknown
from tuner.source.macros import refuse_redefined

Values = Mapping[str, Any]
# Tiles reach a little past the last element, and their indices must not overflow either.
MAX_ELEMENTS = MAX_INDEX - 2**24


@dataclass(frozen=True)
class Array:
    """A buffer of the problem. An `output` starts as poison; an `inout` starts with data.

    With `image`, it is an `image2d_t`; the shape is (height, width) or (height, width, 4).
    An `image_format` is OpenCL's channel order and channel type. The last axis then holds one
    pixel, and three axes before it make an `image3d_t`. A third number is OpenCL's type of any
    other image, whose layers are the first axis; one of one dimension has a height of 1.
    An array that is `always_aligned` must start at a multiple of 16 bytes in any shape.
    """

    shape: Sequence[int]
    dtype: DTypeLike
    role: Literal["input", "output", "inout"] = "input"
    image: bool = False
    image_format: tuple[int, ...] | None = field(default=None, kw_only=True)
    always_aligned: bool = field(default=False, kw_only=True)

    def image_layout(self, name: str) -> dict[str, Any]:
        """As a worker reads it."""
        layout = dict(vars(self.as_image(name)))
        if self.image_format:
            depth = self.shape[0] if len(self.shape) == 4 else 0
            layout |= {"format": list(self.image_format), "depth": depth}
        return layout

    def as_image(self, name: str) -> Image:
        sizes, dtype = tuple(self.shape), np.dtype(self.dtype).name
        if self.image_format:
            if len(sizes) not in (3, 4):
                raise InputError(
                    f"the image {name} has the shape {sizes}; make it (height, width, pixel) or "
                    "(depth, height, width, pixel)"
                )
            return Image(name, int(sizes[-2]), int(sizes[-3]))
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

    def __post_init__(self) -> None:
        if self.limit is not None and not (isinstance(self.limit, Real) and float(self.limit) >= 0):
            raise InputError(f"the tolerance is {self.limit!r}; give a number from 0 up, as 1e-5")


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

    def owns(self, params: Values) -> bool:
        """A kernel's first algorithm may be nameless, so adding a second breaks no record."""
        if self.name:
            return bool(params.get(ALGORITHM) == self.name)
        # A nameless one is free to have a parameter of that name.
        return not params.get(ALGORITHM) or any(p.name == ALGORITHM for p in self.parameters)


@dataclass(frozen=True, eq=False)
class Kernel:
    """A kernel family; docs/reference/definitions.md describes each member."""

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
    _: KW_ONLY
    any_device: bool = False
    extreme_values: bool = False
    run_time_sizes: Sequence[str] = ()
    minor_fields: Sequence[str] = ("prepared",)
    reference_plan: Callable[[Shape], Plan] | None = None
    second_inputs: Callable[[Shape], Values] | None = None
    cache: Literal["warm", "cold"] = "warm"
    metrics: Mapping[str, Metric | Formula] = field(default_factory=dict)
    must_be_silent: bool = False
    """Whether a configuration that prints is wrong, as the order of its lines cannot be checked."""
    replaces_launches: ClassVar[bool] = False
    """True if `tune apply` puts its winners into another program."""
    one_setting: ClassVar[bool] = False
    """True in an installed library, which keeps one configuration for all shapes. The first
    algorithm is then the library's stock setting."""

    def shape(self, given: Values | str, precision: str | None = None) -> Shape:
        """Reads a shape, and refuses one that no device could run."""
        precision = self.precisions[0] if precision is None else str(precision).lower()
        if precision not in self.precisions:
            if precision not in PRECISIONS:
                raise unknown("precision", precision, self.precisions)
            raise InputError(
                f"{self.name} has no {precision} form; choose from: {', '.join(self.precisions)}"
            )
        shape = Shape(self.fields, given, precision)
        if fixed := [name for name in shape.ranges if name not in self.run_time_sizes]:
            others = f"only {', '.join(self.run_time_sizes)}" if self.run_time_sizes else "no field"
            raise InputError(f"{self.name} takes a range for {others}; give {fixed[0]} one value")
        for corner in itertools.product(*shape.ranges.values()) if shape.ranges else ():
            self.shape(shape.values | dict(zip(shape.ranges, corner, strict=True)), precision)
        self.check_shape(shape)
        for name, array in self.arrays(shape).items():
            if array.count > MAX_ELEMENTS:
                raise InputError(
                    f"{name} would have {array.count:,} elements, too many for 32-bit indices "
                    f"({MAX_ELEMENTS:,}); split the problem"
                )
        return shape

    def usual_shapes(self, device: Device, precision: str | None = None) -> list[Shape]:
        return [self.shape(given, precision) for given in self.default_shapes(device)]

    def check_fits(self, shape: Shape, device: Device) -> None:
        for need in PRECISIONS[shape.precision].needs:
            if not device.has(need):
                raise InputError(
                    f"{device.label} lacks {need}, which {shape.precision} needs; "
                    "choose another precision or device"
                )
        arrays = self.arrays(shape)
        for name, array in arrays.items():
            is_plain = array.image and len(array.image_format or ()) < 3
            if array.image and not device.has("images"):
                raise InputError(f"{device.label} has no images, and {name} is one; choose another")
            if is_plain and not array.as_image(name).fits(device):
                raise InputError(
                    f"{device.label} cannot hold the image {name}: its largest is "
                    f"{' x '.join(map(str, device.max_image_size))}; use a smaller shape"
                )
        sizes = {name: array.bytes for name, array in arrays.items()}
        limits = [(name, size, device.max_alloc_bytes) for name, size in sizes.items()]
        limits.append(("the arrays", sum(sizes.values()), device.global_mem_bytes))
        for name, size, limit in limits:
            if size > limit:
                raise InputError(
                    f"{name} would take {size >> 20:,} MB, and {device.label} allows "
                    f"{limit >> 20:,} MB; use a smaller shape"
                )

    def as_stored(self, plan: Plan, shape: Shape, device: Device) -> Plan:
        """A winner's plan, with the `meta` that C++ needs, since it has no definition."""
        usual_bytes = np.dtype(shape.dtype).itemsize
        arrays = self.arrays(shape)
        sizes = {name: np.dtype(array.dtype).itemsize for name, array in arrays.items()}
        minor = [each.name for each in self.fields if each.name in self.minor_fields]
        meta = {
            "element_bytes": {name: size for name, size in sizes.items() if size != usual_bytes},
            "always_aligned": [name for name, array in arrays.items() if array.always_aligned],
            "minor_fields": minor if self.any_shape else [],
            "any_shape": self.any_shape,
            "any_device": self.any_device,
            "cache": "cold" if self.cache == "cold" else None,
        }
        return plan.with_meta({name: value for name, value in meta.items() if value})

    def as_winner(
        self, params: Values, plan: Plan, shape: Shape, device: Device, rival: Plan | None
    ) -> Plan:
        """As `as_stored`. `rival` is the default that it was timed against, if any."""
        return self.as_stored(plan, shape, device)

    def has_outdated_meta(self, stored: Plan) -> bool:
        return False

    def fallback(self, shape: Shape, params: Values) -> tuple[Shape, dict[str, Value]] | None:
        """If this winner serves few launches: a shape whose winner serves more, and the changes
        that fit a configuration to that shape."""
        return None

    def further_checks(self, shape: Shape) -> list[tuple["Kernel", Shape]]:
        """Beside `second_inputs`: problems that a finalist must pass wherever the default does."""
        return []

    def lends_to_other_shapes(self, stored: Plan) -> bool:
        """Whether `any_shape` holds for this winner."""
        return self.any_shape

    def awkward_shapes(self, shape: Shape) -> list[Shape]:
        """Where a winner must be right too, before it may serve other shapes."""
        return []

    def why_fixed(self) -> str:
        """What in its source keeps parameters from being offered."""
        return ""

    def why_unsteady(self) -> str:
        """What in its source may keep it from repeating its own results."""
        return ""

    def weight(self, shape: Shape) -> float:
        """How much a shape matters beside those of other definitions that are tuned with it."""
        return 0.0

    def data_files(self) -> list[Path]:
        """Those that it reads although no source names them. A cluster's workers get them too."""
        return []

    def worker(self) -> Sequence[str] | None:
        """The command that starts a worker, if the usual one cannot run its plans."""
        return None

    def use_library(self, path: str | os.PathLike[str]) -> None:
        raise InputError(
            f"--library is for the kernels of a library, not {self.name}; leave it out"
        )

    def validation(self, precision: str, device: Device) -> list[tuple["Kernel", Shape]]:
        """Further problems on which a shared winner must be right before it is stored."""
        return []

    def shared_narrowing(
        self, shapes: Sequence[Shape], given: Mapping[str, Sequence[object]]
    ) -> Mapping[str, Sequence[object]]:
        """The values that a search for one configuration of these shapes is to try."""
        return given

    def smaller_shape(self, shape: Shape) -> Shape | None:
        """A quicker problem that ranks configurations alike, for a search on a slow device."""
        return None

    def algorithm_of(self, params: Values) -> Algorithm | None:
        return next((each for each in self.algorithms if each.owns(params)), None)

    def plan(self, params: Values, shape: Shape, device: Device) -> Plan:
        """For a shape with ranges, it takes those fields' sizes at launch."""
        if shape.ranges:
            return self.run_time_plan(params, shape, device)
        return self._plan(*self._configured(params), shape, device)

    def run_time_plan(self, params: Values, shape: Shape, device: Device) -> Plan:
        """One that takes the shape's ranges at launch; if it has none, all the sizes that can be.

        A field that has its default value, or none above 0, is a mode and stays compiled in.
        """
        algorithm, config = self._configured(params)
        trace = Trace(speculates=not shape.ranges)
        sizes = {name: Size(name, shape[name], trace) for name in self.varying(shape)}
        if shape.ranges:
            for name, size in sizes.items():
                low, high = shape.ranges.get(name, (shape[name], shape[name]))
                trace.conditions |= dict.fromkeys(((size >= low).text, (size <= high).text))
            sizes = {name: sizes[name] for name in shape.ranges}
        traced = shape.with_sizes(sizes)
        if not algorithm.offered(traced, device):
            raise FixedSizeError("its algorithm is not offered for run-time sizes")
        for rule in algorithm.rules:
            if not rule.for_speed and not rule.holds(config, traced, device):
                raise FixedSizeError(f"it breaks the rule {rule.name} with run-time sizes")
        return traced_plan(self._plan(algorithm, config, traced, device), trace)

    def varying(self, shape: Shape) -> list[str]:
        """The fields that hold a size which could be given at launch."""
        return [
            name
            for name in self.run_time_sizes
            if name in shape.ranges or (name in shape.canonical and shape[name] > 0)
        ]

    def _configured(self, params: Values) -> tuple[Algorithm, Config]:
        algorithm = self.algorithm_of(params)
        if algorithm is None:
            raise unknown("algorithm", params.get(ALGORITHM), [a.name for a in self.algorithms])
        values = {n: value for n, value in params.items() if n != ALGORITHM or not algorithm.name}
        if any(p.is_optional and p.name not in values for p in algorithm.parameters):
            # In the parameters' order, which the plan's options follow.
            values = {p.name: values.get(p.name, p.default) for p in algorithm.parameters}
        return algorithm, Config(values)

    @staticmethod
    def _plan(algorithm: Algorithm, config: Config, shape: Shape, device: Device) -> Plan:
        plan = algorithm.plan(config, shape, device)
        for step in plan.steps:
            refuse_redefined(step.source, step.options, vars(config))
        return Plan(
            [step.with_headers() for step in plan.steps],
            (*plan.needs, *PRECISIONS[shape.precision].needs),
        )
