"""Winners as the files of CLBlast's own database: its tuners' JSON, and its sources' headers."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tuner.clblast.families import PRECISION_CODES, PREFIX, Family
from tuner.clblast.overrides import Winner
from tuner.definition.registry import installed_kernel
from tuner.definition.shape import Shape
from tuner.devices.device import Device
from tuner.formats.cpp.header import render_header
from tuner.formats.cpp.literals import quoted
from tuner.source.hashes import text_hash
from tuner.store.records import Record

NAME_BYTES = 50
DEFAULT = "default"
_TYPES = {"2": "CPU", "4": "GPU", "8": "accelerator"}
_TYPE_BITS = {"cpu": "2", "gpu": "4", "accelerator": "8"}
_VENDORS = {
    "Intel(R) Corporation": "Intel",
    "GenuineIntel": "Intel",
    "Advanced Micro Devices, Inc.": "AMD",
    "NVIDIA Corporation": "NVIDIA",
}
_CHIPS = {"gfx803": "Fiji", "gfx900": "Vega"}

_CONVOLUTION = {"channels": "c", "height": "h", "width": "w", "kernel_h": "r", "kernel_w": "s"}
_ARGUMENTS = {
    "convgemm": _CONVOLUTION | {"num_kernels": "k", "batch_count": "n"},
    "gemm": {"m": "m", "n": "n", "k": "k"},
    "omatcopy": {"m": "cols", "n": "rows"},  # its tuners' m is the contiguous extent
    **{routine: {"n": "n"} for routine in ("axpy", "dot", "trsv")},
    **{routine: {"m": "m", "n": "n"} for routine in ("ger", "gemv")},
}
_FACTORS = {"fp16": "2.000000", "complex64": "2.00+0.50i", "complex128": "2.00+0.50i"}
_THRESHOLDS_TRIED = {"arg_from": "64", "arg_to": "2048", "arg_step": "64"}


@dataclass(frozen=True, order=True)
class Naming:
    type: str
    vendor: str
    architecture: str
    name: bytes
    """As the running library has it: cut, perhaps inside a character, but not trimmed."""

    @property
    def is_findable(self) -> bool:
        """A stored name is trimmed, so it never equals one with blanks at an end."""
        return self.name == self.name.strip()


def naming_of(device: Device) -> Naming:
    """If a record lacks the driver's own words, our tidied ones are used instead."""
    vendor, name = reported(device, "vendor", device.vendor), reported(device, "name", device.name)
    kind = _TYPES.get(reported(device, "type_bits", _TYPE_BITS.get(device.type, "")), DEFAULT)
    architecture = ""
    if device.has("cl_nv_device_attribute_query"):
        architecture = device.architecture
    elif device.has("cl_amd_device_attribute_query"):
        architecture, name = _CHIPS.get(name, name), reported(device, "board_name", device.name)
    elif vendor == "QUALCOMM" and kind == "GPU":
        architecture = reported(device, "opencl_c_version")
    cut = name.replace("pthread-", "", 1).encode(errors="replace")[:NAME_BYTES]
    return Naming(kind, _VENDORS.get(vendor, vendor), architecture, cut)


def reported(device: Device, query: str, otherwise: str = "") -> str:
    return device.reported.get(query, otherwise).partition("\0")[0]


_PRECISIONS = {"fp16": "Half", "fp32": "Single", "fp64": "Double"}
_PRECISIONS |= {"complex64": "ComplexSingle", "complex128": "ComplexDouble"}
_TYPE_CONSTANTS = {"CPU": "CPU", "GPU": "GPU", "accelerator": "Accelerator", DEFAULT: "All"}
_PARAMS = 16
_ANY_DEVICE = Naming(DEFAULT, DEFAULT, "", b"default")
Rows = Mapping[Naming, Mapping[str, int]]


def header_files(winners: Sequence[Winner]) -> dict[str, str]:
    """By their paths under src/database/kernels."""
    tables: dict[tuple[str, str], tuple[Family, dict[Naming, Mapping[str, int]]]] = {}
    for record, family, values in winners:
        _, rows = tables.setdefault((family.name, record.key.precision), (family, {}))
        rows[row_of(naming_of(record.key.device))] = values
    return {
        f"{name}/{name}_{PRECISION_CODES[precision]}.hpp": _header(family, precision, rows)
        for (name, precision), (family, rows) in tables.items()
    }


def row_of(naming: Naming) -> Naming:
    """The row that the library reaches from this device."""
    vendor = DEFAULT if naming.type == DEFAULT else naming.vendor
    name = naming.name if naming.is_findable else _ANY_DEVICE.name
    return Naming(naming.type, vendor, naming.architecture, name)


def _header(family: Family, precision: str, rows: Rows) -> str:
    vendors: dict[tuple[str, str], dict[str, dict[str, list[int]]]] = {}
    for row, values in sorted({_ANY_DEVICE: family.safe, **rows}.items()):
        vendor = vendors.setdefault((_TYPE_CONSTANTS[row.type], quoted(row.vendor.encode())), {})
        devices = vendor.setdefault(quoted((row.architecture or DEFAULT).encode()), {})
        unused = [0] * (_PARAMS - len(values))
        devices[quoted(row.name.ljust(NAME_BYTES))] = [values[n] for n in sorted(values)] + unused
    template = Path(__file__).with_name("database_entry.hpp.jinja")
    return render_header(template, family=family, precision=_PRECISIONS[precision], vendors=vendors)


def json_files(winners: Sequence[Winner], for_upstream: bool = False) -> dict[str, str]:
    """Each file holds only the winner, as no other trial was checked on awkward and large sizes."""
    several = len({record.key.device.key for record, _, _ in winners}) > 1
    files = {}
    for record, family, values in winners:
        for stage in _stages(family, values):
            document = _document(record, family, *stage, for_upstream)
            stem = "routine_xtrsv" if family.routine == "trsv" else document["kernel_family"]
            suffix = f"_{_slug(record.key.device)}" if several else ""
            name = f"clblast_{stem}_{document['precision']}{suffix}.json"
            files[name] = json.dumps(document, indent=2) + "\n"
    return files


def has_upstream_size(winner: Winner) -> bool:
    """Whether it was tuned on the problem that its family's own tuner takes by default."""
    record, family, _ = winner
    kernel = installed_kernel(PREFIX + family.name)
    usual = kernel.shape(kernel.default_shapes(record.key.device)[-1]).canonical
    is_own = record.key.kernel == kernel.name
    return is_own and {n: v for n, v in record.key.shape.items() if n != "indirect"} == usual


def _stages(family: Family, values: dict[str, int]) -> list[tuple[str, str, dict[str, int]]]:
    """Its tuner's runs: the suffix of the family's name, the kernel, and the parameters."""
    if family.name == "xdot":
        kernels = {"1": "Xdot", "2": "XdotEpilogue"}
        return [(f"_{n}", entry, {f"WGS{n}": values[f"WGS{n}"]}) for n, entry in kernels.items()]
    suffixes = {"xgemm": "_11" if values.get("GEMMK") else "_1", "xgemm_direct": "_1"}
    return [(suffixes.get(family.name, ""), family.entry, values)]


def json_warnings(winners: Sequence[Winner]) -> Iterator[str]:
    for device in dict.fromkeys(record.key.device for record, _, _ in winners):
        naming = naming_of(device)
        if naming.type == DEFAULT or re.search(rb'["\\]|[^ -~]', naming.name):
            yield (
                f"CLBlast's script cannot write a sound header for the name or type of "
                f"{device.label}; use --format clblast-header"
            )


def _document(
    record: Record,
    family: Family,
    stage: str,
    entry: str,
    values: dict[str, int],
    for_upstream: bool,
) -> dict[str, object]:
    key, kernel = record.key, installed_kernel(record.key.kernel)
    shape, precision = kernel.shape(key.shape, key.precision), PRECISION_CODES[key.precision]
    work = kernel.work(shape)
    problem = str(shape)
    if (work.flops, work.bytes) != (record.flops, record.bytes):
        problem = f"several shapes (their weighted geometric mean); the largest is {shape}"
    parameters = dict(sorted((values | {"PRECISION": precision}).items()))
    chosen = values if family.name.endswith("_routine") else parameters
    is_range = for_upstream and family.name == "gemm_routine"
    return {
        "kernel_family": family.name + stage,
        "precision": str(precision),
        "best_kernel": entry,
        "best_time": np.format_float_positional(record.time_ms, trim="0"),
        "best_parameters": " ".join(f"{name}={value}" for name, value in chosen.items()),
        **(_THRESHOLDS_TRIED if is_range else _arguments(family, shape)),
        "timed": f"the whole {family.routine} call, by opencl-tuner, at {problem}",
        **_device(key.device),
        "results": [{"kernel": entry, "time": record.time_ms, "parameters": parameters}],
    }


def _arguments(family: Family, shape: Shape) -> dict[str, str]:
    fields = _ARGUMENTS[family.routine]
    arguments = {f"arg_{name}": str(shape.values[field]) for name, field in fields.items()}
    factor = _FACTORS.get(shape.precision, "2.00")
    if family.routine not in ("convgemm", "dot", "trsv"):
        arguments["arg_alpha"] = factor
    if family.routine in ("gemm", "gemv"):
        arguments["arg_beta"] = "0.00" if shape.values.get("beta_zero") else factor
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
