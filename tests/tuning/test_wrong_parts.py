"""A stored part that tuning proves wrong is withdrawn, and a range's checks fit its budget."""

from dataclasses import replace

import pytest
from support.range_kernels import SOURCE, stored, table, twice

import tuner
from tuner.errors import NoWinnerError
from tuner.tuning import ranges

pytestmark = pytest.mark.device


def wrong_at(size, values):
    """As when an older tuner did not check that size: the plans stay, and the verdict changes."""
    return replace(
        twice(values), reference=lambda s, given: {"y": (2 + (s.n == size)) * given["x"]}
    )


@pytest.mark.slow
def test_a_wrong_part_goes_though_nothing_wins(db_path):
    for sizes in ("2..20", "21..64"):
        tuner.tune_kernel(twice([1]), [{"n": sizes}], trials=2)
    with pytest.raises(NoWinnerError):
        tuner.tune_kernel(wrong_at(46, [1]), [{"n": "2..64"}], trials=2)
    assert stored(db_path) == ["2..20"]
    assert tuner.lookup(twice([1]), {"n": 46}).match == "default"


@pytest.mark.slow
def test_a_wrong_part_that_reaches_beyond_the_new_range_goes(db_path):
    tuner.tune_kernel(twice([3], SOURCE.replace("n / 2 * 2", "n")), [{"n": "2..64"}], trials=2)
    results = tuner.tune_kernel(twice([2, 3]), [{"n": "40..90"}], trials=4)
    assert table(results) == [(40, 90, 2)] and stored(db_path) == ["40..90"]


@pytest.mark.slow
def test_a_wrong_part_does_not_hold_off_a_narrowed_range(db_path):
    source = SOURCE.replace("n / 2 * 2", "n - (n == 46)")
    tuner.tune_kernel(replace(twice([3], source), reference=None), [{"n": "2..64"}], trials=2)
    kernel = twice([2, 3], source)
    [result] = tuner.tune_kernel(kernel, [{"n": "2..64"}], trials=2, set={"P": 2})
    assert result.stored and tuner.lookup(kernel, {"n": 46}).params == {"P": 2}


@pytest.mark.slow
def test_a_source_that_does_not_build_withdraws_nothing(db_path):
    tuner.tune_kernel(twice([1]), [{"n": "2..64"}], trials=2)
    with pytest.raises(NoWinnerError):
        tuner.tune_kernel(twice([1], SOURCE + "typo"), [{"n": "2..64"}], trials=2)
    assert stored(db_path) == ["2..64"]


@pytest.mark.slow
def test_slow_checks_take_their_time_from_the_searches(monkeypatch):
    shares, search = [], ranges.Search

    def noting(space, backend, effort, *others):
        shares.append(effort.seconds)
        return search(space, backend, effort, *others)

    monkeypatch.setattr(ranges, "Search", noting)
    monkeypatch.setattr(ranges.RangeTuner, "_seconds", lambda self: 0.0)
    for repeats in (0, 250):
        monkeypatch.setattr(ranges, "seconds_to_repeat", lambda one_check, s=repeats: s)
        tuner.tune_kernel(twice([1]), [{"n": "2..9"}], trials=2, budget=1000)
    assert shares[0] == shares[2] and shares[3] < 0.7 * shares[1]
