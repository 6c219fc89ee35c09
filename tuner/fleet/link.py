"""How the client reaches stations, and the way for those on this machine."""

import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from typing import Protocol

from tuner.fleet.slots import Slot, slots_here
from tuner.locations import PACKAGE

_POLL_SECONDS = 1.0
_EXIT_SECONDS = 5.0
_LOG_BYTES = 2000


class LostError(Exception):
    """A station died, or cannot be reached."""


class Link(Protocol):
    def exchange(self, message: bytes | None) -> bytes | None:
        """Sends any message, and waits a moment for the next one. Raises LostError."""

    def close(self) -> None:
        """Stops the station, whatever it is doing."""


class Farm(Protocol):
    def slots(self) -> list[Slot]:
        """Those that are there now."""

    def connect(self, slot: Slot) -> Link: ...


class ThisMachine:
    def slots(self) -> list[Slot]:
        return slots_here()

    def connect(self, slot: Slot) -> Link:
        return StationProcess()


class StationProcess:
    """A process and not a thread, so that it can be stopped in the middle of a candidate."""

    def __init__(self) -> None:
        paths = [*(path or "." for path in sys.path), str(PACKAGE.parent)]
        self._log = tempfile.TemporaryFile("a+b", 0)  # noqa: SIM115 - closed with the process
        self._process = subprocess.Popen(
            (sys.executable, "-P", "-m", "tuner.fleet.station"),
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
