"""The devices that can take a job, and how the client reaches their agents on this machine."""

import os
import pickle
import queue
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tuner.devices.device import Device
from tuner.devices.discovery import pci_address, require_devices
from tuner.locations import PACKAGE

_POLL_SECONDS = 1.0
_EXIT_SECONDS = 5.0
_LOG_BYTES = 2000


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


class AgentProcess:
    """A process and not a thread, so that it can be stopped in the middle of a candidate."""

    def __init__(self) -> None:
        paths = [*(path or "." for path in sys.path), str(PACKAGE.parent)]
        self._log = tempfile.TemporaryFile("a+b", 0)  # noqa: SIM115 - closed with the process
        self._process = subprocess.Popen(
            (sys.executable, "-P", "-m", "tuner.fleet.agent"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
            start_new_session=True,  # Ctrl-C is the client's to handle
        )
        self._inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def exchange(self, message: bytes | None) -> bytes | None:
        assert self._process.stdin is not None
        if message is not None:
            with suppress(OSError, ValueError):  # the listener reports a death
                pickle.dump(message, self._process.stdin)
                self._process.stdin.flush()
        try:
            received = self._inbox.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            return None
        if not received:
            raise LostError(f"its tuning process ended ({self._last_words()})")
        return received

    def close(self) -> None:
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()
        try:
            self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._log.close()

    def _listen(self) -> None:
        assert self._process.stdout is not None
        with self._process.stdout as stream, suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self._inbox.put(pickle.load(stream))
        self._inbox.put(b"")

    def _last_words(self) -> str:
        with suppress(subprocess.TimeoutExpired, ValueError):
            code = self._process.wait(_EXIT_SECONDS)
            self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_BYTES))
            lines = self._log.read().decode(errors="replace").strip().splitlines()
            return lines[-1] if lines and code > 0 else f"exit code {code}"
        return "no reason given"
