"""The stored trials, for pandas and for Optuna."""

import json
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tuner.definition.kernel import Kernel
from tuner.definition.parameters import as_scalars
from tuner.definition.registry import find_kernel
from tuner.definition.shape import Shape, Value
from tuner.errors import InputError
from tuner.locations import database_path
from tuner.report.influence import in_order
from tuner.runtime.listing import chosen_kernel, named_device
from tuner.store.file import decoding
from tuner.store.reader import TRIAL_COLUMNS, Reader
from tuner.store.records import IMPORTED, PLAIN
from tuner.text import format_pairs

if TYPE_CHECKING:
    import optuna
    import pandas


def trials(
    kernel: str | Kernel | None = None, *, db: str | os.PathLike[str] | None = None
) -> "pandas.DataFrame":
    """A row for each trial, with `shape.FIELD`, `params.NAME` and `metrics.NAME` columns."""
    import pandas

    with Reader(database_path(db)) as reader:
        name = None if kernel is None else _name(kernel, reader)
        rows, kernels = reader.trial_table(name), reader.kernels()
    frame = pandas.DataFrame(rows, columns=[*TRIAL_COLUMNS, "metrics"])
    frame = frame.astype({"number": int, "time_ms": float, "error": float})
    problems = list(zip(frame["kernel"], frame["variant"], frame["shape"], strict=True))
    with decoding(database_path(db)):
        given = {problem: json.loads(problem[2]) for problem in set(problems)}
        params = pandas.DataFrame([json.loads(text) for text in frame.pop("params")])
        metrics = pandas.DataFrame([json.loads(text) for text in frame.pop("metrics").fillna("{}")])
    # Defaults are filled in, so that `frame["shape.pad_h"] == 0` finds what it should.
    # Imported shapes have another tuner's fields, so they stay as they are.
    shapes = {
        (its_kernel, variant, text): Shape(kernels[its_kernel].fields, shape, "fp32")
        for (its_kernel, variant, text), shape in given.items()
        if variant != IMPORTED.text
    }
    frame["shape"] = [str(shapes.get(p) or format_pairs(given[p])) for p in problems]
    fields = pandas.DataFrame([shapes[p].values if p in shapes else given[p] for p in problems])
    groups = {"shape.": fields, "params.": params, "metrics.": metrics}
    return pandas.concat([frame, *(g.add_prefix(name) for name, g in groups.items())], axis=1)


def study(
    kernel: str | Kernel,
    shape: Mapping[str, object],
    *,
    precision: str | None = None,
    device: int | str | None = None,
    db: str | os.PathLike[str] | None = None,
) -> "optuna.Study":
    """One problem's trials, as a study in memory whose value is the time in milliseconds.

    `precision` and `device` are needed only where the shape was tuned for several.
    """
    import optuna

    path = database_path(db)
    chosen = None if device is None else named_device(str(device), path)
    with Reader(path) as reader:
        name, kernels = _name(kernel, reader), reader.kernels()
        # A stored kernel needs no definition at hand.
        fields = kernels[name].fields if name in kernels else find_kernel(kernel).fields
        canonical = Shape(fields, shape, "fp32").canonical
        keys = [
            key
            for key in reader.problems(name, PLAIN, tried=True).values()
            if key.shape == canonical
            and (precision is None or precision.lower() == key.precision)
            and (chosen is None or chosen.key == key.device.key)
        ]
        subject = f"{name} {format_pairs(canonical)}".strip()
        if not keys:
            raise InputError(
                f"{path} holds no trials of {subject} for that precision and device; tune it "
                "first, or see what is stored with tuner.trials()"
            )
        if len(keys) > 1:
            found = ", ".join(f"{key.precision} on {key.device.label}" for key in keys)
            raise InputError(f"{subject} was tuned in {found}; choose with precision= and device=")
        stored = [replace(t, params=as_scalars(t.params)) for t in reader.trials(keys[0])]
    values: dict[str, set[Value]] = {}
    for trial in stored:
        for parameter, value in trial.params.items():
            values.setdefault(parameter, set()).add(value)
    distributions: dict[str, Any] = {
        parameter: optuna.distributions.CategoricalDistribution(in_order(list(tried)))
        for parameter, tried in values.items()
    }
    result = optuna.create_study(study_name=subject, direction="minimize")
    result.add_trials(
        optuna.trial.create_trial(
            state=optuna.trial.TrialState["COMPLETE" if trial.status == "ok" else "FAIL"],
            value=trial.time_ms,
            params=dict(trial.params),
            distributions={parameter: distributions[parameter] for parameter in trial.params},
            user_attrs={a: getattr(trial, a) for a in ("status", "error", "message", "driver")}
            | ({"metrics": trial.metrics} if trial.metrics else {}),
        )
        for trial in stored
    )
    return result


def _name(kernel: str | Kernel, reader: Reader) -> str | None:
    return kernel.name if isinstance(kernel, Kernel) else chosen_kernel(kernel, reader.kernels())
