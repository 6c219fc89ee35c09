"""How the search of one problem went."""

import json
import math
from dataclasses import dataclass, field

from tuner.definition.parameters import ALGORITHM
from tuner.report.charts import Curve, best_so_far
from tuner.report.influence import HeatMap, heat_map, influences, varied
from tuner.store.reader import Reader
from tuner.store.records import Key, Record

_MOST_ANALYSED = 2000


@dataclass
class Search:
    key: Key
    record: Record | None
    trials: int
    passed: int
    of_other_drivers: int
    curve: Curve | None = None
    algorithms: dict[str, float] = field(default_factory=dict)
    """Each algorithm's best time over the best of all, fastest first."""
    analysed: int = 0
    influences: dict[str, float] = field(default_factory=dict)
    heat_map: HeatMap | None = None


def read_search(reader: Reader, problem_id: int, key: Key, record: Record | None) -> Search:
    """Of the trials under the driver that was used last; others are on another scale."""
    stored = reader.query(
        "SELECT driver, time_ms, params FROM trials WHERE problem_id = ? ORDER BY id", [problem_id]
    )
    driver = stored[-1][0]
    rows = [(time_ms, params) for its_driver, time_ms, params in stored if its_driver == driver]
    passed = sorted(row for row in rows if row[0])
    search = Search(key, record, len(rows), len(passed), len(stored) - len(rows))
    if not passed:
        return search
    default_ms = _default_ms(reader, problem_id, driver, record)
    search.curve = best_so_far([time_ms for time_ms, _ in rows], default_ms)
    sample = passed[:: math.ceil(len(passed) / _MOST_ANALYSED)]
    timed = [(json.loads(params), time_ms) for time_ms, params in sample]
    for params, time_ms in timed:
        search.algorithms.setdefault(params.get(ALGORITHM, ""), time_ms / passed[0][0])
    # Algorithms have parameters of their own, even where the names are the same.
    fastest = next(iter(search.algorithms))
    timed = [trial for trial in timed if trial[0].get(ALGORITHM, "") == fastest]
    search.analysed, search.influences = len(timed), influences(timed)
    names = list(dict.fromkeys([*search.influences, *varied(timed)]))
    if search.influences and len(names) > 1:
        search.heat_map = heat_map(timed, names[0], names[1])
    return search


def _default_ms(
    reader: Reader, problem_id: int, driver: str, record: Record | None
) -> float | None:
    """On the trials' scale: the race that timed the default may have run at another speed."""
    if record is None or not record.default_time_ms or record.key.device.driver != driver:
        return None
    rows = reader.query(
        "SELECT time_ms FROM trials "
        "WHERE problem_id = ? AND driver = ? AND plan_hash = ? AND status = 'ok'",
        [problem_id, driver, record.plan_hash],
    )
    return float(rows[0][0]) * record.default_time_ms / record.time_ms if rows else None
