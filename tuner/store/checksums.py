"""Ties a record's shape and parameters to its plan, so that damage shows with no definition."""

import hashlib
import json

from tuner.definition.label import label_of
from tuner.files import strict_json
from tuner.source.macros import may_read
from tuner.store.records import Record


def checksum(shape: str, params: str, plan: str) -> str:
    """Of three cells, as they are stored. The C++ reader computes it too."""
    return hashlib.sha256(f"{shape}\n{params}\n{plan}".encode()).hexdigest()[:32]


def export_checksum(record: Record) -> str:
    """It survives a tool that saves the file with its members sorted, or writes 2.0 as 2."""
    plan = record.plan_hash + (_plain_json(record.plan.meta) if record.plan.meta else "")
    return checksum(_plain_json(record.key.shape), _plain_json(record.params), plan)


def contradicts_options(record: Record) -> bool:
    """For a record with no checksum: whether its plan defines a parameter as another number.

    Only `from_source` is known to pass each parameter on as it is. A recorded launch has a label
    too, but its program's own macros may be named like its parameters.
    """
    if label_of(record.plan) is None or "recorded" in record.plan.meta:
        return False
    numbers = {name: v for name, v in record.params.items() if isinstance(v, int | float)}
    for step in record.plan.steps:
        for name, value in numbers.items():
            given = [each for each in step.options if each.startswith(f"-D{name}=")]
            spellings = {f"-D{name}={each}" for each in (float(value), _plain_number(value))}
            if given and spellings.isdisjoint(given) and may_read(step.source, name):
                return True
    return False


def _plain_json(value: object) -> str:
    plain = json.loads(strict_json(value), parse_float=_plain_number)
    return json.dumps(plain, sort_keys=True, separators=(",", ":"))


def _plain_number(given: str | float) -> float:
    if isinstance(given, int):
        return int(given)
    return int(number) if (number := float(given)).is_integer() else number
