"""What a driver says about a device, here or on another machine, and what follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass

from tuner.devices.device import Device
from tuner.devices.identity import Reported, identify, tidy

_TYPE_BITS = {"cpu": 1 << 1, "gpu": 1 << 2}
_TYPE_ORDER = ("gpu", "accelerator", "cpu")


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
            vendor=names["vendor"],
            name=names["name"],
            architecture=names["architecture"],
            implementation=names["implementation"],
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
    """GPUs first, discrete before integrated, in an order that no loader's whim changes.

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
