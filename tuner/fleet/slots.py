"""The devices that can take a job, and which of them must not work at the same time."""

import socket
from dataclasses import dataclass
from pathlib import Path

from tuner.devices.device import Device
from tuner.devices.discovery import LocalDevice, raw_query, require_devices

_PCI_BUS_INFO = 0x410F


@dataclass(frozen=True)
class Slot:
    """A device as one worker sees it. `bus` is its PCI address, where the driver tells."""

    worker: str
    machine: str
    device: Device
    twin: int = 0
    bus: tuple[int, ...] = ()

    def disturbs(self, other: "Slot") -> bool:
        """Where it is unsure whether two are one piece of hardware, they take turns."""
        mine, theirs = self.device, other.device
        if self.machine != other.machine:
            return False
        if mine.is_cpu or theirs.is_cpu:  # every device's builds and searches run on the CPU
            return True
        if self.bus and other.bus:
            return self.bus == other.bus
        if (self.worker, mine.implementation) == (other.worker, theirs.implementation):
            return (mine.key, self.twin) == (theirs.key, other.twin)
        return mine.vendor == theirs.vendor


def slots_here(worker: str = "") -> list[Slot]:
    machine = _machine()
    return [Slot(worker, machine, d.description, d.twin, _bus(d)) for d in require_devices()]


def _machine() -> str:
    """Containers on one machine differ in their host names, but share its boot."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return socket.gethostname()


def _bus(device: LocalDevice) -> tuple[int, ...]:
    tells = device.description.has("cl_khr_pci_bus_info")
    return raw_query(device.handle, _PCI_BUS_INFO, "I") if tells else ()
