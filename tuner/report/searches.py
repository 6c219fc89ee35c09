"""How the searches went: their progress, and their failures by cause."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from tuner.definition.metrics import ENERGY
from tuner.definition.parameters import ALGORITHM, Params, as_scalars
from tuner.definition.paths import without_paths
from tuner.errors import first_error
from tuner.report.charts import Curve, TradeOff, best_so_far, trade_off
from tuner.report.influence import HeatMap, heat_map, influences, varied
from tuner.store.reader import Reader
from tuner.store.records import Key, Record, Trial, versions

_MOST_ANALYSED = 2000
_MOST_FAILURES_READ = 2000
_MOST_CAUSES = 12
_LOG_LENGTH = 4000
_HEADLINE_LENGTH = 200


class Version(NamedTuple):
    """The trials between two edits."""

    trials: int
    best: Trial | None


@dataclass
class SearchView:
    key: Key
    record: Record | None
    trials: int
    passed: int
    of_other_drivers: int
    before_edit: int
    versions: list[Version] = field(default_factory=list)
    curve: Curve | None = None
    algorithms: dict[str, float] = field(default_factory=dict)
    """Each algorithm's best time over the best of all, fastest first."""
    analysed: int = 0
    influences: dict[str, float] = field(default_factory=dict)
    heat_map: HeatMap | None = None
    trade_offs: dict[str, TradeOff] = field(default_factory=dict)


def read_search(reader: Reader, key: Key, record: Record | None) -> SearchView:
    """Uses only the trials of the latest driver and source, as other times do not compare."""
    stored = reader.trials(key)
    same_driver = [trial for trial in stored if trial.driver == stored[-1].driver]
    starts = versions([trial.params for trial in same_driver])
    edits = [same_driver[start:end] for start, end in pairwise([*starts, len(same_driver)])]
    rows = edits[-1]
    passed = sorted(((t.time_ms, t.params) for t in rows if t.time_ms), key=lambda row: row[0])
    left_out = len(stored) - len(same_driver), len(same_driver) - len(rows)
    search = SearchView(key, record, len(rows), len(passed), *left_out)
    search.versions = [
        Version(
            len(each),
            min((t for t in each if t.time_ms), key=lambda t: t.time_ms or 0, default=None),
        )
        for each in edits
    ]
    if not passed:
        return search
    search.curve = best_so_far([trial.time_ms for trial in rows], _default_ms(rows, record))
    against = {
        "energy in joules": [
            (t.time_ms or 0, t.metrics[ENERGY]) for t in rows if t.metrics.get(ENERGY)
        ],
        "error": [(t.time_ms, t.error) for t in rows if t.time_ms and t.error is not None],
    }
    search.trade_offs = {
        name: chart for name, each in against.items() if (chart := trade_off(each))
    }
    sample = passed[:: math.ceil(len(passed) / _MOST_ANALYSED)]
    timed = [(as_scalars(params), time_ms) for time_ms, params in sample]
    for params, time_ms in timed:
        search.algorithms.setdefault(str(params.get(ALGORITHM, "")), time_ms / passed[0][0])
    # Algorithms have parameters of their own, even where the names are the same.
    fastest = next(iter(search.algorithms))
    timed = [trial for trial in timed if str(trial[0].get(ALGORITHM, "")) == fastest]
    search.analysed, search.influences = len(timed), influences(timed)
    names = list(dict.fromkeys([*search.influences, *varied(timed)]))
    if search.influences and len(names) > 1:
        search.heat_map = heat_map(timed, names[0], names[1])
    return search


def _default_ms(trials: Sequence[Trial], record: Record | None) -> float | None:
    """The default's time, scaled by how the winner's trial compares with its final timing."""
    if not (record and record.default_time_ms and record.key.device.driver == trials[0].driver):
        return None
    time_ms = next((each.time_ms for each in trials if each.plan_hash == record.plan_hash), None)
    return time_ms * record.default_time_ms / record.time_ms if time_ms else None


@dataclass
class Cause:
    """Failures with like messages. The latest one is the example."""

    headline: str
    key: Key
    params: Params
    log: str
    characters_cut: int
    count: int = 0


@dataclass(frozen=True)
class FailureKind:
    status: str
    count: int
    causes: list[Cause]

    @property
    def left_out(self) -> int:
        return self.count - sum(cause.count for cause in self.causes)


def read_failures(reader: Reader, keys: Mapping[int, Key], status: str, count: int) -> FailureKind:
    """`keys` has the problems to look at, by id. Numbers in messages are ignored."""
    causes: dict[tuple[str, ...], Cause] = {}
    rows = reader.latest_trials(keys, status, _MOST_FAILURES_READ)
    for problem_id, params, stored, length in rows:
        message = without_paths(stored)
        length -= len(stored) - len(message)
        key, headline = keys[problem_id], first_error(message)[:_HEADLINE_LENGTH]
        likeness = key.kernel, key.device.key, re.sub(r"[0-9][0-9.e+-]*", "", headline)
        if likeness not in causes:
            log = message[:_LOG_LENGTH]
            causes[likeness] = Cause(headline, key, json.loads(params), log, length - len(log))
        causes[likeness].count += 1
    commonest = sorted(causes.values(), key=lambda cause: -cause.count)
    return FailureKind(status, count, commonest[:_MOST_CAUSES])
