"""Lists this machine's OpenCL devices and picks the one that the user named."""

import ctypes
import os
import platform
import struct
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import pyopencl as cl

from tuner.devices.device import Device
from tuner.devices.identity import Reported, identify, tidy
from tuner.errors import InputError, NoDeviceError

_TYPE_ORDER = ("gpu", "accelerator", "cpu")
_DEVICE_ID_INTEL = 0x4251
_SUB_GROUP_SIZES_INTEL = 0x4108


@dataclass(frozen=True)
class LocalDevice:
    handle: cl.Device
    description: Device
    twin: int
    """Its position among the devices that have the same identity."""


@cache
def local_devices() -> tuple[LocalDevice, ...]:
    """GPUs first, discrete before integrated, in an order that no loader's whim changes."""
    found = [(handle, describe(handle)) for handle in _handles()]
    found.sort(
        key=lambda pair: (
            _TYPE_ORDER.index(pair[1].type),
            pair[1].is_cpu or bool(pair[0].host_unified_memory),
            pair[1].implementation,
            pair[1].key,
        )
    )
    keys = [description.key for _, description in found]
    return tuple(
        LocalDevice(handle, description, keys[:index].count(description.key))
        for index, (handle, description) in enumerate(found)
    )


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
    text = str(os.environ.get("TUNER_DEVICE") or 0 if choice is None else choice).strip()
    if text.isdecimal() and int(text) < len(devices):
        return devices[int(text)]
    is_index = text.isdecimal() and len(text) < 3  # "4090" is part of a name
    matches = [d for d in devices if not is_index and names_device(text, d.description)]
    if len({device.description.key for device in matches}) == 1:
        return matches[0]
    cause = "several devices match" if matches else "no device matches"
    listing = ", ".join(f"{i} = {device.description.label}" for i, device in enumerate(devices))
    raise InputError(f"{cause} {text!r}; give an index: {listing}")


def names_device(text: str, device: Device) -> bool:
    return text.casefold() in f"{device.label} {device.architecture}".casefold()


@cache
def describe(handle: cl.Device) -> Device:
    extensions = set(handle.extensions.split())
    reported = _reported(handle, extensions)
    names = identify(reported)
    extras = {"images": handle.image_support, "ptx": names["implementation"] == "NVIDIA"}
    kinds = {"cpu": cl.device_type.CPU, "gpu": cl.device_type.GPU}
    return Device(
        vendor=names["vendor"],
        name=names["name"],
        architecture=names["architecture"],
        implementation=names["implementation"],
        compute_units=handle.max_compute_units,
        type=next((name for name, bit in kinds.items() if handle.type & bit), "accelerator"),
        driver=tidy(handle.driver_version),
        max_work_group_size=handle.max_work_group_size,
        max_work_item_sizes=tuple(handle.max_work_item_sizes[:3]),
        local_mem_bytes=handle.local_mem_size,
        global_mem_bytes=handle.global_mem_size,
        max_alloc_bytes=handle.max_mem_alloc_size,
        vector_bytes=4 * max(1, handle.native_vector_width_float),
        max_image_size=(handle.image2d_max_width, handle.image2d_max_height),
        subgroup_sizes=_subgroup_sizes(handle, extensions),
        abilities=tuple(sorted(extensions | {name for name, has in extras.items() if has})),
        reported={
            "vendor": reported.vendor,
            "name": reported.name,
            "board_name": reported.board_name,
            "type_bits": str(handle.type),
            "opencl_c_version": handle.opencl_c_version,
            "platform_vendor": handle.platform.vendor,
            "platform_version": handle.platform.version,
            "clock_mhz": str(handle.max_clock_frequency),
        },
    )


def _handles() -> list[cl.Device]:
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # the loader reports "no driver" as an error
        return []
    # A driver that is registered twice shows up as two platforms with the same words.
    distinct = {(p.name, p.vendor, p.version): p for p in reversed(platforms)}
    handles: list[cl.Device] = []
    for driver in distinct.values():
        with suppress(cl.Error):  # a driver whose hardware is gone
            handles += [d for d in driver.get_devices() if d.available and d.compiler_available]
    return handles


def _reported(handle: cl.Device, extensions: set[str]) -> Reported:
    board_name, capability, cpuid = "", "", 0
    if "cl_amd_device_attribute_query" in extensions:
        with suppress(cl.Error):
            board_name = handle.board_name_amd
    if "cl_nv_device_attribute_query" in extensions:
        capability = f"{handle.compute_capability_major_nv}.{handle.compute_capability_minor_nv}"
    if "cl_intel_device_attribute_query" in extensions and handle.type & cl.device_type.CPU:
        cpuid = next(iter(_raw_query(handle, _DEVICE_ID_INTEL, "I")), 0)
    versions = f"{handle.opencl_c_version};{handle.version}"
    return Reported(
        handle.vendor, handle.name, handle.platform.name, versions, board_name, capability, cpuid
    )


def _subgroup_sizes(handle: cl.Device, extensions: set[str]) -> tuple[int, ...]:
    if "cl_intel_required_subgroup_size" in extensions:
        return _raw_query(handle, _SUB_GROUP_SIZES_INTEL, "N")
    if "cl_nv_device_attribute_query" in extensions:
        return (handle.warp_size_nv,)
    if "cl_amd_device_attribute_query" in extensions:
        with suppress(cl.Error):
            return (handle.wavefront_width_amd,)
    return ()


def _raw_query(handle: cl.Device, query: int, item: str) -> tuple[int, ...]:
    """clGetDeviceInfo for a query that pyopencl does not know, as integers of a struct type.

    An ICD object starts with a pointer to its driver's function table, whose fourth entry is
    clGetDeviceInfo; going through it needs no second copy of the loader.
    """
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    signature = ctypes.CFUNCTYPE(ctypes.c_int, pointer, ctypes.c_uint, size, pointer, pointer)
    table = ctypes.cast(handle.int_ptr, ctypes.POINTER(ctypes.POINTER(pointer)))[0]
    answer, length = ctypes.create_string_buffer(256), size()
    failed = signature(table[3])(handle.int_ptr, query, 256, answer, ctypes.byref(length))
    if failed:
        return ()
    return tuple(value for (value,) in struct.iter_unpack(item, answer.raw[: length.value]))
