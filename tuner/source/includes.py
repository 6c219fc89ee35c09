"""Loads OpenCL C with its headers written out, so that a plan needs no files."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from tuner.files import decode_text, read_bytes
from tuner.locations import bundled
from tuner.source.hashes import code_hash, text_hash
from tuner.source.macros import STRING_OR_COMMENT, code_of

Piece = str | os.PathLike[str]
Source = Piece | Sequence[Piece]
_MAX_SOURCE_BYTES = 16 << 20
_INCLUDE = re.compile(r'^\s*#\s*include\s*(?:"([^"]+)"|<([^>]+)>)')
_HEADERS = (".h", ".hpp", ".cl", ".clh", ".inc", ".opencl")
_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b.*", re.MULTILINE)
# Where a file doubles as a C++ raw string: R"( or )" or both, on a line of their own.
_RAW_MARKERS = re.compile(r'\s*(?:(?:R"\w*\(|\)\w*")[\s;,]*)+(?://.*)?')


def load_source(file: str | Path | Sequence[str | Path]) -> str:
    """A file's text with each `#include "..."` written out, so that a plan stands alone.

    A string names one of the bundled kernel files; a `Path` is any file; a list is joined.
    """
    if not isinstance(file, str | Path):
        return "\n".join(map(load_source, file))
    return _bundled_source(file) if isinstance(file, str) else _expand(file, ())


def read_source(source: Source, folders: Sequence[Path] = ()) -> str:
    """As `load_source`, but a string is OpenCL C, or else the path of a file."""
    if not isinstance(source, str | os.PathLike):
        return "\n".join(read_source(piece, folders) for piece in source)
    if isinstance(source, str) and not re.fullmatch(r"[^\n;{#]+", source):
        return _written_out(decode_text(source.encode()), "source", [Path(), *folders], ())
    return _expand(Path(source), (), folders)


def written_out(source: str, folders: Sequence[Path]) -> str:
    """With each header that is found in `folders` in the place of its `#include`."""
    return _written_out(source, "source", folders, ()).partition("\n")[2]


def include_folders(options: Sequence[str]) -> dict[range, Path]:
    """The folder of each `-I`, by the positions of the one or two options that give it."""
    folders = {}
    for at, option in enumerate(options):
        if option.startswith("-I"):
            is_apart = option.strip() == "-I" and at + 1 < len(options)
            folder, count = (options[at + 1], 2) if is_apart else (option[2:], 1)
            folders[range(at, at + count)] = Path(folder.strip().strip("\"'"))
    return folders


def include_headers(source: str, options: Sequence[str]) -> tuple[str, tuple[str, ...]]:
    """The source with the headers of the `-I` folders written out, and the options that remain."""
    folders = include_folders(options)
    if re.search(r"#\s*include", source):
        source = written_out(source, list(folders.values()))
    # Drivers split their options at every space, and some know no quotes.
    spaced = {at: folder for at, folder in folders.items() if re.search(r"\s", str(folder))}
    kept = [each for at, each in enumerate(options) if not any(at in span for span in spaced)]
    if re.search(r"#\s*include\s+\w", code_of(source)):
        # Only the compiler can tell which header a macro names, so all of them count.
        named = set(re.findall(r"[\w.+-]+", " ".join((source, *options))))
        files = sorted(
            file
            for each in folders.values()
            for file in each.rglob("*")
            if file.is_file() and (file.suffix in _HEADERS or file.name in named)
        )
        contents = [read_bytes(file, _MAX_SOURCE_BYTES) for file in files]
        kept += [f'-I "{folder}"' for folder in spaced.values()]
        kept.append(f"-DTUNER_HEADERS=0x{text_hash(repr(contents))[:15]}")
    return source, tuple(kept)


@lru_cache(maxsize=256)
def _bundled_source(name: str) -> str:
    return _expand(_find_header(name, ()) or bundled("kernels") / name, ())


def _expand(path: Path, including: tuple[Path, ...], folders: Sequence[Path] = ()) -> str:
    text = decode_text(read_bytes(path, _MAX_SOURCE_BYTES))
    label, chain = re.sub(r'["\\\n]', "_", path.name), (*including, path.resolve())
    written = _written_out(_ONCE.sub("", text), label, [path.parent, *folders], chain)
    if _ONCE.search(text):  # the pragma has no effect in an inlined file
        guard = f"TUNER_ONCE_{code_hash(text)}"
        return f"#ifndef {guard}\n#define {guard}\n{written}\n#endif"
    return written


def _written_out(text: str, label: str, folders: Sequence[Path], chain: tuple[Path, ...]) -> str:
    # `#line` keeps compiler messages pointing at the file and line that the author sees.
    lines = [f'#line 1 "{label}"']
    code = STRING_OR_COMMENT.sub(_blanked, text) if "/*" in text else text
    for number, (line, bare) in enumerate(zip(text.split("\n"), code.split("\n"), strict=True), 1):
        match = _INCLUDE.match(bare)
        # Compilers look beside the including file only for a name in quotes.
        searched = [*folders[1:], *folders[:1]] if match and match[2] else folders
        header = _find_header(match[1] or match[2], searched) if match else None
        if not (match and header):
            # A missing header may sit in a dead #if: the compiler decides.
            lines.append("" if _RAW_MARKERS.fullmatch(line) else line)
            continue
        # A block comment may end before the directive, or begin after it.
        before, after = line[: bare.index("#")], line[match.end() :]
        if "*/" in before:
            lines.append(before)
        if header.resolve() in chain:
            lines.append("")
        else:
            lines += [_expand(header, chain, folders[1:]), f'#line {number + 1} "{label}"']
        if "/*" in after:
            lines += [f'#line {number} "{label}"', after]
    return "\n".join(lines)


def _blanked(match: re.Match[str]) -> str:
    return match[1] or re.sub(".", " ", match[0])


def _find_header(name: str, folders: Sequence[Path]) -> Path | None:
    """The bundled files come last. Each is found by its bare name, whichever folder it is in."""
    paths = (folder / name for folder in (*folders, *sorted(bundled("kernels").glob("**/"))))
    return next((path for path in paths if path.is_file()), None)
