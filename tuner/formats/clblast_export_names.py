"""A device as CLBlast's database names it."""

from dataclasses import dataclass

from tuner.devices.device import Device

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
    """Where a record lacks the driver's own words, our tidied ones stand in."""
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
