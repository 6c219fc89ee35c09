"""Another tuner's best row, in the form of the results that `show` prints."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from tuner.formats.foreign import best_trial
from tuner.store.records import STATUSES, Key, Trial

_NOT_KNOWN = (
    *("driver", "time_ci_ms", "default_time_ms", "gflops", "gb_per_s"),
    *("timing_method", "error", "created_at"),
)


def imported_json(key: Key, trials: Sequence[Trial]) -> dict[str, Any] | None:
    """None where no trial has a time."""
    best, device = best_trial(trials), key.device
    if best is None:
        return None
    counts = Counter(trial.status for trial in trials)
    return {
        "kernel": key.kernel,
        "device": device.name,
        "vendor": device.vendor,
        "architecture": device.architecture,
        "implementation": device.implementation,
        "compute_units": device.compute_units,
        "precision": key.precision,
        "shape": dict(key.shape),
        "variant": key.variant,
        "imported": True,
        "verified": False,
        "params": dict(best.params),
        "time_ms": best.time_ms,
        **dict.fromkeys(_NOT_KNOWN),
        "reference": "none",
        "stale": False,
        "trials": {status: counts[status] for status in STATUSES},
    }
