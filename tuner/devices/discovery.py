"""Lists this machine's OpenCL devices and picks the one that the user named."""

import ctypes
import os
import platform
import struct
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cache
from typing import Any

import pyopencl as cl

from tuner.devices.device import Device
from tuner.devices.identity import Facts, ranked
from tuner.errors import InputError, NoDeviceError

_DEVICE_ID_INTEL = 0x4251
_SUB_GROUP_SIZES_INTEL = 0x4108
_PCI_BUS_INFO = 0x410F
_DEVICE_UUID = 0x106A
# OpenCL 1.0 lacks these queries, and later versions deprecate the first two.
_OPTIONAL = {"host_unified_memory": 0, "opencl_c_version": "", "native_vector_width_float": 0}


@dataclass(frozen=True)
class LocalDevice:
    handle: cl.Device
    description: Device
    twin: int
    """Its position among the devices that have the same identity."""


@cache
def local_devices() -> tuple[LocalDevice, ...]:
    """GPUs first, in a stable order."""
    usable: dict[tuple[object, ...], tuple[cl.Device, Facts]] = {}
    for listed in _handles_by_platform():
        alike = Counter[tuple[object, ...]]()
        for handle in listed:
            with suppress(cl.Error):  # one device that fails must not hide the others
                if handle.available and handle.compiler_available:
                    facts = facts_of(handle)
                    alike[marks := _marks_of(handle, facts)] += 1
                    usable.setdefault((marks, alike[marks]), (handle, facts))
    handles = [handle for handle, _ in usable.values()]
    found = ranked([facts for _, facts in usable.values()])
    return tuple(LocalDevice(handles[index], device, twin) for index, device, twin in found)


def require_devices() -> tuple[LocalDevice, ...]:
    if devices := local_devices():
        return devices
    if platform.machine() in ("x86_64", "AMD64"):
        cpu_runtime = "a CPU runtime with: pip install intel-opencl-rt intel-cmplr-lib-rt"
    else:
        cpu_runtime = "a CPU runtime with: apt install pocl-opencl-icd"
    raise NoDeviceError(f"no OpenCL device found; install your GPU's driver, or {cpu_runtime}")


def select_device(choice: int | str | None = None) -> LocalDevice:
    """By index or by part of a name; by default `TUNER_DEVICE`, else the first."""
    devices = require_devices()
    if choice is None:
        choice = os.environ.get("TUNER_DEVICE") or 0
    return devices[choose_among([each.description for each in devices], choice)]


def choose_among(devices: Sequence[Device], choice: int | str) -> int:
    text = str(choice).strip()
    if text.isdecimal() and int(text) < len(devices):
        return int(text)
    matches = [
        i for i, device in enumerate(devices) if not is_index(text) and names_device(text, device)
    ]
    # "intel" matches an Intel CPU under every driver, and then means Intel's own driver.
    if len({devices[index].name for index in matches}) == 1:
        by_driver = [i for i in matches if devices[i].implementation.lower() == text.lower()]
        matches = by_driver or matches
    if len({devices[index].key for index in matches}) == 1:
        return matches[0]
    cause = "several devices match" if matches else "no device matches"
    listing = ", ".join(f"{i} = {device.label}" for i, device in enumerate(devices))
    raise InputError(f"{cause} {text!r}; give an index: {listing}")


def is_index(text: str) -> bool:
    return text.isdecimal() and len(text) < 3  # "4090" is part of a name


def names_device(text: str, device: Device) -> bool:
    return text.casefold() in f"{device.label} {device.architecture}".casefold()


@cache
def describe(handle: cl.Device) -> Device:
    return facts_of(handle).describe()


def facts_of(handle: cl.Device) -> Facts:
    extensions = set(handle.extensions.split())
    facts = _vendor_facts(handle, extensions)
    for name in ("name", "vendor", "version"):
        facts[f"platform_{name}"] = getattr(handle.platform, name)
    facts |= {name: _optional(handle, name, absent) for name, absent in _OPTIONAL.items()}
    standard = (each.name for each in fields(Facts) if each.name not in facts)
    return Facts(**facts, **{name: getattr(handle, name) for name in standard})


def pci_address(handle: cl.Device) -> tuple[int, ...]:
    """Domain, bus, device and function; empty unless the driver has the standard query."""
    tells = "cl_khr_pci_bus_info" in handle.extensions
    return raw_query(handle, _PCI_BUS_INFO, "I") if tells else ()


def _handles_by_platform() -> list[list[cl.Device]]:
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # the loader reports "no driver" as an error
        return []
    handles = []
    for driver in platforms:
        with suppress(cl.Error):  # a driver whose hardware is gone
            handles.append(driver.get_devices())
    return handles


def _marks_of(handle: cl.Device, facts: Facts) -> tuple[object, ...]:
    """Recognises a device whose driver is registered twice, as cpp/worker/devices.hpp does.

    The platform's name is not enough: Intel's driver has a platform for each kind of GPU.
    """
    has_uuid = "cl_khr_device_uuid" in facts.extensions
    uuid = raw_query(handle, _DEVICE_UUID, "B") if has_uuid else ()
    words = facts.platform_name, facts.platform_vendor, facts.platform_version
    return *words, facts.name, facts.max_compute_units, pci_address(handle), uuid


def _optional(handle: cl.Device, query: str, absent: object) -> Any:
    try:
        return getattr(handle, query)
    except cl.Error:
        return absent


def _vendor_facts(handle: cl.Device, extensions: set[str]) -> dict[str, Any]:
    facts: dict[str, Any] = {"board_name": "", "compute_capability": "", "cpuid": 0}
    lanes = 0
    if "cl_amd_device_attribute_query" in extensions:
        facts["board_name"] = _optional(handle, "board_name_amd", "")
        lanes = _optional(handle, "wavefront_width_amd", 0)
    if "cl_nv_device_attribute_query" in extensions:
        parts = (_optional(handle, f"compute_capability_{p}_nv", 0) for p in ("major", "minor"))
        facts["compute_capability"] = ".".join(map(str, parts))
        lanes = _optional(handle, "warp_size_nv", 0)
    facts["subgroup_sizes"] = (lanes,) if lanes else ()
    if "cl_intel_required_subgroup_size" in extensions:
        facts["subgroup_sizes"] = raw_query(handle, _SUB_GROUP_SIZES_INTEL, "N")
    if "cl_intel_device_attribute_query" in extensions and handle.type & cl.device_type.CPU:
        facts["cpuid"] = next(iter(raw_query(handle, _DEVICE_ID_INTEL, "I")), 0)
    return facts


def raw_query(handle: cl.Device, query: int, item: str) -> tuple[int, ...]:
    """clGetDeviceInfo for a query that pyopencl does not know, as integers of a struct type.

    An ICD object starts with a pointer to its driver's function table, whose fourth entry is
    clGetDeviceInfo; going through it needs no second copy of the loader.
    """
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    signature = ctypes.CFUNCTYPE(ctypes.c_int, pointer, ctypes.c_uint, size, pointer, pointer)
    table = ctypes.cast(handle.int_ptr, ctypes.POINTER(ctypes.POINTER(pointer)))[0]
    if not table[3]:  # under cl_khr_icd 2, the loader keeps the table instead
        return ()
    ask, length = signature(table[3]), size()
    if ask(handle.int_ptr, query, 0, None, ctypes.byref(length)):
        return ()
    answer = ctypes.create_string_buffer(length.value)
    if ask(handle.int_ptr, query, length, answer, None):
        return ()
    return tuple(value for (value,) in struct.iter_unpack(item, answer.raw))
