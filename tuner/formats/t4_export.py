"""Stored trials as T4, the results format that auto-tuners share."""

import json
from pathlib import Path
from typing import Any

from tuner.devices.device import IDENTITY
from tuner.errors import InputError
from tuner.formats.stored_trials import stored_trials
from tuner.formats.t4 import INVALIDITIES, PROBLEMS
from tuner.store.records import IMPORTED, Key, Trial


def export_t4(path: Path, kernel: str | None, device: str | None) -> str:
    """`path` is the database. One result a line."""
    problems: list[dict[str, Any]] = []
    results: list[str] = []
    for key, trials in stored_trials(path, kernel, device):
        results += (json.dumps(_result(trial, key, len(problems))) for trial in trials)
        problems.append(_problem(key))
    if not results:
        which = (f" of {kernel}" if kernel else "") + (f" for device {device}" if device else "")
        cause = f"holds no trial{which}" if path.exists() else "does not exist yet"
        raise InputError(f"{path} {cause}; tune a kernel first, or name another file with --db")
    metadata = json.dumps({"timeunit": "milliseconds", PROBLEMS: problems})
    lines = ",\n".join(results)
    return f'{{"schema_version": "1.0.0",\n"metadata": {metadata},\n"results": [\n{lines}\n]}}\n'


def _problem(key: Key) -> dict[str, Any]:
    return {
        "kernel": key.kernel,
        "precision": key.precision,
        "shape": key.shape,
        "variant": key.variant,
        "device": {name: getattr(key.device, name) for name in (*IDENTITY, "type")},
    }


def _result(trial: Trial, key: Key, problem: int) -> dict[str, Any]:
    failure = "CompilationFailedConfig" if trial.status == "build_error" else "RuntimeFailedConfig"
    passed = trial.status == "ok"
    return {
        "configuration": trial.params,
        "times": {"runtimes": [trial.time_ms]} if passed else {},
        "invalidity": INVALIDITIES[trial.status],
        "correctness": int(passed),
        "measurements": [
            {"name": "time", "value": trial.time_ms if passed else failure, "unit": "ms"}
        ],
        "objectives": ["time"],
        "problem": problem,
        "status": trial.status,
        "driver": trial.driver,
        "verified": passed and key.variant != IMPORTED,
    }
