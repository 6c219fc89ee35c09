"""Finds a device's energy sensor: NVML, RAPL or amdgpu. Nothing is set, only read."""

import ctypes
from pathlib import Path

import pyopencl as cl

from tuner.devices.discovery import LocalDevice, raw_query
from tuner.errors import InputError
from tuner.measure.energy import Sensor

_SYSFS, _NVML = Path("/sys"), "libnvidia-ml.so.1"
_PCI_BUS_INFO = 0x410F


def sensor_of(device: LocalDevice) -> Sensor:
    vendor = device.description.vendor.lower()
    find = _rapl if device.description.is_cpu else {"nvidia": _nvml, "amd": _amdgpu}.get(vendor)
    try:
        if find is None:
            raise OSError("only NVML, RAPL and amdgpu are known")
        sensor = find(device.handle)
        sensor.read()
    except (OSError, ValueError, AttributeError, cl.Error) as error:
        raise InputError(
            f"{device.description.label} has no readable energy sensor ({error}); make one "
            "readable, or tune for time"
        ) from error
    return sensor


def _pci_address(handle: cl.Device) -> str:
    if "cl_khr_pci_bus_info" in handle.extensions:
        return "{:04x}:{:02x}:{:02x}.{:x}".format(*raw_query(handle, _PCI_BUS_INFO, "I"))
    if "cl_nv_device_attribute_query" in handle.extensions:
        return f"0000:{handle.pci_bus_id_nv:02x}:{handle.pci_slot_id_nv >> 3:02x}.0"
    place = handle.topology_amd
    return f"0000:{place.bus & 0xFF:02x}:{place.device:02x}.{place.function:x}"


def _nvml(handle: cl.Device) -> Sensor:
    library, gpu = ctypes.CDLL(_NVML), ctypes.c_void_p()

    def call(name: str, *args: object) -> None:
        if status := getattr(library, name)(*args):
            raise OSError(f"{name} gives error {status}")

    def joules() -> float:
        millijoules = ctypes.c_ulonglong()
        call("nvmlDeviceGetTotalEnergyConsumption", gpu, ctypes.byref(millijoules))
        return millijoules.value / 1e3

    call("nvmlInit_v2")
    call("nvmlDeviceGetHandleByPciBusId_v2", _pci_address(handle).encode(), ctypes.byref(gpu))
    return Sensor(joules, is_counter=True)


def _rapl(handle: cl.Device) -> Sensor:
    """The sum over the processor's packages. Each one's counter wraps around."""
    names = sorted(_SYSFS.glob("class/powercap/intel-rapl:*/name"))
    zones = [name.parent for name in names if name.read_text().startswith("package")]
    if not zones:
        raise OSError("Linux shows no RAPL zone")
    ranges = [int((zone / "max_energy_range_uj").read_text()) for zone in zones]
    last, total = [0] * len(zones), 0

    def joules() -> float:
        nonlocal last, total
        now = [int((zone / "energy_uj").read_text()) for zone in zones]
        total += sum((new - old) % most for new, old, most in zip(now, last, ranges, strict=True))
        last = now
        return total / 1e6

    return Sensor(joules, is_counter=True)


def _amdgpu(handle: cl.Device) -> Sensor:
    folder = _SYSFS / "bus/pci/devices" / _pci_address(handle) / "hwmon"
    files = [*folder.glob("*/power1_input"), *folder.glob("*/power1_average")]
    if not files:
        raise OSError(f"{folder} holds no power reading")
    return Sensor(lambda: int(files[0].read_text()) / 1e6, is_counter=False)
