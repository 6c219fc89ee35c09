"""Tunable parameters, and the rules that say which combinations are valid."""

import json
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tuner.definition.shape import Shape, Value
from tuner.devices.device import Device
from tuner.errors import InputError

Params = dict[str, Value]
ALGORITHM = "ALGORITHM"


class UnsetParameterError(InputError):
    def __init__(self, name: str) -> None:
        super().__init__(f"the definition reads {name}, which is no parameter; correct the name")
        self.name = name


class Config:
    """One value for each parameter, read as `c.NAME` or `c["NAME"]`; `{**c}` gives them all."""

    def __init__(self, values: Mapping[str, Value]) -> None:
        self.__dict__.update(values)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name) if name.startswith("_") else UnsetParameterError(name)

    def __getitem__(self, name: str) -> Any:
        if name not in self.__dict__:
            raise UnsetParameterError(name)
        return self.__dict__[name]

    @property  # which, unlike a method, no parameter of the same name can hide
    def keys(self) -> Callable[[], Iterable[str]]:
        return self.__dict__.keys


def as_scalars(params: Mapping[str, Any]) -> Params:
    """For sets, sorts and tables: None, lists and dictionaries become their JSON."""
    return {n: v if isinstance(v, int | float | str) else json.dumps(v) for n, v in params.items()}


def value_key(value: object) -> Hashable:
    """Equal for a parameter's value and for what JSON gives back for it, as a list for a tuple."""
    if isinstance(value, list | tuple):
        return tuple(map(value_key, value))
    if isinstance(value, dict):
        return frozenset((str(name), value_key(each)) for name, each in value.items())
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True)
class Parameter:
    """List numbers in order: the search takes adjacent values to behave alike.

    `values` may be a function of the shape and the device. With no `default`, or one that is
    not among the values, the first value is the default. A stored configuration may lack one that
    `is_optional`, and then gets its default.
    """

    name: str
    values: Sequence[Value] | Callable[[Shape, Device], Sequence[Value]]
    default: Value | None = None
    meaning: str = ""
    is_optional: bool = field(default=False, kw_only=True)

    def values_for(self, shape: Shape, device: Device) -> tuple[Value, ...]:
        return tuple(self.values(shape, device) if callable(self.values) else self.values)


@dataclass(frozen=True)
class Rule:
    """`holds(config, shape, device)` must be true; `reason` tells the user why.

    A rule that is only `for_speed` does not limit the sizes that a run-time plan can take.
    """

    name: str
    holds: Callable[[Config, Shape, Device], object]
    reason: str = ""
    for_speed: bool = field(default=False, kw_only=True)
