"""An OpenCL kernel auto-tuner, and the runtime that uses what it stored."""

from importlib import import_module
from typing import TYPE_CHECKING

from tuner.devices.icd import register_cpu_runtime, watch_forks
from tuner.errors import InputError, NoDeviceError, TunerError
from tuner.version import __version__ as __version__

if TYPE_CHECKING:
    from tuner import ops
    from tuner.api import SearchOptions, refresh, tune_kernel, tune_model, tune_source
    from tuner.report.frames import study, trials
    from tuner.runtime.lookup import candidates, lookup
    from tuner.runtime.matching import Choice
    from tuner.runtime.misses import on_miss
    from tuner.store.records import Record, Trial
    from tuner.tuning.budget import Result, ShapeLoss

__all__ = [
    "Choice",
    "InputError",
    "NoDeviceError",
    "Record",
    "Result",
    "SearchOptions",
    "ShapeLoss",
    "Trial",
    "TunerError",
    "candidates",
    "lookup",
    "on_miss",
    "ops",
    "refresh",
    "study",
    "trials",
    "tune_kernel",
    "tune_model",
    "tune_source",
]

# Imported on first use, so that `tune --help` and the runtime do not wait for the tuning stack.
_HOMES = {
    "Choice": "tuner.runtime.matching",
    "Record": "tuner.store.records",
    "Result": "tuner.tuning.budget",
    "SearchOptions": "tuner.api",
    "ShapeLoss": "tuner.tuning.budget",
    "Trial": "tuner.store.records",
    "candidates": "tuner.runtime.lookup",
    "lookup": "tuner.runtime.lookup",
    "on_miss": "tuner.runtime.misses",
    "refresh": "tuner.api",
    "study": "tuner.report.frames",
    "trials": "tuner.report.frames",
    "tune_kernel": "tuner.api",
    "tune_model": "tuner.api",
    "tune_source": "tuner.api",
}

register_cpu_runtime()
watch_forks()


def __getattr__(name: str) -> object:
    if name == "ops":
        return import_module("tuner.ops")
    if name not in _HOMES:
        raise AttributeError(f"module 'tuner' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_HOMES[name]), name)
    return value
