import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tuner.tuning.allotment import Claim, allot_seconds, allot_trials

WEIGHTS = st.lists(st.floats(1e-3, 1e3), min_size=1, max_size=12)


def test_each_search_gets_a_floor_and_the_rest_goes_by_weight():
    claims = [Claim(8), Claim(2), Claim(1e-9)]
    assert allot_seconds(claims, 109, [2]) == pytest.approx(3 + 80)
    assert allot_seconds(claims[::-1], 109, [2]) == pytest.approx(3)


def test_searches_with_a_winner_yield_to_those_without():
    claims = [Claim(1), Claim(100, 9, has_winner=True)]
    assert allot_seconds(claims, 2.5, [2]) == 2.5
    assert allot_seconds(claims[1:], 1, [2]) == 0


@settings(max_examples=30, derandomize=True, deadline=None)
@given(WEIGHTS, st.floats(1, 1e4))
def test_the_seconds_add_up_to_the_budget(weights, left):
    claims = list(map(Claim, weights))
    for position in range(len(claims)):
        left -= (seconds := allot_seconds(claims[position:], left, []))
        assert seconds > 0
    assert left == pytest.approx(0, abs=1e-6)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(WEIGHTS, st.integers(12, 999))
def test_the_trials_add_up_and_a_repeat_adds_none_whatever_its_times(weights, total):
    def shared(claims):
        counts = []
        for position in range(len(claims)):
            counts.append(allot_trials(claims[position:], total - sum(counts)))
        return counts

    counts = shared(list(map(Claim, weights)))
    assert sum(counts) == total
    assert min(counts) >= 1
    assert shared(list(map(Claim, weights[::-1], counts))) == counts
