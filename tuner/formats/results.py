"""The result object that tuning and `show` print."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from tuner.formats.foreign import best_trial
from tuner.store.records import STATUSES, Key, Record, Trial

_NOT_KNOWN = (
    *("time_ci_ms", "default_time_ms", "gflops", "gb_per_s"),
    *("timing_method", "error", "created_at"),
)


def result_json(record: Record, trials: Mapping[str, int], stale: bool) -> dict[str, Any]:
    return {
        **_key_json(record.key, driver=record.key.device.driver),
        "params": dict(record.params),
        "time_ms": record.time_ms,
        "time_ci_ms": list(record.time_ci_ms),
        "default_time_ms": record.default_time_ms,
        "gflops": _billions_a_second(record.flops, record.time_ms),
        "gb_per_s": _billions_a_second(record.bytes, record.time_ms),
        "timing_method": record.timing_method,
        "error": record.error,
        **({"metrics": dict(record.metrics)} if record.metrics else {}),
        "reference": record.reference,
        "stale": stale,
        "trials": counts_json(trials),
        "created_at": record.created_at,
        "busy": record.busy,
    }


def _key_json(key: Key, driver: str | None) -> dict[str, Any]:
    return {
        "kernel": key.kernel,
        "device": key.device.name,
        "vendor": key.device.vendor,
        "architecture": key.device.architecture,
        "implementation": key.device.implementation,
        "compute_units": key.device.compute_units,
        "driver": driver,
        "precision": key.precision,
        "shape": dict(key.shape),
        "variant": key.variant.text,
    }


def counts_json(trials: Mapping[str, int]) -> dict[str, int]:
    return {status: trials.get(status, 0) for status in STATUSES}


def _billions_a_second(count: int, time_ms: float) -> float | None:
    return count / time_ms / 1e6 if count > 0 and time_ms > 0 else None


def imported_json(key: Key, trials: Sequence[Trial]) -> dict[str, Any] | None:
    """None where no trial has a time."""
    best = best_trial(trials)
    if best is None:
        return None
    return {
        **_key_json(key, driver=None),
        "imported": True,
        "verified": False,
        "params": dict(best.params),
        "time_ms": best.time_ms,
        **dict.fromkeys(_NOT_KNOWN),
        "reference": "none",
        "stale": False,
        "trials": counts_json(Counter(trial.status for trial in trials)),
        "busy": False,
    }
