"""A winner by a metric is stale once the metric ranks its trials differently."""

from dataclasses import replace

import numpy as np
import pytest
from support.store_tools import command, execute

import tuner
from tuner.definition import from_source
from tuner.definition.metrics import Metric

pytestmark = pytest.mark.device
X = np.ones(256, np.float32)
KERNEL = from_source(
    "kernel void twice(global float *x) { x[get_global_id(0)] *= 2; }",
    "twice",
    params={"G": [16, 32, 64]},
    args=[X],
    expected={0: 2 * X},
    grid=lambda p: (X.size, p["G"]),
    metrics={"cost": lambda p, s, m: p["G"]},
)
EDITS = {
    "reversed": lambda p, s, m: 1000 / p["G"],
    "only for a rival": lambda p, s, m: p["G"] % 64,
    "maximised": Metric(lambda p, s, m: p["G"], maximize=True),
    "broken": lambda p, s, m: p["MISSING"],
}


def match(metric, **options):
    kernel = replace(KERNEL, metrics={"cost": metric})
    return tuner.lookup(kernel, {}, objective="cost", **options).match


def test_an_edit_makes_the_winner_stale_until_it_is_tuned_again(tmp_path, db_path):
    [first] = tuner.tune_kernel(KERNEL, objective="cost", trials=3)
    assert first.params == {"G": 16}
    command("export", "-o", tmp_path / "a.json")
    command("import", tmp_path / "a.json", "--db", tmp_path / "imported.db")
    for db in (db_path, tmp_path / "imported.db"):
        assert match(lambda p, s, m: 1.0 * p["G"], db=db) == "exact"
        assert {name: match(each, db=db) for name, each in EDITS.items()} == dict.fromkeys(
            EDITS, "stale"
        )
    execute(db_path, "UPDATE records SET ranking = NULL")  # as an earlier release stored it
    assert (match(KERNEL.metrics["cost"]), match(EDITS["reversed"])) == ("exact", "stale")
    edited = replace(KERNEL, metrics={"cost": EDITS["reversed"]})
    [second] = tuner.tune_kernel(edited, objective="cost", trials=3)
    assert (second.params, second.new_trials, match(EDITS["reversed"])) == ({"G": 64}, 0, "exact")


def test_a_metric_sees_a_stored_tuple_as_a_tuple(db_path):
    costs = {(16, 1): 5, (32, 1): 2}
    kernel = from_source(
        "kernel void twice(global float *x) { x[get_global_id(0)] *= 2; }",
        "twice",
        params={"G": list(costs)},
        args=[X],
        expected={0: 2 * X},
        grid=lambda p: (X.size, p["G"][0]),
        metrics={"cost": lambda p: costs[p["G"]]},
    )
    for _ in range(2):
        [result] = tuner.tune_kernel(kernel, objective="cost", trials=2)
        assert result.record.metrics == {"cost": 2}
        assert tuner.lookup(kernel, {}, objective="cost").match == "exact"
    execute(db_path, "UPDATE records SET ranking = NULL")
    assert tuner.lookup(kernel, {}, objective="cost").match == "exact"
