"""Brings records that were stored before plans had `meta` and calls into today's form.

The database's migration, the reader of files that were never migrated, and the reader of JSON
exports all take this one step.
"""

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tuner.definition.parameters import ALGORITHM
from tuner.definition.plan import LibraryCall, Plan
from tuner.definition.registry import builtin_kernel
from tuner.errors import InputError
from tuner.store.records import Record

_COMMENTS = re.compile(
    r"// opencl-tuner: (?P<label>\{.*\})\n"
    r"(?:// arguments: (?P<arguments>.*)\n)?"
    r"(?:// recorded: (?P<launch>\w+) (?P<parameters>.*)\n)?"
)
_CALL = re.compile(
    r"#error only tune can run this plan, a call of the \w+ library (?P<library>\w+)"
    r"(?P<validated>\n// A stored winner has passed)?"
)


def upgraded(record: Record) -> Record:
    """A record that is up to date or damaged comes back as it is."""
    with suppress(InputError, ValueError):
        if record.plan.meta or not record.plan.steps:
            return record
        source = record.plan.steps[0].source
        if found := _CALL.match(source):
            plan = _with_call(record, found)
            return replace(record, plan=plan, plan_hash=plan.hash)
        if found := _COMMENTS.match(source):
            return replace(record, plan=_with_meta(record.plan, found))
        if kernel := builtin_kernel(record.key.kernel):
            shape = kernel.shape(record.key.shape, record.key.precision)
            return replace(record, plan=kernel.as_stored(record.plan, shape, record.key.device))
    return record


def _with_meta(plan: Plan, comments: re.Match[str]) -> Plan:
    """The hash stays, as comments never counted in it."""
    meta: dict[str, Any] = {"label": {"any_device": False, **json.loads(comments["label"])}}
    if comments["arguments"] != "-":
        meta["arguments"] = (comments["arguments"] or "").split()
    if comments["launch"]:
        launch = "" if comments["launch"] == "original" else comments["launch"]
        meta["recorded"] = {"launch": launch, "parameters": comments["parameters"].split()}
    first, *others = plan.steps
    first = replace(first, source=first.source[comments.end() :])
    return Plan([first, *others], plan.needs, meta=meta)


def _with_call(record: Record, text: re.Match[str]) -> Plan:
    """A winner that was never checked on the other routines gets no library, and so is stale."""
    [step] = record.plan.steps
    routine, precision, *pairs = step.options
    overrides: dict[str, dict[str, int]] = {}
    for pair in pairs:
        family, name, value = re.split("[.=]", pair)
        overrides.setdefault(family, {})[name] = int(value)
    affects_others = routine != "convgemm" and record.params.get(ALGORITHM) != "stock"
    library = "" if affects_others and not text["validated"] else text["library"]
    call = LibraryCall(library, routine, precision, overrides)
    return Plan([replace(step, source="", options=(), call=call)], record.plan.needs)
