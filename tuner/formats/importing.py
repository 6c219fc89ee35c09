"""Recognises a file of results by its content, and hands it to that format's reader."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from pkgutil import resolve_name

from tuner.definition.shape import Field
from tuner.errors import InputError
from tuner.files import decode_text
from tuner.formats.archives import files_in, is_packed, unpack
from tuner.formats.foreign import ForeignSearch, MisfitError, device_named
from tuner.formats.json_text import InvalidJsonError, parse_json, too_deep
from tuner.formats.kernel_tuner import finished
from tuner.formats.records import reading
from tuner.formats.records.writing import FORMAT
from tuner.formats.table import FORMATS
from tuner.store.file import is_tuning_database
from tuner.store.records import Record

_OWN = "tune export"
_FOREIGN = {each.tool: resolve_name(each.importer) for each in FORMATS if each.importer}
_KNOWN = f"JSON from {', '.join(_FOREIGN)} or {_OWN}"
_MARKS = [FORMAT, *(each.mark for each in FORMATS if each.mark)]


@dataclass(frozen=True)
class Imported:
    """What one file holds: our own records, or another tuner's searches."""

    name: str
    format: str
    records: Iterable[Record] = ()
    fields: Mapping[str, Sequence[Field]] = field(default_factory=dict)
    searches: Sequence[ForeignSearch] = ()

    def named(self, kernel: str | None, device_name: str | None) -> "Imported":
        """The given names replace the stored ones. A nameless kernel is named after the file."""
        stem = re.sub(r"(?i)([_.-]t4)?(\.json)?(\.gz)?$", "", Path(self.name).name, count=1)
        searches = []
        for search in self.searches:
            key = replace(search.key, kernel=kernel or search.key.kernel or stem or self.format)
            if device_name:
                key = replace(key, device=device_named(device_name))
            searches.append(replace(search, key=key))
        return replace(self, searches=searches)


@dataclass(frozen=True)
class Unread:
    name: str
    reason: str
    is_bystander: bool = False
    """Whether it is unrelated JSON in a folder or zip, which is skipped without an error."""


class _NoFormatError(InputError):
    pass


def read_results(path: Path) -> list[Imported | Unread]:
    """Of a file, a zip or a folder. Each file is read whole or not at all."""
    files = files_in(path) if path.is_dir() else [path]
    found = [each for file in files for each in _read_file(file, str(path))]
    if all(isinstance(each, Unread) and each.is_bystander for each in found):
        return [Unread(str(path), f"{path} holds no file that can be imported; give {_KNOWN}")]
    return found


def _read_file(path: Path, given: str) -> Iterator[Imported | Unread]:
    try:
        if document := reading.large_document(path):
            yield Imported(str(path), _OWN, *reading.read_document(document, str(path)))
            return
        members = unpack(path)
    except InputError as error:
        yield Unread(str(path), str(error))
        return
    for name, data in members:
        try:
            yield _read(data, name)
        except RecursionError:
            yield Unread(name, str(too_deep(name)))
        except InputError as error:
            yield Unread(name, str(error), isinstance(error, _NoFormatError) and name != given)


def _read(data: bytes, name: str) -> Imported:
    if is_tuning_database(data):
        raise InputError(f"{name} is a database; use tune merge for it")
    if is_packed(data):
        raise InputError(f"{name} is an archive in an archive; unpack the outer one first")
    text = finished(decode_text(data))
    # Others write NaN for a failure, and Kernel Tuner appends its entries as text.
    is_ours, is_log = f'"{FORMAT}"' in text, '"tune_params_keys"' in text
    try:
        document = parse_json(text, name, allow_nan=not is_ours, repeats=is_log)
    except InvalidJsonError:
        if any(f'"{mark}"' in text for mark in _MARKS) or not text.strip():
            raise
        # It may be a sound file of another program, or a known one that was cut before its marks.
        is_cut = text.lstrip().startswith("{") and not text.rstrip().endswith("}")
        kind = InputError if is_cut else _NoFormatError
        raise kind(f"{name} is in no format that can be imported; give {_KNOWN}") from None
    if reading.is_export(document):
        return Imported(name, _OWN, *reading.read_document(document, name))
    for tool, read in _FOREIGN.items():
        try:
            searches = read(document, name) if isinstance(document, dict) else None
        except MisfitError as error:
            raise InputError(f"{name}: {error}; correct this {tool} file") from None
        if searches is not None:
            return Imported(name, tool, searches=searches)
    raise _NoFormatError(f"{name} is in no format that can be imported; give {_KNOWN}")
