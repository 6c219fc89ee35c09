"""An OpenCL kernel auto-tuner, and the runtime that uses what it stored."""

from importlib import import_module
from typing import TYPE_CHECKING

from tuner.errors import InputError, NoDeviceError, TunerError
from tuner.icd import register_cpu_runtime

if TYPE_CHECKING:
    from tuner import ops
    from tuner.report.frames import study, trials
    from tuner.runtime.lookup import lookup
    from tuner.runtime.misses import on_miss
    from tuner.tuning.source import tune_kernel, tune_source

__all__ = [
    "InputError",
    "NoDeviceError",
    "TunerError",
    "lookup",
    "on_miss",
    "ops",
    "study",
    "trials",
    "tune_kernel",
    "tune_source",
]
__version__ = "0.1.0"

# Imported on first use, so that `tune --help` and the runtime do not wait for the tuning stack.
_HOMES = {
    "lookup": "tuner.runtime.lookup",
    "on_miss": "tuner.runtime.misses",
    "study": "tuner.report.frames",
    "trials": "tuner.report.frames",
    "tune_kernel": "tuner.tuning.source",
    "tune_source": "tuner.tuning.source",
}

register_cpu_runtime()


def __getattr__(name: str) -> object:
    if name == "ops":
        return import_module("tuner.ops")
    if name not in _HOMES:
        raise AttributeError(f"module 'tuner' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_HOMES[name]), name)
    return value
