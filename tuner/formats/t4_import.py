"""Reads T4 results. Only those that `tune export` wrote name their kernel and device."""

from collections.abc import Mapping
from typing import Any

from tuner.devices.device import Device
from tuner.formats.foreign import (
    UNKNOWN,
    MisfitError,
    Outcome,
    Search,
    as_number,
    device_named,
    expect,
    member,
    no_timings,
    parameter_value,
    read_time,
    search_of,
    shape_value,
    text_of,
    within,
)
from tuner.formats.t4 import INVALIDITIES, PROBLEMS
from tuner.store.records import IMPORTED

_STATUSES = {word: status for status, word in INVALIDITIES.items()}
_MILLISECONDS = {
    unit: scale
    for scale, units in {
        1e3: "s sec second",
        1.0: "ms millisecond milisecond",
        1e-3: "us \u00b5s \u03bcs microsecond",
        1e-6: "ns nanosecond",
    }.items()
    for unit in units.split()
}


def is_t4(document: Mapping[str, Any]) -> bool:
    results = document.get("results")
    if not isinstance(results, list):
        return False
    marked = any(isinstance(each, dict) and "configuration" in each for each in results)
    return marked or (not results and "schema_version" in document)


def read_t4(document: Mapping[str, Any], name: str) -> list[Search]:
    """The kernel's name is empty where the file has none."""
    metadata = expect(document.get("metadata") or {}, dict, "metadata")
    problems = expect(metadata.get(PROBLEMS) or [], list, PROBLEMS)
    unit = text_of(metadata, "timeunit") or "ms"
    rows: dict[int, list[Outcome]] = {}
    for index, result in enumerate(document["results"]):
        with within(f"results[{index}]"):
            measured = _measurements(expect(result, dict, "it"))
            if measured and "time" not in measured and not rows:
                names = ", ".join(each or "something unnamed" for each in measured)
                raise no_timings(name, f"it measures {names[:80]}, not time")
            problem = as_number(result.get("problem")) if problems else 0
            if problem is None or problem not in range(len(problems) or 1):
                raise MisfitError("its problem is not listed in metadata")
            if outcome := _outcome(result, measured, unit):
                rows.setdefault(int(problem), []).append(outcome)
    if not any(time_ms for each in rows.values() for _, time_ms, _ in each):
        raise no_timings(name, "every configuration failed" if rows else "it has no results")
    if not problems:
        return [search_of("", UNKNOWN, {}, device_named(""), rows[0])]
    with within(PROBLEMS):
        return [_search(expect(problems[i], dict, "an item"), rows[i]) for i in sorted(rows)]


def _measurements(result: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    listed = expect(result.get("measurements") or [], list, "measurements")
    return {text_of(expect(each, dict, "a measurement"), "name").lower(): each for each in listed}


def _outcome(
    result: Mapping[str, Any], measured: Mapping[str, Mapping[str, Any]], unit: str
) -> Outcome | None:
    """None for a configuration that broke a constraint, and so never ran."""
    configuration = expect(result.get("configuration"), dict, "configuration")
    params = {name: parameter_value(value) for name, value in configuration.items()}
    word = text_of(result, "invalidity").lower()
    if word == "constraints":
        return None
    if word not in _STATUSES:
        raise MisfitError(f"invalidity is none of {', '.join(_STATUSES)}, constraints")
    if word != "correct":
        crashed = word == "runtime" and result.get("status") == "crash"
        return params, None, "crash" if crashed else _STATUSES[word]
    if result.get("correctness") in (0, "0"):
        return params, None, "wrong"
    if "time" in measured:
        given, unit = member(measured["time"], "value"), text_of(measured["time"], "unit") or unit
    elif measured:
        raise MisfitError("it has no measurement named time")
    else:
        given = member(expect(result.get("times"), dict, "times"), "runtimes")
    scale = _MILLISECONDS.get(unit.lower()) or _MILLISECONDS.get(unit.lower().removesuffix("s"))
    if scale is None:
        raise MisfitError(f"the unit {unit[:40]!r} is none of s, ms, us, ns")
    runs = [read_time(run, scale) for run in (given if given and type(given) is list else [given])]
    if None in runs:
        return params, None, "launch_error"
    return params, sum(filter(None, runs)) / len(runs), "ok"


def _search(problem: Mapping[str, Any], rows: list[Outcome]) -> Search:
    shape = {n: shape_value(v) for n, v in expect(problem.get("shape"), dict, "shape").items()}
    variant = text_of(problem, "variant")
    if variant not in ("", IMPORTED):  # such as a whole workload's times, under its largest shape
        shape["variant"] = variant
    given = expect(problem.get("device"), dict, "device")
    units = text_of(given, "compute_units")
    if not (units.isascii() and units.isdecimal() and len(units) < 10):
        raise MisfitError("compute_units is not a whole number")
    words = ("vendor", "name", "architecture", "implementation", "type")
    identity = {word: expect(given.get(word), str, word) for word in words}
    device = Device.from_json({**identity, "compute_units": int(units)})
    precision = text_of(problem, "precision") or UNKNOWN
    return search_of(text_of(problem, "kernel"), precision, shape, device, rows)
