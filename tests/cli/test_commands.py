import numpy as np
import pytest
from support import planted, store_tools

import tuner
from tuner.devices.discovery import select_device

SHAPE = "n=1,c=3,h=9,w=9,k=4,r=3,s=3,pad=1"


@pytest.mark.device
def test_a_tuned_convolution_is_shown_looked_up_and_run(tune):
    [result] = tune.json("convgemm", "--shape", SHAPE, "--trials", 3)["results"]
    assert result["new_trials"] == result["trials"]["ok"] == 3
    assert result["time_ci_ms"][0] <= result["time_ms"] <= result["default_time_ms"]
    assert result["error"] < 2e-5
    [shown] = tune.json("show", "convgemm")["results"]
    assert shown.items() <= result.items()
    found = tuner.lookup("convgemm", result["shape"])
    assert (found.match, found.params) == ("exact", result["params"])
    y = tuner.ops.convgemm(np.ones((1, 3, 9, 9), "f"), np.ones((4, 3, 3, 3), "f"), pad=1)
    assert (y[0, 0, 0, 0], y[0, 3, 4, 4]) == (12, 27)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("convgem", "did you mean convgemm"),
        ("missing.py", "no file"),
        ("convgemm --device 99", "no device matches"),
        ("convgemm --device nonesuch", "no device matches"),
        (f"convgemm --shape {SHAPE},q=1", "unknown shape field 'q'"),
        ("convgemm --shape n=1,c=1,h=2,w=2,k=1,r=5,s=5", "5"),
        ("convgemm --shape n=4096,c=64,h=224,w=224,k=64,r=3,s=3", "32-bit indices"),
        ("convgemm --shape n=600,c=64,h=224,w=224,k=64,r=1,s=1 --precision fp64", "smaller shape"),
        ("convgemm --budget soon", "no length of time"),
        ("convgemm --trials 0", "--trials"),
        ("convgemm --sampler best", "unknown sampler"),
        ("convgemm --set WGD=33", "unknown value of WGD"),
        ("convgemm --precision int32", "no int32 form"),
        ("convgemm --frobnicate", "--frobnicate"),
    ],
)
def test_bad_input_gets_one_line_and_touches_nothing(tune, db_path, words, cause):
    assert cause in tune.refusal(*words.split())
    assert not db_path.exists()


@pytest.mark.parametrize(
    ("words", "fix"),
    [
        ("shwo gemm", "did you mean show?"),
        ("net.onnx", "run: tune model net.onnx"),
        ("verify blur.cl", "tune new NAME"),
        ("space blur", "give its file, blur.py"),
    ],
)
def test_a_near_miss_is_told_what_to_type(tmp_path, monkeypatch, words, fix):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "blur.py").touch()
    assert fix in store_tools.refusal(*words.split())


def test_help_is_a_word_too_and_cuts_no_summary_short(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    commands = store_tools.command("help")[0].partition("Commands:")[2]
    assert "build-worker" in commands
    assert "..." not in commands
    assert store_tools.command("help", "show")[0].startswith("Usage: tune show")


def test_a_device_can_be_named_by_a_part_of_its_name():
    device = select_device(0)
    assert select_device(device.description.label[1:].upper()) == device


@pytest.mark.slow
def test_the_space_accounts_for_every_configuration(tune):
    for algorithm in tune.json("space", "convgemm")["algorithms"]:
        total = algorithm["valid"] + sum(rule["rejects"] for rule in algorithm["rules"])
        assert algorithm["valid"] > 0
        assert total == pytest.approx(algorithm["configurations"], abs=50)
    assert "RELAX_WORKGROUP_SIZE" in tune("space", "convgemm").stdout


def test_kernels_are_listed(tune):
    assert "convgemm" in [kernel["name"] for kernel in tune.json("kernels")["kernels"]]


@pytest.mark.device
def test_verify_fails_on_a_wrong_kernel(tune, tmp_path):
    file = planted.definition_file(tmp_path, planted.source("value = 0;"), [2])
    report = tune.json("verify", file, "--trials", 2, code=1)
    assert (report["checked"], report["failed"]) == (2, 2)
