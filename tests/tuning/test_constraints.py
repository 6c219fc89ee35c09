"""`--portable` and `--max-error`: what wins, what is stored, and what lookups then answer."""

from dataclasses import replace

import pytest
from support import planted

import tuner
from tuner.definition import Algorithm, Device, Parameter, Plan
from tuner.definition.constraints import Constraints
from tuner.definition.space import Space
from tuner.store.reader import Reader

# P=2 is the fastest, and off by 1e-5; P=3 is exact, and the next fastest.
ROUGH = planted.source("value *= 1.00001f;", "P == 2 ? 0 : P == 3 ? 4000 : 30000")


def with_vendor_code():
    """P=2 belongs to an algorithm that is not portable."""
    kernel = planted.kernel(ROUGH, (1, 3), name="demanding")
    [plain] = kernel.algorithms
    vendors = replace(plain, parameters=[Parameter("P", [2])], name="vendor", portable=False)
    return replace(kernel, algorithms=[plain, vendors])


@pytest.mark.device
def test_each_demand_has_its_own_winner_from_the_same_trials(db_path):
    kernel = with_vendor_code()
    [plain] = tuner.tune_kernel(kernel, trials=3)
    assert plain.params["P"] == 2
    assert tuner.lookup(kernel, max_error=1e-6).match == "default"
    assert tuner.lookup(kernel, portable=True).match == "default"
    for constraints in ({"max_error": 1e-6}, {"portable": True}):
        [result] = tuner.tune_kernel(kernel, trials=3, **constraints)
        assert (result.params["P"], result.new_trials) == (3, 0)
        for named in (kernel, kernel.name)[: 1 + ("max_error" in constraints)]:
            choice = tuner.lookup(named, **constraints)
            assert (choice.params["P"], choice.match) == (3, "exact")
    assert tuner.lookup(kernel).params["P"] == 2
    with Reader(db_path) as reader:
        winners = {record.key.variant.text: record.params["P"] for record in reader.records()}
    assert winners == {"": 2, "max_error=1e-06": 3, "portable": 3}


@pytest.mark.device
@pytest.mark.slow
def test_the_command_stores_shows_and_checks_a_variant(tune, tmp_path):
    file = planted.definition_file(tmp_path, ROUGH, (1, 2, 3))
    line = tune(file, "--set", "P=2", "--max-error", "1e-6", code=1).stderr.splitlines()[-1]
    assert "smallest seen is 1e-05" in line
    assert "looser" in tune.refusal(file, "--max-error", "0.1")
    for more in ([], ["--shared"], ["--device", "all"]):
        results = tune.json(file, "--portable", "--max-error", "1e-6", *more)["results"]
        assert {result["params"]["P"] for result in results} == {3}
    shown = tune.json("show", "--device", "0")["results"]
    variants = ["portable,max_error=1e-06", "shared,portable,max_error=1e-06"]
    assert [(each["variant"], each["trials"]["ok"]) for each in shown] == [(v, 3) for v in variants]
    assert tuner.lookup(str(file)).match == "exact"
    tune("baseline", "-o", tmp_path / "baseline.json")
    tune("check", tmp_path / "baseline.json")
    tune("report", "-o", tmp_path / "report.html")
    assert variants[0] in (tmp_path / "report.html").read_text()


def test_a_portable_space_starts_from_a_plan_that_needs_no_vendor():
    needs = ["ptx", "cl_intel_subgroups", "cl_khr_subgroups"]
    algorithm = Algorithm([Parameter("NEED", needs)], lambda c, s, d: Plan([], [c.NEED]))
    kernel, device = planted.kernel("", algorithms=[algorithm]), Device("a", "b", "", "c", 1)
    space = Space(kernel, kernel.shape({}), device)
    assert space.default == {"NEED": "ptx"}
    assert space.under(Constraints(portable=True)).default == {"NEED": "cl_khr_subgroups"}
    narrowed = Space(kernel, kernel.shape({}), device, {"NEED": ["ptx"]})
    with pytest.raises(tuner.InputError, match="uses vendor code"):
        _ = narrowed.under(Constraints(portable=True)).default


@pytest.mark.parametrize("limit", [-1e-6, float("nan"), float("inf"), "small", True])
def test_a_limit_is_a_number(limit):
    with pytest.raises(tuner.InputError, match="largest error"):
        Constraints(max_error=limit)
