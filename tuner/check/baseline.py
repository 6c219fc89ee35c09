"""A baseline file: a JSON export, which also says where users' definitions are."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tuner.clblast.families import family_of
from tuner.definition.kernel import Kernel
from tuner.definition.registry import find_kernel
from tuner.definition.shape import Field
from tuner.errors import InputError
from tuner.files import read_bytes, write_atomically
from tuner.formats.json_export import export_json
from tuner.formats.json_import import is_export, read_document
from tuner.formats.json_text import MAX_BYTES, parse_json
from tuner.store.records import Record


@dataclass(frozen=True)
class Baseline:
    records: Sequence[Record]
    fields: Mapping[str, Sequence[Field]]
    files: Mapping[str, Path]
    """The definition of each kernel that is not built in."""

    def kernel(self, name: str) -> Kernel:
        kernel = find_kernel(str(self.files.get(name, name)))
        if kernel.name != name:
            raise InputError(f"{self.files[name]} now defines {kernel.name}, not {name}")
        return kernel

    def checkable(self) -> tuple["Baseline", list[str]]:
        """Without the kernels that could never be checked, and the reason for each of those."""
        reasons = {}
        for name in dict.fromkeys(record.key.kernel for record in self.records):
            try:
                if family_of(name):
                    raise InputError(f"{name} is a library's kernel, which has no source to keep")
                self.kernel(name)
            except InputError as error:
                reasons[name] = str(error)
        kept = [record for record in self.records if record.key.kernel not in reasons]
        return replace(self, records=kept), list(reasons.values())


def write_baseline(path: Path, baseline: Baseline) -> None:
    # Relative, so that the file works in any clone of the repository that holds both.
    folder, names = path.resolve().parent, {record.key.kernel for record in baseline.records}
    files = {
        name: Path(os.path.relpath(file, folder)).as_posix()
        for name, file in sorted(baseline.files.items())
        if name in names
    }
    write_atomically(path, export_json(baseline.records, baseline.fields, files))


def read_baseline(path: Path) -> Baseline:
    document = parse_json(read_bytes(path, MAX_BYTES), str(path))
    if not is_export(document):
        raise InputError(f"{path} is no baseline; write one with tune baseline -o FILE")
    records, fields = read_document(document, str(path))
    if not records:
        raise InputError(f"{path} holds no record; write it again with tune baseline")
    folder = path.resolve().parent
    files = {name: folder / file for name, file in document.get("definitions", {}).items()}
    return Baseline(records, fields, files)
