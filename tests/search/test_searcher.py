import pytest
from support.toy_searches import bowl, depth, run, space_of

from tuner.definition import Algorithm, Parameter, Rule
from tuner.search.samplers import SAMPLERS
from tuner.search.searcher import Searcher


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_each_valid_configuration_is_asked_for_once_and_the_default_first(sampler):
    rule = Rule("ordered", lambda c, s, d: c.A <= c.B)
    pair = [Parameter("A", range(5), 2), Parameter("B", range(5), 3), Parameter("ONE", ["x"])]
    space = space_of(
        Algorithm(pair, None, [rule], "pair"), Algorithm([Parameter("C", [0, 1])], None, (), "flag")
    )
    asked = run(Searcher(space, sampler), lambda p: None if p.get("A") == 1 else 1 + p.get("B", 0))
    assert asked[0] == {"ALGORITHM": "pair", "A": 2, "B": 3, "ONE": "x"}
    assert len(asked) == len({str(params) for params in asked}) == 15 + 2
    assert all(params.get("A", 0) <= params.get("B", 0) for params in asked)


def test_a_seed_repeats_a_search():
    first, again, other = (run(Searcher(bowl(), seed=seed), depth, 30) for seed in (1, 1, 2))
    assert first == again != other


def test_remembered_trials_are_not_asked_for_again():
    searcher, earlier = Searcher(bowl()), run(Searcher(bowl()), depth, 30)
    for params in earlier:
        searcher.remember(params, depth(params))
    assert not [params for params in run(searcher, depth, 30) if params in earlier]


def test_failures_do_not_attract_the_search():
    asked = run(Searcher(bowl()), lambda p: None if p["A"] < 4 else depth(p), 120)
    assert sum(params["A"] < 4 for params in asked) < 40
    assert min(map(depth, asked)) <= 2


def test_starts_take_turns_until_an_algorithm_is_far_behind():
    def algorithm(name):
        starts = [{"A": a} for a in range(8)]
        return Algorithm([Parameter("A", range(50))], None, (), name, starts=lambda s, d: starts)

    times = {"near": 1.6, "slow": 1.8, "fast": 1.0, "broken": None}
    searcher = Searcher(space_of(*map(algorithm, times)))
    asked = run(searcher, lambda p: times[p["ALGORITHM"]], limit=24, batch=1)
    early = [(name, a) for a in range(4) for name in times]
    late = [(name, a) for a in range(4, 8) for name in ("near", "fast")]
    assert [(p["ALGORITHM"], p["A"]) for p in asked] == early + late
