"""Selects what goes into a JSON, CSV, T4, C or C++ export."""

from collections.abc import Iterator
from dataclasses import replace

from tuner.definition.kernel import Kernel
from tuner.definition.registry import is_library_kernel
from tuner.errors import InputError
from tuner.formats.c_header import export_c
from tuner.formats.cpp.header import export_cpp, resolve_shapes
from tuner.formats.exporting import ExportRequest, Written
from tuner.formats.records.reading import MAX_EXPORT_BYTES
from tuner.formats.records.writing import export_json, note_recorded_values
from tuner.formats.results import result_json
from tuner.formats.selected import macro_notes, select
from tuner.formats.t4 import export_t4
from tuner.formats.table import LIBRARY_FORMATS
from tuner.formats.tables.csv_files import export_csv
from tuner.runtime.definitions import find_definition, stored_definition
from tuner.runtime.listing import Listing, nothing_stored, tried_problems
from tuner.text import counted


def as_json(request: ExportRequest) -> Written:
    listing = request.listing()
    note_recorded_values(listing.records, listing.fields, request.note)

    def pieces() -> Iterator[str]:
        size = 0
        for piece in export_json(listing.records, listing.fields):
            size += len(piece)
            yield piece
        if size > MAX_EXPORT_BYTES:
            request.note(
                "this is over the limit of tune import; to move these records, use tune merge"
            )

    count = len(listing.records)
    return request.write(pieces(), counted(count, "record"), records=count)


def as_csv(request: ExportRequest) -> Written:
    listing = request.listing()
    text = export_csv(
        lambda: (result_json(r, listing.trials(r), stale) for r, stale in listing.judged())
    )
    count = len(listing.records)
    return request.write(text, counted(count, "record"), records=count)


def as_t4(request: ExportRequest) -> Written:
    chosen = request.database, request.kernel, request.device
    if not (keys := tried_problems(*chosen)):
        raise InputError(nothing_stored("trial", *chosen))
    return request.write(export_t4(request.database, keys), "the trials")


def as_cpp(request: ExportRequest) -> Written:
    listing = _with_sources(request)
    count = len(listing.records)
    if request.plans or request.shapes:
        note_recorded_values(listing.records, listing.fields, request.note)
    selected = select(listing)
    for note in macro_notes(each.newest for each in selected):
        request.note(note)
    if request.shapes is None:
        text = export_cpp(listing.judged(), listing.fields, plans=request.plans, selected=selected)
        return request.write([text], counted(count, "record"), records=count)
    kernel = _only_kernel(request.kernel, listing)
    resolved = resolve_shapes(
        kernel,
        request.shapes,
        listing,
        request.database,
        device=request.device,
        precision=request.precision,
    )
    fields = listing.fields | {kernel.name: tuple(kernel.fields)}
    text = export_cpp(listing.judged(), fields, plans=True, resolved=resolved, selected=selected)
    what = f"{counted(count, 'record')} and {len(resolved)} resolved from {request.shapes}"
    return request.write([text], what, records=count, resolved=len(resolved))


def as_c(request: ExportRequest) -> Written:
    listing = _with_sources(request)
    found, wanted = select(listing), (request.precision or "").lower()
    if len({each.newest.key.kernel for each in found}) > 1:
        raise InputError("a C header holds one kernel; name it, as in: tune export gemm --format c")
    by_precision = {each.newest.key.precision: each for each in found}
    selected = by_precision.get(
        wanted or "fp32", found[0] if len(found) == 1 and not wanted else None
    )
    if selected is None:
        raise InputError(
            f"a C header holds one precision; give --precision {' or '.join(by_precision)}"
        )
    for note in macro_notes([selected.newest]):
        request.note(note)
    judged = list(replace(listing, records=selected.records).judged())
    text = export_c(selected, judged, listing.fields[selected.newest.key.kernel])
    return request.write([text], counted(len(judged), "record"), records=len(judged))


def _with_sources(request: ExportRequest) -> Listing:
    """The C++ runtime builds sources, and the plans of a library's kernels have none."""
    formats = f"--format {' or '.join(LIBRARY_FORMATS)}"
    refusal = InputError(f"a library's kernels run only inside it; use {formats}")
    if is_library_kernel(request.kernel or ""):
        raise refusal
    listing = request.listing()
    if not any(map(is_library_kernel, listing.kernels)):
        return listing
    kept = [record for record in listing.records if not is_library_kernel(record.key.kernel)]
    if len(kept) < len(listing.records):
        if not kept:
            raise refusal
        request.note(f"left out a library's kernels; they go with {formats}")
    return replace(listing, records=kept)


def _only_kernel(given: str | None, listing: Listing) -> Kernel:
    if given:
        return find_definition(given, listing.path)
    names = {record.key.kernel for record in listing.records}
    if len(names) != 1:
        raise InputError(
            "--shapes is for one kernel; name it, as in: tune export gemm --shapes ..."
        )
    return stored_definition(names.pop(), listing.path)
