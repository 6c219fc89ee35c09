"""A device as plain data, so that plans can be made for one that is not here."""

import math
import operator
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

IDENTITY = ("vendor", "name", "architecture", "implementation", "compute_units")
PTX_TARGET_DRIVER = 555
"""The first NVIDIA driver that can run edited PTX. Older ones accept Hopper's tensor maps, but
read their strides in other units."""


@dataclass(frozen=True)
class Device:
    """The first five fields identify it; the limits default to OpenCL's usual minimums."""

    vendor: str
    name: str
    architecture: str
    implementation: str
    compute_units: int
    type: str = "gpu"
    driver: str = ""
    max_work_group_size: int = 256
    max_work_item_sizes: tuple[int, ...] = (256, 256, 64)
    local_mem_bytes: int = 32768
    global_mem_bytes: int = 1 << 30
    max_alloc_bytes: int = 1 << 28
    vector_bytes: int = 4
    max_image_size: tuple[int, ...] = (0, 0)
    subgroup_sizes: tuple[int, ...] = ()
    abilities: tuple[str, ...] = ()
    """Its OpenCL extensions, plus `images` and `ptx` (inline PTX) where it has them."""
    reported: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The driver's own words, untidied, from which other tools make their names for it."""

    @cached_property
    def key(self) -> str:
        """The identity as one string. It holds no driver version, so it survives an update."""
        parts = (str(getattr(self, name)) for name in IDENTITY)
        return "|".join(part.replace("\\", "\\\\").replace("|", "\\|") for part in parts)

    @property
    def label(self) -> str:
        return f"{self.name} ({self.implementation})"

    @property
    def is_cpu(self) -> bool:
        return self.type == "cpu"

    def has(self, ability: str) -> bool:
        """One of `abilities`, or `ptx_target`: PTX, and no driver before `PTX_TARGET_DRIVER`."""
        if ability == "ptx_target":  # it is worked out, because stored devices do not list it
            major = re.match(r"[0-9]+", self.driver)
            return self.has("ptx") and (major is None or int(major[0]) >= PTX_TARGET_DRIVER)
        return ability in self.abilities

    def fits_group(self, *local_size: int) -> bool:
        fits_axes = all(map(operator.le, local_size, self.max_work_item_sizes))
        return fits_axes and math.prod(local_size) <= self.max_work_group_size

    def limited_to(self, items: int) -> "Device":
        """The device as a kernel sees it that allows only this many items in a work-group."""
        return replace(self, max_work_group_size=min(items, self.max_work_group_size))

    def to_json(self) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        if not self.reported:
            del values["reported"]
        return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items()}

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> "Device":
        values: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in document.items()
            if name in cls.__dataclass_fields__
        }
        return cls(**values)
