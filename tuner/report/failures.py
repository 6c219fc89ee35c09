"""Failed trials, by kind and then by cause."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from tuner.definition.parameters import Params
from tuner.errors import first_error
from tuner.store.reader import Reader
from tuner.store.records import Key

_MOST_READ, _MOST_CAUSES, _MOST_LOG, _MOST_HEADLINE = 2000, 12, 4000, 200
_LATEST = """
    SELECT problem_id, params, substr(message, 1, 50000), length(message) FROM trials WHERE id IN (
        SELECT id FROM trials WHERE status = ? AND problem_id IN (SELECT value FROM json_each(?))
        ORDER BY id DESC LIMIT ?)
    ORDER BY id DESC
"""


@dataclass
class Cause:
    """With its latest trial as the example."""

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
    """`keys` has the problems to look at, by id. Messages alike but for numbers are one cause."""
    causes: dict[tuple[str, ...], Cause] = {}
    rows = reader.query(_LATEST, (status, json.dumps(list(keys)), _MOST_READ))
    for problem_id, params, message, length in rows:
        key, headline = keys[problem_id], first_error(message)[:_MOST_HEADLINE]
        likeness = key.kernel, key.device.key, re.sub(r"[0-9][0-9.e+-]*", "", headline)
        if likeness not in causes:
            log = message[:_MOST_LOG]
            causes[likeness] = Cause(headline, key, json.loads(params), log, length - len(log))
        causes[likeness].count += 1
    commonest = sorted(causes.values(), key=lambda cause: -cause.count)
    return FailureKind(status, count, commonest[:_MOST_CAUSES])
