"""A problem's sizes and modes: how they are declared, read and written as a key."""

import json
import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tuner.definition.precision import PRECISIONS
from tuner.errors import InputError, unknown

Value = int | float | str
MAX_INDEX = 2**31 - 1
_TRUTH = {"true": 1, "yes": 1, "false": 0, "no": 0}


@dataclass(frozen=True)
class Field:
    """One field of a shape: a whole number, or one of `choices`. With no default it is required.

    Fields with the same `group` can be set together by that name, as `stride` sets `stride_h`
    and `stride_w`.
    """

    name: str
    default: int | str | None = None
    minimum: int = 1
    choices: tuple[int | str, ...] = ()
    group: str = ""

    def read(self, given: object) -> int | str:
        if type(given) is int and not self.choices and self.minimum <= given <= MAX_INDEX:
            return given
        text = str(given).strip().lower()
        if text in self.choices:
            return text
        number = _whole_number(given, text)
        if self.choices:
            if number is None or number not in self.choices:
                raise unknown(f"value of {self.name}", given, self.choices)
        elif number is None or not self.minimum <= number <= MAX_INDEX:
            raise InputError(
                f"{self.name}={str(given)[:40]} is not a whole number from {self.minimum} to "
                f"{MAX_INDEX} (the limit of 32-bit indices); correct the shape"
            )
        return number


class Shape:
    """A full set of field values, read as attributes, with the precision."""

    def __init__(self, fields: Sequence[Field], given: Mapping[str, object], precision: str):
        self.values = _read_all(fields, given)
        self.precision = precision
        self.dtype = np.dtype(PRECISIONS[precision].dtype)
        self.canonical = _shortest(fields, self.values)
        """As a user would write it: defaults left out, so that a new field changes no key."""
        self.__dict__.update(self.values)

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def __str__(self) -> str:
        return format_pairs(self.canonical)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def canonical_json(values: Mapping[str, object]) -> str:
    return json.dumps(values, sort_keys=True, separators=(",", ":"))


def format_pairs(values: Mapping[str, object], separator: str = ",") -> str:
    return separator.join(f"{name}={value}" for name, value in values.items())


def parse_pairs(text: str) -> dict[str, str]:
    """Reads `n=1,c=64`."""
    pairs: dict[str, str] = {}
    for item in filter(None, re.split(r"[,;\s]+", re.sub(r"\s*=\s*", "=", text))):
        name, _, value = item.partition("=")
        if not name or not value:
            raise InputError(f"cannot read {item!r} in the shape; write it as n=1,c=64")
        if name.lower() in pairs:
            raise InputError(f"the shape gives {name} twice; remove one")
        pairs[name.lower()] = value
    return pairs


def field_names(fields: Sequence[Field]) -> list[str]:
    return list(dict.fromkeys(name for f in fields for name in (f.group, f.name) if name))


def _whole_number(given: Any, text: str) -> int | None:
    try:
        return operator.index(given) + 0
    except TypeError:
        # "64.0" comes from spreadsheets; "1.000" could be a thousand, so it is refused.
        digits = re.fullmatch(r"([+-]?[0-9]{1,18})([.,]00?)?", text)
        return int(digits[1]) if digits else _TRUTH.get(text)


def _read_all(fields: Sequence[Field], given: Mapping[str, object]) -> dict[str, int | str]:
    lowered = {name.lower(): value for name, value in given.items()}
    names = {name for field in fields for name in (field.name.lower(), field.group)}
    for name in lowered:
        if not name or name not in names:
            raise unknown("shape field", name, field_names(fields))
    values: dict[str, int | str] = {}
    for field in fields:
        value = lowered.get(field.name.lower(), lowered.get(field.group))
        if value is not None:
            values[field.name] = field.read(value)
        elif field.default is not None:
            values[field.name] = field.default
    if missing := [field.name for field in fields if field.name not in values]:
        raise InputError(f"the shape lacks {', '.join(missing)}; add it as in {missing[0]}=1")
    return values


def _shortest(fields: Sequence[Field], values: Mapping[str, int | str]) -> dict[str, int | str]:
    shortest = {}
    for field in fields:
        value = values[field.name]
        if value != field.default:
            together = field.group and all(
                values[other.name] == value for other in fields if other.group == field.group
            )
            shortest[field.group if together else field.name] = value
    return shortest
