"""The devices that can take a job, and how the client reaches their agents on this machine."""

import os
import queue
import socket
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tuner.devices.device import Device
from tuner.devices.discovery import pci_address, require_devices
from tuner.measure.process import ChildProcess
from tuner.measure.protocol import ProtocolError, read_frame, write_frame

_POLL_SECONDS = 1.0
_EXIT_SECONDS = 5.0


@dataclass(frozen=True)
class Slot:
    """A device as one worker sees it. `bus` is its PCI address, where the driver tells."""

    worker: str
    machine: str
    device: Device
    twin: int = 0
    bus: tuple[int, ...] = ()

    @property
    def description(self) -> Device:
        return self.device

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
    return [
        Slot(worker, machine, d.description, d.twin, pci_address(d.handle))
        for d in require_devices()
    ]


def _machine() -> str:
    """Containers on one machine differ in their host names, but share its boot."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return socket.gethostname()


class LostError(Exception):
    """An agent died, or cannot be reached."""


class Link(Protocol):
    def exchange(self, message: bytes | None) -> bytes | None:
        """Sends any message, and waits a moment for the next one. Raises LostError."""

    def close(self) -> None:
        """Stops the agent, whatever it is doing."""


class Fleet(Protocol):
    def slots(self) -> list[Slot]:
        """Those that are there now."""

    def connect(self, slot: Slot) -> Link: ...


class ThisMachine:
    def slots(self) -> list[Slot]:
        return slots_here()

    def connect(self, slot: Slot) -> Link:
        return AgentProcess()


class AgentProcess(ChildProcess):
    """A process and not a thread, so that it can be stopped in the middle of a candidate."""

    def __init__(self) -> None:
        super().__init__((sys.executable, "-P", "-m", "tuner.fleet.agent"), os.environ)
        self._inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def exchange(self, message: bytes | None) -> bytes | None:
        if message is not None:
            with suppress(OSError, ValueError):  # the listener reports a death
                write_frame(self._requests, {}, [message])
        try:
            received = self._inbox.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            return None
        if not received:
            raise LostError(f"its tuning process ended ({self._last_words()})")
        return received

    def close(self) -> None:
        with suppress(OSError):
            self._requests.close()  # at which it removes its files, and exits
        self._ending(_EXIT_SECONDS)
        super().close()

    def _listen(self) -> None:
        with suppress(OSError, ValueError, EOFError, ProtocolError):
            while True:
                _, [message] = read_frame(self._replies)
                self._inbox.put(message)
        self._inbox.put(b"")

    def _last_words(self) -> str:
        ending = self._ending(_EXIT_SECONDS) or "no reason given"
        with suppress(ValueError):  # another thread may have closed the log
            if self._process.returncode > 0 and (output := self.new_output()):
                return output.splitlines()[-1]
        return ending
