"""A GPU gets its own sensor on a machine with several PCI domains, or none."""

from types import SimpleNamespace

import pyopencl as cl
import pytest

from tuner.devices.device import Device
from tuner.devices.discovery import LocalDevice
from tuner.errors import InputError
from tuner.measure import sensors


class Handle:
    """A GPU at bus 0xc1, whose driver has only its vendor's queries."""

    topology_amd = SimpleNamespace(bus=-0x3F, device=0, function=0)
    pci_bus_id_nv, pci_slot_id_nv = 0xC1, 0

    def __init__(self, vendor, domain):
        self.extensions = "cl_nv_device_attribute_query" if vendor == "NVIDIA" else ""
        self._domain = domain

    @property
    def pci_domain_id_nv(self):
        if self._domain is None:
            raise cl.LogicError("clGetDeviceInfo failed")
        return self._domain


@pytest.fixture
def reading(tmp_path, monkeypatch):
    """Each domain's sensor reads its number. Domain 7 has another kind of card at that place."""

    def read(vendor, domains, told=None):
        addresses = {f"{domain:04x}:c1:00.0": domain for domain in domains}
        (tmp_path / "bus/pci/devices/0007:c1:00.0").mkdir(parents=True)
        for address, domain in addresses.items():
            (folder := tmp_path / "bus/pci/devices" / address / "hwmon/hwmon0").mkdir(parents=True)
            (folder / "power1_average").write_text(f"{domain * 10**6}\n")

        def find(address, gpu):
            gpu._obj.value = addresses.get(address.decode())
            return int(address.decode() not in addresses)

        def energy(gpu, millijoules):
            millijoules._obj.value = 1000 * (gpu.value or 0)

        nvml = SimpleNamespace(
            nvmlInit_v2=lambda: 0,
            nvmlDeviceGetHandleByPciBusId_v2=find,
            nvmlDeviceGetTotalEnergyConsumption=energy,
        )
        monkeypatch.setattr(sensors, "_SYSFS", tmp_path)
        monkeypatch.setattr(sensors.ctypes, "CDLL", lambda name: nvml)
        description = Device(vendor, "GPU", "", vendor, 1, type="gpu")
        return sensors.sensor_of(LocalDevice(Handle(vendor, told), description, 0)).read()

    return read


@pytest.mark.parametrize("vendor", ["NVIDIA", "AMD"])
def test_the_only_domain_that_fits_is_taken(reading, vendor):
    assert reading(vendor, [2]) == 2


@pytest.mark.parametrize("vendor", ["NVIDIA", "AMD"])
def test_several_that_fit_are_refused(reading, vendor):
    with pytest.raises(InputError, match=r"0000:c1:00\.0 and 0002:c1:00\.0"):
        reading(vendor, [0, 2])


def test_nvidias_own_query_tells_the_domain(reading):
    assert reading("NVIDIA", [0, 1, 2], told=1) == 1


@pytest.mark.parametrize("vendor", ["NVIDIA", "AMD"])
def test_the_standard_query_tells_the_domain(reading, monkeypatch, vendor):
    monkeypatch.setattr(sensors, "pci_address", lambda handle: (2, 0xC1, 0, 0))
    assert reading(vendor, [0, 2]) == 2
