"""One kernel as a C99 header: a table of boxes of shapes, and one function that searches it.

The first row that fits answers, so the rows come in the order in which a lookup tries things.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tuner.definition.build_options import split_macros
from tuner.definition.parameters import ALGORITHM, Params
from tuner.definition.shape import MAX_INDEX, Field
from tuner.devices.device import Device
from tuner.devices.identity import spellings
from tuner.errors import InputError
from tuner.formats.cpp.header import render_header
from tuner.formats.cpp.literals import quoted
from tuner.formats.selected import Selected, as_comment, macro_notes
from tuner.selection.selector import DEVICE, Selector, family_of
from tuner.selection.shapes import MOST_VOLUME, box_of, is_in_volume, number_of, volume_of
from tuner.selection.tree import leaves
from tuner.store.records import Record

Box = list[tuple[int, int]]
_ANY_VOLUME = (0, MOST_VOLUME)
_MOST_RECORDS = 1000
_RESERVED = re.compile(
    "auto|bool|break|case|char|class|const|continue|default|device|do|double|else|enum|extern|"
    "float|for|goto|if|inline|int|long|match|new|options|register|restrict|return|short|signed|"
    "sizeof|static|struct|switch|typedef|union|unsigned|void|volatile|while"
)


class _Row(NamedTuple):
    level: int
    device: Device
    box: Box
    params: Params
    match: str


def export_c(
    selected: Selected, judged: Sequence[tuple[Record, bool]], fields: Sequence[Field]
) -> str:
    """`judged` has the records, each with whether it is stale."""
    key = selected.newest.key
    if len(judged) > _MOST_RECORDS:
        raise InputError(f"a C header holds up to {_MOST_RECORDS:,} records; use --format cpp")
    everything = [*[(0, MAX_INDEX)] * len(fields), _ANY_VOLUME]
    rows = list(_tuned_rows(judged, fields, selected.newest))
    for selector in sorted(selected.selectors, key=lambda each: each.level):
        if selector.level == DEVICE or selected.claims.any_device:
            rows += _selector_rows(selector, selected, everything)
    rows = [row for at, row in enumerate(rows) if not any(_hides(each, row) for each in rows[:at])]
    default = next((params for _, params in selected.defaults()), None)
    # A field that no record sets is left out, and keeps its default.
    shapes = [each.key.shape for each in selected.records]
    used = [at for at, f in enumerate(fields) if any({f.name, f.group} & s.keys() for s in shapes)]
    fixed = [(at, number_of(f, f.default)) for at, f in enumerate(fields) if at not in used]
    rows = [row for row in rows if all(row.box[at][0] <= n <= row.box[at][1] for at, n in fixed)]
    if not rows:
        raise InputError(f"no record of {key.kernel} is for time and one shape; use --format cpp")
    configurations = {str(each): each for each in (default, *(r.params for r in rows)) if each}
    devices = {each.key: each for each in (row.device for row in rows)}
    cut_by_volume = (
        [-1]
        if any(
            getattr(node, "field", -1) == len(fields)
            for each in selected.selectors
            for node in each.tree
        )
        else []
    )
    sizes = [_identifier(each.name) for each in fields if is_in_volume(each)]
    members = _members(list(configurations.values()))
    return render_header(
        Path(__file__).with_name("table.h.jinja"),
        name=_identifier(key.kernel),
        precision=key.precision,
        notes=macro_notes([selected.newest]),
        fields=[(_identifier(fields[at].name), _modes(fields[at])) for at in used],
        volume=" * ".join(f"(double){each}" for each in sizes) if cut_by_volume else "",
        most_volume=MOST_VOLUME,
        members=[(_identifier(name), kind) for name, kind in members.items()],
        configurations=[_configuration(each, members) for each in configurations.values()],
        devices=list(map(_device, devices.values())),
        rows=[
            (
                row.level,
                list(devices).index(row.device.key),
                list(configurations).index(str(row.params)),
                row.match,
                [row.box[at] for at in (*used, *cut_by_volume)],
            )
            for row in rows
        ],
        has_default=bool(default),
    )


def _tuned_rows(
    judged: Sequence[tuple[Record, bool]], fields: Sequence[Field], newest: Record
) -> Iterator[_Row]:
    """As `Matcher.tuned` ranks them."""
    meta = newest.plan.meta

    def rank(pair: tuple[Record, bool]) -> tuple[object, ...]:
        record, is_stale = pair
        is_range, is_other = bool(record.key.ranges), record.key.variant.cache != usual
        time = len(record.key.variant.text) if is_range else record.time_ms
        return is_other, is_stale and not is_other, is_range, time

    usual, minor = meta.get("cache", "warm"), meta.get("minor_fields", ())
    kinds = (p for p in judged if p[0].key.variant.kind in ("", "range"))
    usable = [pair for pair in kinds if not pair[0].key.variant.objective]
    usable.sort(key=lambda pair: pair[0].created_at, reverse=True)
    for is_other in (False, True):
        own = [pair for pair in sorted(usable, key=rank) if rank(pair)[0] == is_other]
        for record, is_stale in own:
            match = "NEAREST" if is_other else "STALE" if is_stale else "EXACT"
            yield _Row(
                DEVICE, record.key.device, _box(fields, record.key.shape), record.params, match
            )
        for record, _ in own if minor else ():
            spans = zip(fields, box_of(fields, record.key.shape), strict=True)
            box = [(0, MAX_INDEX) if field.name in minor else span for field, span in spans]
            yield _Row(DEVICE, record.key.device, [*box, _ANY_VOLUME], record.params, "NEAREST")


def _selector_rows(selector: Selector, selected: Selected, everything: Box) -> Iterator[_Row]:
    """As `Selector.ranked` ranks them."""
    level, claims = selector.level, selected.claims
    match = "NEAREST" if level == DEVICE else "SIMILAR_DEVICE"
    for box, leaf in leaves(selector.tree, everything):
        ranked = [selector.candidates[at] for at in leaf]
        for each in ranked:
            spans = zip(box, _box(selector.fields, each.shape), strict=True)
            own = [(max(a[0], b[0]), min(a[1], b[1])) for a, b in spans]
            if all(low <= high for low, high in own):
                yield _Row(level, selector.device, own, each.params, match)
        if claims.any_shape:
            params = next(each.params for each in ranked if each.is_winner)
            yield _Row(
                level,
                selector.device,
                box,
                params,
                match if claims.has_plain_rules else "UNCHECKED",
            )


def _box(fields: Sequence[Field], shape: dict[str, int | str]) -> Box:
    ends = zip(*(box := box_of(fields, shape)), strict=True)
    low, high = [volume_of(fields, each) for each in ends] or _ANY_VOLUME
    return [*box, (low, high)]


def _hides(earlier: _Row, row: _Row) -> bool:
    spans = zip(earlier.box, row.box, strict=True)
    is_kin = family_of(earlier.device, row.level) == family_of(row.device, row.level)
    return (
        earlier.level == row.level and is_kin and all(a <= c and d <= b for (a, b), (c, d) in spans)
    )


def _members(configurations: Sequence[Params]) -> dict[str, str]:
    """The C type of each parameter."""
    members = {}
    for name in dict.fromkeys(name for each in configurations for name in each):
        values = [each[name] for each in configurations if name in each]
        is_whole = all(isinstance(each, int) and abs(each) < 2**63 for each in values)
        is_real = all(isinstance(each, int | float) and abs(each) < 1e300 for each in values)
        members[name] = "long long " if is_whole else "double " if is_real else "const char *"
    return members


def _configuration(params: Params, members: dict[str, str]) -> list[str]:
    macros = {name: value for name, value in params.items() if name != ALGORITHM}
    lines, options = split_macros(macros, " ".join(macros))
    if lines:
        raise InputError("a parameter has a value that -D cannot pass; export with --format cpp")
    cells = [_text(" ".join(options))]
    for name, kind in members.items():
        value = params.get(name, "" if "char" in kind else 0)
        cells.append(_text(str(value)) if "char" in kind else repr(value + 0))  # type: ignore[operator]
    return cells


def _device(device: Device) -> list[str]:
    vendor, platform = spellings(device)
    texts = device.name, vendor, platform, device.architecture, device.type
    return [*map(_text, texts), str(device.compute_units)]


def _modes(field: Field) -> str:
    return as_comment(", ".join(f"{at} for {each}" for at, each in enumerate(field.choices)))


def _identifier(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_]|^(?=[0-9])", "_", name)
    return f"{plain}_" if _RESERVED.fullmatch(plain) else plain


def _text(text: str) -> str:
    return quoted(text.encode())
