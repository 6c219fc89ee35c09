"""Parses JSON from outside, within limits. What a lax parser would have to guess is refused."""

import json
import re
from collections import Counter
from typing import Any, NoReturn

from tuner.errors import InputError
from tuner.files import decode_text

MAX_BYTES = 64 << 20
MAX_VALUES = 5_000_000
"""Parsed, a value takes up to thirty times the room of its text."""
MAX_DEPTH = 32
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def parse_json(data: bytes, name: str) -> Any:
    """`name` is the file's, for messages."""
    text = decode_text(data)
    if sum(map(text.count, ",[{")) > MAX_VALUES:
        raise InputError(f"{name} is over the limit of {MAX_VALUES:,} JSON values; split it")
    too_deep = InputError(f"{name} is nested past the limit of {MAX_DEPTH} levels; check the file")
    try:
        document = json.loads(text, object_pairs_hook=_members, parse_constant=_refuse_constant)
        if _SURROGATE.search(text):
            json.dumps(document, ensure_ascii=False).encode()  # fails on half a character
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        cause = str(error).partition(";")[0] if text.strip() else "it is empty"
        raise InputError(f"{name} is not valid JSON ({cause}); restore or correct it") from error
    if _is_too_deep(document):
        raise too_deep
    return document


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"an object has {name[:40]!r} twice")
    return members


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is no number")


def _is_too_deep(document: Any) -> bool:
    level: list[Any] = [[document]]
    for _ in range(MAX_DEPTH + 1):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
    return bool(level)
