from dataclasses import replace

import pytest
from support.store_tools import add_trials, answer, command, execute, refusal
from support.stored_samples import DEVICE, SOURCE, make_record, mirror_kernel, store

from tuner.definition.registry import find_kernel
from tuner.store.records import Trial

EVERY_TRIAL = {"winner", "fastest", "slow", "failed", "old driver", "old plan", "other device"}


@pytest.fixture
def filled(tmp_path, db_path):
    """Trials are named by their messages. The record of n=9 is stale."""
    location = str(tmp_path / "mirror.py")
    (tmp_path / "mirror.py").write_text("from support.stored_samples import KERNEL\n")
    find_kernel(location)  # which trusts it
    winner, other = make_record(), make_record(device=replace(DEVICE, name="Comet"))
    stale = make_record(n=9, kernel=mirror_kernel(SOURCE.replace("2 * x", "2.0f * x")))
    store(db_path, winner, other, stale, location=location)

    def trial(name, mark, time_ms, driver="1.0"):
        status, plan_hash = "ok" if time_ms else "crash", make_record(mark).plan_hash
        return Trial({"MARK": mark}, plan_hash, driver, status, time_ms, message=name)

    trials = [trial("winner", 1, 3.0), trial("fastest", 0, 1.0), trial("slow", 2, 2.5)]
    trials += [trial("failed", 3, None), trial("old driver", 1, 0.1, "0.9")]
    trials += [replace(trial("old plan", 1, 1.5), plan_hash="old")]
    add_trials(db_path, winner.key, *trials, location=location)
    add_trials(db_path, other.key, trial("other device", 1, 9.0), location=location)
    return db_path


@pytest.mark.parametrize(
    ("words", "trials", "records"),
    [
        ("--stale", {"old driver", "old plan"}, 1),
        ("--failed", {"failed"}, 0),
        ("--slow 2", {"slow"}, 0),
        ("--slow 2 --failed --device comet", set(), 0),
        ("--all --device comet", {"other device"}, 1),
        ("--all gemm", set(), 0),
        ("--all mirror", EVERY_TRIAL, 3),
    ],
)
def test_only_what_was_chosen_and_confirmed_goes(filled, words, trials, records):
    before = filled.read_bytes()
    preview = answer("prune", *words.split())
    assert (preview["trials"], preview["records"]) == (len(trials), records)
    assert filled.read_bytes() == before
    assert answer("prune", *words.split(), "--yes") == preview | {"removed": True}
    assert {name for (name,) in execute(filled, "SELECT message FROM trials")} == (
        EVERY_TRIAL - trials
    )
    left = answer("show")["results"]
    assert len(left) == 3 - records
    assert len(execute(filled, "SELECT * FROM sources")) == len({each["stale"] for each in left})


def test_a_vague_choice_removes_nothing(filled):
    before = filled.read_bytes()
    vague = [[], ["mirror"], ["--all"], ["--all", "-d", ""], ["--slow", "0.5"], ["--slow", "nan"]]
    for words in (*vague, ["--all", "miror"]):
        refusal("prune", "--yes", *words)
    assert "add --yes" in command("prune", "--failed")[0]
    assert filled.read_bytes() == before


def test_the_file_shrinks_and_a_missing_one_is_not_created(db_path):
    assert "does not exist" in refusal("prune", "--failed", "--yes")
    assert not db_path.exists()
    add_trials(db_path, make_record().key, Trial({}, "a", "1.0", "crash", message="x" * 10**6))
    answer("prune", "--failed", "--yes")
    assert db_path.stat().st_size < 2 * 10**5
