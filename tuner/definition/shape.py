"""A problem's sizes, modes and precision: how they are declared, read and written as a key."""

import copy
import json
import operator
import re
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tuner.errors import InputError, unknown
from tuner.text import format_pairs

Value = int | float | str
MAX_INDEX = 2**31 - 1
_DOTS = re.compile(r"\.{2,3}|\N{HORIZONTAL ELLIPSIS}")  # spreadsheets make one of three dots
_TRUTH = {"true": 1, "yes": 1, "false": 0, "no": 0}


@dataclass(frozen=True)
class Precision:
    dtype: str
    error_limit: float
    """The default limit on a result's relative L2 error."""
    needs: tuple[str, ...] = ()


PRECISIONS = {
    "fp16": Precision("float16", 2e-3),
    "bf16": Precision("bfloat16", 8e-3),
    "fp32": Precision("float32", 2e-5),
    "tf32": Precision("float32", 1e-3),
    "bf16x3": Precision("float32", 2e-5),
    "fp64": Precision("float64", 1e-12, ("cl_khr_fp64",)),
    "int32": Precision("int32", 0.0),
    "complex64": Precision("complex64", 2e-5),
    "complex128": Precision("complex128", 1e-12, ("cl_khr_fp64",)),
}


def is_floating(dtype: np.dtype[Any]) -> bool:
    """Real or complex. NumPy's own tests do not know bfloat16."""
    return dtype.kind in "fc" or dtype.name == "bfloat16"


def dtype_of(precision: str) -> np.dtype[Any]:
    if precision == "bf16":  # it is slow to import, and teaches NumPy the name
        import ml_dtypes  # noqa: F401
    return np.dtype(PRECISIONS[precision].dtype)


def precision_of(dtype: object) -> str:
    """The precision that stores its values as this NumPy type."""
    for name, precision in PRECISIONS.items():
        if precision.dtype == str(dtype):
            return name
    raise unknown("array type", str(dtype), dict.fromkeys(p.dtype for p in PRECISIONS.values()))


class Range(NamedTuple):
    """Both ends belong to it."""

    low: int
    high: int

    def __str__(self) -> str:
        return f"{self.low}..{self.high}"

    @classmethod
    def of(cls, stored: object) -> "Range | None":
        """The range that a value of a stored shape spells, if it is one."""
        ends = re.fullmatch(r"([0-9]+)\.\.([0-9]+)", stored) if isinstance(stored, str) else None
        return cls(int(ends[1]), int(ends[2])) if ends else None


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
        if isinstance(given, str) and given in self.choices:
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

    def read_range(self, given: object) -> Range | None:
        """None for a single value."""
        ends: Sequence[object]
        if isinstance(given, range) and given.step == 1:
            ends = given.start, given.stop - 1
        elif isinstance(given, str) and not self.choices and _DOTS.search(given):
            ends = _DOTS.split(given)
        else:
            return None
        if len(ends) == 2 and all(str(end).strip() for end in ends) and not self.choices:
            low, high = (int(self.read(end)) for end in ends)
            if 1 <= low <= high:
                return Range(low, high)
        raise InputError(
            f"{self.name}={str(given)[:40]} is no range; give its least size, from 1 up, and "
            f"then its largest, as in {self.name}=1..512"
        )


class Shape:
    """A full set of field values, read as attributes, with the precision.

    A field that is given as a range, `1..512`, reads as the range's top.
    """

    def __init__(self, fields: Sequence[Field], given: Mapping[str, object] | str, precision: str):
        self.values, self.ranges = _read_all(fields, as_pairs(given))
        self.precision = precision
        self.dtype = dtype_of(precision)
        self.written = self.values | {name: str(each) for name, each in self.ranges.items()}
        self.canonical = _shortest(fields, self.written)
        """As a user would write it: defaults left out, so that a new field changes no key."""
        vars(self).update(self.values | vars(self))  # a field named `dtype` is read as s["dtype"]

    def with_sizes(self, sizes: Mapping[str, Any]) -> "Shape":
        """A copy in which these fields read as run-time sizes."""
        shape = copy.copy(self)
        vars(shape).update(sizes, values={**self.values, **sizes})
        return shape

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def __str__(self) -> str:
        return format_pairs(self.canonical)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def canonical_json(values: Mapping[str, object]) -> str:
    return json.dumps(values, sort_keys=True, separators=(",", ":"))


def parse_pairs(text: str) -> dict[str, str]:
    """Reads `n=1,c=64`."""
    pairs: dict[str, str] = {}
    for item in filter(None, re.split(r"[,;\s]+", re.sub(r"\s*(=|\.\.+)\s*", r"\1", text))):
        name, _, value = item.partition("=")
        if not name or not value:
            raise InputError(f"cannot read {item!r} in the shape; write it as n=1,c=64")
        if name.lower() in pairs:
            raise InputError(f"the shape gives {name} twice; remove one")
        pairs[name.lower()] = value
    return pairs


def as_pairs(shape: object) -> Mapping[str, object]:
    """A shape as a caller may give it: a mapping, or text."""
    if isinstance(shape, str):
        return parse_pairs(shape)
    if not isinstance(shape, Mapping):
        raise InputError(
            f'cannot read {reprlib.repr(shape)} as a shape; write {{"n": 1, "c": 64}} or "n=1,c=64"'
        )
    return shape


def field_names(fields: Sequence[Field]) -> list[str]:
    return list(dict.fromkeys(name for f in fields for name in (f.group, f.name) if name))


def _whole_number(given: Any, text: str) -> int | None:
    try:
        return int(operator.index(given))
    except TypeError:
        # "64.0" comes from spreadsheets; "1.000" could be a thousand, so it is refused.
        digits = re.fullmatch(r"([+-]?[0-9]{1,18})([.,]00?)?", text)
        return int(digits[1]) if digits else _TRUTH.get(text)


def _read_all(
    fields: Sequence[Field], given: Mapping[str, object]
) -> tuple[dict[str, int | str], dict[str, Range]]:
    lowered = {str(name).lower(): value for name, value in given.items()}
    names = {name for field in fields for name in (field.name.lower(), field.group)}
    for name in lowered:
        if not name or name not in names:
            raise unknown("shape field", name, field_names(fields))
    values: dict[str, int | str] = {}
    ranges = {}
    for field in fields:
        value = lowered.get(field.name.lower(), lowered.get(field.group))
        if value is not None:
            if type(value) is not int and (span := field.read_range(value)):
                ranges[field.name], value = span, span.high
            values[field.name] = field.read(value)
        elif field.default is not None:
            values[field.name] = field.default
    if missing := [field.name for field in fields if field.name not in values]:
        raise InputError(f"the shape lacks {', '.join(missing)}; add it as in {missing[0]}=1")
    return values, ranges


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
