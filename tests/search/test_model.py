import math

import numpy as np
import pytest
from support.toy_searches import bowl, depth, run, space_of

from tuner.definition import Algorithm, Parameter, Rule
from tuner.search.gaussian import GaussianProcess
from tuner.search.searcher import Searcher
from tuner.tuning.budget import Budget, choose_effort

BOTTOM = {"A": 5, "B": 2, "C": 6, "D": 3}


def test_the_gradient_is_that_of_the_likelihood():
    rng = np.random.default_rng(0)
    x, y = rng.random((12, 3)), rng.normal(size=12)
    process = GaussianProcess(np.array([0, 0, 1]), np.array([1.0, 2.0]), np.array([0.5, 0.5, 4.0]))

    def likelihood():
        process.fit(x, y)
        return (np.linalg.slogdet(process._inverse)[1] - (y - process._level) @ process._alpha) / 2

    before, gradient = likelihood(), process._gradient()
    for index, slope in enumerate(gradient):
        process._logs[index] += 1e-6
        assert (likelihood() - before) / 1e-6 == pytest.approx(slope, rel=1e-3, abs=1e-3)
        process._logs[index] -= 1e-6


def test_pending_trials_lower_the_doubt_around_them():
    process, far = GaussianProcess(np.array([0]), np.array([1.0])), np.array([[3.0]])
    process.fit(np.array([[0.0], [0.5]]), np.array([0.0, 1.0]))
    assert process.predict(far, far)[1] < process.predict(far, far[:0])[1] / 4


@pytest.mark.parametrize("batch", [1, 8])
def test_it_finds_the_bottom_of_4096_in_a_few_trials(batch):
    assert BOTTOM in run(Searcher(bowl()), depth, 72, batch)


def test_a_good_prior_saves_trials_and_a_misleading_one_is_dropped():
    earlier = run(Searcher(bowl(), "random"), depth, 150)
    good = [(params, 3 * depth(params)) for params in earlier]
    assert BOTTOM in run(Searcher(bowl(), priors=[good]), depth, 20, 1)
    backwards = [(params, 1 / depth(params)) for params in earlier]
    assert BOTTOM in run(Searcher(bowl(), priors=[backwards]), depth, 70, 1)


def test_a_warm_search_opens_with_the_best_then_its_switches_then_another_region():
    axes = [*(Parameter(name, range(8)) for name in "ABCD"), Parameter("SWITCH", (0, 1))]
    best, elsewhere = {**BOTTOM, "SWITCH": 0}, {"A": 1, "B": 7, "C": 2, "D": 6, "SWITCH": 1}
    runners_up = [({**best, "A": a}, 1.01) for a in (3, 4, 6, 7)]
    slow = [({**dict.fromkeys("ABCD", n), "SWITCH": n % 2}, 50.0) for n in range(8)]
    prior = [(best, 1.0), *runners_up, (elsewhere, 1.05), *slow]
    asked = run(Searcher(space_of(Algorithm(axes, None)), priors=[prior]), lambda p: 1.0, 4, 1)
    assert asked[1:] == [best, {**best, "SWITCH": 1}, elsewhere]


def test_trials_go_to_the_better_algorithm():
    axes = [Parameter(name, range(8)) for name in "ABCD"]
    space = space_of(Algorithm(axes, None, name="slow"), Algorithm(axes, None, name="fast"))

    def time_of(params):
        return depth({name: params[name] for name in "ABCD"}) * (
            9 if params["ALGORITHM"] == "slow" else 1
        )

    asked = run(Searcher(space), time_of, 80, 1)
    assert {"ALGORITHM": "fast", **BOTTOM} in asked
    assert sum(params["ALGORITHM"] == "slow" for params in asked) < 27


def test_it_searches_a_space_too_large_to_list():
    rule = Rule("ordered", lambda c, s, d: c.A <= c.B)
    space = space_of(Algorithm([Parameter(n, range(10)) for n in "ABCDEFGHIJKL"], None, [rule]))

    def time_of(params):
        return 1 + math.dist(params.values(), [4] * 12)

    found, by_chance = (run(Searcher(space, name), time_of, 80, 4) for name in ("model", "random"))
    assert all(params["A"] <= params["B"] for params in found)
    assert min(map(time_of, found)) < 0.8 * min(map(time_of, by_chance))


@pytest.mark.parametrize(
    ("preset", "trials", "ends_after", "ending"),
    [("quick", None, 18, "converged"), (None, None, 153, "converged"), (None, 200, 200, "trials")],
)
def test_a_search_that_gains_nothing_stops_unless_trials_were_given(
    preset, trials, ends_after, ending
):
    pace, times = Budget(choose_effort(preset, None, trials, 1e6)), [9, None, 5, *[4.99] * 300]
    count = 0
    while pace.ending() is None:
        pace.count(times[count])
        count += 1
    assert (count, pace.ending()) == (ends_after, ending)
