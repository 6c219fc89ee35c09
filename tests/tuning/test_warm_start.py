import pytest
from support import planted
from support.searching import tune_on_device

from tuner.definition import Algorithm, Buffer, Field, Parameter, Plan, Step
from tuner.definition.space import Space
from tuner.devices.discovery import select_device
from tuner.tuning.budget import Effort

pytestmark = pytest.mark.device


def plan(c, shape, device):
    """Only P=37 is quick, and IDLE changes nothing."""
    text = planted.source(delay="0" if c.P == 37 else "9000")
    args = [Buffer("x"), Buffer("y")]
    return Plan([Step(text, "twice", args, (planted.N,), (16,), [f"-DP={c.P}"])])


def test_another_shapes_trials_lead_the_search_and_equal_plans_are_measured_once(db_path):
    parameters = [Parameter("P", range(3, 90)), Parameter("IDLE", [0, 1])]
    kernel = planted.kernel("", algorithms=[Algorithm(parameters, plan)], fields=[Field("n")])
    device = select_device()

    def space(n, narrowing=None):
        return Space(kernel, kernel.shape({"n": n}), device.description, narrowing)

    first = tune_on_device(space(1, {"P": [3, 4, 37]}), Effort(trials=6), db_path)
    assert (first.new_trials, first.ending) == (3, "exhausted")
    assert tune_on_device(space(2), Effort(trials=2), db_path).params["P"] == 37
    assert tune_on_device(space(3), Effort(trials=2, warm=False), db_path).params["P"] != 37
