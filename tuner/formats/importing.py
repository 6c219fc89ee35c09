"""Recognises a file of results by its content, and hands it to that format's reader."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.definition.shape import Field
from tuner.errors import InputError
from tuner.files import read_bytes
from tuner.formats import json_import
from tuner.formats.json_text import MAX_BYTES, parse_json
from tuner.store.records import Record


@dataclass(frozen=True)
class Imported:
    """What one file holds."""

    records: Sequence[Record]
    fields: Mapping[str, Sequence[Field]]


@dataclass(frozen=True)
class _Format:
    description: str
    recognises: Callable[[Any], bool]
    read: Callable[[Any, str], Imported]
    """Takes the parsed JSON, and the file's name for messages."""


_FORMATS = [
    _Format(
        "the JSON of tune export",
        json_import.is_export,
        lambda document, name: Imported(*json_import.read_document(document, name)),
    ),
]


def read_results(path: Path) -> Imported:
    data = read_bytes(path, MAX_BYTES)
    if data.startswith(b"SQLite format 3\0"):
        raise InputError(f"{path} is a database; use tune merge for it")
    document = parse_json(data, str(path))
    for each in _FORMATS:
        if each.recognises(document):
            return each.read(document, str(path))
    known = ", ".join(each.description for each in _FORMATS)
    raise InputError(f"{path} is in no format that can be imported; give {known}")
