"""A plan: everything needed to run one configuration, as plain, versioned data."""

import hashlib
import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from tuner.definition.sizes import Size, evaluate
from tuner.devices.device import PTX_TARGET_DRIVER, Device
from tuner.errors import InputError
from tuner.source.hashes import code_hash, text_hash
from tuner.source.includes import include_headers

PLAN_VERSION = 2
"""Version 2 adds `sizing`. A plan that has none is written as version 1, and so keeps its hash."""
IMAGE_TYPES = ("float16", "float32", "int32", "uint32")
PTX_TARGET = "-DPTX_TARGET="


@dataclass(frozen=True)
class Buffer:
    """One of the caller's arrays: a buffer, or an image where the array is one."""

    name: str


@dataclass(frozen=True)
class Scalar:
    """A number given at run time. `NAME_offset` is where the array NAME starts, in elements.

    With the dtype `bytes`, it is any value, given as its bytes in hexadecimal.
    """

    name: str
    dtype: str = "int32"


@dataclass(frozen=True)
class Constant:
    """A number, or a vector of them, fixed by the plan."""

    dtype: str
    values: Sequence[int | float]


@dataclass(frozen=True)
class Scratch:
    """A buffer that the plan owns; steps share it by name."""

    name: str
    bytes: int


@dataclass(frozen=True)
class Image:
    """An `image2d_t` that the plan owns, with 1 or 4 channels; steps share it by name."""

    name: str
    width: int
    height: int
    channels: int = 4
    dtype: str = "float32"

    def fits(self, device: Device) -> bool:
        width, height = device.max_image_size
        return 1 <= self.width <= width and 1 <= self.height <= height


@dataclass(frozen=True)
class Local:
    """A `__local` pointer argument."""

    bytes: int


Argument = Buffer | Scalar | Constant | Scratch | Image | Local
_KINDS = {kind.__name__.lower(): kind for kind in (Buffer, Scalar, Constant, Scratch, Image, Local)}


@dataclass(frozen=True)
class LibraryCall:
    """A routine of an installed library, and all that decides what the library compiles for it."""

    library: str
    """The hash of the library's build."""
    routine: str
    precision: str
    overrides: dict[str, dict[str, int]]
    """The parameters' values, by the library's kernel family."""

    @property
    def text(self) -> str:
        return json.dumps(vars(self), sort_keys=True)


@dataclass(frozen=True)
class Step:
    """One launch. `global_size` is rounded up to whole work-groups.

    A step marked `once` only fills scratch buffers from an array that the caller holds constant.
    A step with a `call` has no source, and its arguments are those of the library's routine.
    """

    source: str
    entry: str
    args: Sequence[Argument]
    global_size: Sequence[int]
    local_size: Sequence[int] | None = None
    options: Sequence[str] = ()
    once: bool = False
    call: LibraryCall | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        sizes: Any = tuple(n if isinstance(n, Size) else int(n) for n in self.global_size)
        groups = None if self.local_size is None else tuple(int(size) for size in self.local_size)
        if groups and len(groups) == len(sizes) and min(groups) > 0:
            sizes = tuple(-(-n // group) * group for n, group in zip(sizes, groups, strict=True))
        object.__setattr__(self, "global_size", sizes)
        object.__setattr__(self, "local_size", groups)

    def with_headers(self) -> "Step":
        """With the headers of its `-I` folders in its source, where they count in the hash."""
        if not any(option.startswith("-I") for option in self.options):
            return self
        source, options = include_headers(self.source, self.options)
        return replace(self, source=source, options=options)

    @property
    def program(self) -> tuple[str, tuple[str, ...]]:
        """What is compiled. Steps with the same program share one build."""
        return self.call.text if self.call else self.source, tuple(self.options)


class Formula(NamedTuple):
    """One number of a step: `index` in its global size, or in a constant's values, or the bytes
    of a scratch buffer. `argument` is -1 for the global size."""

    step: int
    argument: int
    index: int  # type: ignore[assignment]  # hides tuple's method
    expression: str


@dataclass(frozen=True)
class Sizing:
    """How a plan's numbers follow from the shape, for any shape that meets the conditions."""

    formulas: Sequence[Formula]
    conditions: Sequence[str]

    def admits(self, values: Mapping[str, Any]) -> bool:
        return all(evaluate(condition, values) for condition in self.conditions)


@dataclass(frozen=True, eq=False)
class Plan:
    """Steps that run in order, and the device abilities that they need.

    A plan with `sizing` takes its sizes at launch. Its steps are those of one example shape.
    `meta` is JSON for the readers of a stored plan, and does not count in the hash.
    """

    steps: Sequence[Step]
    needs: Sequence[str] = ()
    sizing: Sizing | None = field(default=None, kw_only=True)
    meta: Mapping[str, Any] = field(default_factory=dict, kw_only=True)

    @property
    def is_own_launch(self) -> bool:
        """Whether this winner of a recorded launch leaves it as it is."""
        terms = self.meta.get("recorded", {})
        return bool(terms.get("is_original", terms.get("launch") == ""))

    def with_steps(self, steps: Sequence[Step]) -> "Plan":
        return Plan(steps, self.needs, sizing=self.sizing, meta=self.meta)

    def with_meta(self, meta: Mapping[str, Any]) -> "Plan":
        return Plan(self.steps, self.needs, sizing=self.sizing, meta={**self.meta, **meta})

    def sized(self, values: Mapping[str, Any]) -> "Plan":
        """The same programs, launched for a shape that `sizing` admits."""
        assert self.sizing is not None
        sizes = [list(step.global_size) for step in self.steps]
        args = [list(step.args) for step in self.steps]
        known: dict[str, int] = {}
        for step, argument, index, expression in self.sizing.formulas:
            if (number := known.get(expression, values.get(expression))) is None:
                number = known[expression] = evaluate(expression, values)
            if argument < 0:
                sizes[step][index] = number
            else:
                args[step][argument] = with_number(args[step][argument], index, number)
        steps = [
            Step(step.source, step.entry, own, size, step.local_size, step.options, step.once)
            for step, own, size in zip(self.steps, args, sizes, strict=True)
        ]
        return Plan(steps, self.needs)

    def without_sizing(self) -> "Plan":
        """What a worker needs to run the example shape: the numbers, and no formulas."""
        return self if self.sizing is None else Plan(self.steps, self.needs)

    @cached_property
    def hash(self) -> str:
        """Changes with anything that changes what runs; comments do not."""
        text = json.dumps(self._document(code_hash), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:32]

    @property
    def sources(self) -> dict[str, str]:
        return {text_hash(step.source): step.source for step in self.steps}

    @property
    def programs(self) -> list[tuple[str, tuple[str, ...]]]:
        return list(dict.fromkeys(step.program for step in self.steps))

    @property
    def owned(self) -> dict[str, Scratch | Image]:
        args = (arg for step in self.steps for arg in step.args)
        return {arg.name: arg for arg in args if isinstance(arg, Scratch | Image)}

    @cached_property
    def preparation(self) -> "Plan":
        """The steps marked `once`, which count in no time."""
        return Plan([step for step in self.steps if step.once])

    @property
    def largest_group(self) -> int:
        return max((math.prod(step.local_size or ()) for step in self.steps), default=1)

    @property
    def has_ptx_target(self) -> bool:
        return any(ptx_target(step.options) for step in self.steps)

    def driver_obstacle(self, device: Device) -> str | None:
        """Why the device's driver would build this plan, and then compute wrong results."""
        if device.has("ptx") and not device.has("ptx_target") and self.has_ptx_target:
            return (
                f"the plan needs NVIDIA driver {PTX_TARGET_DRIVER} or later, not {device.driver}; "
                "update the driver, or tune again with this one"
            )
        return None

    def obstacle(self, device: Device) -> str | None:
        """Why the device cannot launch this plan, if that is plain before building it."""
        if lacking := [need for need in self.needs if not device.has(need)]:
            return f"the device lacks {', '.join(lacking)}"
        if obstacle := self.driver_obstacle(device):
            return obstacle
        if self.steps and all(step.once for step in self.steps):
            return "every step is marked once, so a repeated call would do nothing"
        for step in self.steps:
            size, group = step.global_size, step.local_size
            if not 1 <= len(size) <= 3 or min(size) < 1:
                return f"the global size {size} needs one to three positive numbers"
            if group is not None and (len(group) != len(size) or min(group) < 1):
                return f"the work-group {group} does not match the global size {size}"
            if group is not None and not device.fits_group(*group):
                return (
                    f"the work-group {group} is over the device's limit of "
                    f"{device.max_work_group_size} items, {device.max_work_item_sizes} by axis"
                )
        for arg in self.owned.values():
            if isinstance(arg, Scratch) and arg.bytes > device.max_alloc_bytes:
                return f"the scratch buffer {arg.name} is over the device's largest allocation"
            if isinstance(arg, Image) and not arg.fits(device):
                return (
                    f"the image {arg.name} is {arg.width} x {arg.height}, and the device's "
                    f"largest is {' x '.join(map(str, device.max_image_size))}"
                )
        return None

    def to_json(self) -> dict[str, Any]:
        """Steps name their source by its key in `sources`, which travels beside the plan."""
        return self._document(text_hash) | ({"meta": self.meta} if self.meta else {})

    @classmethod
    def from_json(cls, document: Mapping[str, Any], sources: Mapping[str, str]) -> "Plan":
        if document["version"] > PLAN_VERSION:
            raise InputError("this plan was written by a newer opencl-tuner; upgrade to read it")
        steps = [
            Step(
                sources[step["source"]],
                step["entry"],
                [_argument(**arg) for arg in step["args"]],
                step["global_size"],
                step["local_size"],
                tuple(step["options"]),
                step.get("once", False),
                call=LibraryCall(**step["call"]) if "call" in step else None,
            )
            for step in document["steps"]
        ]
        sizing = None
        if given := document.get("sizing"):
            sizing = Sizing([Formula(**each) for each in given["formulas"]], given["conditions"])
        return cls(steps, document["needs"], sizing=sizing, meta=document.get("meta", {}))

    def _document(self, name_source: Callable[[str], str]) -> dict[str, Any]:
        steps = [
            {
                "source": name_source(step.source),
                "entry": step.entry,
                "options": list(step.options),
                "global_size": list(step.global_size),
                "local_size": None if step.local_size is None else list(step.local_size),
                "args": [{"kind": type(arg).__name__.lower(), **vars(arg)} for arg in step.args],
            }
            | ({"once": True} if step.once else {})
            | ({"call": vars(step.call)} if step.call else {})
            for step in self.steps
        ]
        document = {"version": 1, "needs": sorted(set(self.needs)), "steps": steps}
        if self.sizing is None:
            return document
        formulas = [each._asdict() for each in self.sizing.formulas]
        sizing = {"formulas": formulas, "conditions": list(self.sizing.conditions)}
        return document | {"version": PLAN_VERSION, "sizing": sizing}


def ptx_target(options: Sequence[str]) -> str | None:
    given = (each.removeprefix(PTX_TARGET) for each in options if each.startswith(PTX_TARGET))
    return next(given, None)


def with_number(arg: Argument, index: int, number: int) -> Argument:
    """Puts in what a formula gave."""
    if isinstance(arg, Scratch):
        return Scratch(arg.name, number)
    assert isinstance(arg, Constant)
    return Constant(arg.dtype, [*arg.values[:index], number, *arg.values[index + 1 :]])


def _argument(kind: str, **fields: Any) -> Argument:
    if "values" in fields:  # an export writes what is not finite as text
        fields["values"] = [float(v) if isinstance(v, str) else v for v in fields["values"]]
    argument: Argument = _KINDS[kind](**fields)
    return argument
