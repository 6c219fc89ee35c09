"""Reads the JSON that CLBlast's tuners write."""

import re
from collections.abc import Mapping
from typing import Any

from tuner.clblast.families import PRECISION_CODES
from tuner.definition.parameters import Params
from tuner.devices.device import Device
from tuner.devices.identity import Reported, identify
from tuner.formats.foreign import (
    UNKNOWN,
    ForeignSearch,
    MisfitError,
    as_number,
    expect,
    member,
    no_timings,
    read_time,
    search_of,
    shape_value,
    text_of,
    within,
)
from tuner.measure.recorded import Measurement

_PRECISIONS = {str(code): precision for precision, code in PRECISION_CODES.items()}
_ROUNDED_TO_ZERO_MS = 0.0005
# The files give a platform's vendor, and a device's identity takes the platform's name.
_PLATFORMS = {
    "pocl": "Portable Computing Language",
    "advanced micro": "AMD Accelerated Parallel Processing",
    "arm": "ARM Platform",
}


def read_clblast(document: Mapping[str, Any], name: str) -> list[ForeignSearch] | None:
    if "kernel_family" not in document:
        return None
    named = re.fullmatch(
        r"([a-z]\w*?)(?:_([0-9]{1,9}))?", text_of(document, "kernel_family").lower()
    )
    if not named:
        raise MisfitError("kernel_family is no family's name")
    family, stage = named.groups()
    precision = _PRECISIONS.get(text_of(document, "precision"))
    if precision is None:
        raise MisfitError(f"precision is none of {', '.join(_PRECISIONS)}")
    shape = {
        key.removeprefix("arg_"): shape_value(value)
        for key, value in sorted(document.items())
        if key.startswith("arg_") and key not in ("arg_alpha", "arg_beta")
    }
    if family == "xdot" and stage:  # the one family whose stages time different kernels
        shape["stage"] = int(stage)
    rows = []
    for index, result in enumerate(expect(document.get("results"), list, "results")):
        with within(f"results[{index}]"):
            rows.append(_row(expect(result, dict, "it")))
    if not any(time_ms for _, time_ms, _ in rows):
        raise no_timings(name, "no configuration in its results has a time")
    # Times are rounded, so of rows that tie, the one that CLBlast chose comes first.
    chosen = set(text_of(document, "best_parameters").split())
    rows.sort(key=lambda row: any(f"{n}={value}" not in chosen for n, value in row[0].items()))
    return [search_of(f"clblast:{family}", precision, shape, _device(document), rows)]


def _row(result: Mapping[str, Any]) -> Measurement:
    params: Params = {}
    for name, given in sorted(expect(result.get("parameters"), dict, "parameters").items()):
        value = shape_value(given)
        if not isinstance(value, int):
            raise MisfitError(f"the parameter {name[:40]} is not a whole number")
        if name != "PRECISION":
            params[name] = value
    time = member(result, "time")
    time_ms = _ROUNDED_TO_ZERO_MS if as_number(time) == 0 else read_time(time)
    return params, time_ms, "ok" if time_ms else "launch_error"


def _device(document: Mapping[str, Any]) -> Device:
    def first(*names: str) -> str:
        return next(filter(None, (text_of(document, name) for name in names)), "")

    extra, platform = first("device_extra_info"), first("platform_vendor") or UNKNOWN
    capability = re.fullmatch(r"SM([0-9]+\.[0-9]+)", extra or first("clblast_device_architecture"))
    names = (name for word, name in _PLATFORMS.items() if re.search(rf"(?i)\b{word}\b", platform))
    reported = Reported(
        vendor=first("device_vendor", "clblast_device_vendor") or UNKNOWN,
        name=first("device", "clblast_device_name") or UNKNOWN,
        platform=next(names, platform),
        versions=first("clblast_device_architecture"),
        board_name="" if capability else extra,
        compute_capability=capability[1] if capability else "",
    )
    units = first("device_compute_units") or "0"
    if not re.fullmatch("[0-9]{1,9}", units):
        raise MisfitError("device_compute_units is not a whole number")
    kind = first("device_type", "clblast_device_type").lower()
    return Device.from_json(
        identify(reported)
        | {"compute_units": int(units), "type": kind if kind in ("cpu", "accelerator") else "gpu"}
    )
