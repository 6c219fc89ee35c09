import shutil
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.store_tools import add_trials, answer, command, contents, execute, refusal
from support.stored_samples import DEVICE, SOURCE, make_record, mirror_kernel, store

from tuner.definition.registry import find_kernel
from tuner.maintenance import merge_databases
from tuner.store.reader import Reader
from tuner.store.records import Trial, Variant

OLD_KERNEL = mirror_kernel(SOURCE.replace("2 * x", "2.0f * x"))
LATER = "2027-01-01T00:00:00Z"


def entry(mark=1, driver="1.0", time_ms=0.5, variant="", at="2026-01-01T00:00:00Z", **others):
    record = make_record(mark, replace(DEVICE, driver=driver), time_ms, **others)
    return replace(record, key=replace(record.key, variant=Variant.parse(variant)), created_at=at)


def marks(path):
    with Reader(path) as reader:
        return [record.params["MARK"] for record in reader.records()]


DRIVERS, TIMES = st.sampled_from(["9.2", "10.1"]), st.sampled_from([0.25, 0.5])
ENTRIES = st.builds(
    entry,
    st.integers(0, 1),
    DRIVERS,
    TIMES,
    st.sampled_from(["", "shared"]),
    n=st.integers(8, 9),
    kernel=st.sampled_from([mirror_kernel(), OLD_KERNEL]),
)
TRIALS = st.builds(Trial, st.just({}), st.just("a"), DRIVERS, st.just("ok"), TIMES) | st.builds(
    Trial, st.just({}), st.just("a"), DRIVERS, st.sampled_from(["wrong", "crash", "timeout"])
)
FILES = st.lists(st.tuples(ENTRIES, TRIALS), min_size=1, max_size=3)


@pytest.mark.parametrize("examples", [8, pytest.param(60, marks=pytest.mark.slow)])
def test_neither_order_nor_grouping_nor_repeats_matter(tmp_path_factory, examples):
    empty = store(tmp_path_factory.mktemp("merge") / "empty.db")

    @settings(max_examples=examples, derandomize=True, deadline=None, database=None)
    @given(st.tuples(FILES, FILES, FILES))
    def check(files):
        folder = tmp_path_factory.mktemp("merge")
        a, b, c, whole = (shutil.copy(empty, folder / name) for name in "abcd")
        for path, rows in zip((a, b, c), files, strict=True):
            for record, trial in rows:
                add_trials(store(path, record), record.key, trial)
        merge_databases(whole, [a, b, c])
        expected = contents(whole)
        again = merge_databases(whole, [c, a, whole])
        assert (again.records_added, again.records_replaced, again.trials_stored) == (0, 0, 0)
        merge_databases(b, [a])
        merge_databases(c, [b])
        assert contents(c) == contents(whole) == expected

    check()


@pytest.mark.parametrize(
    ("winner", "loser"),
    [
        (entry(1, "10.1", 0.9), entry(2, "9.2", 0.1, at=LATER)),
        (entry(1, time_ms=0.1), entry(2, at=LATER)),
        (entry(1, at=LATER), entry(2)),
        (entry(1, variant="shared", at=LATER, n=9), entry(2, time_ms=0.1, variant="shared")),
    ],
    ids=["newer driver", "faster", "later", "later shared setting"],
)
def test_the_rule_for_two_winners(tmp_path, winner, loser):
    a, b = store(tmp_path / "a.db", winner), store(tmp_path / "b.db", loser)
    assert answer("merge", shutil.copy(b, tmp_path / "c.db"), "--db", a)["records_kept"] == 1
    assert answer("merge", a, "--db", b)["records_replaced"] == 1
    assert marks(a) == marks(b) == [1]


def test_a_winner_that_fits_its_definition_beats_a_faster_one(tmp_path, db_path):
    definition = tmp_path / "mirror.py"
    definition.write_text("from support.stored_samples import KERNEL\n")
    find_kernel(str(definition))  # which trusts it
    store(db_path, entry(2, time_ms=0.1, kernel=OLD_KERNEL), location=str(definition))
    answer("merge", store(tmp_path / "a.db", entry(1)))
    assert marks(db_path) == [1]
    assert execute(db_path, "SELECT location FROM kernels") == [(str(definition),)]
    assert execute(db_path, "SELECT text FROM sources") == [(SOURCE,)]


def test_a_wrong_answer_outranks_a_time_and_a_time_a_failure(tmp_path, db_path):
    outcomes = {"a": ("ok", "wrong"), "b": ("timeout", "ok"), "c": ("ok", "ok")}
    for side, path in enumerate((db_path, tmp_path / "a.db")):
        for name, statuses in outcomes.items():
            time_ms = 1.0 + side if statuses[side] == "ok" else None
            add_trials(path, entry().key, Trial({}, name, "1.0", statuses[side], time_ms))
    answer("merge", tmp_path / "a.db")
    stored = execute(db_path, "SELECT status, time_ms FROM trials ORDER BY plan_hash")
    assert stored == [("wrong", None), ("ok", 2.0), ("ok", 1.0)]


def test_a_source_is_only_read_and_its_python_is_not_adopted(tmp_path, db_path):
    definition = tmp_path / "theirs.py"
    definition.write_text("import pathlib; pathlib.Path(__file__).with_name('ran').touch()")
    source = store(tmp_path / "a.db", entry(1), location=str(definition))
    before = source.read_bytes()
    answer("merge", source, store(tmp_path / "b.db", entry(2, time_ms=0.9)))
    assert "MARK=1" in command("show")[0]
    assert execute(db_path, "SELECT location FROM kernels") == [("",)]
    assert source.read_bytes() == before and not (tmp_path / "ran").exists()


def test_one_bad_source_leaves_the_target_as_it_was(tmp_path, db_path):
    good, bad = store(tmp_path / "a.db", entry(n=9)), store(tmp_path / "b.db", entry(n=10))
    assert "no file" in refusal("merge", good, tmp_path / "typo.db")
    assert not db_path.exists()
    before = store(db_path, entry()).read_bytes()
    execute(bad, "UPDATE records SET plan = '{'")
    assert "damaged" in refusal("merge", good, bad)
    assert db_path.read_bytes() == before


def test_a_device_keeps_one_shared_setting(db_path):
    elsewhere = entry(0, variant="shared")
    elsewhere = replace(elsewhere, key=replace(elsewhere.key, device=replace(DEVICE, name="Z")))
    store(db_path, elsewhere, entry(0), entry(1, variant="shared"), entry(2, variant="shared", n=9))
    assert marks(db_path) == [0, 2, 0]


def test_a_winner_that_another_file_found_wrong_gives_way(tmp_path):
    fast, slow = entry(1, time_ms=0.25), entry(0, time_ms=0.5)
    a, b = store(tmp_path / "a.db", fast), store(tmp_path / "b.db", slow)
    add_trials(b, slow.key, Trial(fast.params, fast.plan_hash, "1.0", "wrong"))
    command("export", "--db", a, "-o", tmp_path / "a.json")
    for name, sources in (("ab.db", [a, b]), ("ba.db", [b, a]), ("a.db", [b])):
        assert merge_databases(tmp_path / name, sources).records_wrong == 1
        assert marks(tmp_path / name) == [0]
    assert "wrong answer" in command("import", tmp_path / "a.json", "--db", b)[0]
    assert marks(b) == [0]


def test_a_wrong_trial_under_another_driver_leaves_the_winner(tmp_path):
    winner = entry(1, driver="2.0")
    a, b = store(tmp_path / "a.db", winner), store(tmp_path / "b.db")
    add_trials(b, winner.key, Trial(winner.params, winner.plan_hash, "1.0", "wrong"))
    assert merge_databases(a, [b]).records_wrong == 0 and marks(a) == [1]
