"""Another tuner's best row, in the form of the results that `show` prints."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from tuner.formats.foreign import best_trial
from tuner.formats.results import counts_json, device_json
from tuner.store.records import Key, Trial

_NOT_KNOWN = (
    *("driver", "time_ci_ms", "default_time_ms", "gflops", "gb_per_s"),
    *("timing_method", "error", "created_at"),
)


def imported_json(key: Key, trials: Sequence[Trial]) -> dict[str, Any] | None:
    """None where no trial has a time."""
    best = best_trial(trials)
    if best is None:
        return None
    return {
        "kernel": key.kernel,
        **device_json(key.device),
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
        "trials": counts_json(Counter(trial.status for trial in trials)),
    }
