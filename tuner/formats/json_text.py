"""Parses JSON from outside, within limits. What a lax parser would have to guess is refused."""

import codecs
import json
import re
from collections import Counter
from typing import Any, NoReturn

import numpy as np

from tuner.errors import InputError
from tuner.files import decode_text

MAX_BYTES = 64 << 20
MAX_VALUES = 5_000_000
"""Parsed, a value takes up to thirty times the room of its text."""
MAX_DEPTH = 32
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_NO_MARK = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)
_CHUNK = 1 << 20


def parse_json(data: bytes, name: str, *, allow_nan: bool = False) -> Any:
    """`name` is the file's, for messages. The limits are checked before anything is built."""
    data = as_utf8(data)
    if _is_too_deep(data):
        raise InputError(f"{name} is nested past the limit of {MAX_DEPTH} levels; check the file")
    if sum(map(data.count, b",[{")) > MAX_VALUES:
        raise InputError(f"{name} is over the limit of {MAX_VALUES:,} JSON values; split it")
    text, constant = decode_text(data), float if allow_nan else _refuse_constant
    try:
        document = json.loads(text, object_pairs_hook=_members, parse_constant=constant)
        if _SURROGATE.search(text):
            json.dumps(document, ensure_ascii=False).encode()  # fails on half a character
    except ValueError as error:
        cause = str(error).partition(";")[0] if text.strip() else "it is empty"
        raise InputError(f"{name} is not valid JSON ({cause}); restore or correct it") from error
    return document


def as_utf8(data: bytes) -> bytes:
    if data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return decode_text(data).encode()
    return data.removeprefix(codecs.BOM_UTF8)


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise ValueError(f"an object has {name[:40]!r} twice")
    return members


def _refuse_constant(word: str) -> NoReturn:
    raise ValueError(f"{word} is no number")


def _is_too_deep(data: bytes) -> bool:
    """Follows the brackets that stand outside quotes."""
    marks = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NO_MARK)
    depth, in_text = 0, False
    for start in range(0, len(marks), _CHUNK):
        chunk = np.frombuffer(marks[start : start + _CHUNK], np.uint8)
        quoted = np.logical_xor.accumulate(chunk == ord('"')) ^ in_text
        depths = depth + np.cumsum(_STEPS[chunk] * ~quoted, dtype=np.int32)
        if depths.max() > MAX_DEPTH:
            return True
        depth, in_text = int(depths[-1]), bool(quoted[-1])
    return False
