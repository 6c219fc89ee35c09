import subprocess
import sys

import numpy as np
import pytest
from support import planted
from support.planted import source, statuses, trial_of, tune_kernel, tune_text

import tuner
from tuner.store.database import Database

pytestmark = pytest.mark.device


# A search always gets a quarter of its budget, and a quarter of a millisecond can start a trial.
@pytest.mark.parametrize("effort", [{"trials": 1}, {"budget": 1e-6}])
def test_the_smallest_effort_measures_the_default(effort):
    best = tune_text(source(), **effort)
    assert statuses(best) == {1: "ok"}


def test_a_failure_never_outranks_a_success():
    best = tune_text("#if P % 2 == 0\n#error even\n#endif\n" + source(), values=(6, 1, 2, 3, 4, 5))
    assert statuses(best) == {p: "ok" if p % 2 else "build_error" for p in range(1, 7)}
    assert best.params == {"P": 3}
    assert best.record.default_time_ms is None


def test_when_nothing_builds_the_compilers_message_is_shown():
    with pytest.raises(tuner.TunerError, match=r"build_error: .*:2:\d+.*undeclared.*nonsense"):
        tune_text("\n__kernel void twice() { nonsense; }", values=(1, 2))


def test_launch_sizes_are_rounded_up_or_refused_with_the_reason():
    text = """__kernel void count(__global int *y) {
      if (get_global_id(0) < 130) y[get_global_id(0)] = get_global_size(0) % P;
    }"""
    best = tuner.tune_source(
        text,
        "count",
        params={"P": [16, 1 << 20]},
        args=[np.ones(130, np.int32)],
        expected={0: np.zeros(130)},
        grid=lambda p: ((130,), (p["P"],)),
    )
    assert statuses(best) == {16: "ok", 1 << 20: "launch_error"}
    assert "over the device's limit" in trial_of(best, 1 << 20).message


def test_a_stored_winner_stays_until_it_is_beaten(db_path):
    definition = planted.kernel(source(), (1, 2, 3, 4))
    with Database(db_path) as database:
        for p, stored, winner in ((3, True, 3), (4, False, 3), (2, True, 2)):
            result = tune_kernel(definition, database=database, narrowing={"P": [p]})
            assert (result.params, result.stored) == ({"P": p}, stored)
            assert tuner.lookup(definition, {}).params == {"P": winner}


def test_trials_of_an_older_source_do_not_count(db_path):
    with Database(db_path) as database:
        tune_kernel(planted.kernel(source(), (1, 3)), database=database)
        commented = planted.kernel("// a remark\n" + source(), (1, 3))
        assert tune_kernel(commented, database=database).new_trials == 0
        changed = planted.kernel(source(delay="P == 1 ? 0 : 9000"), (1, 3))
        result = tune_kernel(changed, database=database)
    assert (result.new_trials, result.params) == (2, {"P": 1})


def test_a_script_needs_no_main_guard(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"import sys\nsys.path.append({str(planted.ROOT / 'tests')!r})\n"
        "from support import planted\n"
        "print('once')\nprint(planted.tune_text(planted.source(), (1, 3)).params)\n"
    )
    command = [sys.executable, script]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("once\n{'P': 3}\n", "")
