"""A worker at the far end of a command, which outlives a dropped link."""

import shlex
import threading
import time
from collections.abc import Sequence

from tuner.errors import InputError, NoDeviceError
from tuner.measure.backend import CandidateError
from tuner.measure.process import SilenceError, WorkerProcess
from tuner.measure.protocol import VERSION, Blob, Frame, Header

_ANSWER_SECONDS = 10.0
_RECONNECT_SECONDS = 30.0
_GRACE_SECONDS, _SLOWEST_BYTES_PER_SECOND = 5.0, 1e6
# A candidate that takes the far machine down, every time, must get its verdict in the end.
_ATTEMPTS = 3
_SETS_UP = ("hello", "load_comparers", "load_problem", "load_plan")


def start(command: Sequence[str]) -> WorkerProcess:
    try:
        return WorkerProcess(command)
    except OSError as error:
        raise InputError(f"cannot run {command[0]!r}: {error.strerror}; check --via") from error


def check_version(process: WorkerProcess, command: Sequence[str]) -> None:
    """Raises CandidateError if no worker answers."""
    reply, _ = process.request({"op": "version"}, limit=_ANSWER_SECONDS, doing="start-up")
    if "version" not in reply:
        raise CandidateError("crash", "its answer is not a worker's")
    if reply["version"] != VERSION:
        raise InputError(
            f"{shlex.join(command)!r} starts a worker of version {reply['version']!r:.20}, and "
            f"this tuner needs {VERSION}; replace it with the one from: tune build-worker"
        )


class Link:
    """A far worker reports its own crash or timeout, so silence is the fault of the link.

    The command then runs again, the new worker gets what the old one held, and the request is
    repeated.
    """

    def __init__(self, command: Sequence[str]) -> None:
        self._command, self._process = command, start(command)
        self._held: dict[tuple[str, object], tuple[Header, Sequence[Blob], float]] = {}
        self._ended = threading.Event()

    @property
    def alive(self) -> bool:
        return not self._ended.is_set()

    def request(
        self, header: Header, blobs: Sequence[Blob] = (), *, limit: float, doing: str
    ) -> Frame:
        attempts = 0
        while True:
            try:
                reply = self._send(header, blobs, limit, doing)
            except SilenceError:
                attempts += 1
                if attempts < _ATTEMPTS and self._reconnect():
                    continue
                self.kill()
                raise
            except CandidateError as failure:
                if failure.status in ("crash", "timeout"):
                    self.kill()
                raise
            except BaseException:
                self.kill()
                raise
            self._remember(header, blobs, limit)
            return reply

    def new_output(self) -> str:
        return self._process.new_output()

    def kill(self) -> None:
        self._ended.set()
        self._process.kill()

    def close(self) -> None:
        self._ended.set()
        self._process.close()

    def _send(self, header: Header, blobs: Sequence[Blob], limit: float, doing: str) -> Frame:
        grace = _GRACE_SECONDS + sum(map(len, blobs)) / _SLOWEST_BYTES_PER_SECOND
        header = header | {"limit": limit}
        return self._process.request(header, blobs, limit=limit, doing=doing, grace=grace)

    def _remember(self, header: Header, blobs: Sequence[Blob], limit: float) -> None:
        if header["op"] in _SETS_UP:
            self._held[header["op"], header.get("id", header.get("problem"))] = header, blobs, limit
        elif header["op"] == "drop":
            for op, names in (("load_plan", "plans"), ("load_problem", "problems")):
                for name in header[names]:
                    self._held.pop((op, name), None)

    def _reconnect(self) -> bool:
        """False if this end has given the worker up meanwhile."""
        deadline = time.monotonic() + _RECONNECT_SECONDS
        while self.alive:
            self._process.close()
            self._process = start(self._command)
            try:
                check_version(self._process, self._command)
                for header, blobs, limit in self._held.values():
                    self._send(header, blobs, limit, "reconnecting")
                break
            except CandidateError as failure:
                if time.monotonic() > deadline:
                    self.kill()
                    raise NoDeviceError(
                        f"lost the link {shlex.join(self._command)!r}: {failure.summary}; "
                        "restore it, and run the command again to resume"
                    ) from failure
            self._ended.wait(1)
        return self.alive
