"""What the readers of other tuners' files share."""

import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from tuner.definition.shape import Value, canonical_json
from tuner.devices.device import Device
from tuner.devices.identity import Reported, identify
from tuner.errors import InputError
from tuner.measure.recorded import Measurement
from tuner.source.hashes import text_hash
from tuner.store.records import IMPORTED, Key, Trial

UNKNOWN = "unknown"
_KINDS: dict[type, str] = {dict: "an object", list: "a list", str: "text"}
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")
_NUMBER = re.compile(r"\s*[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?\s*")


@dataclass(frozen=True)
class ForeignSearch:
    """One problem's trials, each configuration once."""

    key: Key
    trials: list[Trial]


class MisfitError(Exception):
    """A part of a file is not as its format has it."""


@contextmanager
def within(place: str) -> Iterator[None]:
    try:
        yield
    except MisfitError as error:
        raise MisfitError(f"{place[:80]}: {error}") from None


def no_timings(name: str, reason: str) -> InputError:
    return InputError(f"{name} holds no timings: {reason}; import a file with measured times")


def search_of(
    kernel: str,
    precision: str,
    shape: dict[str, int | str],
    device: Device,
    rows: Iterable[Measurement],
) -> ForeignSearch:
    """Of repeated trials, a wrong one is kept, or else the fastest, as in a merge."""
    trials: dict[str, Trial] = {}
    for params, time_ms, status in rows:
        trial = Trial(params, text_hash(canonical_json(params)), "", status, time_ms)
        trials[trial.plan_hash] = max(trials.get(trial.plan_hash, trial), trial, key=_rank)
    return ForeignSearch(Key(kernel, precision, shape, device, IMPORTED), list(trials.values()))


def best_trial(trials: Iterable[Trial]) -> Trial | None:
    """The first of the fastest."""
    timed = (trial for trial in trials if trial.status == "ok")
    return min(timed, key=lambda trial: trial.time_ms or math.inf, default=None)


def device_named(name: str) -> Device:
    """The device of a file that gives only its name."""
    identity = identify(Reported("", name.strip() or UNKNOWN))
    return Device(UNKNOWN, identity["name"], identity["architecture"], UNKNOWN, 0)


def expect[Kind](value: object, kind: type[Kind], what: str) -> Kind:
    if not isinstance(value, kind):
        raise MisfitError(f"{what} is {'missing' if value is None else 'not ' + _KINDS[kind]}")
    return value


def member(item: Mapping[str, Any], name: str) -> Any:
    if name not in item:
        raise MisfitError(f"{name} is missing")
    return item[name]


def text_of(item: Mapping[str, Any], name: str) -> str:
    """Empty where the member is absent. A number counts as its digits."""
    value = item.get(name)
    if isinstance(value, dict | list):
        raise MisfitError(f"{name} is not text")
    return "" if value is None else str(parameter_value(value)).strip()


def as_number(value: object) -> float | None:
    """The value as a float, if it is a number or the text of one."""
    if type(value) in (int, float) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        with suppress(OverflowError):
            return float(value)  # type: ignore[arg-type]
    return None


def read_time(value: object, scale: float = 1.0) -> float | None:
    """In milliseconds. None is a failure, which tuners write as a word, null, NaN or 1e20."""
    number = as_number(value)
    if number is None:
        if value is None or (isinstance(value, str) and value.strip()[:1].isalpha()):
            return None
    elif math.isnan(number) or number * scale >= 1e15:
        return None
    elif number * scale >= 1e-12:
        return number * scale
    raise MisfitError(f"the time {json.dumps(value)[:40]} is not a number above 0")


def parameter_value(value: object) -> Value:
    """A whole number is one value however it is written; a list or null becomes its JSON."""
    if isinstance(value, str) and _WHOLE.fullmatch(value):
        return int(value)
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        if abs(value) >= 1 << 64:
            raise MisfitError("a whole number is past the limit of 64 bits")
        return int(value)
    if isinstance(value, str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return json.dumps(value, sort_keys=True)


def shape_value(value: object) -> int | str:
    read = parameter_value(number if (number := as_number(value)) is not None else value)
    return read if isinstance(read, int) else str(read)


def _rank(trial: Trial) -> tuple[bool, float, str]:
    return trial.status == "wrong", -(trial.time_ms or math.inf), trial.status
