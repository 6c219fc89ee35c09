"""Winners as the files of CLBlast's tuners, which its database script reads."""

import json
import re
from collections.abc import Iterator, Sequence

import numpy as np

from tuner.clblast.families import PRECISION_CODES, Family
from tuner.clblast.overrides import Winner
from tuner.definition.registry import find_kernel
from tuner.definition.shape import Shape
from tuner.definition.sources import text_hash
from tuner.devices.device import Device
from tuner.formats.clblast_export_names import DEFAULT, naming_of, reported
from tuner.store.records import Record

_CONVOLUTION = {"channels": "c", "height": "h", "width": "w", "kernel_h": "r", "kernel_w": "s"}
_ARGUMENTS = {
    "convgemm": _CONVOLUTION | {"num_kernels": "k", "batch_count": "n"},
    "gemm": {"m": "m", "n": "n", "k": "k"},
    "omatcopy": {"m": "cols", "n": "rows"},  # its tuners' m is the contiguous extent
}


def json_files(winners: Sequence[Winner]) -> dict[str, str]:
    """Each has one result: no other trial has passed the awkward and large sizes."""
    several = len({record.key.device.key for record, _, _ in winners}) > 1
    files = {}
    for record, family, values in winners:
        document = _document(record, family, values)
        suffix = f"_{_slug(record.key.device)}" * several
        name = f"clblast_{document['kernel_family']}_{document['precision']}{suffix}.json"
        files[name] = json.dumps(document, indent=2) + "\n"
    return files


def json_warnings(winners: Sequence[Winner]) -> Iterator[str]:
    for device in dict.fromkeys(record.key.device for record, _, _ in winners):
        naming = naming_of(device)
        if naming.type == DEFAULT or re.search(rb'["\\]|[^ -~]', naming.name):
            yield (
                f"CLBlast's script cannot write a sound header for the name or type of "
                f"{device.label}; use --format clblast-header"
            )


def _document(record: Record, family: Family, values: dict[str, int]) -> dict[str, object]:
    key, kernel = record.key, find_kernel(record.key.kernel)
    shape, precision = kernel.shape(key.shape, key.precision), PRECISION_CODES[key.precision]
    work = kernel.work(shape)
    problem = str(shape)
    if (work.flops, work.bytes) != (record.flops, record.bytes):
        problem = f"several shapes (their weighted geometric mean); the largest is {shape}"
    parameters = dict(sorted((values | {"PRECISION": precision}).items()))
    chosen = values if family.name == "gemm_routine" else parameters
    stage = {"xgemm": "_11" if values.get("GEMMK") else "_1", "xgemm_direct": "_1"}
    return {
        "kernel_family": family.name + stage.get(family.name, ""),
        "precision": str(precision),
        "best_kernel": family.entry,
        "best_time": np.format_float_positional(record.time_ms, trim="0"),
        "best_parameters": " ".join(f"{name}={value}" for name, value in chosen.items()),
        **_arguments(family, shape),
        "timed": f"the whole {family.routine} call, by opencl-tuner, at {problem}",
        **_device(key.device),
        "results": [{"kernel": family.entry, "time": record.time_ms, "parameters": parameters}],
    }


def _arguments(family: Family, shape: Shape) -> dict[str, str]:
    fields = _ARGUMENTS[family.routine]
    arguments = {f"arg_{name}": str(shape.values[field]) for name, field in fields.items()}
    if family.routine != "convgemm":
        arguments["arg_alpha"] = "2.00"
    if family.routine == "gemm":
        arguments["arg_beta"] = "0.00" if shape.beta_zero else "2.00"
    return arguments


def _device(device: Device) -> dict[str, str]:
    naming = naming_of(device)
    is_nvidia = device.has("cl_nv_device_attribute_query")
    return {
        "clblast_device_type": naming.type,
        "clblast_device_vendor": naming.vendor,
        "clblast_device_architecture": naming.architecture,
        "clblast_device_name": naming.name.decode(errors="ignore"),
        "device": reported(device, "name", device.name),
        "platform_vendor": reported(device, "platform_vendor"),
        "platform_version": reported(device, "platform_version"),
        "device_vendor": reported(device, "vendor", device.vendor),
        "device_type": naming.type,
        "device_core_clock": reported(device, "clock_mhz", "0"),
        "device_compute_units": str(device.compute_units),
        "device_extra_info": device.architecture if is_nvidia else reported(device, "board_name"),
    }


def _slug(device: Device) -> str:
    words = re.findall("[a-z0-9]+", device.name.lower())
    return f"{'-'.join(words)[:40]}-{text_hash(device.key)[:8]}"
