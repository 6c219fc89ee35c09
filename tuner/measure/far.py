"""Devices that are reached through a command, such as `ssh board tune-worker`."""

import os
import shlex
from contextlib import closing
from dataclasses import dataclass

from tuner.devices.device import Device
from tuner.devices.discovery import LocalDevice, choose_among, require_devices, select_device
from tuner.devices.facts import Facts, ranked
from tuner.errors import InputError, NoDeviceError
from tuner.measure.backend import CandidateError
from tuner.measure.link import Link, check_version, start
from tuner.measure.opencl import START_LIMIT, Limits, OpenCLBackend


@dataclass(frozen=True)
class FarDevice:
    command: tuple[str, ...]
    description: Device
    twin: int


Target = LocalDevice | FarDevice


class FarBackend(OpenCLBackend):
    def __init__(self, device: FarDevice, limits: Limits | None = None) -> None:
        # Phones have little memory, and each worker is a connection.
        super().__init__(device.description, device.twin, limits, device.command, builders=1)

    def _spawn(self) -> Link:
        return Link(self._command)


def targets(via: str | None) -> tuple[Target, ...]:
    return require_devices() if via is None else _far_devices(via)


def select_target(choice: str | None, via: str | None) -> Target:
    if via is None:
        return select_device(choice)
    devices = _far_devices(via)
    # TUNER_DEVICE names one of this machine's.
    return devices[choose_among([each.description for each in devices], choice or 0)]


def _far_devices(via: str) -> tuple[FarDevice, ...]:
    command = _words(via)
    with closing(start(command)) as process:
        try:
            check_version(process, command)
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
    return tuple(FarDevice(command, device, twin) for _, device, twin in found)


def _words(via: str) -> tuple[str, ...]:
    try:
        if words := shlex.split(via.replace("\\", "\\\\") if os.name == "nt" else via):
            return tuple(words)
        cause = "it is empty"
    except ValueError as error:
        cause = str(error).lower()
    raise InputError(f"cannot read --via {via!r}: {cause}; write it as 'ssh board tune-worker'")
