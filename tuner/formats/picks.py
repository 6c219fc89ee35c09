"""Reads what picking remembered on an end user's machine."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from tuner.definition.registry import builtin_kernel
from tuner.devices.device import Device
from tuner.errors import InputError
from tuner.formats.foreign import (
    ForeignSearch,
    MisfitError,
    as_number,
    expect,
    member,
    parameter_value,
    read_time,
    search_of,
    shape_value,
    text_of,
    within,
)
from tuner.measure.recorded import Measurement
from tuner.runtime.picking import MARK
from tuner.store.records import STATUSES


def read_picks(document: Mapping[str, Any], name: str) -> list[ForeignSearch] | None:
    if MARK not in document:
        return None
    if as_number(document[MARK]) != 1:
        raise InputError(f"{name} was written by a newer opencl-tuner; upgrade to read it")
    rows = []
    for number, trial in enumerate(expect(document.get("trials"), list, "trials"), 1):
        with within(f"trial {number}"):
            rows.append(_row(expect(trial, dict, "it")))
    if not rows:
        raise MisfitError("it lists no trial")
    kernel, precision = text_of(document, "kernel"), text_of(document, "precision")
    given = expect(document.get("shape"), dict, "shape")
    shape = {field: shape_value(value) for field, value in given.items()}
    if definition := builtin_kernel(kernel):  # C++ writes the fields that its caller gave
        with suppress(InputError):
            shape = definition.shape(shape, precision).canonical
    device = _device(expect(document.get("device"), dict, "device"))
    return [search_of(kernel, precision, shape, device, rows)]


def _row(trial: Mapping[str, Any]) -> Measurement:
    params = expect(trial.get("params"), dict, "params")
    status = next((each for each in STATUSES if each == trial.get("status")), None)
    time_ms = read_time(member(trial, "time_ms")) if status == "ok" else None
    if status is None:
        raise MisfitError(f"its status is none of {', '.join(STATUSES)}")
    if status == "ok" and time_ms is None:
        raise MisfitError("its status is ok, but its time_ms is no time")
    return {name: parameter_value(value) for name, value in params.items()}, time_ms, status


def _device(given: Mapping[str, Any]) -> Device:
    units = as_number(given.get("compute_units"))
    if units is None or not 0 <= units < 2**31:
        raise MisfitError("the device's compute_units is no count")
    texts = ("vendor", "name", "architecture", "implementation", "type", "driver")
    return Device.from_json({n: text_of(given, n) for n in texts} | {"compute_units": int(units)})
