"""What CLBlast adds to the commands: its file formats, `tune clblast` and `tune apply`."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tuner.formats.foreign import Search
    from tuner.plugins import Export
    from tuner.store.records import Record
    from tuner.tuning.library import LibraryOutcome


def _read(document: Mapping[str, Any], name: str) -> list["Search"]:
    from tuner.clblast.importing import read_clblast

    return read_clblast(document, name)


def _export(form: str, records: Sequence["Record"], to_hand_on: bool = False) -> "Export":
    from tuner.clblast.exporting import export_clblast

    return export_clblast(form, records, to_hand_on)


def _tune(*arguments: Any) -> "LibraryOutcome":
    from tuner.clblast.suite import tune_suite

    return tune_suite(*arguments)


def _settings(database: Path) -> dict[str, str]:
    from tuner.clblast.overrides import layer_settings

    return layer_settings(database)


IMPORTERS = {"CLBlast": (lambda document: "kernel_family" in document, _read)}
EXPORTERS = {f"clblast-{form}": partial(_export, form) for form in ("json", "header", "overrides")}
TUNERS = {"clblast": _tune}
APPLIERS = {"clblast": _settings}
