"""What a driver says about a device, and the lasting identity and limits that follow from it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tuner.devices.device import Device

_VENDORS = {
    "nvidia": "NVIDIA",
    "intel": "Intel",
    "advanced micro": "AMD",
    "amd": "AMD",
    "qualcomm": "Qualcomm",
    "apple": "Apple",
    "imagination": "Imagination",
}
_IMPLEMENTATIONS = {
    "portable computing language": "PoCL",
    "nvidia": "NVIDIA",
    "intel": "Intel",
    "amd accelerated": "AMD",
    "qualcomm": "Qualcomm",
    "arm platform": "ARM",
}
# AMD's older drivers report a code name where newer ones report the instruction set.
AMD_CODE_NAMES = {
    "Hawaii": "gfx701",
    "Tonga": "gfx802",
    "Fiji": "gfx803",
    "Ellesmere": "gfx803",
    "Baffin": "gfx803",
    "Vega": "gfx900",
}
_UNSTABLE_PARTS = re.compile(
    r"^(pthread|cpu|basic)-([a-z0-9_]+-)*"  # PoCL's driver, and its LLVM's name for the CPU
    r"|\([^()]*(LLVM|DRM)[^()]*\)"  # Mesa's version list
    r"|\[0x[0-9a-fA-F]+\]"  # Intel's PCI id, which only some drivers append
    r"|:(sramecc|xnack)[+-]"  # ROCm's settings
    r"| r[0-9]+p[0-9]+\b"  # Mali's revision
)

_TYPE_BITS = {"cpu": 1 << 1, "gpu": 1 << 2}
_TYPE_ORDER = ("gpu", "accelerator", "cpu")


@dataclass(frozen=True)
class Reported:
    """A driver's own words. The last three come from vendor extensions."""

    vendor: str
    name: str
    platform: str = ""
    versions: str = ""
    board_name: str = ""
    compute_capability: str = ""
    cpuid: int = 0


def identify(reported: Reported) -> dict[str, Any]:
    """The vendor, name, architecture and implementation of a device's identity."""
    name = tidy(_UNSTABLE_PARTS.sub("", tidy(reported.name)))
    name = AMD_CODE_NAMES.get(name, name)
    architecture = ""
    if reported.compute_capability:
        architecture = f"SM{reported.compute_capability}"
    elif reported.cpuid:
        architecture = f"CPUID {reported.cpuid:x}"
    elif adreno := re.search(r"Adreno ?\(TM\) ([0-9X][\w-]*)", f"{name};{reported.versions}"):
        name = architecture = f"Adreno {adreno[1]}"
    elif chip := re.match(r"gfx[0-9a-f]+|Mali-\w+", name):
        architecture = chip[0]
    return {
        "vendor": _short(reported.vendor, _VENDORS),
        "name": tidy(reported.board_name) or name,
        "architecture": architecture,
        "implementation": _short(reported.platform, _IMPLEMENTATIONS),
    }


def spellings(device: Device) -> tuple[str, str]:
    """Parts of what a driver may report as its vendor and its platform, joined by `|`."""

    def parts(short: str, names: dict[str, str]) -> str:
        return "|".join(part for part, name in names.items() if name == short) or short

    return parts(device.vendor, _VENDORS), parts(device.implementation, _IMPLEMENTATIONS)


def tidy(text: str) -> str:
    return " ".join(text.partition("\0")[0].split())


def _short(text: str, names: dict[str, str]) -> str:
    return next((short for part, short in names.items() if part in text.lower()), tidy(text))


@dataclass(frozen=True)
class Facts:
    """Named after OpenCL's queries. The last four come from vendor extensions."""

    vendor: str
    name: str
    version: str
    opencl_c_version: str
    driver_version: str
    extensions: str
    type: int
    host_unified_memory: int
    max_compute_units: int
    max_clock_frequency: int
    max_work_group_size: int
    max_work_item_sizes: Sequence[int]
    local_mem_size: int
    global_mem_size: int
    max_mem_alloc_size: int
    native_vector_width_float: int
    image_support: int
    image2d_max_width: int
    image2d_max_height: int
    platform_name: str
    platform_vendor: str
    platform_version: str
    board_name: str
    compute_capability: str
    cpuid: int
    subgroup_sizes: Sequence[int]

    def describe(self) -> Device:
        versions = f"{self.opencl_c_version};{self.version}"
        extended = self.board_name, self.compute_capability, self.cpuid
        names = identify(Reported(self.vendor, self.name, self.platform_name, versions, *extended))
        extras = {"images": self.image_support, "ptx": names["implementation"] == "NVIDIA"}
        abilities = {*self.extensions.split(), *(name for name, has in extras.items() if has)}
        return Device(
            **names,
            compute_units=self.max_compute_units,
            type=next((name for name, bit in _TYPE_BITS.items() if self.type & bit), "accelerator"),
            driver=tidy(self.driver_version),
            max_work_group_size=self.max_work_group_size,
            max_work_item_sizes=tuple(self.max_work_item_sizes[:3]),
            local_mem_bytes=self.local_mem_size,
            global_mem_bytes=self.global_mem_size,
            max_alloc_bytes=self.max_mem_alloc_size,
            vector_bytes=4 * max(1, self.native_vector_width_float),
            max_image_size=(self.image2d_max_width, self.image2d_max_height),
            subgroup_sizes=tuple(self.subgroup_sizes),
            abilities=tuple(sorted(abilities)),
            reported={
                "vendor": self.vendor,
                "name": self.name,
                "board_name": self.board_name,
                "type_bits": str(self.type),
                "opencl_c_version": self.opencl_c_version,
                "platform_vendor": self.platform_vendor,
                "platform_version": self.platform_version,
                "clock_mhz": str(self.max_clock_frequency),
            },
        )


def ranked(found: Sequence[Facts]) -> list[tuple[int, Device, int]]:
    """GPUs first, discrete before integrated, in an order that does not depend on the loader.

    Each entry is an index into `found`, the device, and its position among its twins.
    """
    devices = [facts.describe() for facts in found]
    keys = [device.key for device in devices]

    def rank(index: int) -> tuple[int, bool, str, str]:
        device = devices[index]
        integrated = device.is_cpu or bool(found[index].host_unified_memory)
        return _TYPE_ORDER.index(device.type), integrated, device.implementation, device.key

    order = sorted(range(len(found)), key=rank)
    return [(index, devices[index], keys[:index].count(keys[index])) for index in order]
