"""A changed reference withdraws the winner, but one that is broken for a while costs no trial."""

from dataclasses import replace

import pytest
from support.planted import X, source, statuses, tune_text
from support.range_kernels import twice_by_rows
from support.store_tools import execute

import tuner

pytestmark = pytest.mark.device
TEXT = source("value += 1;", delay="0")
SHARED = {"shapes": [{"n": 1}, {"n": 2}], "shared": True}


def rows(path, table):
    return execute(path, f"SELECT * FROM {table}")


def tune(offset, **options):
    result = tune_text(TEXT, (1, 2, 3), name="mine", expected={1: 2 * X + offset}, **options)
    return result[0] if isinstance(result, list) else result


@pytest.mark.parametrize("options", [{}, pytest.param(SHARED, marks=pytest.mark.slow)])
def test_the_trials_outlast_a_reference_that_nothing_passes(db_path, options):
    first = statuses(tune(0, **options))
    before = rows(db_path, "trials")
    for _ in range(2):
        with pytest.raises(tuner.TunerError, match="no candidate"):
            tune(7, **options)
        assert rows(db_path, "records") == rows(db_path, "attempts") == []
        assert rows(db_path, "trials") == before
    mended = tune(0, **options)
    assert mended.new_trials == 0 and statuses(mended) == first
    assert len(rows(db_path, "records")) == 1


@pytest.mark.slow
def test_a_corrected_reference_overturns_a_shared_winner():
    assert tune(1, **SHARED).params == {"P": 2}
    assert statuses(tune(0, **SHARED)) == {1: "ok", 2: "wrong", 3: "ok"}


@pytest.mark.slow
def test_a_range_keeps_its_trials_too(db_path):
    kernel = twice_by_rows(values=(1, 2))
    tuner.tune_kernel(kernel, "n=1..8", trials=4)
    before = rows(db_path, "trials")
    broken = replace(kernel, reference=lambda s, inputs: {"y": 3.0 * inputs["x"]})
    with pytest.raises(tuner.TunerError, match="no candidate"):
        tuner.tune_kernel(broken, "n=1..8", trials=4)
    assert rows(db_path, "records") == [] and rows(db_path, "trials") == before
    tuner.tune_kernel(kernel, "n=1..8", trials=4)
    assert tuner.lookup(kernel, {"n": 5}).match == "exact"
