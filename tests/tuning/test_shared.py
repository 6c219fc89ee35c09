"""One setting for many shapes, and stale records raced again."""

import sqlite3
from contextlib import closing

import pytest
from support import planted

import tuner
from tuner.definition.registry import find_kernel
from tuner.tuning.campaign import SILENT, Campaign, LocalExecutor, run_campaign
from tuner.tuning.request import Request
from tuner.tuning.task import Task

pytestmark = pytest.mark.device
# Costs for n=16 and n=32. P=2 and P=3 are each the best for one; P=4 has the best mean; P=5 would
# beat them all, but is wrong for n=32.
DEFINITION = '''
import numpy as np
from tuner.definition import *

COSTS = {1: (30, 30), 2: (1, 60), 3: (60, 1), 4: (4, 4), 5: (1, 1)}
SOURCE = """#define WORK 1000 * cost
__kernel void fill(__global int *y, const int cost, const int value) {
  y[get_global_id(0)] = value;
}"""

def plan(c, s, device):
    numbers = COSTS[c.P][s.n == 32], 1 + (c.P == 5 and s.n == 32)
    args = [Buffer("y"), *(Constant("int32", [number]) for number in numbers)]
    return Plan([Step(SOURCE, "fill", args, (s.n,), (16,))])

KERNEL = Kernel(
    "fill", [Algorithm([Parameter("P", list(COSTS))], plan)],
    lambda s: {"y": Array([s.n], np.int32, "output")}, lambda s, inputs: {"y": np.ones(s.n)},
    fields=[Field("n")], default_shapes=lambda device: [{"n": 16}], any_shape=True,
)
'''


def test_the_weighted_geometric_mean_decides_and_losses_are_reported(tune, tmp_path):
    file, shapes = tmp_path / "fill.py", tmp_path / "shapes.csv"
    file.write_text(DEFINITION)
    shapes.write_text("n\n16\n32\n")
    [result] = tune.json(file, "--shared", "--shapes", shapes, "--trials", 5)["results"]
    assert (result["params"], result["variant"]) == ({"P": 4}, "shared")
    assert (result["trials"]["ok"], result["trials"]["wrong"]) == (4, 1)
    assert [each["best_params"] for each in result["shapes"]] == [{"P": 2}, {"P": 3}]
    assert all(each["loss"] > 0.5 for each in result["shapes"])
    assert tuner.lookup(str(file)).params == {"P": 4}

    shapes.write_text("n,weight\n16,1\n32,9\n")
    assert "own best" in tune(file, "--shared", "--shapes", shapes, "--trials", 5).stdout
    [shown] = tune.json("show")["results"]
    assert (shown["params"], shown["stale"]) == ({"P": 3}, False)


@pytest.mark.slow
def test_a_leader_that_slows_one_shape_too_much_gives_way_to_the_next(tmp_path):
    file = tmp_path / "fill.py"
    file.write_text(DEFINITION.replace("4: (4, 4)", "4: (20, 20)"))
    kernel, request = find_kernel(str(file)), Request(trials=5)
    shapes = {kernel.shape({"n": n}): 1.0 for n in (16, 32)}

    def winner(**options):
        def tasks_on(device, refuse):
            yield Task(kernel, shapes, device, shared=True, **options)

        executor = LocalExecutor(request.target(), request.limits, SILENT)
        [result] = run_campaign(Campaign(tasks_on, 60), request, executor, print).results
        return result.params["P"]

    assert winner(narrowing={"P": [1, 2]}) == 2
    assert winner(least_speed_up=0.97) == 4  # though 2 and 3 have the better mean
    assert tuner.lookup(str(file)).params == {"P": 4}


@pytest.mark.slow
def test_refresh_races_the_old_favourites_instead_of_searching(tune, tmp_path, db_path):
    file = planted.definition_file(tmp_path, planted.source(), range(1, 40))
    tune(file, "--set", "P=3,4")
    assert tune.json("refresh")["results"] == []
    with closing(sqlite3.connect(db_path)) as connection, connection:
        connection.execute("update records set driver = 'older'")
        connection.execute("update trials set driver = 'older'")
    assert tuner.lookup(str(file), {}).match == "stale"
    [result] = tune.json("refresh")["results"]
    assert (result["params"], result["new_trials"]) == ({"P": 3}, 3)
    assert tuner.lookup(str(file), {}).match == "exact"
