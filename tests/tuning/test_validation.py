import numpy as np
import pytest
from support.searching import tune_on_device

from tuner.definition import (
    Algorithm,
    Array,
    Buffer,
    Constant,
    Field,
    Kernel,
    Parameter,
    Plan,
    Step,
)
from tuner.definition.space import Space
from tuner.devices.discovery import select_device
from tuner.store.reader import Reader
from tuner.tuning.budget import Effort
from tuner.tuning.combined import CombinedSpace, Member

SOURCE = """#define WORK cost
kernel void fill(global int *y, const int cost, const int value) { y[get_global_id(0)] = value; }"""
COSTS = {1: 40_000, 2: 10_000, 3: 1}


def plan(c, shape, device):
    numbers = COSTS[c.P], 1 + (c.P == 3 and shape.n == 17)
    args = [Buffer("y"), *(Constant("int32", [number]) for number in numbers)]
    return Plan([Step(SOURCE, "fill", args, (shape.n,))])


class Validated(Kernel):
    def validation(self, precision, device):
        return [(self, self.shape({"n": n})) for n in (5, 17)]


@pytest.mark.device
def test_a_winner_that_fails_on_another_size_is_not_stored(db_path):
    kernel = Validated(
        "fill",
        [Algorithm([Parameter("P", list(COSTS))], plan)],
        lambda s: {"y": Array([s.n], np.int32, "output")},
        lambda s, inputs: {"y": np.ones(s.n)},
        fields=[Field("n")],
    )
    device = select_device()
    own = Space(kernel, kernel.shape({"n": 16}), device.description)
    result = tune_on_device(CombinedSpace([Member(own)]), Effort(trials=3), db_path)
    [failed] = (trial for trial in result.trials if trial.status != "ok")
    assert (failed.params, failed.status) == ({"P": 3}, "wrong") and "n=17" in failed.message
    with Reader(db_path) as reader:
        assert [record.params for record in reader.records()] == [{"P": 2}]
