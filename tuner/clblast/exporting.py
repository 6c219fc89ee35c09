"""The three ways from stored winners back into CLBlast."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tuner.clblast.database_files import (
    has_upstream_size,
    header_files,
    json_files,
    json_warnings,
    naming_of,
    row_of,
)
from tuner.clblast.families import PRECISION_CODES, family_of
from tuner.clblast.overrides import Winner, winners
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.formats.cpp.header import inlined_library, render_header
from tuner.formats.cpp.literals import literal
from tuner.formats.exporting import ExportRequest, Written
from tuner.store.records import Record

_INLINED = ("value", "identity", "opencl", "device")
_WHY_NOT_OURS = "parameters tuned on other kernels say nothing about CLBlast's"


class Export(NamedTuple):
    files: dict[str, str]
    """Each file's text, by its path inside the output folder."""
    winners: Sequence[Winner]
    notes: Sequence[str] = ()


def as_json(request: ExportRequest) -> Written:
    return _write(request, partial(json_export, for_upstream=request.is_zip))


def as_header(request: ExportRequest) -> Written:
    return _write(request, header_export)


def as_overrides(request: ExportRequest) -> Written:
    return _write(request, overrides_export)


def _write(request: ExportRequest, make: Callable[[Sequence[Record]], Export]) -> Written:
    judged = list(request.listing().judged())
    records = [record for record, _ in judged]
    export = make(records)
    used = {id(record) for record, _, _ in export.winners}
    written = request.write_files(export.files, records=len(used))
    if ours := _our_kernels(records):
        request.note(f"left out {ours}: {_WHY_NOT_OURS}")
    for line in export.notes:
        request.note(line)
    if stale := {each.key.kernel for each, is_stale in judged if is_stale and id(each) in used}:
        names = ", ".join(sorted(stale))
        request.note(f"{names}: verified under another driver or library than this machine's")
    return written


def json_export(records: Sequence[Record], for_upstream: bool = False) -> Export:
    """`for_upstream` keeps only the winners that were tuned at CLBlast's own sizes."""
    chosen, notes = _winners(records), []
    _refuse_namesakes(chosen)
    if for_upstream:
        if others := sorted({each[1].name for each in chosen if not has_upstream_size(each)}):
            notes.append(f"left out {', '.join(others)}: not tuned at CLBlast's own sizes")
        if not (chosen := list(filter(has_upstream_size, chosen))):
            raise InputError("no winner was tuned at CLBlast's own sizes; run: tune clblast")
    return Export(json_files(chosen, for_upstream), chosen, [*notes, *json_warnings(chosen)])


def header_export(records: Sequence[Record]) -> Export:
    chosen = _winners(records)
    _refuse_namesakes(chosen)
    return Export(header_files(chosen), chosen)


def overrides_export(records: Sequence[Record]) -> Export:
    chosen = _winners(records)
    template = Path(__file__).with_name("clblast_overrides.hpp.jinja")
    overrides = [
        (literal(record.key.device.key), family, PRECISION_CODES[record.key.precision], values)
        for record, family, values in chosen
    ]
    text = render_header(template, library=inlined_library(_INLINED), overrides=overrides)
    return Export({template.stem: text}, chosen)


def _our_kernels(records: Sequence[Record]) -> str:
    return ", ".join(sorted({r.key.kernel for r in records if not family_of(r.key.kernel)}))


def _winners(records: Sequence[Record]) -> Sequence[Winner]:
    theirs = [record for record in records if family_of(record.key.kernel)]
    if not theirs:
        raise InputError(
            f"the records of {_our_kernels(records)} cannot go into CLBlast: {_WHY_NOT_OURS}; "
            "tune the library itself, as in: tune clblast:xgemm"
        )
    if not (chosen := winners(theirs)):
        raise InputError(
            "nothing beat CLBlast's stock setting, so there is nothing to export; "
            "tune for longer, or keep the library as it is"
        )
    return chosen


def _refuse_namesakes(chosen: Sequence[Winner]) -> None:
    holders: dict[object, Device] = {}
    for record, family, _ in chosen:
        device = record.key.device
        place = family.name, record.key.precision, row_of(naming_of(device))
        if (other := holders.setdefault(place, device)).key != device.key:
            raise InputError(
                f"CLBlast's database cannot tell {other.label} from {device.label}; choose one "
                "with --device, or use --format clblast-overrides"
            )
