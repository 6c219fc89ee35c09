"""Parses JSON from outside, within limits. What a lax parser would have to guess is refused."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import IO, Any, NoReturn

from tuner.errors import InputError

MAX_BYTES = 64 << 20
MAX_VALUES = 5_000_000
"""Parsed, a value takes up to thirty times the room of its text."""
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_NO_SPACE = re.compile(r"[^ \t\r\n]")
_CHUNK = 1 << 20


class InvalidJsonError(InputError):
    pass


class Repeated(dict[str, Any]):
    """An object that has some name twice. `pairs` has them all."""

    pairs: list[tuple[str, Any]]


def parse_json(text: str, name: str, *, allow_nan: bool = False, repeats: bool = False) -> Any:
    """`name` is the file's, for messages. The size is checked before anything is built.

    With `repeats`, an object of objects may have a name twice, as a log of results can.
    """
    _check_size(text, name)
    constant = float if allow_nan else _refuse_constant
    try:
        document = json.loads(
            text, object_pairs_hook=partial(_members, repeats=repeats), parse_constant=constant
        )
        if _SURROGATE.search(text):
            json.dumps(document, ensure_ascii=False).encode()  # fails on half a character
    except RecursionError as error:
        raise too_deep(name) from error
    except ValueError as error:
        cause = str(error).partition(";")[0] if text.strip() else "it is empty"
        raise _invalid(name, cause) from error
    return document


class JsonStream:
    """Reads a large object piece by piece. Each piece keeps to the limits of a whole file."""

    def __init__(self, file: IO[str], name: str) -> None:
        self._file, self._name, self._text, self._at = file, name, "", 0
        self._decoder = json.JSONDecoder(
            object_pairs_hook=_members, parse_constant=_refuse_constant
        )

    def members(self, listed: str) -> Iterator[tuple[str, Any]]:
        """Its members, but one pair for each item of the member `listed`."""
        for _ in self._items("{}"):
            name = self._value()
            self._take(":")
            for _ in self._items("[]") if name == listed else [None]:
                yield name, self._value()
        if self._next():
            raise _invalid(self._name, "it goes on after its end")

    def _items(self, brackets: str) -> Iterator[None]:
        self._take(brackets[0])
        mark = self._take(brackets[1]) if self._next() == brackets[1] else ","
        while mark == ",":
            yield
            mark = self._take(f",{brackets[1]}")

    def _take(self, marks: str) -> str:
        if not (mark := self._next()) or mark not in marks:
            raise _invalid(self._name, f"it lacks a {marks[-1]}")
        self._at += 1
        return mark

    def _next(self) -> str:
        """The next character that is no space; empty at the end."""
        while not (found := _NO_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read():
                return ""
        self._at = found.start()
        return found[0]

    def _value(self) -> Any:
        self._next()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
                if end < len(self._text):  # else a number may go on
                    self._at = end
                    return value
                cause = "it is cut short"
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", str(error))
            if len(self._text) - self._at > MAX_BYTES // 2 or not self._read():
                raise _invalid(self._name, cause)
            _check_size(self._text, self._name)

    def _read(self) -> bool:
        rest = self._text[self._at :]
        self._text, self._at = rest + self._file.read(max(_CHUNK, len(rest))), 0
        return len(self._text) > len(rest)


def _check_size(text: str, name: str) -> None:
    if sum(map(text.count, ",[{")) > MAX_VALUES:
        raise InputError(f"{name} is over the limit of {MAX_VALUES:,} JSON values; split it")


def too_deep(name: str) -> InputError:
    return InputError(f"{name} is nested past the limit of Python's JSON reader; check the file")


def _invalid(name: str, cause: str) -> InputError:
    return InvalidJsonError(f"{name} is not valid JSON ({cause}); restore or correct it")


def _members(pairs: list[tuple[str, Any]], repeats: bool = False) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        if repeats and all(isinstance(value, dict) for _, value in pairs):
            members = Repeated(members)
            members.pairs = pairs
            return members
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"an object has {name[:40]!r} twice")
    return members


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is no number")
