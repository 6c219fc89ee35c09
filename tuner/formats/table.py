"""Every format that `tune export` writes or `tune import` reads.

Functions are given by name and imported on first use, so that `tune --help` starts quickly.
"""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from tuner.errors import unknown

if TYPE_CHECKING:
    from tuner.formats.exporting import ExportRequest, Written


@dataclass(frozen=True)
class Format:
    name: str
    exporter: str = ""
    """A function that carries out an `ExportRequest`."""
    suffixes: tuple[str, ...] = ()
    """An output file with one of these gets this format by default."""
    importer: str = ""
    """A function from another tuner's JSON document to its searches, or to None if the document
    is in another format."""
    tool: str = ""
    """What `tune import` calls the format."""
    mark: str = ""
    """The name of a member by which a file that cannot be parsed is known to have this format."""

    def export(self, request: "ExportRequest") -> "Written":
        written: Written = resolve_name(self.exporter)(request)
        return written


FORMATS = (
    Format("json", "tuner.formats.exporters:as_json", (".json",), mark="plan_hash"),
    Format("cpp", "tuner.formats.exporters:as_cpp", (".hpp", ".h", ".hh", ".hxx")),
    Format("c", "tuner.formats.exporters:as_c"),
    Format("csv", "tuner.formats.exporters:as_csv", (".csv",)),
    Format(
        "clblast-json",
        "tuner.clblast.exporting:as_json",
        importer="tuner.clblast.importing:read_clblast",
        tool="CLBlast",
        mark="kernel_family",
    ),
    Format("clblast-header", "tuner.clblast.exporting:as_header"),
    Format("clblast-overrides", "tuner.clblast.exporting:as_overrides"),
    Format(
        "kernel-tuner",
        importer="tuner.formats.kernel_tuner:read_cache",
        tool="Kernel Tuner",
        mark="tune_params_keys",
    ),
    Format(
        "t4",
        "tuner.formats.exporters:as_t4",
        importer="tuner.formats.t4:read_t4",
        tool="T4",
        mark="invalidity",
    ),
    Format(
        "picks",
        importer="tuner.formats.picks:read_picks",
        tool="picking",
        mark="opencl_tuner_picks",
    ),
)
EXPORTED = {each.name: each for each in FORMATS if each.exporter}
LIBRARY_FORMATS = [name for name in EXPORTED if name.startswith("clblast-")]


def export_format(name: str | None, output: Path | None) -> Format:
    """The format with this name. With no name, the one for the output's suffix, or else JSON."""
    if name is None:
        suffix = output.suffix.lower() if output else ""
        return next((each for each in FORMATS if suffix in each.suffixes), EXPORTED["json"])
    if name.lower() not in EXPORTED:
        raise unknown("format", name, EXPORTED)
    return EXPORTED[name.lower()]
