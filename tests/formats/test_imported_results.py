"""What the rest of the product makes of other tuners' results."""

import json
from dataclasses import replace

import jsonschema
import pytest
from support.foreign_samples import TIMES, cache, clblast, saved, t4
from support.store_tools import add_trials, answer, command, contents, refusal
from support.stored_samples import DEVICE, KERNEL, make_record, store

from tuner.definition.space import Space
from tuner.formats.t4 import export_t4
from tuner.runtime.listing import stored_trials, tried_problems
from tuner.runtime.lookup import choices
from tuner.store.records import IMPORTED, STATUSES, Trial, Variant
from tuner.tuning.warm_start import related_trials

SHAPE = KERNEL.shape({"n": 8})
KEY = make_record().key
TRIALS = [
    Trial({"MARK": mark}, f"plan {mark}", "1.0", status, 0.125 if status == "ok" else None)
    for mark, status in enumerate(STATUSES)
]


@pytest.fixture
def exported(tmp_path):
    source = tmp_path / "source.db"
    add_trials(source, KEY, *TRIALS)
    add_trials(source, replace(KEY, variant=Variant.parse("shared")), TRIALS[0])
    return saved(
        tmp_path / "ours.json", "".join(export_t4(source, tried_problems(source, None, None)))
    )


def test_t4_comes_back_as_imported(exported, db_path):
    command("import", exported)
    (key, trials), (shared, _) = sorted(
        stored_trials(db_path, None, None), key=lambda each: len(each[0].shape)
    )
    assert key == replace(KEY, variant=IMPORTED, device=replace(DEVICE, driver=""))
    assert shared.shape == {"n": 8, "variant": "shared"}
    assert [(t.params, t.status, t.time_ms) for t in trials] == [
        (t.params, t.status, t.time_ms) for t in TRIALS
    ]
    assert json.loads(exported.read_text())["results"][0]["verified"]
    assert not any(
        r["verified"]
        for r in json.loads("".join(export_t4(db_path, tried_problems(db_path, None, None))))[
            "results"
        ]
    )


def test_t4_passes_its_schema(exported, shared_data):
    schema = json.loads((shared_data / "t4/schema/results-schema.json").read_text())
    jsonschema.validate(json.loads(exported.read_text()), schema)


def test_they_are_shown_but_never_served(exported, db_path):
    command("import", exported)  # of this very kernel, shape and device
    assert "(imported, unverified)" in command("show")[0]
    marks = {(r["imported"], r["verified"], r["reference"]) for r in answer("show")["results"]}
    assert marks == {(True, False, "none")}
    assert {each.match for each in choices(KERNEL, SHAPE, DEVICE, db_path)} == {"default"}
    assert "holds no record" in refusal("export")


def test_what_is_stored_stays_as_it_is(exported, db_path):
    before = contents(store(db_path, make_record(), location="mirror.py"))
    command("import", exported)
    assert contents(db_path) | {"trials": []} == before


def test_merge_prune_and_the_report_cope(tmp_path, db_path):
    files = [saved(tmp_path / f"{n}.json", f) for n, f in enumerate([clblast(), cache(), t4()])]
    command("import", *files, "--db", tmp_path / "other.db")
    command("merge", tmp_path / "other.db")
    assert contents(db_path) == contents(tmp_path / "other.db")
    command("report", "-o", tmp_path / "report.html")
    assert "imported" in (tmp_path / "report.html").read_text()
    assert answer("prune", "--stale")["trials"] == 0
    assert answer("prune", "mirror", "--all", "--yes")["trials"] == 4
    assert "mirror" not in command("show")[0]


def test_they_warm_a_search_of_the_same_kernel(tmp_path, db_path):
    space = Space(KERNEL, SHAPE, DEVICE)
    unrelated = cache(device_name="B", tune_params_keys=["X"], cache={"1": {"X": 1, "time": 1}})
    command("import", saved(tmp_path / "other.json", t4()), saved(tmp_path / "x.json", unrelated))
    assert related_trials(space, db_path) == []
    command("import", saved(tmp_path / "cache.json", cache()))
    rows = [({"MARK": mark}, time) for mark, time in (TIMES | {3: None}).items()]
    assert related_trials(space, db_path) == [rows]


def test_simulate_takes_their_files(tmp_path, exported):
    space, warm = saved(tmp_path / "t4.json", t4()), saved(tmp_path / "cache.json", cache())
    result = answer("simulate", space, "--warm-start", warm, "--trials", 4, "--repeats", 1)
    assert (result["configurations"], result["optimum_ms"]) == (4, 0.25)
    table = saved(tmp_path / "space.csv", "MARK,time_ms\n" + "0,9\n1,9\n2,1\n3,9\n")
    entries = {label: {**entry, "FIXED": 1} for label, entry in cache()["cache"].items()}
    saved(warm, cache(tune_params_keys=["MARK", "FIXED"], cache=entries))
    result = answer("simulate", table, "--warm-start", warm, "--trials", 2, "--repeats", 5)
    assert result["range"] == [1, 1]
    assert "2 searches" in refusal("simulate", exported)
