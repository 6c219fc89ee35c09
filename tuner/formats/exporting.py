"""What every exporter is asked, and the ways in which it can write its result."""

import io
import sys
import zipfile
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tuner.errors import InputError
from tuner.files import write_atomically
from tuner.runtime.listing import Listing, nothing_stored, read_listing
from tuner.runtime.overwriting import refuse_overwrite


class Written(NamedTuple):
    what: str
    """Completes the sentence "wrote ..."."""
    summary: dict[str, Any]
    """What `--json` prints after the format and the path."""


@dataclass(frozen=True)
class ExportRequest:
    database: Path
    kernel: str | None
    device: str | None
    output: Path | None
    """None is stdout."""
    note: Callable[[str], None]
    plans: bool = False
    shapes: Path | None = None
    precision: str | None = None

    def __post_init__(self) -> None:
        self._refuse_overwrite(self.output)

    @property
    def is_zip(self) -> bool:
        output = self.output
        return output is not None and output.suffix.lower() == ".zip" and not output.is_dir()

    def listing(self) -> Listing:
        """The chosen records. There must be some, unless a shapes file is given."""
        listing = read_listing(self.database, self.kernel, self.device)
        if not listing.records and not self.shapes:
            raise InputError(nothing_stored("record", self.database, self.kernel, self.device))
        return listing

    def write(self, text: Iterable[str], what: str, **summary: int) -> Written:
        if self.output is None:
            sys.stdout.writelines(text)
        else:
            write_atomically(self.output, text)
        return Written(f"{what} to {self.output}", summary)

    def write_files(self, files: Mapping[str, str], **summary: int) -> Written:
        """The output is a folder, unless its name has a suffix or it is a file already."""
        output = self.output
        contents: Mapping[Path, str | bytes]
        if output and self.is_zip:
            contents = {output: _zipped(files)}
        elif output and (output.is_dir() or not (output.suffix or output.exists())):
            contents = {output / name: text for name, text in files.items()}
        elif len(files) > 1:
            raise InputError(f"this export has {len(files)} files; give -o a folder or a .zip")
        elif output:
            contents = {output: "".join(files.values())}
        else:
            return self.write(files.values(), "one file", **summary)
        for path in contents:
            self._refuse_overwrite(path)
        for path, content in contents.items():
            write_atomically(path, content)
        names = list(map(str, contents))
        return Written(", ".join(names), {**summary, "files": names})

    def _refuse_overwrite(self, path: Path | None) -> None:
        refuse_overwrite(path, self.database, self.shapes, kernels=[self.kernel])


def _zipped(files: Mapping[str, str]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()
