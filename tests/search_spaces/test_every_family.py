"""What holds for each family; a new one is tested here without being named."""

import pytest
from support import planted
from support.verifying import need_device, under_oclgrind

from tuner.definition.registry import builtin_kernels

FAMILIES = [kernel.name for kernel in builtin_kernels()]


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_oclgrind_finds_no_stray_access_or_race(family):
    report = under_oclgrind(family, "--trials", 24)
    assert (report["checked"], report["failures"]) == (24, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "finding"),
    [("if (x[i + 1] == 7) value = 0;", "Invalid read"), ("y[i ^ 1] = 2 * x[i ^ 1];", "data race")],
)
def test_oclgrind_findings_fail_a_candidate_whose_result_is_right(tmp_path, fault, finding):
    file = planted.definition_file(tmp_path, planted.source(fault), [2])
    [failure] = under_oclgrind(file, "--trials", 1)["failures"]
    assert failure["status"] == "wrong" and finding in failure["message"]


@pytest.mark.slow
@pytest.mark.parametrize(("device", "trials"), [("intel", 24), ("pocl", 8)])  # PoCL builds slowly
@pytest.mark.parametrize("family", FAMILIES)
def test_random_configurations_on_awkward_shapes(tune, family, device, trials):
    need_device(device)
    words = ["--trials", trials, "--seed", 7, "--device", device, "--timeout", "5m"]
    report = tune.json("verify", family, *words)
    assert (report["checked"], report["failures"]) == (trials, [])
