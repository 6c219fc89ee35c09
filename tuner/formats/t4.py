"""T4, the results format that auto-tuners share. Only our files name their kernel and device."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tuner.definition.metrics import ENERGY
from tuner.devices.device import IDENTITY, Device
from tuner.files import strict_json
from tuner.formats.foreign import (
    UNKNOWN,
    ForeignSearch,
    MisfitError,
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
from tuner.measure.recorded import Measurement
from tuner.store.reader import Reader
from tuner.store.records import IMPORTED, Key, Status, Trial

PROBLEMS = "opencl_tuner_problems"
"""T4 names no kernel, shape or device, so this member of `metadata` does."""
INVALIDITIES: dict[Status, str] = {
    "ok": "correct",
    "build_error": "compile",
    "crash": "runtime",
    "launch_error": "runtime",
    "wrong": "correctness",
    "timeout": "timeout",
}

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


def export_t4(path: Path, keys: Sequence[Key]) -> Iterator[str]:
    """The trials of these problems of the database, in pieces, with one result a line."""
    metadata = json.dumps({"timeunit": "milliseconds", PROBLEMS: list(map(_problem, keys))})
    before = f'{{"schema_version": "1.0.0",\n"metadata": {metadata},\n"results": ['
    for number, key in enumerate(keys):
        with Reader(path) as reader:
            trials = reader.trials(key)
        for trial in trials:
            yield f"{before}\n{strict_json(_result(trial, key, number))}"
            before = ","
    yield "\n]}\n"


def _problem(key: Key) -> dict[str, Any]:
    return {
        "kernel": key.kernel,
        "precision": key.precision,
        "shape": key.shape,
        "variant": key.variant.text,
        "device": {name: getattr(key.device, name) for name in (*IDENTITY, "type")},
    }


def _result(trial: Trial, key: Key, problem: int) -> dict[str, Any]:
    failure = "CompilationFailedConfig" if trial.status == "build_error" else "RuntimeFailedConfig"
    passed = trial.status == "ok"
    return {
        "configuration": trial.params,
        "times": {"runtimes": [trial.time_ms]} if passed else {},
        "invalidity": INVALIDITIES[trial.status],
        "correctness": int(passed),
        "measurements": [
            {"name": "time", "value": trial.time_ms if passed else failure, "unit": "ms"},
            *(
                {"name": name, "value": value, "unit": "J" if name == ENERGY else ""}
                for name, value in trial.metrics.items()
            ),
        ],
        "objectives": ["time"],
        "problem": problem,
        "status": trial.status,
        "driver": trial.driver,
        "verified": passed and key.variant != IMPORTED,
        **({"busy": True} if trial.busy else {}),
    }


def read_t4(document: Mapping[str, Any], name: str) -> list[ForeignSearch] | None:
    """The kernel's name is empty where the file has none."""
    results = document.get("results")
    if not isinstance(results, list):
        return None
    is_marked = any(isinstance(each, dict) and "configuration" in each for each in results)
    if not (is_marked if results else "schema_version" in document):
        return None
    metadata = expect(document.get("metadata") or {}, dict, "metadata")
    problems = expect(metadata.get(PROBLEMS) or [], list, PROBLEMS)
    unit = text_of(metadata, "timeunit") or "ms"
    rows: dict[int, list[Measurement]] = {}
    for index, result in enumerate(results):
        with within(f"results[{index}]"):
            measured = _by_name(expect(result, dict, "it"))
            if measured and "time" not in measured and not rows:
                names = ", ".join(each or "something unnamed" for each in measured)
                raise no_timings(name, f"it measures {names[:80]}, not time")
            problem = as_number(result.get("problem")) if problems else 0
            if problem is None or problem not in range(len(problems) or 1):
                raise MisfitError("its problem is not listed in metadata")
            if row := _row(result, measured, unit):
                rows.setdefault(int(problem), []).append(row)
    if not any(time_ms for each in rows.values() for _, time_ms, _ in each):
        raise no_timings(name, "every configuration failed" if rows else "it has no results")
    if not problems:
        return [search_of("", UNKNOWN, {}, device_named(""), rows[0])]
    with within(PROBLEMS):
        return [_search(expect(problems[i], dict, "an item"), rows[i]) for i in sorted(rows)]


def _by_name(result: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    listed = expect(result.get("measurements") or [], list, "measurements")
    named = {text_of(expect(each, dict, "a measurement"), "name").lower(): each for each in listed}
    # T4 leaves the names free, so the time is the objective, or else the one thing, that is in
    # a unit of time. With no unit, its name must say so.
    times = [
        name
        for name, each in named.items()
        if _scale(unit := text_of(each, "unit")) or (not unit and "time" in name)
    ]
    objectives = result.get("objectives")
    aims = [str(each).lower() for each in objectives] if isinstance(objectives, list) else []
    chosen = [name for name in aims if name in times]
    if not chosen and len(times) == 1:
        chosen = times
    return {"time": named[chosen[0]], **named} if chosen else named


def _scale(unit: str) -> float | None:
    return _MILLISECONDS.get(unit.lower()) or _MILLISECONDS.get(unit.lower().removesuffix("s"))


def _row(
    result: Mapping[str, Any], measured: Mapping[str, Mapping[str, Any]], unit: str
) -> Measurement | None:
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
    if (scale := _scale(unit)) is None:
        raise MisfitError(f"the unit {unit[:40]!r} is none of s, ms, us, ns")
    runs = [read_time(run, scale) for run in (given if given and type(given) is list else [given])]
    if None in runs:
        return params, None, "launch_error"
    return params, sum(filter(None, runs)) / len(runs), "ok"


def _search(problem: Mapping[str, Any], rows: list[Measurement]) -> ForeignSearch:
    shape = {n: shape_value(v) for n, v in expect(problem.get("shape"), dict, "shape").items()}
    variant = text_of(problem, "variant")
    if variant not in ("", IMPORTED.text):  # its times do not compare with the plain shape's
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
