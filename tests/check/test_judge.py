import itertools
import random
from collections import Counter
from types import SimpleNamespace

import pytest

from tuner.check import judge
from tuner.check.judge import decide, gather


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Each request of eight rounds takes a millisecond."""
    ticks = itertools.count()
    monkeypatch.setattr(judge, "time", SimpleNamespace(monotonic=lambda: next(ticks) / 1e3))


def verdicts(today, control=1.0, noise=0.1, runs=60):
    """On a machine whose speed wanders, and which now and then stalls a sample."""
    rng, found = random.Random(0), Counter()

    def sample(sides):
        drift = rng.uniform(1, 2.5)
        stalls = (5 if rng.random() < 0.1 else 1 for _ in sides)
        return [
            (1, today, control)[side] * drift * stall * rng.lognormvariate(0, noise)
            for side, stall in zip(sides, stalls, strict=True)
        ]

    for _ in range(runs):
        found[gather(sample, threshold=0.05, seconds=0.3, records=10)[0]] += 1
    return found


@pytest.mark.parametrize(("today", "verdict"), [(1.0, "ok"), (1.15, "slower"), (0.8, "faster")])
def test_noise_does_not_change_the_verdict(today, verdict):
    assert verdicts(today) == {verdict: 60}


def test_a_change_at_the_threshold_is_left_open():
    assert verdicts(1.05, runs=3) == {"inconclusive": 3}


def test_no_verdict_stands_when_the_control_differs_too():
    assert verdicts(1.2, control=1.2, noise=0.01, runs=2) == {"inconclusive": 2}


@pytest.mark.parametrize(
    ("by_worker", "verdict"),
    [([1.16, 1.0], "ok"), ([1.16] * 3, "slower"), ([1.16, 0.8, 1.16], "inconclusive")],
)
def test_a_difference_must_come_back_in_other_workers(by_worker, verdict):
    def timer(ratio):
        times = (1, ratio, 1)
        return lambda sides: [times[side] for side in sides]

    assert decide(map(timer, by_worker), threshold=0.05, seconds=60, records=1)[0] == verdict
