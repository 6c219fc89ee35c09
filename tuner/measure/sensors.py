"""Finds a device's energy sensor: NVML, RAPL or amdgpu. Nothing is set, only read."""

import ctypes
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pyopencl as cl

from tuner.devices.discovery import LocalDevice, pci_address
from tuner.errors import InputError
from tuner.measure.energy import Sensor

_SYSFS = Path("/sys")
_NVML = "libnvidia-ml.so.1"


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


def _address_of(handle: cl.Device, has_sensor: Callable[[str], bool]) -> str:
    """The PCI address. If the driver omits the domain, it is the only one that has a sensor."""
    domain, place = _domain_and_place(handle)
    if domain is not None:
        return f"{domain:04x}:{place}"
    present = sorted(path.name for path in _SYSFS.glob(f"bus/pci/devices/*:{place}"))
    fitting = [address for address in present if has_sensor(address)]
    if len(fitting) > 1:
        raise OSError(f"its driver tells no PCI domain, and {' and '.join(fitting)} each fit")
    return fitting[0] if fitting else f"0000:{place}"


def _domain_and_place(handle: cl.Device) -> tuple[int | None, str]:
    domain = None
    if address := pci_address(handle):
        domain, bus, device, function = address
    elif "cl_nv_device_attribute_query" in handle.extensions:
        bus, (device, function) = handle.pci_bus_id_nv, divmod(handle.pci_slot_id_nv, 8)
        with suppress(cl.Error):  # older drivers lack this query
            domain = handle.pci_domain_id_nv
    else:
        place = handle.topology_amd
        bus, device, function = place.bus & 0xFF, place.device, place.function
    return domain, f"{bus:02x}:{device:02x}.{function:x}"


def _nvml(handle: cl.Device) -> Sensor:
    library, gpu = ctypes.CDLL(_NVML), ctypes.c_void_p()

    def call(name: str, *args: object) -> None:
        if status := getattr(library, name)(*args):
            raise OSError(f"{name} gives error {status}")

    def joules() -> float:
        millijoules = ctypes.c_ulonglong()
        call("nvmlDeviceGetTotalEnergyConsumption", gpu, ctypes.byref(millijoules))
        return millijoules.value / 1e3

    def has_sensor(address: str) -> bool:
        return not library.nvmlDeviceGetHandleByPciBusId_v2(address.encode(), ctypes.byref(gpu))

    call("nvmlInit_v2")
    address = _address_of(handle, has_sensor)
    call("nvmlDeviceGetHandleByPciBusId_v2", address.encode(), ctypes.byref(gpu))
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
    def readings(address: str) -> list[Path]:
        folder = _SYSFS / "bus/pci/devices" / address / "hwmon"
        return [*folder.glob("*/power1_input"), *folder.glob("*/power1_average")]

    address = _address_of(handle, lambda each: bool(readings(each)))
    if not (files := readings(address)):
        raise OSError(f"Linux shows no power reading for the PCI device {address}")
    return Sensor(lambda: int(files[0].read_text()) / 1e6, is_counter=False)
