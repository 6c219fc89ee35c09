"""A database with something for every part of the page."""

import itertools
from dataclasses import replace

from support.store_tools import add_trials
from support.stored_samples import DEVICE, make_record, store
from tuner.store.database import Database
from tuner.store.measurements import Check, Peak, put_checks, put_peaks
from tuner.store.records import Trial

HOSTILE = "<script>document.title='ran'</script>\"'><img src=x>"
NOW = "2026-01-31T12:00:00Z"


def grid_trials(name="TILE", driver="1.0"):
    """The first parameter changes the time eightfold, WIDTH threefold, and IDLE not at all."""
    return [
        Trial({name: t, "WIDTH": w, "IDLE": i}, f"{t} {w} {i}", driver, "ok", 12 / t / w, 0.0)
        for t, w, i in itertools.product((1, 2, 4, 8), (1, 2, 3), ("a", "b"))
    ]


def failure(number, status="build_error", message="error: no", name="TILE"):
    params = {name: 100 + number, "WIDTH": 1, "IDLE": "a"}
    return Trial(params, f"failed {number}", "1.0", status, message=message)


def add_peaks(path, device=DEVICE, **rates):
    with Database(path) as database, database.writer.transaction() as connection:
        put_peaks(
            connection, [Peak(device.key, device.driver, *each, NOW) for each in rates.items()]
        )


def add_checks(path, key, *ratios, reason=""):
    checks = []
    for minute, ratio in enumerate(ratios):
        verdict = "wrong" if ratio is None else "slower" if ratio > 1.05 else "ok"
        subject = key.kernel, key.precision, key.shape, "", key.device.key, key.device.label, "1.0"
        measured = (ratio, ratio * 0.98, ratio * 1.02, 0.5) if ratio else (None,) * 4
        checks.append(
            Check(f"2026-01-31T12:{minute:02}:00Z", *subject, verdict, reason, 0.05, *measured)
        )
    with Database(path) as database, database.writer.transaction() as connection:
        put_checks(connection, checks)


def fill_with_hostile_text(path):
    device = replace(DEVICE, name=HOSTILE)
    record = replace(make_record(device=device), params={HOSTILE: HOSTILE}, default_time_ms=12.0)
    store(path, record)
    failed = failure(1, message=f"</pre>{HOSTILE}", name=HOSTILE)
    add_trials(path, record.key, *grid_trials(HOSTILE), failed)
    add_checks(path, record.key, 1.0, 1.01, None, 1.2, reason=HOSTILE)
    add_peaks(path, device, fp32=1e5, copy=100)
