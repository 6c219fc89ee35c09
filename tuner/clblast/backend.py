"""Chooses the back end that can run a run's kernels."""

import sys
from collections.abc import Iterable

from tuner.clblast.families import family_of
from tuner.clblast.library import Library, library_path
from tuner.devices.discovery import LocalDevice
from tuner.measure.opencl import Limits, OpenCLBackend

_WORKER = (sys.executable, "-P", "-m", "tuner.clblast.worker")


class _WallClockBackend(OpenCLBackend):
    @property
    def timing_method(self) -> str:
        return "wall"


def backend_for(
    kernels: Iterable[str], device: LocalDevice, limits: Limits | None = None
) -> OpenCLBackend:
    routines = {family.routine for name in kernels if (family := family_of(name))}
    if not routines:
        return OpenCLBackend(device.description, device.twin, limits)
    Library.private_copy(library_path())  # refuses an unusable one before any worker starts
    kind = _WallClockBackend if routines == {"gemm"} else OpenCLBackend
    return kind(device.description, device.twin, limits, _WORKER)
