"""How a search spends its seconds."""

import math

import pytest
from support.toy_searches import bowl

from tuner.measure.backend import CandidateError
from tuner.measure.recorded import RecordedBackend, Timings
from tuner.search.searcher import Searcher
from tuner.tuning.budget import Effort, forecast
from tuner.tuning.loop import Search
from tuner.tuning.simulation import RecordedSpace

ROWS = [({"P": each}, 10.0 - each, "ok") for each in range(8)]


class Straggling(RecordedBackend):
    """Its best configuration takes 50 s to build."""

    def __init__(self):
        super().__init__(Timings(ROWS))
        self.patiences = []

    def submit(self, plan, patience=math.inf):
        super().submit(plan)
        self.patiences += [patience] if self.build_seconds(plan) > 1 else []

    def build_seconds(self, plan):
        return 50 if "7" in plan.steps[0].options[0] else 1

    def next_built(self, deadline):
        built = super().next_built(deadline)
        if built and self.build_seconds(built[0]) > 1 and self.patiences[-1] < 50:
            return built[0], CandidateError("timeout", "the build was stopped")
        return built


@pytest.mark.parametrize(("effort", "first"), [(Effort(100), 15), (Effort(trials=8), math.inf)])
def test_a_straggler_comes_last_and_is_no_failure(effort, first):
    backend, space = Straggling(), RecordedSpace([params for params, _, _ in ROWS])
    with Search(space, backend, effort) as search:
        search.run()
        trials = search.history.trials
    assert backend.patiences[0] == first and backend.patiences[-1] == math.inf
    assert [each.status for each in trials] == ["ok"] * 8
    assert effort.trials or trials[-1].params == {"P": 7}


def test_of_equal_chances_the_cheaper_is_tried():
    def mean_of_a(is_charged):
        searcher, asked = Searcher(bowl()), []
        for _ in range(40):
            asked.append(params := searcher.ask())
            if is_charged:
                searcher.charge(params, 2.0 ** params["A"])
            searcher.tell(params, 1 + abs(params["B"] - 2) + abs(params["C"] - 6))
        return sum(each["A"] for each in asked[10:]) / 30

    assert mean_of_a(True) < mean_of_a(False) - 1


def test_only_a_slow_kernel_gets_a_forecast():
    assert not forecast(Effort(20), 100)
    assert forecast(Effort(20), 3000).endswith("10 min; give a larger --budget, or a smaller shape")
    assert forecast(Effort(trials=5), 3000).endswith(
        "5 trials and the winner's check need up to 3 min"
    )
