"""Devices that are reached through a command, such as `ssh board tune-worker`, and their worker."""

import os
import shlex
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn, Protocol

from tuner.definition.kernel import Kernel
from tuner.devices.device import Device
from tuner.devices.discovery import LocalDevice, choose_among, require_devices, select_device
from tuner.devices.identity import Facts, ranked
from tuner.errors import InputError, NoDeviceError, TunerError
from tuner.files import write_atomically
from tuner.locations import bundled
from tuner.measure.backend import CandidateError
from tuner.measure.opencl import OpenCLBackend
from tuner.measure.process import PYTHON_WORKER, SilenceError, WorkerProcess
from tuner.measure.protocol import VERSION, Blob, Frame, Header
from tuner.measure.workers import START_LIMIT, Limits

_ANSWER_SECONDS = 10.0
_ECHO_SECONDS = 5.0
_ALL_BYTES = bytes(range(256)) + b"\r\n~."  # ends with ssh's escape sequence
_RECONNECT_SECONDS = 30.0
# Limited, since the candidate itself may take the remote machine down each time.
_ATTEMPTS = 3
_SETS_UP = ("hello", "load_comparers", "load_problem", "load_plan")


class RemoteWorker(WorkerProcess):
    """A remote worker reports its own crash or timeout, so silence is the fault of the link.

    The command then runs again, the new worker gets what the old one held, and the request is
    repeated.
    """

    def __init__(self, command: Sequence[str]) -> None:
        super().__init__(command)
        self._held: dict[tuple[str, object], tuple[Header, Sequence[Blob], float]] = {}
        self._ended = threading.Event()

    @property
    def alive(self) -> bool:
        return not self._ended.is_set()

    def kill(self) -> None:
        self._ended.set()
        super().kill()

    def request(
        self, header: Header, blobs: Sequence[Blob] = (), *, limit: float, doing: str
    ) -> Frame:
        attempts = 0
        while True:
            try:
                reply = self._send(header, blobs, limit, doing)
            except CandidateError as failure:
                attempts += 1
                if isinstance(failure, SilenceError) and attempts < _ATTEMPTS and self._reconnect():
                    continue
                if failure.status in ("crash", "timeout"):
                    self.kill()
                raise
            self._remember(header, blobs, limit)
            return reply

    def check_version(self) -> None:
        """Raises CandidateError if no worker answers."""
        ask = partial(super().request, {"op": "version"}, doing="start-up")
        command = shlex.join(self._command)
        reply, _ = ask(limit=_ANSWER_SECONDS)
        if "version" not in reply:
            raise CandidateError("crash", "its answer is not a worker's")
        if reply["version"] != VERSION:
            raise InputError(
                f"{command!r} starts a worker of version {reply['version']!r:.20}, and "
                f"this tuner needs {VERSION}; rebuild it with: tune build-worker"
            )
        try:
            _, echo = ask([_ALL_BYTES], limit=_ECHO_SECONDS)
        except CandidateError:
            echo = []
        if echo != [_ALL_BYTES]:
            raise InputError(
                f"{command!r} changes or drops some bytes on the way, as a terminal or adb "
                "shell on Windows does; use a command that passes binary data, such as ssh -T"
            )

    def _start(self) -> None:
        try:
            super()._start()
        except OSError as error:
            program = self._command[0]
            raise InputError(f"cannot run {program!r}: {error.strerror}; check --via") from error

    def _send(self, header: Header, blobs: Sequence[Blob], limit: float, doing: str) -> Frame:
        return super().request(header | {"limit": limit}, blobs, limit=limit, doing=doing)

    def _remember(self, header: Header, blobs: Sequence[Blob], limit: float) -> None:
        if header["op"] in _SETS_UP:
            self._held[header["op"], header.get("id", header.get("problem"))] = header, blobs, limit
        elif header["op"] == "drop":
            for op, names in (("load_plan", "plans"), ("load_problem", "problems")):
                for name in header[names]:
                    self._held.pop((op, name), None)

    def _reconnect(self) -> bool:
        """False if the link was closed meanwhile."""
        deadline = time.monotonic() + _RECONNECT_SECONDS
        while self.alive:
            self._stop()
            self._close_streams()
            self._start()
            try:
                self.check_version()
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


@dataclass(frozen=True)
class RemoteDevice:
    command: tuple[str, ...]
    description: Device
    twin: int


Target = LocalDevice | RemoteDevice


class RemoteBackend(OpenCLBackend):
    def __init__(self, device: RemoteDevice, limits: Limits | None = None) -> None:
        # Phones have little memory, and each worker is a connection.
        super().__init__(device.description, device.twin, limits, device.command, builders=1)

    def sensor(self) -> NoReturn:
        raise InputError("energy is read on this machine only; leave out --via, or tune for time")

    def _spawn(self) -> RemoteWorker:
        return RemoteWorker(self._command)


class Located(Protocol):
    """A device, and which of several identical ones it is."""

    @property
    def description(self) -> Device: ...
    @property
    def twin(self) -> int: ...


def backend_on(kernel: Kernel | None, device: Located, limits: Limits) -> OpenCLBackend:
    worker = kernel.worker() if kernel else None
    if not isinstance(device, RemoteDevice):
        return OpenCLBackend(device.description, device.twin, limits, worker or PYTHON_WORKER)
    if kernel and worker:
        raise InputError(f"{kernel.name} calls this machine's library; leave --via out")
    return RemoteBackend(device, limits)


def targets(via: str | None) -> tuple[Target, ...]:
    return require_devices() if via is None else _remote_devices(via)


def select_target(choice: int | str | None, via: str | None) -> Target:
    if via is None:
        return select_device(choice)
    devices = _remote_devices(via)
    # TUNER_DEVICE names one of this machine's.
    return devices[choose_among([each.description for each in devices], choice or 0)]


def _remote_devices(via: str) -> tuple[RemoteDevice, ...]:
    command = _words(via)
    with closing(RemoteWorker(command)) as process:
        try:
            process.check_version()
        except CandidateError as failure:
            raise NoDeviceError(
                f"no worker answers through {via!r}: {failure.summary}; the command must start "
                "tune-worker, and neither print nor ask anything"
            ) from failure
        try:
            reply, _ = process.request({"op": "devices"}, limit=START_LIMIT, doing="start-up")
            found = ranked([Facts(**facts) for facts in reply["devices"]])
        except CandidateError as failure:
            raise NoDeviceError(f"cannot use {via!r}: {failure.summary}") from failure
        except (KeyError, TypeError, AttributeError) as error:
            raise NoDeviceError(
                f"cannot read the devices of {via!r}; renew its worker with: tune build-worker"
            ) from error
    if not found:
        raise NoDeviceError(f"{via!r} finds no OpenCL device; install the driver on that machine")
    return tuple(RemoteDevice(command, device, twin) for _, device, twin in found)


def _words(via: str) -> tuple[str, ...]:
    try:
        if words := shlex.split(via.replace("\\", "\\\\") if os.name == "nt" else via):
            return tuple(words)
        cause = "it is empty"
    except ValueError as error:
        cause = str(error).lower()
    raise InputError(f"cannot read --via {via!r}: {cause}; write it as 'ssh board tune-worker'")


def build_worker(output: Path, toolchain: Path | None, settings: Sequence[str] = ()) -> Path:
    """Where the program now is. `output` may be a folder; `settings` are CMake's NAME=VALUE."""
    if not shutil.which("cmake"):
        raise InputError("building the worker needs CMake; install it, as with: pip install cmake")
    if toolchain is not None and not toolchain.is_file():
        raise InputError(f"cannot read the toolchain file {toolchain}; check the path")
    if unreadable := [setting for setting in settings if "=" not in setting]:
        raise InputError(f"cannot read -D {unreadable[0]!r}; write it as -D ANDROID_ABI=arm64-v8a")
    defines = ["-DCMAKE_BUILD_TYPE=MinSizeRel", *(f"-D{setting}" for setting in settings)]
    defines += [f"-DCMAKE_TOOLCHAIN_FILE={toolchain.resolve()}"] if toolchain else []
    with tempfile.TemporaryDirectory() as folder:
        _cmake("-S", str(bundled("cpp") / "worker"), "-B", folder, *defines)
        _cmake("--build", folder, "--config", "MinSizeRel")
        program = next(
            path for name in ("tune-worker", "tune-worker.exe") for path in Path(folder).rglob(name)
        )
        output = output / program.name if output.is_dir() else output
        write_atomically(output, program.read_bytes(), executable=True)
    return output


def _cmake(*words: str) -> None:
    done = subprocess.run(["cmake", *words], capture_output=True, text=True, errors="replace")
    if done.returncode:
        lines = (done.stderr or done.stdout).splitlines()
        first = next((at for at, line in enumerate(lines) if "error" in line.lower()), 0)
        cause = " ".join(" ".join(lines[first:]).split())[:300]
        raise TunerError(f"cannot build the worker: {cause}; check the compiler and its C++17")
