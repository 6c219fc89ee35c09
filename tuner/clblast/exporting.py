"""The three ways from stored winners back into CLBlast."""

from collections.abc import Sequence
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


class Export(NamedTuple):
    files: dict[str, str]
    """Each file's text, by its path inside the output folder."""
    winners: Sequence[Winner]
    notes: list[str]


def _write(form: str, request: ExportRequest) -> Written:
    judged = list(request.listing().judged())
    export = export_clblast(form, [record for record, _ in judged], request.is_zip)
    used = {id(record) for record, _, _ in export.winners}
    written = request.write_files(export.files, records=len(used))
    for line in export.notes:
        request.note(line)
    if stale := {each.key.kernel for each, is_stale in judged if is_stale and id(each) in used}:
        names = ", ".join(sorted(stale))
        request.note(f"{names}: verified under another driver or library than this machine's")
    return written


as_json = partial(_write, "json")
as_header = partial(_write, "header")
as_overrides = partial(_write, "overrides")


def export_clblast(form: str, records: Sequence[Record], for_upstream: bool = False) -> Export:
    """`form` is json, header or overrides. JSON `for_upstream` has only CLBlast's own sizes."""
    theirs = [record for record in records if family_of(record.key.kernel)]
    ours = ", ".join(sorted({r.key.kernel for r in records if not family_of(r.key.kernel)}))
    why = "parameters tuned on other kernels say nothing about CLBlast's"
    if not theirs:
        raise InputError(
            f"the records of {ours} cannot go into CLBlast: {why}; tune the library itself, "
            "as in: tune clblast:xgemm"
        )
    chosen = winners(theirs)
    if not chosen:
        raise InputError(
            "nothing beat CLBlast's stock setting, so there is nothing to export; "
            "tune for longer, or keep the library as it is"
        )
    notes = [f"left out {ours}: {why}"] if ours else []
    if form == "overrides":
        return Export({"clblast_overrides.hpp": _overrides(chosen)}, chosen, notes)
    _refuse_namesakes(chosen)
    if form == "header":
        return Export(header_files(chosen), chosen, notes)
    if for_upstream:
        if others := sorted({each[1].name for each in chosen if not has_upstream_size(each)}):
            notes.append(f"left out {', '.join(others)}: not tuned at CLBlast's own sizes")
        if not (chosen := list(filter(has_upstream_size, chosen))):
            raise InputError("no winner was tuned at CLBlast's own sizes; run: tune clblast")
    return Export(json_files(chosen, for_upstream), chosen, [*notes, *json_warnings(chosen)])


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


def _overrides(chosen: Sequence[Winner]) -> str:
    overrides = [
        {
            "device": literal(record.key.device.key),
            "family": family.title,
            "precision": PRECISION_CODES[record.key.precision],
            "count": len(values),
            "names": ", ".join(f'"{name}"' for name in values),
            "numbers": ", ".join(map(str, values.values())),
        }
        for record, family, values in chosen
    ]
    library = inlined_library(_INLINED)
    return render_header(
        Path(__file__).with_name("clblast_overrides.hpp.jinja"),
        library=library,
        overrides=overrides,
    )
