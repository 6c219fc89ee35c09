"""Tunable parameters, and the rules that say which combinations are valid."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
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
        return getattr(self, name)

    def keys(self) -> list[str]:
        return list(self.__dict__)


@dataclass(frozen=True)
class Parameter:
    """List numbers in order: the search takes adjacent values to behave alike.

    `values` may be a function of the shape and the device. With no `default`, or one that is
    not among the values, the first value is the default.
    """

    name: str
    values: Sequence[Value] | Callable[[Shape, Device], Sequence[Value]]
    default: Value | None = None
    meaning: str = ""

    def values_for(self, shape: Shape, device: Device) -> tuple[Value, ...]:
        return tuple(self.values(shape, device) if callable(self.values) else self.values)


@dataclass(frozen=True)
class Rule:
    """`holds(config, shape, device)` must be true; `reason` tells the user why."""

    name: str
    holds: Callable[[Config, Shape, Device], object]
    reason: str = ""
