"""Chooses what goes on the page, and counts what does not."""

import statistics
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from tuner.definition.shape import canonical_json
from tuner.report.comparisons import comparisons
from tuner.report.peaks import Peaks, Share, measure_missing
from tuner.report.searches import FailureKind, SearchView, read_failures, read_search
from tuner.runtime.listing import named_device, read_listing
from tuner.store.file import decoding
from tuner.store.measurements import Check, read_checks, read_peaks
from tuner.store.networks import Model, read_models
from tuner.store.reader import Reader, identity
from tuner.store.records import STATUSES, Key, Record, largest_part

MOST_WINNERS = 500
MOST_SEARCHES = 40
MOST_HISTORIES = 100
MOST_CHECKS = 30  # in one history
MOST_MODELS = 20
MOST_COMPARISONS = 40
_URGENCY = {"wrong": 0, "slower": 1, "changed": 2, "inconclusive": 3}


@dataclass(frozen=True)
class WinnerView:
    record: Record
    trials: Mapping[str, int]
    stale: bool
    share: Share | None


@dataclass(frozen=True)
class ModelView:
    model: Model
    records: list[Record | None]
    """For each layer; of a range, the part with the largest sizes."""

    def total(self, time_of: Callable[[Record], float]) -> float:
        pairs = zip(self.model.layers, self.records, strict=True)
        return sum(len(layer.nodes) * time_of(record) for layer, record in pairs if record)

    @property
    def time_ms(self) -> float:
        return self.total(lambda record: record.time_ms)

    @property
    def default_time_ms(self) -> float:
        return self.total(lambda record: record.default_time_ms or record.time_ms)


@dataclass(frozen=True)
class Contents:
    database: Path
    selection: str
    winners: list[WinnerView]
    median_speed_up: float | None
    peaks: Peaks
    models: list[ModelView]
    trials: Counter[str]
    searches: list[SearchView]
    failures: list[FailureKind]
    histories: list[list[Check]]
    """For each record and device, the latest checks, oldest first."""
    comparisons: list[dict[str, Any]]
    left_out: dict[str, int]
    """How many `winners`, `models`, `searches` and so on are not on the page."""


def read_contents(
    path: Path,
    kernel: str | None = None,
    device: str | None = None,
    *,
    remeasure: bool = False,
    say: Callable[[str], None] = lambda message: None,
) -> Contents:
    listing = read_listing(path, kernel)
    name = listing.kernel
    chosen = None if device is None else named_device(device, path)

    def wanted(its_kernel: str, device_key: str) -> bool:
        return name in (None, its_kernel) and (chosen is None or chosen.key == device_key)

    records = {
        identity(r.key): r for r in listing.records if wanted(r.key.kernel, r.key.device.key)
    }
    with Reader(path) as reader, decoding(path):
        # Counted again, as a running tuner or a prune may have changed them since the listing.
        counts = reader.trial_counts(name)
        tried = {
            number: key
            for number, key in reader.problems(name, tried=True).items()
            if wanted(key.kernel, key.device.key)
        }
        totals = {number: Counter(counts[identity(key)]) for number, key in tried.items()}
        longest = sorted(tried, key=lambda number: -totals[number].total())
        searches = [
            read_search(reader, tried[number], records.get(identity(tried[number])))
            for number in _in_turns(longest, lambda n: _family(tried[n]), MOST_SEARCHES)
        ]
        trials = sum(totals.values(), Counter[str]())
        failures = [
            read_failures(reader, tried, status, trials[status])
            for status in STATUSES
            if status != "ok" and trials[status]
        ]
        checks = [check for check in read_checks(reader) if wanted(check.kernel, check.device_key)]
        stored = read_peaks(reader)
        models = [
            model
            for model in read_models(reader)
            if any(wanted(each.key.kernel, each.key.device.key) for each in model.layers)
        ]
        views = [
            ModelView(model, [_record_of(reader, layer.key) for layer in model.layers])
            for model in models[:MOST_MODELS]
        ]
    largest = sorted(records.values(), key=lambda record: (-record.flops, -record.bytes))
    shown = _in_turns(largest, lambda record: _family(record.key), MOST_WINNERS)
    shown.sort(key=lambda record: (*_family(record.key), record.flops, record.bytes))
    stored += measure_missing(path, shown, [] if remeasure else stored, say)
    peaks, histories = Peaks(stored), _histories(checks)
    speed_ups = [r.default_time_ms / r.time_ms for r in records.values() if r.default_time_ms]
    compared = [] if chosen else comparisons(path, name)
    return Contents(
        path,
        " on ".join(filter(None, [name, chosen.label if chosen else None])),
        [
            WinnerView(record, listing.trials(record), stale, peaks.share(record))
            for record, stale in replace(listing, records=shown).judged()
        ],
        statistics.median(speed_ups) if speed_ups else None,
        peaks,
        views,
        trials,
        sorted(searches, key=lambda search: _family(search.key)),
        failures,
        histories,
        _in_turns(compared, lambda each: each["kernel"], MOST_COMPARISONS),
        {
            "comparisons": max(0, len(compared) - MOST_COMPARISONS),
            "winners": len(records) - len(shown),
            "models": len(models) - len(views),
            "searches": len(tried) - len(searches),
            "failures": sum(kind.left_out for kind in failures),
            "checks": len(checks) - sum(map(len, histories)),
        },
    )


def _record_of(reader: Reader, key: Key) -> Record | None:
    if not key.ranges:
        return reader.record(key)
    parts = reader.parts(key, wholly=True)
    return largest_part(parts) if parts else None


def _family(key: Key) -> tuple[str, ...]:
    return key.device.key, key.kernel, key.precision


def _in_turns[Item](
    items: Iterable[Item], group: Callable[[Item], Hashable], most: int
) -> list[Item]:
    """The first of each group, then the second of each, so that no group crowds another out."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(group(item), []).append(item)
    turns = chain.from_iterable(zip_longest(*groups.values()))
    return list(islice((item for item in turns if item is not None), most))


def _histories(checks: Iterable[Check]) -> list[list[Check]]:
    """Those that now fail come first, then the most recently checked."""
    found: dict[tuple[str, ...], list[Check]] = {}
    for c in checks:
        subject = c.device_key, c.kernel, c.precision, c.variant, canonical_json(c.shape)
        found.setdefault(subject, []).append(c)
    histories = sorted(found.values(), key=lambda each: each[-1].checked_at, reverse=True)
    histories.sort(key=lambda each: _URGENCY.get(each[-1].verdict, len(_URGENCY)))
    return [history[-MOST_CHECKS:] for history in histories[:MOST_HISTORIES]]
