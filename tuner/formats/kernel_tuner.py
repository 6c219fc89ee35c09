"""Reads Kernel Tuner's cache files."""

from collections.abc import Mapping, Sequence
from typing import Any

from tuner.formats.foreign import (
    UNKNOWN,
    ForeignSearch,
    MisfitError,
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


def finished(text: str) -> str:
    """A cache lacks its last two braces until its run ends."""
    if '"tune_params_keys"' not in text:
        return text
    body = text.rstrip()
    if body.endswith(",") or (body.count("{") - body.count("}") == 2 and not _is_closed(body)):
        return body.removesuffix(",") + "}}"
    return text


def _is_closed(body: str) -> bool:
    """Counting braces is not enough, because strings may hold some."""
    return "".join(body[-80:].split()).endswith("}}}")


def read_cache(document: Mapping[str, Any], name: str) -> list[ForeignSearch] | None:
    """The kernel's name is empty where the file has none."""
    if "tune_params_keys" not in document:
        return None
    keys = expect(document["tune_params_keys"], list, "tune_params_keys")
    names = [expect(key, str, "a name in tune_params_keys") for key in keys]
    entries = expect(document.get("cache"), dict, "cache")
    objective = text_of(document, "objective") or "time"
    if objective != "time" and not any("time" in e for e in entries.values() if type(e) is dict):
        raise no_timings(name, f"it measures {objective[:40]}, not time")
    rows = []
    for label, entry in entries.items():
        with within(f"the entry {label}"):
            if row := _row(expect(entry, dict, "it"), names):
                rows.append(row)
    if not any(time_ms for _, time_ms, _ in rows):
        raise no_timings(name, "every configuration failed" if entries else "its cache is empty")
    size = document.get("problem_size")
    sizes = [shape_value(each) for each in (size if isinstance(size, list) else [size])]
    shape = {"problem_size": sizes[0] if len(sizes) == 1 else "x".join(map(str, sizes))}
    device = device_named(text_of(document, "device_name"))
    kernel = text_of(document, "kernel_name")
    return [search_of(kernel, UNKNOWN, shape if size else {}, device, rows)]


def _row(entry: Mapping[str, Any], names: Sequence[str]) -> Measurement | None:
    """None for a configuration that broke a restriction, and so never ran."""
    if lacking := [name for name in names if name not in entry]:
        raise MisfitError(f"the parameter {lacking[0][:40]} is missing")
    params = {name: parameter_value(entry[name]) for name in names}
    # A failure's name stands in place of the objective, which need not be the time.
    words = (v for n, v in entry.items() if isinstance(v, str) and n not in params)
    failure = next((word for word in words if word.endswith("Config")), "")
    if failure == "InvalidConfig":
        return None
    if not failure and (time_ms := read_time(member(entry, "time"))):
        return params, time_ms, "ok"
    return params, None, "build_error" if failure.startswith("Compilation") else "launch_error"
