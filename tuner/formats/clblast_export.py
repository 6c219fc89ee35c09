"""The three ways from stored winners back into CLBlast."""

from collections.abc import Sequence
from dataclasses import dataclass

from tuner.clblast.families import PRECISION_CODES, family_of
from tuner.clblast.overrides import Winner, winners
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.formats.clblast_export_header import header_files, row_of
from tuner.formats.clblast_export_json import json_files, json_warnings
from tuner.formats.clblast_export_names import naming_of
from tuner.formats.cpp_headers import inlined_library, render_header
from tuner.formats.cpp_tables import literal
from tuner.store.records import Record

_INLINED = ("value", "identity", "opencl", "device")


@dataclass(frozen=True)
class Export:
    files: dict[str, str]
    records: list[Record]
    notes: list[str]


def export_clblast(form: str, records: Sequence[Record]) -> Export:
    """`form` is json, header or overrides."""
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
    used = list({id(record): record for record, _, _ in chosen}.values())
    notes = [f"left out {ours}: {why}"] if ours else []
    if form == "overrides":
        return Export({"clblast_overrides.hpp": _overrides(chosen)}, used, notes)
    _refuse_namesakes(chosen)
    if form == "header":
        return Export(header_files(chosen), used, notes)
    return Export(json_files(chosen), used, [*notes, *json_warnings(chosen)])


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
    return render_header("clblast_overrides.hpp.jinja", library=library, overrides=overrides)
