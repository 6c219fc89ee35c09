"""Devices side by side: what each leading configuration of a shape loses on each of them."""

import math
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from tuner.definition.shape import canonical_json
from tuner.selection.fitting import FAILED, Measured, compare
from tuner.selection.selector import CLASS
from tuner.store.reader import Reader
from tuner.store.selectors import Evidence, tuned_on_several


def comparisons(
    path: Path, kernel: str | None = None, precision: str | None = None
) -> list[dict[str, Any]]:
    """One for each shape that several devices have times for."""
    with Reader(path) as reader:
        return [
            each
            for name, own in tuned_on_several(reader)
            if kernel in (None, name) and (precision or own).lower() == own
            for each in _of_kernel(Evidence(reader, name, own))
        ]


def _of_kernel(evidence: Evidence) -> Iterator[dict[str, Any]]:
    def shape_of(search: Measured) -> str:
        return canonical_json(search.shape)

    for is_shared in (False, True):
        searches = evidence.searches(None, CLASS, is_shared, evidence.usual)
        for _, group in groupby(sorted(searches, key=shape_of), shape_of):
            own = sorted(group, key=lambda each: each.device.key)
            found, devices, losses = compare(own)
            best = {each.device.key: each.best_ms for each in reversed(own)}
            if len(devices) > 1:
                yield {
                    "kernel": evidence.kernel,
                    "precision": evidence.precision,
                    "shape": own[0].shape,
                    "devices": [{"device": d.label, "time_ms": best[d.key]} for d in devices],
                    "choices": [
                        {"params": each.params, "losses": list(map(_loss, column))}
                        for each, column in zip(found, losses.T.tolist(), strict=True)
                    ],
                }


def _loss(logarithm: float) -> float | str | None:
    """The share by which it is slower than the device's winner; None where it was not timed."""
    if math.isnan(logarithm):
        return None
    return "failed" if logarithm >= FAILED else round(math.expm1(logarithm), 4)


def loss_text(loss: float | str | None) -> str:
    return "untried" if loss is None else loss if isinstance(loss, str) else f"+{loss:.0%}"
