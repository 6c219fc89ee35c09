"""A plan: everything needed to run one configuration, as plain, versioned data."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tuner.definition.sources import code_hash, text_hash
from tuner.devices.device import Device
from tuner.errors import InputError

PLAN_VERSION = 1
IMAGE_TYPES = ("float16", "float32", "int32", "uint32")


@dataclass(frozen=True)
class Buffer:
    """One of the caller's arrays: a buffer, or an image where the array is one."""

    name: str


@dataclass(frozen=True)
class Scalar:
    """A number given at run time. `NAME_offset` is where the array NAME starts, in elements."""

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
class Step:
    """One launch. `global_size` is rounded up to whole work-groups.

    A step marked `once` only fills scratch buffers from an array that the caller holds constant.
    """

    source: str
    entry: str
    args: Sequence[Argument]
    global_size: Sequence[int]
    local_size: Sequence[int] | None = None
    options: Sequence[str] = ()
    once: bool = False

    def __post_init__(self) -> None:
        sizes = tuple(int(size) for size in self.global_size)
        groups = None if self.local_size is None else tuple(int(size) for size in self.local_size)
        if groups and len(groups) == len(sizes) and min(groups) > 0:
            sizes = tuple(-(-n // group) * group for n, group in zip(sizes, groups, strict=True))
        object.__setattr__(self, "global_size", sizes)
        object.__setattr__(self, "local_size", groups)

    @property
    def program(self) -> tuple[str, tuple[str, ...]]:
        """What is compiled. Steps with the same program share one build."""
        return self.source, tuple(self.options)


@dataclass(frozen=True, eq=False)
class Plan:
    """Steps that run in order, and the device abilities that they need."""

    steps: Sequence[Step]
    needs: Sequence[str] = ()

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

    def obstacle(self, device: Device) -> str | None:
        """Why the device cannot launch this plan, if that is plain before building it."""
        if lacking := [need for need in self.needs if not device.has(need)]:
            return f"the device lacks {', '.join(lacking)}"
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
        return self._document(text_hash)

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
                step["options"],
                step.get("once", False),
            )
            for step in document["steps"]
        ]
        return cls(steps, document["needs"])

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
            for step in self.steps
        ]
        return {"version": PLAN_VERSION, "needs": sorted(set(self.needs)), "steps": steps}


def _argument(kind: str, **fields: Any) -> Argument:
    argument: Argument = _KINDS[kind](**fields)
    return argument
