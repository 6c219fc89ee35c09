"""A range gets a few winners, each right throughout its part, and every reader knows them."""

import json
import sqlite3

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.range_kernels import SOURCE, stored, table, twice

import tuner
from tuner.definition import (
    Device,
    Rule,
)
from tuner.definition.registry import find_kernel
from tuner.definition.shape import Range
from tuner.definition.space import Space
from tuner.errors import NoWinnerError
from tuner.tuning.partition import partition, probes
from tuner.tuning.ranges import RangeTuner


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 50), st.integers(0, 5000)), min_size=1, max_size=3))
def test_the_parts_cover_the_box_exactly_once(ends):
    box = {name: Range(low, low + more) for name, (low, more) in zip("xyz", ends, strict=False)}
    sizes, rng = probes(box, 30), np.random.default_rng(0)
    parts = partition(box, sizes, 1 + rng.random((len(sizes), 12)), 7)
    assert len(parts) <= 7 and sorted(r for p in parts for r in p.probes) == list(range(len(sizes)))
    points = [{n: rng.integers(low, high + 1) for n, (low, high) in box.items()} for _ in range(50)]
    for point in [*sizes, *points]:
        assert sum(all(a <= point[n] <= b for n, (a, b) in p.box.items()) for p in parts) == 1


def test_noise_makes_no_part_and_a_real_change_does():
    box, rng = {"m": Range(1, 2048)}, np.random.default_rng(0)
    sizes = probes(box, 48)
    ratios = 1 + 0.01 * rng.random((len(sizes), 20))
    assert [part.box for part in partition(box, sizes, ratios, 12)] == [box]
    small = np.array([each["m"] <= 256 for each in sizes])
    ratios[small, :10] *= 1.4
    ratios[~small, 10:] *= 1.4
    assert [p.box["m"] for p in partition(box, sizes, ratios, 12)] == [(1, 256), (257, 2048)]


@pytest.mark.slow
@pytest.mark.device
def test_searches_that_overrun_leave_time_to_find_the_cut(monkeypatch):
    def seconds(self):  # 90% of the budget is gone once both searches have ended
        return 900.0 * (len(self._searches) == 2 and len(self._searches[1][1].trials) == 2)

    monkeypatch.setattr(RangeTuner, "_seconds", seconds)
    kernel = twice([1, 2], starts=lambda s, d: [{"P": 1}, {"P": 2}])
    results = tuner.tune_kernel(kernel, [{"n": "1..2048"}], trials=24, budget=1000)
    assert table(results) == [(1, 64, 1), (65, 2048, 2)]


@pytest.mark.device
def test_each_part_has_its_own_right_winner(db_path):
    kernel = twice([1, 2, 3])
    parts = table(tuner.tune_kernel(kernel, [{"n": "2..1024"}], trials=96))
    assert (parts[0][0], parts[-1][1]) == (2, 1024)
    winners = [next(p for low, high, p in parts if low <= n <= high) for n in (3, 61, 201, 1023)]
    assert winners == [1, 1, 2, 2]
    for n in (2, 61, 999):
        choice = tuner.lookup(kernel, {"n": n})
        assert (choice.match, choice.plan.steps[0].args[2].values) == ("exact", [n])
    assert tuner.lookup(kernel, {"n": 1025}).match == "default"
    assert tuner.lookup(twice([1, 2, 3], SOURCE + "int more();"), {"n": 61}).match == "stale"
    assert tuner.lookup("twice", {"n": 999}).plan.steps[0].args[2].values == [999]


@pytest.mark.device
def test_a_new_range_replaces_the_parts_inside_it_and_no_others(db_path):
    for sizes in ("1..9", "20..29", "5..40"):
        tuner.tune_kernel(twice([1]), [{"n": sizes}], trials=2)
    assert stored(db_path) == ["1..9", "5..40"]


@pytest.mark.device
@pytest.mark.parametrize(("first", "then", "kept"), [(1, 2, 1), (2, 1, 1)])
def test_a_narrowed_range_keeps_to_its_values_and_must_beat_the_stored_parts(first, then, kept):
    kernel = twice([1, 2])
    tuner.tune_kernel(kernel, [{"n": "2..64"}], trials=2, set={"P": first})
    [result] = tuner.tune_kernel(kernel, [{"n": "2..64"}], trials=2, set={"P": then})
    assert (result.params["P"], result.stored) == (then, then == kept)
    assert tuner.lookup(kernel, {"n": 9}).params["P"] == kept


@pytest.mark.device
def test_a_parts_default_replaces_a_winner_that_clearly_loses_to_it(monkeypatch):
    monkeypatch.setattr(RangeTuner, "_nominate_starts", lambda self, sizes: None)
    kernel = twice([2, 1], starts=lambda s, d: [{"P": 1}] * (s.ranges["n"] == (2, 64)))
    [result] = tuner.tune_kernel(kernel, [{"n": "2..64"}], trials=1)
    assert [trial.params["P"] for trial in result.trials] == [2]
    assert result.params["P"] == 1 and result.is_default


def test_values_that_go_together_only_at_large_sizes_are_left_out_at_small_ones():
    gemm, narrowing = find_kernel("gemm"), {"split": [2], "algorithm": ["tiled"], "PACK_B": [1]}
    shape = gemm.shape({"m": 70, "n": 70, "k": 70, "prepared": 1, "residual": 1})
    space = Space(gemm, shape, Device("vendor", "name", "", "test", 1), narrowing)
    small = space.at(gemm.shape(shape.values | {"m": 1, "n": 1, "k": 1}))
    assert small.default["ALGORITHM"] == "tiled" and space.default["SPLIT"] == 2


@pytest.mark.device
@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (twice([3]), "ended as wrong"),
        (twice([1], rules=[Rule("even", lambda c, s, d: s.n % 2 == 0)]), "rules"),
    ],
)
def test_a_range_that_nothing_covers_stores_nothing(db_path, kernel, cause):
    with pytest.raises((NoWinnerError, tuner.InputError), match=cause):
        tuner.tune_kernel(kernel, [{"n": "2..64"}], trials=2)
    assert stored(db_path) == []


@pytest.mark.slow
def test_every_reader_of_records_takes_a_range(tune, tmp_path, db_path):
    (tmp_path / "shapes.csv").write_text("\ufeffM;N;K;batch\r\n1..40;16;8..24;\r\n")
    results = tune.json("gemm", "--shapes", tmp_path / "shapes.csv", "--trials", 4)["results"]
    shapes = [each["shape"] for each in results]
    shown = tune.json("show")["results"]
    assert sorted(map(str, shapes)) == sorted(str(each["shape"]) for each in shown)
    assert all((e["precision"], e["stale"], e["trials"]["ok"]) == ("fp32", False, 4) for e in shown)
    [found] = tune.json("show", "gemm", "--shape", "m=17,n=16,k=9")["results"]
    assert found["match"] == "exact" and found["record"]["shape"] in shapes
    parts = tune.json("show", "gemm", "--shape", "m=1..40,n=16,k=8..24")["results"]
    assert [(e["shape"], e["match"]) for e in parts] == [(each, "exact") for each in shapes]

    tune("report", "-o", tmp_path / "report.html")
    assert f"m={shapes[0]['m']}" in (tmp_path / "report.html").read_text()
    tune("baseline", "-o", tmp_path / "baseline.json")
    checks = tune.json("check", tmp_path / "baseline.json")["results"]
    assert [each["verdict"] for each in checks] == ["ok"] * len(shapes)

    copy = ("--db", tmp_path / "copy.db")
    tune("export", "-o", tmp_path / "one.json")
    tune("import", tmp_path / "one.json", *copy)
    tune("merge", db_path, *copy)
    tune("export", "-o", tmp_path / "two.json", *copy)
    assert (tmp_path / "one.json").read_text() == (tmp_path / "two.json").read_text()
    assert json.loads((tmp_path / "one.json").read_text())["records"][0]["plan"]["version"] == 2
    for ending in ("csv", "t4.json"):
        tune("export", "--format", ending.partition(".")[0], "-o", tmp_path / f"out.{ending}")
    tune("prune", "gemm", "--all", "--yes", *copy)
    assert tune.json("show", *copy)["results"] == []

    with sqlite3.connect(db_path) as connection:
        connection.execute("UPDATE records SET driver = 'older'")
    assert all(each["stale"] for each in tune.json("show")["results"])
    assert len(tune.json("refresh")["results"]) == len(shapes)
    assert [(e["shape"], e["stale"]) for e in tune.json("show")["results"]] == [
        (each["shape"], False) for each in shown
    ]
    assert "by itself" in tune.refusal("gemm", "--shape", "m=1..9,n=8,k=8", "--shared")
