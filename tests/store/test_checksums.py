"""Parameters that do not belong to their plan are damage, even with no definition at hand."""

import json
import random
import re
from dataclasses import replace

import numpy as np
import pytest
from support.store_tools import answer, command, execute, refusal
from support.stored_samples import DEVICE, make_record, store

import tuner
from tuner.definition import from_source
from tuner.store.database import Database

X = np.ones(256, np.float32)
# STEP is a macro of the source. GROUP sets only the launch size.
KERNEL = from_source(
    "kernel void f(global float *x) { x[get_global_id(0)] *= STEP; }",
    "f",
    params={"STEP": [2], "GROUP": [64], "SCALE": [1.0]},
    args=[X],
    grid=lambda p: (X.size, p["GROUP"]),
)
AS_RELEASED = [
    *(f"ALTER TABLE records DROP COLUMN {name}" for name in ("busy", "checksum", "ranking")),
    "ALTER TABLE trials DROP COLUMN busy",
    "DROP TABLE selectors",
    "UPDATE alembic_version SET version_num = '0003'",
    "PRAGMA user_version = 1",
]


@pytest.fixture
def stored(db_path):
    params, shape = {"STEP": 2, "GROUP": 64, "SCALE": 1.0}, KERNEL.shape({})
    plan = KERNEL.as_stored(KERNEL.plan(params, shape, DEVICE), shape, DEVICE)
    record = make_record()
    key = replace(record.key, kernel="f", shape={})
    with Database(db_path) as database:
        record = replace(record, key=key, params=params, plan=plan, plan_hash=plan.hash)
        database.trial_store(key, ()).save(record, None)
    return db_path


def make_old(path):
    for statement in AS_RELEASED:
        execute(path, statement)


def change(path, old, new):
    execute(path, f"UPDATE records SET params = replace(params, '{old}', '{new}')")


def look_up(kernel="f"):
    return tuner.lookup(kernel, {}, device=DEVICE)


@pytest.mark.parametrize("kernel", ["f", KERNEL], ids=["by name", "by definition"])
@pytest.mark.parametrize(("old", "new"), [(":64", ":66"), (":2,", ":3,"), ("GROUP", "GROUQ")])
def test_a_changed_parameter_is_refused_and_can_be_pruned(stored, tmp_path, kernel, old, new):
    assert look_up(kernel).match == "exact"
    change(stored, old, new)
    with pytest.raises(tuner.InputError, match="damaged"):
        look_up(kernel)
    assert "damaged" in refusal("export")
    assert "damaged" in refusal("merge", stored, "--db", tmp_path / "other.db")
    assert answer("prune", "f", "--all", "--yes")["records"] == 1


def test_no_changed_digit_of_the_parameters_is_imported(tmp_path, db_path):
    text = command("export", "--db", store(tmp_path / "a.db", *many_parameters()))[0]
    lines = re.finditer(r'"params": .*', text)
    digits = [at for line in lines for at in range(*line.span()) if text[at].isdigit()]
    for at in random.Random(0).sample(digits, 20):
        (tmp_path / "a.json").write_text(f"{text[:at]}{int(text[at]) % 9 + 1}{text[at + 1 :]}")
        assert "damaged" in command("import", tmp_path / "a.json", code=2)[1]
    assert not db_path.exists()


def test_a_winner_is_not_served_for_a_changed_shape(tmp_path, db_path):
    document = json.loads(command("export", "--db", store(db_path, make_record(n=8)))[0])
    document["records"][0]["shape"]["n"] = 9
    (tmp_path / "a.json").write_text(json.dumps(document))
    assert "damaged" in command("import", tmp_path / "a.json", code=2)[1]
    execute(db_path, "UPDATE problems SET shape = replace(shape, '8', '9')")
    with pytest.raises(tuner.InputError, match="damaged"):
        tuner.lookup("mirror", {"n": 9}, device=DEVICE)
    assert answer("prune", "mirror", "--all", "--yes")["records"] == 1


def many_parameters():
    rng = random.Random(1)
    for n in range(1, 5):
        params = {"A": rng.randrange(10, 9999), "B": [rng.randrange(10, 99), 0.25], "C": "x16"}
        yield replace(make_record(n=n), params=params)


def test_an_export_that_another_tool_saved_again_is_not_damaged(stored, tmp_path):
    text = json.dumps(json.loads(command("export")[0]), sort_keys=True)
    (tmp_path / "a.json").write_text(text.replace('"SCALE": 1.0', '"SCALE": 1'))
    assert answer("import", tmp_path / "a.json", "--db", tmp_path / "b.db")["records_added"] == 1


def test_a_released_file_is_read_unchanged_and_gets_checksums_when_written(stored):
    make_old(stored)
    before = stored.read_bytes()
    assert look_up().match == "exact" and stored.read_bytes() == before
    Database(stored).close()
    assert look_up().match == "exact"
    change(stored, ":64", ":66")
    assert "damaged" in refusal("show")


def test_without_a_checksum_a_macro_still_shows_the_damage(stored, tmp_path):
    document = json.loads(command("export")[0])
    del document["records"][0]["checksum"]
    document["records"][0]["params"]["STEP"] = 3
    (tmp_path / "a.json").write_text(json.dumps(document))
    assert "damaged" in command("import", tmp_path / "a.json", code=2)[1]
    make_old(stored)
    change(stored, ":2,", ":3,")
    assert "damaged" in refusal("show")
    Database(stored).close()
    assert "damaged" in refusal("show")
