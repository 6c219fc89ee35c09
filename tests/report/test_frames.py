from dataclasses import replace

import pytest
from support.report_samples import failure, grid_trials
from support.store_tools import add_trials
from support.stored_samples import DEVICE, make_record

import tuner

KEY = make_record(pad=1).key


def test_trials_are_rows_with_a_column_for_each_field_and_parameter(db_path):
    assert tuner.trials().query("time_ms > 0").empty
    add_trials(db_path, KEY, *grid_trials(), failure(1))
    add_trials(db_path, make_record().key, grid_trials()[0])
    frame = tuner.trials("mirror", db=db_path)
    best = frame.loc[frame.time_ms.idxmin()]
    assert list(best[["shape", "params.TILE", "params.IDLE", "time_ms"]]) == [
        "n=8,pad=1",
        8,
        "a",
        0.5,
    ]
    assert list(frame["shape.pad_h"]) == [1] * 25 + [0]
    assert list(frame.number) == [*range(25), 0]
    assert list(frame[frame.time_ms.isna()].message) == ["error: no"]
    assert tuner.trials("gemm").empty
    with pytest.raises(tuner.InputError, match="did you mean mirror"):
        tuner.trials("miror")


def test_a_study_has_the_real_names_and_values(db_path):
    add_trials(db_path, KEY, *grid_trials(), failure(1))
    study = tuner.study("mirror", {"n": 8, "pad_h": 1, "pad_w": 1})
    assert (study.best_params, study.best_value) == ({"TILE": 8, "WIDTH": 3, "IDLE": "a"}, 0.5)
    last = study.trials[-1]
    assert (last.number, last.state.name, last.user_attrs["status"]) == (24, "FAIL", "build_error")

    add_trials(db_path, replace(KEY, device=replace(DEVICE, name="Small")), grid_trials()[0])
    with pytest.raises(tuner.InputError, match="choose with"):
        tuner.study("mirror", KEY.shape)
    assert tuner.study("mirror", KEY.shape, device="small").best_value == 12
    with pytest.raises(tuner.InputError, match="no trials"):
        tuner.study("mirror", KEY.shape, precision="fp16")
