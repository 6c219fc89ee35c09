"""The files that travel with a user's definition to machines that do not have them."""

import re
from collections.abc import Sequence
from pathlib import Path

from tuner.errors import InputError
from tuner.files import read_bytes

_MOST_BYTES = 64 << 20
_KERNEL_SUFFIXES = (".cl", ".opencl", ".h", ".inc")


def bundle(definition: Path, data: Sequence[Path] = ()) -> dict[str, bytes]:
    """It, its `data`, the files in or below its folder that it names or imports, and theirs."""
    root, files, words = definition.parent, dict[str, bytes](), set[str]()
    modules, folders, found = {"__init__"}, {root}, [definition]
    found += [path for path in map(Path.resolve, data) if path.is_relative_to(root)]
    while found:
        for path in found:
            content = files[path.relative_to(root).as_posix()] = read_bytes(path, _MOST_BYTES)
            if sum(map(len, files.values())) > _MOST_BYTES:
                raise InputError(
                    f"{definition} and the files that it names exceed {_MOST_BYTES >> 20} MB; "
                    "put large data on the workers, outside its folder"
                )
            if path.suffix in (".py", *_KERNEL_SUFFIXES):
                text = content.decode(errors="replace")
                for quoted in re.findall(r"""(?=["'<]([^"'<>\n]+)["'>])""", text):
                    words.update(quoted.split("/"))
                for line in re.findall(r"^\s*(?:import|from)\s(.*)", text, re.MULTILINE):
                    modules.update(re.findall(r"\w+", line))
        entries = [entry for folder in folders for entry in folder.iterdir()]
        for entry in entries:  # grows as folders are entered
            is_named = entry.name in words or entry.name in modules
            if is_named and entry not in folders and entry.is_dir() and not entry.is_symlink():
                folders.add(entry)
                entries += entry.iterdir()
        found = [
            entry
            for entry in entries
            if entry.name in words
            or (entry.suffix == ".py" and entry.stem in modules)
            or (entry.suffix in _KERNEL_SUFFIXES and entry.stem == definition.stem)
            if entry.is_file() and entry.relative_to(root).as_posix() not in files
        ]
    return files
