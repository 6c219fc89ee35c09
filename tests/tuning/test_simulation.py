import gzip
import random

import pytest
from support.foreign_samples import cache, saved

from tuner.errors import InputError
from tuner.formats.tables.spaces import read_spaces
from tuner.measure.recorded import Timings
from tuner.tuning.simulation import Simulation

BOWL = [
    ({"x": x, "y": y}, *((None, "build_error") if x == 0 else (1.0 + (x - 7) ** 2 + y, "ok")))
    for x in range(12)
    for y in range(12)
    if (x + y) % 5
]


def visited(rows, trials, seed=0, sampler=None):
    return [trial.params for trial in Simulation(Timings(rows)).run(trials, seed, sampler).trials]


def test_every_configuration_costs_one_trial_failed_or_not():
    simulation = Simulation(Timings(BOWL))
    outcome = simulation.run(1000, sampler="random")
    trials = outcome.trials
    assert len(trials) == len(BOWL)
    assert sum(trial.status == "build_error" for trial in trials) == 9
    assert outcome.curve[-1] == outcome.fraction == 1
    short = simulation.run(30, sampler="random").trials
    assert len(short) == 30
    assert any(trial.status != "ok" for trial in short)


def test_the_order_of_rows_and_columns_changes_nothing():
    by_time = sorted(BOWL, key=lambda row: row[1] or 0)
    turned = [(dict(reversed(params.items())), *rest) for params, *rest in by_time]
    assert visited(turned, 14) == visited(BOWL, 14)


def test_times_that_were_not_measured_change_nothing():
    seen = visited(BOWL, 14)
    assert visited([row if row[0] in seen else (row[0], 1e-3, "ok") for row in BOWL], 14) == seen


def test_the_seed_draws_the_first_configuration():
    assert len({str(visited(BOWL, 1, seed)) for seed in range(8)}) > 5


def test_a_search_in_which_everything_fails_scores_nothing():
    rows = [({"x": x}, None, "crash") for x in range(99)] + [({"x": 99}, 1.0, "ok")]
    simulation = Simulation(Timings(rows))
    assert simulation.run(2).curve == [0, 0]


@pytest.mark.parametrize("sampler", ["model", "evolution", "random", "tpe"])
def test_a_sparse_table_with_texts_and_algorithms_is_searched_to_its_end(sampler):
    rng, values = random.Random(0), [1, 2.5, 4, 8, "auto", "off"]
    rows = [({f"p{n}": rng.choice(values) for n in range(30)}, 2.0 + i, "ok") for i in range(12)]
    rows += [({"ALGORITHM": "other", "q": q}, 1.0 + q, "ok") for q in range(3)]
    seen = visited(rows, 20, sampler=sampler)
    assert len(seen) == len(rows)
    assert all(params in seen for params, _, _ in rows)


def test_a_warm_start_reaches_the_sampler():
    simulation = Simulation(Timings(BOWL))
    priors = simulation.priors([Timings((p, t and 3 * t, s) for p, t, s in BOWL)])
    assert simulation.run(3, priors=priors).fraction == 1
    assert simulation.run(3).fraction < 1


def test_a_warm_start_with_other_parameters_is_refused_by_name():
    other = Timings([({"x": 1, "z": 1}, 1.0, "ok")], "other.csv")
    with pytest.raises(InputError, match=r"other\.csv .* parameters y, z"):
        Simulation(Timings(BOWL)).priors([other])


def test_the_command_needs_no_device_and_no_database(tune, tmp_path, db_path, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    path = tmp_path / "space.csv"
    path.write_text("x,time_ms\n1,4\n2,1\n3,2\n")
    report = tune.json("simulate", path, "--trials", 1, "--repeats", 15, "--warm-start", path)
    fractions = sorted(run["fraction"] for run in report["runs"])
    assert set(fractions) == {0.25, 0.5, 1}
    assert (report["fraction_of_optimum"], report["range"]) == (fractions[7], [0.25, 1])
    assert not db_path.exists()


def test_noise_disturbs_the_times_and_builds_delay_what_the_search_knows():
    recording = Timings(BOWL)
    plain, noisy, parallel = (
        Simulation(recording, *conditions).run(30) for conditions in ((), (0.03,), (0, 8))
    )
    ratios = [t.time_ms / recording.find(t.params)[1] for t in noisy.trials if t.time_ms]
    assert 0.8 < min(ratios) < max(ratios) < 1.25
    assert noisy == Simulation(recording, 0.03).run(30)
    assert len(parallel.trials) == 30 and parallel.trials != plain.trials


def test_a_compressed_table_reads_like_a_plain_one(tmp_path):
    (path := tmp_path / "space.CSV.gz").write_bytes(gzip.compress(b"A;time_ms\r\n1;2,5\r\n2;\r\n"))
    assert read_spaces(path, [])[0].rows == [
        ({"a": 1}, 2.5, "ok"),
        ({"a": 2}, None, "launch_error"),
    ]
    for content, cause in (
        (path.read_bytes()[:-9], "damaged"),
        (gzip.compress(bytes(17 << 20)), "16 MB"),
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match=cause):
            read_spaces(path, [])


def test_a_warm_start_keeps_parameters_that_differ_only_in_case(tmp_path):
    trials = {f"{a},{b}": {"N": a, "n": b, "time": a + b} for a in (1, 2) for b in (3, 4)}
    path = saved(tmp_path / "cache.json", cache(tune_params_keys=["N", "n"], cache=trials))
    space, [other] = read_spaces(path, [path])
    assert len(space.rows) == 4 and other.rows == space.rows
