import numpy as np
import pytest

from benchmarks.contest import Contender, Schedule, compete
from tuner.definition import Work


def contender(name, value=1.0, run=lambda count: None):
    return Contender(name, run, lambda: np.full(4, value), np.ones(4), Work(1, 1))


def fail(count):
    raise RuntimeError("out of memory\nand more")


def test_a_failing_peer_is_left_out_but_our_own_failure_ends_the_run():
    field = [contender("tuner"), contender("broken", run=fail), contender("rough", 1.5)]
    failures = {}
    timings = compete(field, 1e-3, Schedule(1e-3, 0), failures)
    assert {name: each["error"] for name, each in timings.items()} == {"tuner": 0, "rough": 0.5}
    assert failures == {"broken": "RuntimeError: out of memory"}
    with pytest.raises(RuntimeError):
        compete(field[1:], 1e-3, Schedule(1e-3, 0), {})
