"""Parses JSON from outside, within limits. What a lax parser would have to guess is refused."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import Decimal
from functools import partial
from typing import Any, NoReturn

import ijson

from tuner.errors import InputError

MAX_BYTES = 64 << 20
MAX_VALUES = 5_000_000
"""Parsed, a value takes up to thirty times the room of its text."""
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class InvalidJsonError(InputError):
    pass


def parse_json(text: str, name: str, *, allow_nan: bool = False, repeats: bool = False) -> Any:
    """`name` is the file's, for messages. The size is checked before anything is built.

    With `repeats`, an object of objects may have a name twice. Its names are then numbered.
    """
    _check_size(name, len(text), _count_values(text))
    constant = float if allow_nan else _refuse_constant
    with _parsing(name):
        if not text.strip():
            raise ValueError("it is empty")
        document = json.loads(
            text, object_pairs_hook=partial(_members, repeats=repeats), parse_constant=constant
        )
        if _SURROGATE.search(text):
            json.dumps(document, ensure_ascii=False).encode()  # fails on half a character
    return document


class JsonStream:
    """Reads a large object piece by piece. Each piece keeps to the limits of a whole file."""

    def __init__(self, chunks: Iterable[str], name: str) -> None:
        self._name = name
        self._size = self._values = 0  # of the text that was read for the current piece
        self._events = ijson.basic_parse(ijson.from_iter(map(self._counted, chunks)))

    def members(self, listed: str) -> Iterator[tuple[str, Any]]:
        """Its members, but one pair for each item of the list `listed`."""
        with _parsing(self._name):
            self._expect("start_map", "it is no object")
            for _, name in self._until("end_map"):
                if name == listed:
                    self._expect("start_array", f"{listed} is no list")
                for start in self._until("end_array") if name == listed else [next(self._events)]:
                    yield name, self._value(*start)
                    self._size = self._values = 0
            next(self._events, None)  # refuses text after the end

    def _expect(self, event: str, otherwise: str) -> None:
        if next(self._events)[0] != event:
            raise ValueError(otherwise)

    def _until(self, event: str) -> Iterator[Any]:
        return iter(self._events.__next__, (event, None))

    def _value(self, event: str, token: Any) -> Any:
        """ijson's own builders accept a name twice, and either give Decimals or refuse uint64."""
        if event == "start_map":
            names = self._until("end_map")
            return _members([(name, self._value(*next(self._events))) for _, name in names])
        if event == "start_array":
            return [self._value(*start) for start in self._until("end_array")]
        return float(token) if isinstance(token, Decimal) else token

    def _counted(self, text: str) -> bytes:
        self._size += len(text)
        self._values += _count_values(text)
        _check_size(self._name, self._size, self._values)
        return text.encode()


@contextmanager
def _parsing(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except RecursionError as error:
        raise too_deep(name) from error
    except (ValueError, ArithmeticError, ijson.JSONError) as error:
        cause = re.split(r"[;\n]", str(error))[0].rstrip(".")
        raise InvalidJsonError(
            f"{name} is not valid JSON ({cause}); restore or correct it"
        ) from error


def _count_values(text: str) -> int:
    return sum(map(text.count, ",[{"))


def _check_size(name: str, size: int, values: int) -> None:
    if values > MAX_VALUES:
        raise InputError(f"{name} is over the limit of {MAX_VALUES:,} JSON values; split it")
    if size > MAX_BYTES:
        raise InputError(f"a part of {name} is over the limit of {MAX_BYTES >> 20} MB; split it")


def too_deep(name: str) -> InputError:
    return InputError(f"{name} is nested past the limit of Python's JSON reader; check the file")


def _members(pairs: list[tuple[str, Any]], repeats: bool = False) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) == len(pairs):
        return members
    if repeats and all(isinstance(value, dict) for _, value in pairs):
        return {f"{name} (number {at})": value for at, (name, value) in enumerate(pairs, 1)}
    [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
    raise ValueError(f"an object has {name[:40]!r} twice")


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is no number")
